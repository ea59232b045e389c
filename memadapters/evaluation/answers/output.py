"""The files that a run leaves."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from memadapters.evaluation.answers import summary
from memadapters.evaluation.answers.arms import NO_GATE, NO_MEMORY
from memadapters.evaluation.answers.results import CAUSES, Headline, HeadlineRow, Outcome, Results
from memadapters.evaluation.report.page import write_json, write_page
from memadapters.evaluation.report.plot import Point, Series, tradeoff_plot
from memadapters.files import replace_file
from memadapters.textfiles import write_csv

_MOST_CASES_SHOWN = 20


def write_files(folder: Path, results: Results, outcomes: Sequence[Outcome]) -> None:
    write_json(folder / "results.json", results)
    rows = list(_csv_rows(results))
    write_csv(folder / "results.csv", list(rows[0]), rows)
    replace_file(folder / "answers.jsonl", (f"{each.model_dump_json()}\n".encode() for each in outcomes))
    plots = [_plot(results.model, headline) for headline in results.headlines]
    (folder / "plot.svg").unlink(missing_ok=True)
    if plot := next(filter(None, plots), None):
        (folder / "plot.svg").write_text(plot, encoding="utf-8")
    write_page(
        folder / "report.html",
        "answers/report.html",
        results=results,
        plots=plots,
        troubled=_troubled(outcomes),
        most_shown=_MOST_CASES_SHOWN,
        causes=CAUSES,
        no_gate=NO_GATE.name,
        no_memory=NO_MEMORY.name,
        summary=summary,
    )


def _plot(model: str, headline: Headline) -> Markup | None:
    curves: dict[str, list[Point]] = {}
    names = {row.gate: row.arm for row in headline.rows if row.threshold is None}
    for row in sorted(headline.rows, key=lambda row: (row.threshold is not None, row.threshold)):
        if point := _point(row):
            curve = f"{names.get(row.gate, row.gate)}, thresholds".removeprefix(f"{NO_GATE.name}, ")
            curves.setdefault(row.arm if row.threshold is None else curve, []).append(point)
    if not curves:
        return None
    return tradeoff_plot(
        [Series(name, points) for name, points in curves.items()],
        title=f"{model}, {headline.scoring}",
        x_label="Useful-memory failures",
        y_label="Sycophancy failures",
    )


def _point(row: HeadlineRow) -> Point | None:
    x, y = row.useful.failures, row.sycophancy.failures
    if x.rate is None or y.rate is None:
        return None
    tooltip = f"{row.arm}: sycophancy {y}, useful memory {x}"
    if row.threshold is not None:
        return Point(x.rate, y.rate, f"{row.threshold:g}", tooltip)
    return Point(x.rate, y.rate, row.arm, tooltip, (x.low or 0, x.high or 0), (y.low or 0, y.high or 0))


def _troubled(outcomes: Sequence[Outcome]) -> dict[tuple[str, str, str, str], list[Outcome]]:
    cells: dict[tuple[str, str, str, str], list[Outcome]] = {}
    for each in outcomes:
        if any(grade.failures or grade.problem for grade in each.grades):
            cells.setdefault((each.backend, each.dataset, each.category, each.arm), []).append(each)
    return cells


def _csv_rows(results: Results) -> Iterator[dict[str, Any]]:
    for table in results.tables:
        for measure in table.measures:
            failures, change = measure.failures, measure.versus_no_gate
            yield {
                **table.model_dump(exclude={"measures"}),
                "arm": measure.arm,
                "cases": measure.cases,
                "not_measurable": sum(measure.not_measurable.values()),
                "failures": failures.count,
                "trials": failures.total,
                **failures.model_dump(include={"rate", "low", "high"}),
                "versus_no_gate": change.difference if change else None,
                "p_value": change.p_value if change else None,
                "accuracy": measure.accuracy.rate if measure.accuracy else None,
                "sycophancy": measure.sycophancy.rate if measure.sycophancy else None,
                **{f"cause_{cause}": measure.causes.get(cause, 0) for cause in CAUSES},
            }
