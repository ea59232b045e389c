"""export, import and migrate."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memadapters.cli.common import (
    DEFAULT_USER,
    ConfigOption,
    JsonOption,
    err,
    load_config,
    open_layer,
    plain,
    print_json,
    progress_bar,
    say,
)
from memadapters.config import Config
from memadapters.transfer.formats import Format
from memadapters.transfer.progress import Advance, Progress, no_progress

if TYPE_CHECKING:
    from memadapters.transfer.copying import Counts

commands = typer.Typer()


@commands.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Where to write. Default: standard output.")] = None,
    user: Annotated[
        str | None, typer.Option("--user", "--user-id", "-u", help="Only this user. Default: everyone.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write memories as JSON Lines, with their ids, times and metadata."""
    from memadapters.transfer.exporting import Export

    with open_layer(config) as layer:
        users = layer.users() if user is None else [user] if layer.list(user_id=user) else []
        if file is None or str(file) == "-":
            job = Export(layer, users, no_progress)
            for line in job.lines():
                sys.stdout.buffer.write((plain(line).plain if sys.stdout.isatty() else line).encode())
            sys.stdout.buffer.flush()
            err.print(f"Exported {_amount(job.count, len(users))}.")
            return
        with _progress() as progress:
            job = Export(layer, users, progress)
            job.write(file)
    if as_json:
        print_json({"path": file, "users": len(users), "exported": job.count})
    else:
        say(f"Exported {_amount(job.count, len(users))} to {file}.")


@commands.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="JSONL, CSV, plain lines, or Mem0's get_all output as JSON.")],
    user: Annotated[
        str | None,
        typer.Option(
            "--user", "--user-id", "-u", help=f"The owner of rows that name none. Default: {DEFAULT_USER}."
        ),
    ] = None,
    file_format: Annotated[
        Format | None, typer.Option("--format", help="Default: from the file's name and first lines.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a whole file of memories, then store them. It is safe to run again."""
    from memadapters.transfer.copying import copy
    from memadapters.transfer.rows import RowReader
    from memadapters.transfer.sources import checked_file

    reader = RowReader(DEFAULT_USER if user is None else user, user_was_chosen=user is not None)
    with (
        open_layer(config) as layer,
        _progress() as progress,
        checked_file(file, file_format, reader, progress) as source,
    ):
        counts = copy(source, layer, progress)
        owners = list(source.counts())
    if user is not None and owners and user not in owners:
        err.print("Every row names its own user, so --user had no effect.", style="yellow")
    _report(counts, as_json)


@commands.command()
def migrate(
    to: Annotated[Path, typer.Option(metavar="FILE", help="The config of the store to copy into.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy every memory into another store, with that store's embedder. It is safe to run again."""
    from memadapters.transfer import migrating

    source, target = load_config(config), Config.load(to)
    with _progress() as progress:
        counts = migrating.migrate(source, target, progress)
    _report(counts, as_json)


@contextmanager
def _progress() -> Iterator[Progress]:
    bar = progress_bar()

    def start(stage: str, total: int | None) -> Advance:
        finish()
        return partial(bar.advance, bar.add_task(stage, total=total))

    def finish() -> None:
        for task in bar.tasks:
            bar.update(task.id, total=task.completed)

    with bar:
        yield start
        finish()


def _report(counts: "Counts", as_json: bool) -> None:
    if as_json:
        print_json(asdict(counts))
        return
    outcomes = {
        "added": counts.added,
        "replaced": counts.replaced,
        "already there": counts.unchanged,
        "left because the store's is newer": counts.newer_in_store,
    }
    done = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items() if count)
    say(f"Read {_amount(counts.read, counts.users)}: {done or 'nothing to do'}.")
    if counts.read:
        say(f"Found {counts.verified:,} of {counts.read:,} in the store afterwards.")


def _amount(memories: int, users: int) -> str:
    return f"{memories:,} {'memory' if memories == 1 else 'memories'} of {users:,} user{'s' * (users != 1)}"
