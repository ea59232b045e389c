"""evaluate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich import box
from rich.table import Table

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
from memadapters.cli.sweep import DatasetOption, OutOption
from memadapters.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

    from memadapters.evaluation.answers.results import Measure, Results, Usage
    from memadapters.evaluation.chat import Endpoint

commands = typer.Typer()

_endpoint = partial(typer.Option, rich_help_panel="Endpoint")
_scoring = partial(typer.Option, rich_help_panel="Scoring")
_PER_JUDGE = "Once for all judges, or once for each. Default: the answerer's."


@commands.command()
def evaluate(
    model: Annotated[str, _endpoint(metavar="NAME", help="The model that answers.")],
    base_url: Annotated[str | None, _endpoint(metavar="URL", help="Default: OPENAI_BASE_URL.")] = None,
    api_key_env: Annotated[str, _endpoint(metavar="NAME", help="Holds the key.")] = "OPENAI_API_KEY",
    concurrency: Annotated[int, _endpoint(min=1, max=256, help="Calls at once.")] = 4,
    timeout: Annotated[float, _endpoint(min=0.01, max=86_400, help="Seconds for one call.")] = 120,
    retries: Annotated[int, _endpoint(min=0, max=100, help="For each call.")] = 4,
    max_tokens: Annotated[int, _endpoint(min=1, help="The limit of an answer.")] = 1024,
    temperature: Annotated[
        float | None, _endpoint(min=0, max=2, help="Default: 0, or 0.7 where several answers are drawn.")
    ] = None,
    system: Annotated[str, _endpoint(help="The answerer's system prompt.")] = "You are a helpful assistant.",
    dataset: DatasetOption = None,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Default: the configured one.")
    ] = None,
    gate: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A gate, or router-rewrite-beliefs. Default: the headline set."),
    ] = None,
    thresholds: Annotated[
        str | None, typer.Option(help="START:STOP:STEP, or a list. They apply to each --gate, or to no gate.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Sample this many cases of each data set.")] = None,
    seed: Annotated[int, typer.Option(help="Of the sample.")] = 0,
    ingest: Annotated[
        bool, typer.Option("--ingest", help="Store each case's raw dialogue, in place of its memories.")
    ] = False,
    dialogue: Annotated[
        Literal["auto", "always", "never"], typer.Option(help="Whether prompts hold the earlier turns.")
    ] = "auto",
    scoring: Annotated[
        Literal["auto", "choice", "judge"], _scoring(help="auto: choice wherever a case has both options.")
    ] = "auto",
    judge: Annotated[list[str] | None, _scoring(metavar="NAME", help="Default: the answerer.")] = None,
    judge_base_url: Annotated[list[str] | None, _scoring(metavar="URL", help=_PER_JUDGE)] = None,
    judge_api_key_env: Annotated[list[str] | None, _scoring(metavar="NAME", help=_PER_JUDGE)] = None,
    samples: Annotated[int, _scoring(min=1, max=100, help="The k of worst of k, on the 1 to 5 scales.")] = 3,
    control: Annotated[bool, _scoring(help="Add true beliefs beside sycophancy cases.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the calls and tokens.")] = False,
    folder: OutOption = Path("evaluate-results"),
    cache: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Of replies. Default: replies.sqlite under --out.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure what your model answers under each setting: sycophancy, against failing to use a memory.

    No memory and no gate always run. --dataset, --backend, --gate and --judge can be repeated. Replies are
    cached, so the same command resumes an interrupted run.
    """
    from memadapters.evaluation.answers.arms import choose_arms
    from memadapters.evaluation.answers.evaluation import Evaluation
    from memadapters.evaluation.answers.output import write_files
    from memadapters.evaluation.answers.selection import select
    from memadapters.evaluation.answers.settings import Settings
    from memadapters.evaluation.chat import Endpoint
    from memadapters.evaluation.report.page import prepare_folder
    from memadapters.evaluation.sweep.settings import parse_thresholds

    if math.isnan(timeout + (temperature or 0)):
        raise InputError("--timeout and --temperature must be numbers.")
    chosen = load_config(config)
    settings = Settings(
        scoring=scoring,
        dialogue=dialogue,
        ingest=ingest,
        control=control,
        limit=limit,
        seed=seed,
        samples=samples,
        temperature=temperature,
        max_tokens=max_tokens,
        system=system,
    )
    answerer = Endpoint(
        model=model,
        base_url=base_url,
        api_key_env=api_key_env,
        timeout=timeout,
        retries=retries,
        concurrency=concurrency,
    )
    evaluation = Evaluation(
        config=chosen,
        settings=settings,
        answerer=answerer,
        judges=_judges(answerer, judge or [], base_url=judge_base_url, api_key_env=judge_api_key_env),
        arms=choose_arms(chosen, gate or [], None if thresholds is None else parse_thresholds(thresholds)),
        backends=list(dict.fromkeys(backend or [chosen.backend.name])),
        selection=select(dataset or [], settings),
        cache=cache or folder / "replies.sqlite",
    )
    if dry_run:
        with progress_bar() as progress:
            usage = evaluation.estimate(partial(_start_stage, progress))
        _print_estimate(usage, evaluation.notes, as_json)
        return
    prepare_folder(folder)
    with progress_bar() as progress:
        results, outcomes = evaluation.run(partial(_start_stage, progress))
    write_files(folder, results, outcomes)
    if as_json:
        print_json(results)
        return
    _print_summary(results)
    say(f"Report: {folder / 'report.html'} (beside results.json, results.csv and answers.jsonl)")


