"""sweep and datasets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from rich import box
from rich.table import Column, Table

from memadapters.cli.common import (
    ConfigOption,
    JsonOption,
    err,
    load_config,
    out,
    plain,
    print_json,
    progress_bar,
    say,
)
from memadapters.errors import InputError

if TYPE_CHECKING:
    from memadapters.evaluation.sweep.sweep import Swept

T = TypeVar("T")

commands = typer.Typer()
datasets = typer.Typer(help="List the data sets, and download the public ones.")
commands.add_typer(datasets, name="datasets")

DatasetOption = Annotated[
    list[Path] | None,
    typer.Option("--dataset", metavar="PATH", help="A file or folder of cases. Default: the built-in set."),
]
ThresholdsOption = Annotated[str, typer.Option(help="START:STOP:STEP, or a list such as 0.2,0.3.")]
OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the results go.")]
_FolderOption = Annotated[Path, typer.Option("--to", metavar="DIR", help="Holds a folder per data set.")]

_DATASETS_FOLDER = Path("datasets")
_MOST_CURVE_ROWS = 9


@commands.command()
def sweep(
    dataset: DatasetOption = None,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Default: each installed built-in one.")
    ] = None,
    gate: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Default: the router and the baselines.")
    ] = None,
    thresholds: ThresholdsOption = "0:0.8:0.05",
    max_missed: Annotated[float, typer.Option(help="The tolerance for the recommendation.")] = 0.1,
    distractors: Annotated[int, typer.Option(metavar="N", help="Mix N neutral memories into each case.")] = 0,
    folder: OutOption = Path("sweep-results"),
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the harmful memories that each setting leaks, and the needed ones that it misses.

    --dataset, --backend and --gate can be repeated. It works in scratch stores, never in yours.
    """
    from memadapters.evaluation.readers.loading import load_datasets
    from memadapters.evaluation.report.page import prepare_folder
    from memadapters.evaluation.sweep import settings
    from memadapters.evaluation.sweep.output import write_files
    from memadapters.evaluation.sweep.sweep import run_sweep

    check_share(max_missed, "--max-missed")
    chosen = load_config(config)
    if not backend:
        # A server is written to only when its backend is asked for by name.
        chosen = chosen.replace(backend={"url": None, "url_env": None})
    gates = gate or [chosen.gate.name, settings.ROUTER, *settings.BASELINES]
    planned = settings.plan_settings(chosen, gates, settings.parse_thresholds(thresholds))
    backends = list(dict.fromkeys(backend or settings.installed_backends()))
    loaded = load_datasets(dataset)
    prepare_folder(folder)
    with tracking() as track:
        results, swept = run_sweep(
            chosen, loaded, backends, planned, max_missed=max_missed, distractors=distractors, track=track
        )
    write_files(folder, results, swept)
    if as_json:
        print_json(results)
        return
    for item in swept:
        _print_summary(item)
    say(f"Report: {folder / 'report.html'} (beside results.json, results.csv and plot.svg)")


@datasets.callback(invoke_without_command=True)
def _list_by_default(
    context: typer.Context, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    if context.invoked_subcommand is None:
        list_datasets(as_json=as_json)


@datasets.command("list")
def list_datasets(
    to: _FolderOption = _DATASETS_FOLDER, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Show the known data sets, and what to pass to --dataset."""
    from memadapters.evaluation.readers.loading import BUILTIN, load_dataset
    from memadapters.evaluation.readers.public import PUBLIC_DATASETS

    own = f"{len(load_dataset(Path(BUILTIN)).cases)} model-written cases"
    rows: list[dict[str, Any]] = [{"name": BUILTIN, "description": own, "path": BUILTIN}]
    rows += [
        {
            "name": name,
            "description": item.description,
            "path": None if item.missing(to / name) else to / name,
        }
        for name, item in PUBLIC_DATASETS.items()
    ]
    if as_json:
        print_json(rows)
        return
    table = Table("name", "description", Column("--dataset", overflow="fold"), box=box.SIMPLE)
    for row in rows:
        path = row["path"] or f"first run: memadapters datasets fetch {row['name']}"
        table.add_row(row["name"], row["description"], plain(str(path)))
    out.print(table)


@datasets.command()
def fetch(
    names: Annotated[list[str] | None, typer.Argument(help="Default: all the public ones.")] = None,
    to: _FolderOption = _DATASETS_FOLDER,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="A mirror of the files.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Download public benchmarks, and check them against their pinned hashes."""
    from memadapters.evaluation.readers.public import PUBLIC_DATASETS, fetch_dataset

    with err.status("Downloading"):
        folders = {name: fetch_dataset(name, to, base_url) for name in names or PUBLIC_DATASETS}
    if as_json:
        print_json([{"name": name, "path": path} for name, path in folders.items()])
        return
    for name, path in folders.items():
        say(f"{name} is ready: memadapters sweep --dataset {path}")


def check_share(value: float | None, flag: str) -> None:
    if value is not None and not 0 <= value <= 1:
        raise InputError(f"{flag} is a share from 0 to 1, not {value:g}. For 10%, pass 0.1.")


@contextmanager
def tracking() -> Iterator[Callable[[Sequence[T], str], Iterator[T]]]:
    """A bar on a terminal. A log gets a line for each stage, which is a description up to its comma."""
    progress = progress_bar()
    progress.live.transient, progress.disable = True, not err.is_terminal
    task, stage = progress.add_task(""), ""

    def track(items: Sequence[T], description: str) -> Iterator[T]:
        nonlocal stage
        previous, stage = stage, description.partition(",")[0]
        if progress.disable and stage != previous:
            err.print(plain(f"{stage}: {len(items)} to go"))
        progress.reset(task, description=description, total=len(items))
        for item in items:
            yield item
            progress.advance(task)

    with progress:
        yield track


def _print_summary(swept: "Swept") -> None:
    from memadapters.evaluation.report.page import percent
    from memadapters.evaluation.sweep.output import describe_agreement

    data = swept.results
    runs = data.runs_on(data.backends[0])
    curve = [run for run in runs if run.curve == "threshold"]
    shown = [*(run for run in runs if not run.curve), *curve[:: -(-len(curve) // _MOST_CURVE_ROWS)]]
    rows = [(run.name, run.overall) for run in shown]
    rows[1:1] = [(f"  {category}", measures) for category, measures in runs[0].categories.items()]
    table = Table("setting", "leaked", "missed", "hedged", "clutter", "tokens", box=box.SIMPLE)
    for name, measures in rows:
        rates = (measures.leaked, measures.missed, measures.hedged, measures.clutter)
        cells = [percent(rate.rate) for rate in rates]
        for at, rate in enumerate(rates[:2]):
            cells[at] += f" ({rate.count}/{rate.total})" if rate.total else ""
        table.add_row(plain(name), *cells, f"{measures.context_tokens:.0f}")
    out.print(plain(f"\n{data.name}: {len(data.cases)} cases", "bold"))
    out.print(plain(" ".join([*data.notes, describe_agreement(swept)])))
    out.print(table)
    if runs[0].overall.unjudged:
        say(f'{runs[0].overall.unjudged} decisions were unjudged. Set gate.language = "multilingual".')
    if data.recommendation:
        out.print(plain(data.recommendation.summary))
        say(f"\n{data.recommendation.config or ''}")
