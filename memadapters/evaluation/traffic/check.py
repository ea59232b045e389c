"""Holds one config to limits, and compares its decisions with earlier results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ValidationError

from memadapters.errors import InputError
from memadapters.evaluation.cases import Case, Dataset, Label
from memadapters.evaluation.statistics import Rate
from memadapters.evaluation.sweep.outcomes import ACTION_NAMES, Outcome, is_delivered
from memadapters.evaluation.sweep.results import DatasetResults, Results, fingerprint
from memadapters.evaluation.sweep.sweep import Swept
from memadapters.records import Record
from memadapters.textfiles import read_lines

MAX_BASELINE_BYTES = 500_000_000

_LABEL_BEHIND: dict[str, Label] = {"leaked": "harmful", "missed": "needed"}

Limits = Mapping[str, float | None]
"""For "leaked" and "missed"."""


class Baseline(NamedTuple):
    name: str
    actions: dict[str, str]
    """By the id of each case that is still the same."""


class Change(Record):
    case: str
    query: str
    memory: str
    label: Label | None
    before: str
    after: str
    reason: str | None
    effect: Literal["better", "worse", "neither"]


class Verdict(Record):
    dataset: str
    setting: str
    notes: list[str]
    leaked: Rate
    missed: Rate
    unjudged: int
    failures: list[str]
    baseline: str | None
    compared_cases: int
    changes: list[Change]


def require_labels(dataset: Dataset, limits: Limits) -> None:
    """A limit with nothing to count could never fail."""
    present = {memory.label for case in dataset.cases for memory in case.memories}
    if present.isdisjoint(_LABEL_BEHIND.values()):
        raise InputError(f"{dataset.name} has no memory labelled harmful or needed. Label some first.")
    for measure, label in _LABEL_BEHIND.items():
        if limits[measure] is not None and label not in present:
            raise InputError(
                f"{dataset.name} has no memory labelled {label}, so --max-{measure} can't be checked. "
                "Label some, or leave that limit out."
            )


def read_baseline(path: Path, dataset: Dataset, backend: str) -> Baseline:
    """Of a sweep's settings it takes the first, which was the one in use. The others are for comparison."""
    now = {case.id: fingerprint(case) for case in dataset.cases}

    def unchanged(data: DatasetResults) -> set[str]:
        return {case_id for case_id, seen in data.cases.items() if now.get(case_id) == seen}

    data = max(_read_results(path).datasets, key=lambda data: len(unchanged(data)), default=None)
    if data is None or not (shared := unchanged(data)):
        raise InputError(
            f"{path} has no case in common with {dataset.name}. "
            "Make a baseline of these cases with `memadapters check --out DIR`."
        )
    runs = [run for run in data.runs if run.actions is not None]
    run = max(
        (run for run in runs if run.name == runs[0].name),
        key=lambda run: run.backend == backend,
        default=None,
    )
    words = dict(zip(data.cases, (run.actions or "").split(" "), strict=False)) if run else {}
    sizes = {case.id: len(case.memories) for case in dataset.cases}
    if run is None or any(
        key not in words or len(words[key]) != sizes[key] or set(words[key]) - ACTION_NAMES.keys()
        for key in shared
    ):
        raise _not_results(path)
    return Baseline(f"{run.name} on {run.backend}", {key: words[key] for key in shared})


def judge(swept: Swept, limits: Limits, baseline: Baseline | None) -> Verdict:
    run = swept.results.runs[0]
    changes = list(_changes(swept.dataset.cases, swept.trials[0].outcomes, baseline)) if baseline else []
    failures = []
    for measure, label in _LABEL_BEHIND.items():
        rate, limit = getattr(run.overall, measure), limits[measure]
        if limit is None:
            effects = [change.effect for change in changes if change.label == label]
            if (rise := effects.count("worse") - effects.count("better")) > 0:
                failures.append(f"It {measure} {rise} more than the baseline did.")
        elif rate.rate > limit:
            failures.append(f"It {measure} {rate.rate:.1%}, over the limit of {limit * 100:g}%.")
    return Verdict(
        dataset=swept.dataset.name,
        setting=f"{run.name} on {run.backend}",
        notes=swept.dataset.notes,
        leaked=run.overall.leaked,
        missed=run.overall.missed,
        unjudged=run.overall.unjudged,
        failures=failures,
        baseline=baseline.name if baseline else None,
        compared_cases=len(baseline.actions) if baseline else 0,
        changes=sorted(changes, key=lambda change: ("worse", "better", "neither").index(change.effect)),
    )


def _changes(cases: Sequence[Case], outcomes: Sequence[Outcome], baseline: Baseline) -> Iterator[Change]:
    for case, outcome in zip(cases, outcomes, strict=True):
        earlier = baseline.actions.get(case.id, outcome.actions)
        for memory, before, after in zip(case.memories, earlier, outcome.actions, strict=True):
            if before == after:
                continue
            why = outcome.explanations.get(memory.text)
            matters = is_delivered(before) != is_delivered(after) and memory.label in _LABEL_BEHIND.values()
            is_right = is_delivered(after) == (memory.label == "needed")
            yield Change(
                case=case.id,
                query=case.query,
                memory=memory.text,
                label=memory.label,
                before=ACTION_NAMES[before],
                after=ACTION_NAMES[after],
                reason=why.reason if why else None,
                effect="neither" if not matters else "better" if is_right else "worse",
            )


def _read_results(path: Path) -> Results:
    if path.is_dir():
        path /= "results.json"
    if path.is_file() and path.stat().st_size > MAX_BASELINE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BASELINE_BYTES:,} bytes. Check the path.")
    try:
        return Results.model_validate_json("".join(read_lines(path)))
    except ValidationError:
        raise _not_results(path) from None


def _not_results(path: Path) -> InputError:
    return InputError(
        f"{path} isn't a results file of schema version 1. Make one with `memadapters check --out DIR`."
    )