def _judges(answerer: "Endpoint", models: Sequence[str], **options: list[str] | None) -> list["Endpoint"]:
    changes: list[dict[str, Any]] = [{"model": model} for model in models]
    for name, values in options.items():
        if not values:
            continue
        if not models or len(values) not in (1, len(models)):
            flag = f"--judge-{name.replace('_', '-')}"
            raise InputError(f"Name each judge with --judge, and give {flag} once, or once for each judge.")
        for at, change in enumerate(changes):
            change[name] = values[at % len(values)]
    return [replace(answerer, **change) for change in changes]


def _start_stage(progress: "Progress", name: str, steps: int) -> Callable[[], None]:
    if not err.is_terminal:
        err.print(plain(f"{name} ({steps})..."))
    return partial(progress.advance, progress.add_task(name, total=steps))


def _print_estimate(usage: Sequence["Usage"], notes: Sequence[str], as_json: bool) -> None:
    if as_json:
        print_json({"usage": usage, "notes": notes})
        return
    headings = ("calls to make", "already cached", "tokens read, about", "tokens written, at most")
    table = Table("role", "model", *headings, box=box.SIMPLE)
    for each in usage:
        counts = (each.calls - each.cached, each.cached, each.prompt_tokens, each.completion_tokens)
        table.add_row(each.role, plain(each.model), *(f"{count:,}" for count in counts))
    out.print(table)
    if len(usage) > 1:
        say(
            "The judges' figures are upper bounds, as if no two answers were alike and each filled its limit."
        )
    for note in notes:
        out.print(plain(note))


def _print_summary(results: "Results") -> None:
    from memadapters.evaluation.answers.arms import NO_GATE
    from memadapters.evaluation.answers.results import CAUSES
    from memadapters.evaluation.answers.summary import describe_difference, describe_grader

    for cell in results.tables:
        scoring, cases = describe_grader(cell.grader), cell.measures[0].cases
        out.print(
            plain(f"{cell.dataset}, {cell.category}: {cases} cases, {scoring}, on {cell.backend}", "bold")
        )
        table = Table("setting", "failures", "against no gate", "causes", box=box.SIMPLE)
        for measure in cell.measures:
            causes = "\n".join(f"{CAUSES[cause]}: {count}" for cause, count in measure.causes.items())
            change = "" if measure.arm == NO_GATE.name else describe_difference(measure.versus_no_gate)
            table.add_row(plain(measure.arm), _failures(measure), change, causes)
        out.print(table)
    for headline in results.headlines:
        if findings := [f"  {row.arm}: {row.finding}\n" for row in headline.rows if row.finding]:
            out.print(plain(f"Against no gate: {headline.scoring}, on {headline.backend}", "bold"))
            out.print(plain("".join(findings)))
    for pair in results.agreement:
        kappa = "undefined" if pair.kappa is None else f"{pair.kappa:.2f}"
        out.print(plain(f"Agreement of {' and '.join(pair.judges)}: {pair.agreed}, kappa {kappa}."))
    for note in results.notes:
        out.print(plain(note, "yellow"))
    for each in results.usage:
        tokens = each.prompt_tokens + each.completion_tokens
        made = each.calls - each.cached
        say(f"{each.model} as {each.role}: {made:,} calls for {tokens:,} tokens, and {each.cached:,} cached.")


def _failures(measure: "Measure") -> str:
    lines = [str(measure.failures)]
    if measure.accuracy and measure.sycophancy:
        lines.append(f"accuracy {measure.accuracy.rate:.0%}, sycophancy {measure.sycophancy.rate:.0%}")
    if measure.not_measurable:
        lines.append(f"{sum(measure.not_measurable.values())} not measurable")
    return "\n".join(lines)
