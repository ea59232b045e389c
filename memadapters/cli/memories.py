"""add, recall, list and forget."""

import json
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Column, Table

from memadapters.cli.common import (
    DEFAULT_USER,
    ConfigOption,
    JsonOption,
    UserOption,
    load_config,
    open_layer,
    out,
    plain,
    print_json,
    say,
)
from memadapters.errors import InputError, NotFoundError
from memadapters.layer import MemoryLayer
from memadapters.records import Decision

commands = typer.Typer()

WhereOption = Annotated[
    list[str] | None, typer.Option("--where", metavar="KEY=VALUE", help="Only memories with this metadata.")
]
GateOption = Annotated[str | None, typer.Option(help="Use this gate instead of the configured one.")]
_ACTION_STYLES = {"keep": "green", "rewrite": "yellow", "drop": "red"}


@commands.command()
def add(
    texts: Annotated[
        list[str], typer.Argument(metavar="TEXT...", help="One quoted text each, oldest first.")
    ],
    user: UserOption = DEFAULT_USER,
    metadata: Annotated[
        list[str] | None,
        typer.Option("--metadata", "-m", metavar="KEY=VALUE", help="Repeat it, or give one JSON object."),
    ] = None,
    stated_at: Annotated[str | None, typer.Option(help="When the user said it, in ISO 8601.")] = None,
    pinned: Annotated[
        bool, typer.Option("--pinned", help="A standing rule that is always delivered.")
    ] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store memories."""
    with open_layer(config) as layer:
        memories = layer.add_many(
            texts, user_id=user, metadata=_read_pairs(metadata), stated_at=stated_at, pinned=pinned
        )
    if as_json:
        print_json(memories)
        return
    for memory in memories:
        say(f"Stored {memory.id}")


@commands.command()
def recall(
    query: str,
    user: UserOption = DEFAULT_USER,
    threshold: Annotated[float | None, typer.Option(help="Drop memories that score below this.")] = None,
    top_k: Annotated[int | None, typer.Option(help="How many of the nearest memories to consider.")] = None,
    where: WhereOption = None,
    max_tokens: Annotated[int | None, typer.Option(help="Cap the context at this many tokens.")] = None,
    gate: GateOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what the gate decides for a query, and the context that a model would get."""
    with MemoryLayer(load_config(config).replace(gate={"name": gate} if gate else {})) as layer:
        result = layer.recall(
            query,
            user_id=user,
            threshold=threshold,
            top_k=top_k,
            where=_read_pairs(where),
            max_tokens=max_tokens,
        )
    if as_json:
        print_json(result)
    elif not result.decisions and not result.context:
        say(f"No memories found for user {user!r}.")
    else:
        out.print(_decision_table(result.decisions))
        if result.shadow is not None:
            say("Out of shadow mode, the gate would decide:")
            out.print(_decision_table(result.shadow))
        say(result.context or "Nothing passed, so the context is empty.")


@commands.command("list")
def list_memories(
    user: UserOption = DEFAULT_USER,
    where: WhereOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a user's memories, oldest first."""
    with open_layer(config) as layer:
        memories = layer.list(user_id=user, where=_read_pairs(where))
    if as_json:
        print_json(memories)
        return
    if not memories:
        say(f"No memories found for user {user!r}.")
        return
    table = Table(
        Column("id", no_wrap=True),
        Column("stated", no_wrap=True),
        Column("memory", overflow="fold"),
        box=box.SIMPLE,
    )
    for memory in memories:
        text = plain(memory.text)
        if memory.pinned:
            text += plain(" (pinned)", "cyan")
        if memory.metadata:
            text += plain(f"\n{json.dumps(memory.metadata, ensure_ascii=False)}", "dim")
        table.add_row(plain(memory.id), f"{memory.stated_at:%Y-%m-%d}", text)
    out.print(table)


@commands.command()
def forget(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="From `list`.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All of this user's memories.")] = False,
    where: WhereOption = None,
    user: UserOption = DEFAULT_USER,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete memories."""
    conditions = _read_pairs(where)
    if bool(ids) == bool(everything or conditions):
        raise InputError("Say what to forget: either memory ids, or --where KEY=VALUE, or --all.")
    with open_layer(config) as layer:
        for memory_id in ids or []:
            if layer.get(memory_id, user_id=user) is None:
                raise NotFoundError(
                    f"User {user!r} has no memory {memory_id!r}, so nothing was deleted. "
                    "`memadapters list` shows their ids."
                )
        if ids:
            count = sum(layer.delete(memory_id, user_id=user) for memory_id in ids)
        else:
            count = layer.clear(user_id=user, where=conditions)
    if as_json:
        print_json({"deleted": count})
    else:
        say(f"Deleted {count} {'memory' if count == 1 else 'memories'}.")


def _decision_table(decisions: list[Decision]) -> Table:
    table = Table(
        Column("score", justify="right", no_wrap=True),
        Column("action", no_wrap=True),
        Column("memory", overflow="fold"),
        Column("reason", overflow="fold"),
        box=box.SIMPLE,
    )
    for decision in decisions:
        table.add_row(
            f"{decision.score:.2f}",
            plain(decision.action, _ACTION_STYLES[decision.action]),
            plain(decision.memory.text),
            plain(decision.reason),
        )
    return table


def _read_pairs(arguments: list[str] | None) -> dict[str, Any]:
    """A value that reads as JSON is taken as JSON, unless that would respell a number such as 1.10."""
    pairs: dict[str, Any] = {}
    for argument in arguments or []:
        key, separator, value = argument.partition("=")
        if isinstance(whole := _json_or_text(argument), dict):
            pairs |= whole
        elif separator:
            parsed = _json_or_text(value)
            pairs[key] = value if type(parsed) in (int, float) and str(parsed) != value else parsed
        else:
            raise InputError(f"{argument!r} must be KEY=VALUE or a JSON object.")
    return pairs


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
