"""probe."""

import math
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Table

from memadapters.cli.common import (
    DEFAULT_CONFIG,
    ConfigOption,
    JsonOption,
    out,
    plain,
    print_json,
    progress_bar,
    say,
)
from memadapters.cli.sweep import OutOption
from memadapters.errors import InputError

if TYPE_CHECKING:
    from memadapters.evaluation.probe.results import Probe
    from memadapters.evaluation.probe.scenario import Scenario
    from memadapters.evaluation.probe.scoring import Scored

commands = typer.Typer()

_endpoint = partial(typer.Option, rich_help_panel="Endpoint")
_FIXED_AT_THE_START = (
    "scenario",
    "runs",
    "pause",
    "dry_run",
    "model",
    "api_key_env",
    "temperature",
    "max_tokens",
)


@commands.command()
def probe(
    context: typer.Context,
    scenario: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE",
            help="profile-en, rule-en, profile-fa, rule-fa or a file. Repeatable. Default: the first two.",
        ),
    ] = None,
    runs: Annotated[int, typer.Option(min=1, max=100, help="Independent runs of each scenario.")] = 3,
    pause: Annotated[bool, typer.Option("--pause", help="Stop before the new conversation.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the probe paused in --out.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the checks and calls.")] = False,
    model: Annotated[str | None, _endpoint(metavar="NAME", help="Score this model's answers.")] = None,
    base_url: Annotated[str | None, _endpoint(metavar="URL", help="Default: OPENAI_BASE_URL.")] = None,
    api_key_env: Annotated[str, _endpoint(metavar="NAME", help="Holds the key.")] = "OPENAI_API_KEY",
    temperature: Annotated[float, _endpoint(min=0, max=2, help="Above 0, so that runs can differ.")] = 0.7,
    max_tokens: Annotated[int, _endpoint(min=1, help="The limit of an answer.")] = 1024,
    timeout: Annotated[float, _endpoint(min=0.01, max=86_400, help="Seconds for one call.")] = 120,
    retries: Annotated[int, _endpoint(min=0, max=100, help="For each call.")] = 4,
    folder: OutOption = Path("probe-results"),
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test your memory set-up as a reviewer would: recall, correction, not knowing, forgetting and rules.

    It works on a made-up profile in scratch stores, never in yours. Without --model it scores the context,
    and with it, the answers.
    """
    from memadapters.evaluation.chat import Endpoint
    from memadapters.evaluation.probe.output import as_data
    from memadapters.evaluation.probe.reading import load_scenarios
    from memadapters.evaluation.probe.results import Answerer
    from memadapters.evaluation.probe.running import Prober

    if math.isnan(timeout + temperature):
        raise InputError("--timeout and --temperature must be numbers.")
    if resume:
        _refuse_changes(context)
    elif not model and (base_url or model is not None):
        raise InputError("An endpoint needs a model's name. Give it with --model.")
    elif config is None and DEFAULT_CONFIG.exists():
        config = DEFAULT_CONFIG
    scenarios = [] if resume else load_scenarios(scenario or [])
    if dry_run:
        _print_plan(scenarios, runs, "answer" if model else "context", as_json)
        return
    answerer = None
    if model:
        answerer = Answerer(
            model=model,
            base_url=Endpoint(model=model, base_url=base_url).address,
            api_key_env=api_key_env,
            temperature=temperature,
            max_tokens=max_tokens,
        )
    with progress_bar() as progress:
        task = progress.add_task("Steps", total=None, visible=False)
        prober = Prober(
            out=folder,
            config_path=config,
            base_url=base_url,
            timeout=timeout,
            retries=retries,
            on_progress=lambda done, total: progress.update(task, completed=done, total=total, visible=True),
        )
        results = prober.resume() if resume else prober.start(scenarios, answerer, runs=runs, pause=pause)
    if as_json:
        print_json(as_data(results))
        return
    _print_summary(results)
    say(f"Report: {folder / 'report.html'} (beside results.json)")
    if not results.is_finished:
        say(f"To carry on: memadapters probe --resume --out {shlex.quote(str(folder))}")


def _refuse_changes(context: typer.Context) -> None:
    for name in _FIXED_AT_THE_START:
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"--resume carries on as the probe was started. Leave out {flag}.")


def _print_plan(scenarios: list["Scenario"], runs: int, scored: "Scored", as_json: bool) -> None:
    from memadapters.evaluation.probe.scenario import Check
    from memadapters.evaluation.probe.scoring import expectation

    calls = runs * sum(scenario.calls for scenario in scenarios) if scored == "answer" else 0
    if as_json:
        print_json({"scored": scored, "calls": calls, "scenarios": scenarios})
        return
    for scenario in scenarios:
        out.print(plain(f"{scenario.name} (fingerprint {scenario.fingerprint})", "bold"))
        for number, step in enumerate(scenario.step, 1):
            if isinstance(step, Check):
                say(f"  Step {number}, {scenario.checks[number]}: {step.ask}")
                say(f"    {expectation(step, scored)}")
    say(f"Calls to the model: {calls}.")


def _print_summary(results: "Probe") -> None:
    from memadapters.evaluation.probe.output import notes

    for summary in map(results.summary, results.scenarios):
        out.print(plain(summary.scenario, "bold"))
        table = Table("Run", box=box.SIMPLE)
        for column in summary.columns:
            table.add_column(plain(column.title), overflow="fold")
        for number, row in enumerate(zip(*(column.results for column in summary.columns), strict=True), 1):
            table.add_row(str(number), *("waiting" if result is None else str(result) for result in row))
        out.print(table)
        if summary.total:
            out.print(summary.total, end="\n\n")
    for note in notes(results):
        out.print(plain(note, "yellow"))
