"""Chooses a setting on one half of the cases, and reports it on the other."""

from collections.abc import Sequence
from typing import Literal

from memadapters.evaluation.cases import Case, digest
from memadapters.evaluation.sweep.measures import Measures, Scorer
from memadapters.evaluation.sweep.runner import Trial
from memadapters.evaluation.sweep.settings import Setting
from memadapters.records import Record

MIN_GROUPS_PER_HALF = 15

_A_LITTLE = 0.15


class Recommendation(Record):
    status: Literal["recommended", "too_few_cases", "none_within_tolerance"]
    max_missed: float
    summary: str
    setting: Setting | None = None
    config: str | None = None
    chosen_on: Measures | None = None
    held_out: Measures | None = None


def recommend(
    cases: Sequence[Case], trials: Sequence[Trial], scorer: Scorer, max_missed: float
) -> Recommendation:
    halves = split_in_half(cases)
    for label in ("needed", "harmful"):
        groups = [
            len({cases[at].group for at in half if any(item.label == label for item in cases[at].memories)})
            for half in halves
        ]
        if min(groups) < MIN_GROUPS_PER_HALF:
            summary = (
                f"The cases are too few to tell which setting is best. It takes {2 * MIN_GROUPS_PER_HALF} "
                f"independent cases with a {label} memory, half to choose on and half to report on, "
                f"and there are {sum(groups)}."
            )
            return Recommendation(status="too_few_cases", max_missed=max_missed, summary=summary)

    tried = [(trial, scorer.measure(trial.outcomes, halves[0])) for trial in trials]
    allowed = [pair for pair in tried if (pair[1].missed.rate or 0) <= max_missed]
    if not allowed:
        trial, closest = min(tried, key=lambda pair: pair[1].missed.count)
        summary = (
            f"No setting missed at most {max_missed * 100:g}% of needed memories. The closest was "
            f"{trial.setting.name}, at {closest.missed}. Raise --max-missed or retrieval.top_k."
        )
        return Recommendation(status="none_within_tolerance", max_missed=max_missed, summary=summary)

    trial, chosen_on = min(
        allowed, key=lambda pair: (pair[1].leaked.count, pair[1].missed.count, pair[1].clutter.count)
    )
    held_out = scorer.measure(trial.outcomes, halves[1])
    summary = (
        f"To miss at most {max_missed * 100:g}% of needed memories, {trial.setting.name} leaked the least on "
        f"{chosen_on.cases} cases. On the other {held_out.cases} it leaked {held_out.leaked} and missed "
        f"{held_out.missed}."
    )
    if (held_out.missed.rate or 0) > max_missed:
        summary += f" At {held_out.missed.rate:.1%}, that is over the tolerance, so don't count on it."
    summary += _cost_of_the_tolerance(tried, chosen_on)
    return Recommendation(
        status="recommended",
        max_missed=max_missed,
        summary=summary,
        setting=trial.setting,
        config=trial.setting.as_toml(),
        chosen_on=chosen_on,
        held_out=held_out,
    )


def _cost_of_the_tolerance(tried: Sequence[tuple[Trial, Measures]], chosen: Measures) -> str:
    """Names a setting that misses a little more than is allowed, and leaks far less."""
    tempting = [
        (measures.missed.count, measures.leaked.count, trial.setting.name, measures)
        for trial, measures in tried
        if (chosen.leaked.rate or 0) - (measures.leaked.rate or 0) > 2 * _A_LITTLE
        and (measures.missed.rate or 0) - (chosen.missed.rate or 0) < _A_LITTLE
    ]
    if not tempting:
        return ""
    *_, name, measures = min(tempting, key=lambda item: item[:2])
    return (
        f" A wider tolerance would buy much: on the first half, {name} missed {measures.missed.rate:.0%} "
        f"and leaked only {measures.leaked.rate:.0%}."
    )


def split_in_half(cases: Sequence[Case]) -> tuple[list[int], list[int]]:
    """Positions of cases. Groups stay whole, and the halves get like shares of each label and category."""
    traits: dict[str, set[str]] = {}
    for case in cases:
        labels = (f" {memory.label}" for memory in case.memories if memory.label in ("needed", "harmful"))
        traits.setdefault(case.group, set()).update(labels, [case.category])
    first = set(sorted(traits, key=lambda group: (sorted(traits[group]), digest(group)))[::2])
    return (
        [at for at, case in enumerate(cases) if case.group in first],
        [at for at, case in enumerate(cases) if case.group not in first],
    )
