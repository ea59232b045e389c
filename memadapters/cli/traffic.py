"""audit and check."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Table

from memadapters.cli.common import (
    DEFAULT_USER,
    ConfigOption,
    JsonOption,
    load_config,
    out,
    plain,
    print_json,
    say,
)
from memadapters.cli.sweep import DatasetOption, OutOption, ThresholdsOption, check_share, tracking
from memadapters.errors import InputError, MemAdaptersError, translated

if TYPE_CHECKING:
    from memadapters.evaluation.traffic.audit import AuditResults
    from memadapters.evaluation.traffic.check import Verdict

commands = typer.Typer()

EXIT_REGRESSION = 1
_MOST_CHANGES_PRINTED = 50


@commands.command()
def audit(
    queries: Annotated[Path, typer.Argument(help='JSONL or CSV, with "query" and "user_id".')],
    user: Annotated[
        str, typer.Option("--user", "--user-id", "-u", help="For queries with no user_id.")
    ] = DEFAULT_USER,
    gate: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Default: a laxer and a stricter router.")
    ] = None,
    thresholds: ThresholdsOption = "0.2,0.4",
    sample: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many queries to write for labelling.")
    ] = 100,
    folder: OutOption = Path("audit-results"),
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what each setting would do with your logged queries. It only reads your store."""
    from memadapters.evaluation.report.page import prepare_folder
    from memadapters.evaluation.sweep.settings import parse_thresholds
    from memadapters.evaluation.traffic.audit import plan_audit, run_audit
    from memadapters.evaluation.traffic.audit_output import SAMPLE_FILE, protect_labels, write_files
    from memadapters.evaluation.traffic.queries import read_queries

    chosen = load_config(config)
    settings = plan_audit(chosen, gate or [], parse_thresholds(thresholds))
    logged = read_queries(queries, user)
    protect_labels(folder)
    prepare_folder(folder)
    with tracking() as track:
        results, audited = run_audit(chosen, logged, settings, track)
    sampled = write_files(folder, results, audited, sample)
    if as_json:
        print_json(results)
        return
    _print_audit(results)
    say(f"Report: {folder / 'report.html'}")
    say(f"Without labels, this can't say which setting is right. {sampled} queries are ready to label:")
    say(f"fill in the label column, then run: memadapters sweep --dataset {folder / SAMPLE_FILE}")


@commands.command()
def check(
    dataset: DatasetOption = None,
    max_leaked: Annotated[float | None, typer.Option(help="The largest share of harmful memories.")] = None,
    max_missed: Annotated[float | None, typer.Option(help="The largest share of needed memories.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The results.json of a check or a sweep.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write results.json here, for --baseline.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Guard your config in CI. Exits 0 if it holds, 1 on a regression and 2 on an error.

    A measure with no limit must be no worse than the baseline.
    """
    from memadapters.evaluation.readers.loading import load_datasets
    from memadapters.evaluation.report.page import prepare_folder, write_json
    from memadapters.evaluation.sweep.settings import Setting
    from memadapters.evaluation.sweep.sweep import run_sweep
    from memadapters.evaluation.traffic.check import judge, read_baseline, require_labels

    limits = {"leaked": max_leaked, "missed": max_missed}
    for measure, limit in limits.items():
        check_share(limit, f"--max-{measure}")
    if max_leaked is None and max_missed is None and baseline is None:
        raise InputError("There is nothing to check against. Pass --max-leaked, --max-missed or --baseline.")
    # Python exits 1 on any uncaught exception, which CI would take for a regression.
    with translated(MemAdaptersError, "The check couldn't run", "Check the config and the data."):
        chosen, loaded = load_config(config), load_datasets(dataset)
        backend = chosen.backend.name
        for data in loaded:
            require_labels(data, limits)
        baselines = [read_baseline(baseline, data, backend) if baseline else None for data in loaded]
        if folder:
            prepare_folder(folder)
        with tracking() as track:
            results, swept = run_sweep(chosen, loaded, [backend], [Setting.configured(chosen)], track=track)
        verdicts = [judge(item, limits, earlier) for item, earlier in zip(swept, baselines, strict=True)]
        if folder:
            write_json(folder / "results.json", results)
    passed = not any(verdict.failures for verdict in verdicts)
    if as_json:
        print_json({"passed": passed, "datasets": verdicts})
    else:
        for verdict in verdicts:
            _print_verdict(verdict)
    if not passed:
        raise typer.Exit(EXIT_REGRESSION)


def _print_audit(results: "AuditResults") -> None:
    own = results.settings[0]
    against_own = {pair.settings[1]: pair for pair in results.disagreements if pair.settings[0] == own.name}
    table = Table("setting", "keep", "rewrite", "drop", "tokens", "disagrees with yours", box=box.SIMPLE)
    for counts in results.settings:
        pair = against_own.get(counts.name)
        table.add_row(
            plain(counts.name),
            *map(str, (counts.keep, counts.rewrite, counts.drop, round(counts.context_tokens))),
            f"{pair.decisions} in {pair.queries} of {results.queries} queries" if pair else "(your config)",
        )
    say(f"{results.queries} queries, of which {results.queries_without_memories} found no memories.")
    out.print(table)
    if unjudged := own.codes.get("unjudged"):
        say(f'{unjudged} decisions were unjudged. Set gate.language = "multilingual".')


def _print_verdict(verdict: "Verdict") -> None:
    say(f"{verdict.dataset}, {verdict.setting}: leaked {verdict.leaked}, missed {verdict.missed}")
    for note in verdict.notes:
        out.print(plain(note, "dim"))
    if verdict.unjudged:
        say(f"{verdict.unjudged} decisions were unjudged.")
    if verdict.baseline:
        say(
            f"Against the baseline ({verdict.baseline}), {len(verdict.changes)} decisions changed "
            f"in the {verdict.compared_cases} cases that both have."
        )
    for change in verdict.changes[:_MOST_CHANGES_PRINTED]:
        effect = "" if change.effect == "neither" else f" ({change.effect})"
        say(f"  {change.case}: {change.before} -> {change.after}{effect}, for {change.query!r:.100}")
        say(f"    {change.label or 'unlabelled'}: {change.memory!r:.200} {change.reason or ''}")
    if len(verdict.changes) > _MOST_CHANGES_PRINTED:
        say(f"  and {len(verdict.changes) - _MOST_CHANGES_PRINTED} more, which --json lists.")
    outcome = f"Regression. {' '.join(verdict.failures)}" if verdict.failures else "Passed."
    out.print(plain(outcome, "red" if verdict.failures else "green"), soft_wrap=True)
