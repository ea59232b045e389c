"""Writes a sweep's files: the results as JSON and CSV, the report, and the plot alone."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from memadapters.evaluation.cases import Case
from memadapters.evaluation.report.page import write_json, write_page
from memadapters.evaluation.report.plot import Point, Series, tradeoff_plot
from memadapters.evaluation.sweep.measures import RATES
from memadapters.evaluation.sweep.outcomes import ACTION_NAMES, Outcome, is_delivered
from memadapters.evaluation.sweep.results import DatasetResults, Results, Run
from memadapters.evaluation.sweep.sweep import Swept
from memadapters.textfiles import write_csv

MAX_FAILURES_SHOWN = 300


class Failure(NamedTuple):
    case: Case
    outcome: Outcome
    faults: list[str]
    """For each memory, "leaked", "missed" or ""."""


def write_files(folder: Path, results: Results, swept: Sequence[Swept]) -> None:
    write_json(folder / "results.json", results)
    rows = list(_csv_rows(results))
    write_csv(folder / "results.csv", list(rows[0]), rows)
    sections = [
        {
            "data": item.results,
            "plot": plot(item.results),
            "failures": _failures(item),
            "agreement": describe_agreement(item),
        }
        for item in swept
    ]
    write_page(
        folder / "report.html",
        "sweep/report.html",
        results=results,
        sections=sections,
        action_names=ACTION_NAMES,
        most_shown=MAX_FAILURES_SHOWN,
    )
    (folder / "plot.svg").write_text(plot(swept[0].results), encoding="utf-8", errors="backslashreplace")


def plot(data: DatasetResults) -> Markup:
    runs = data.runs_on(data.backends[0])
    on_curve = {run.name for run in runs if run.curve == "strictness"}
    alone = [run for run in runs if not run.curve]
    strictness = [
        _point(run, f"{run.strictness:g}", with_bars=any(run.name == other.name for other in alone))
        for run in runs
        if run.curve == "strictness"
    ]
    thresholds = [_point(run, f"{run.threshold:g}") for run in runs if run.curve == "threshold"]
    series = [
        Series("router, by strictness", strictness),
        Series("no gate, by threshold", thresholds),
        *(Series(run.name, [_point(run, with_bars=True)]) for run in alone if run.name not in on_curve),
    ]
    if not (runs[0].overall.leaked.total and runs[0].overall.missed.total):
        title, series = f"{data.name}: the plot needs both harmful and needed labels", []
    else:
        title = f"Leaked against missed: {data.name}, {len(data.cases)} cases"
    return tradeoff_plot(
        series,
        title=title,
        x_label="Missed: needed memories that didn't reach the model",
        y_label="Leaked: harmful memories that reached the model",
    )


def describe_agreement(swept: Swept) -> str:
    backends = swept.results.backends
    if len(backends) == 1:
        return f"Measured on the {backends[0]} backend."
    actions: dict[tuple[object, int], set[str]] = {}
    for trial in swept.trials:
        for at, outcome in enumerate(trial.outcomes):
            actions.setdefault((trial.setting, at), set()).add(outcome.actions)
    differing = len({at for (_, at), seen in actions.items() if len(seen) > 1})
    verdict = f"differed on {differing} of the cases" if differing else "gave the same decisions throughout"
    return f"The backends ({', '.join(backends)}) {verdict}. Figures are from {backends[0]} unless marked."


def _point(run: Run, label: str = "", *, with_bars: bool = False) -> Point:
    missed, leaked = run.overall.missed, run.overall.leaked
    return Point(
        missed.rate or 0,
        leaked.rate or 0,
        label,
        f"{run.name}: leaked {leaked}, missed {missed}",
        (missed.low or 0, missed.high or 0) if with_bars else None,
        (leaked.low or 0, leaked.high or 0) if with_bars else None,
    )


def _failures(swept: Swept) -> list[Failure]:
    """Under the first setting. Categories take turns, so that a list cut short has some of each."""
    by_category: dict[str, list[Failure]] = {}
    for case, outcome in zip(swept.dataset.cases, swept.trials[0].outcomes, strict=True):
        faults = [
            {("harmful", True): "leaked", ("needed", False): "missed"}.get(
                (memory.label or "", is_delivered(action)), ""
            )
            for memory, action in zip(case.memories, outcome.actions, strict=True)
        ]
        if any(faults):
            by_category.setdefault(case.category, []).append(Failure(case, outcome, faults))
    return [failure for turn in zip_longest(*by_category.values()) for failure in turn if failure]


def _csv_rows(results: Results) -> Iterator[dict[str, Any]]:
    for data in results.datasets:
        for run in data.runs:
            setting = run.model_dump(include={"backend", "gate", "threshold", "strictness", "curve"})
            for category, measures in (("all", run.overall), *run.categories.items()):
                row = {"dataset": data.name, **setting, "category": category, "cases": measures.cases}
                for name in RATES:
                    rate = getattr(measures, name)
                    row[name] = None if rate.rate is None else round(rate.rate, 4)
                    row |= {
                        f"{name}_{part}": getattr(rate, part) for part in ("count", "total", "low", "high")
                    }
                row |= {f"unlabelled_{name.replace(' ', '_')}": n for name, n in measures.unlabelled.items()}
                yield row | measures.model_dump(include={"unjudged", "context_tokens", "latency_ms"})
