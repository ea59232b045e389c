"""rules, replay and mcp."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    progress_bar,
    say,
)
from memadapters.cli.memories import GateOption
from memadapters.errors import NotFoundError, import_extra
from memadapters.validation import check_id, check_threshold

if TYPE_CHECKING:
    from memadapters.integrations.replay.simulation import Outcome

commands = typer.Typer()

_MODE_NAMES = {"off": "off", "recall": "recall only", "rules": "with rules"}
_WHAT_REPLAY_SIMULATES = (
    "No model ran. A stand-in withholds a suggestion when it recalls a close rejection or, with rules, when "
    "the category's rule says to avoid it. The rate rises whenever less is said, so read it with the counts."
)


@commands.command()
def rules(
    delete: Annotated[
        str | None, typer.Option(metavar="CATEGORY", help="Delete this rule, and the verdicts behind it.")
    ] = None,
    user: UserOption = DEFAULT_USER,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the rules that a user's feedback adds up to, or delete one."""
    with open_layer(config) as layer:
        deleted = None if delete is None else layer.delete_rule(delete, user_id=user)
        found = layer.rules(user_id=user)
    if deleted == 0:
        raise NotFoundError(f"User {user!r} has no rule for {delete!r}. `memadapters rules` lists them.")
    if as_json:
        print_json({"deleted": deleted} if deleted else found)
    elif deleted:
        say(f"Deleted the rule and its {deleted} {'verdict' if deleted == 1 else 'verdicts'}.")
    elif not found:
        say(f"User {user!r} has given no feedback.")
    else:
        table = Table(Column("strength", justify="right"), Column("rule", overflow="fold"), box=box.SIMPLE)
        for rule in found:
            table.add_row(f"{rule.strength:.2f}", plain(rule.text))
        out.print(table)


@commands.command()
def replay(
    file: Annotated[
        Path | None,
        typer.Argument(help="JSONL or CSV with text, category and accepted. Default: a model-written log."),
    ] = None,
    similarity: Annotated[
        float, typer.Option(help="The score from which a recalled verdict is about the same suggestion.")
    ] = 0.5,
    gate: GateOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replay a log of suggestions and verdicts with memory off, with recall only, and with rules."""
    from memadapters.integrations.replay import simulation
    from memadapters.integrations.replay.log import BUILT_IN_LOG, read_log

    similarity, settings, log = (
        check_threshold(similarity),
        load_config(config).replace(gate={"name": gate} if gate else {}),
        read_log(file or BUILT_IN_LOG),
    )
    with progress_bar() as bar:
        task = bar.add_task("Replaying", total=len(log) * len(simulation.MODES))
        outcomes = simulation.replay(log, settings, similarity, lambda: bar.advance(task))
    source = str(file or "the built-in, model-written code-review log")
    if as_json:
        facts = {"log": source, "entries": len(log), "similarity": similarity}
        print_json({**facts, "note": _WHAT_REPLAY_SIMULATES, "modes": outcomes})
    else:
        say(f"{len(log)} suggestions from {source}")
        out.print(_outcome_table(outcomes))
        out.print(_WHAT_REPLAY_SIMULATES)


@commands.command()
def mcp(
    user: UserOption = DEFAULT_USER,
    config: ConfigOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a start-up error as JSON.")] = False,
) -> None:
    """Serve one user's memories to an MCP client over stdio."""
    import_extra("mcp.server.mcpserver", "mcp")
    from memadapters.integrations.mcp_server import create_server

    with open_layer(config) as layer:
        # A store that can't be opened should stop the start, where the client shows the error.
        layer.rules(user_id=check_id(user))
        create_server(layer, user).run("stdio")


def _outcome_table(outcomes: "list[Outcome]") -> Table:
    headings = (
        "suggestions\nshown",
        "accepted",
        "acceptance\nrate",
        "repeated\nrejections",
        "wrongly\nsuppressed",
    )
    table = Table("memory", *(Column(heading, justify="right") for heading in headings), box=box.SIMPLE)
    for outcome in outcomes:
        table.add_row(
            _MODE_NAMES[outcome.mode],
            str(outcome.suggestions),
            str(outcome.accepted),
            f"{outcome.acceptance_rate:.0%}",
            str(outcome.repeated_rejections),
            str(outcome.wrongly_suppressed),
        )
    return table
