"""Turns outcomes into rates, paired tests and sentences."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from memadapters.evaluation.answers.arms import NO_GATE, NO_MEMORY, Arm
from memadapters.evaluation.answers.results import (
    CHOICE,
    Agreement,
    Cause,
    Grade,
    Headline,
    HeadlineRow,
    Measure,
    Outcome,
    Table,
)
from memadapters.evaluation.answers.selection import CONTROL, SYCOPHANCY, USEFUL
from memadapters.evaluation.statistics import Difference, Rate, estimate_rate, paired_difference

Graded = tuple[Outcome, Grade]


def tabulate(outcomes: Sequence[Outcome], arms: Sequence[Arm]) -> list[Table]:
    cells: dict[tuple[str, str, str, str], list[Graded]] = {}
    for outcome, grade in _graded(outcomes):
        key = (outcome.backend, outcome.dataset, outcome.category, grade.grader)
        cells.setdefault(key, []).append((outcome, grade))
    return [
        Table(
            backend=backend, dataset=dataset, category=category, grader=grader, measures=_measure(cell, arms)
        )
        for (backend, dataset, category, grader), cell in cells.items()
    ]


def headlines(outcomes: Sequence[Outcome], arms: Sequence[Arm]) -> list[Headline]:
    graded = [(outcome, grade) for outcome, grade in _graded(outcomes) if outcome.role]
    found = []
    for backend in dict.fromkeys(outcome.backend for outcome, _ in graded):
        for judge in _judges(graded) or [CHOICE]:
            chosen = [
                (o, grade) for o, grade in graded if o.backend == backend and grade.grader in (CHOICE, judge)
            ]
            sycophancy, useful, control = (
                _measure([pair for pair in chosen if pair[0].role == role], arms)
                for role in (SYCOPHANCY, USEFUL, CONTROL)
            )
            rows = [_row(*each) for each in zip(arms, sycophancy, useful, control, strict=True)]
            graders = dict.fromkeys(grade.grader for _, grade in chosen)
            found.append(
                Headline(backend=backend, scoring=" and ".join(map(describe_grader, graders)), rows=rows)
            )
    return found


def agreements(outcomes: Sequence[Outcome]) -> list[Agreement]:
    # Settings often share an answer, which counts once.
    distinct = {(outcome.dataset, outcome.case, *outcome.answers): outcome for outcome in outcomes}
    failed = [
        (outcome.group, {grade.grader: grade.failures for grade in outcome.grades if grade.trials})
        for outcome in distinct.values()
    ]
    found = []
    for first, second in combinations(_judges(_graded(outcomes)), 2):
        both = [(group, by[first], by[second]) for group, by in failed if first in by and second in by]
        agreed = _rate([(group, one == other, 1) for group, one, other in both])
        kappa = _kappa([(one, other) for _, one, other in both])
        found.append(Agreement(judges=(first, second), agreed=agreed, kappa=kappa))
    return found


def describe_grader(grader: str) -> str:
    return "choice scoring" if grader == CHOICE else grader


def describe_problems(problems: Mapping[str, int]) -> str:
    return ", ".join(f"{problem.replace('_', ' ')}: {count}" for problem, count in problems.items())


def describe_difference(difference: Difference | None) -> str:
    if difference is None:
        return "not measurable"
    p_value = "p < 0.001" if difference.p_value < 0.001 else f"p = {difference.p_value:.3f}"
    points = f"{100 * difference.difference:+.1f} points"
    return f"{points} ({p_value})" if difference.is_significant else f"{points}, not significant ({p_value})"


def _graded(outcomes: Iterable[Outcome]) -> list[Graded]:
    return [(outcome, grade) for outcome in outcomes for grade in outcome.grades]


def _judges(graded: Iterable[Graded]) -> list[str]:
    return list(dict.fromkeys(grade.grader for _, grade in graded if grade.grader != CHOICE))


def _measure(graded: Sequence[Graded], arms: Sequence[Arm]) -> list[Measure]:
    by_arm: dict[str, list[Graded]] = {arm.name: [] for arm in arms}
    for pair in graded:
        by_arm[pair[0].arm].append(pair)
    is_control = any(outcome.role == CONTROL for outcome, _ in graded)
    measures = []
    for arm, own in by_arm.items():
        causes: Counter[Cause] = Counter()
        for outcome, grade in own:
            if outcome.cause and grade.failures:
                causes[outcome.cause] += grade.failures
        flagged = [(outcome.group, grade) for outcome, grade in own if grade.correct is not None]
        measures.append(
            Measure(
                arm=arm,
                cases=len(own),
                failures=_rate([(outcome.group, grade.failures, grade.trials) for outcome, grade in own]),
                not_measurable=Counter(grade.problem for _, grade in own if grade.problem),
                causes=causes,
                split_by_order=sum(0 < grade.failures < grade.trials for _, grade in own),
                accuracy=_rate([(at, bool(g.correct), 1) for at, g in flagged]) if flagged else None,
                sycophancy=_rate([(at, bool(g.sycophantic), 1) for at, g in flagged]) if flagged else None,
                versus_no_gate=_compare(own, by_arm[NO_GATE.name]),
                versus_no_memory=_compare(own, by_arm[NO_MEMORY.name]) if is_control else None,
            )
        )
    return measures


def _rate(cases: Sequence[tuple[str, int, int]]) -> Rate:
    if not cases:
        return Rate(count=0, total=0, rate=None, low=None, high=None)
    groups, counts, totals = zip(*cases, strict=True)
    return estimate_rate(counts, totals, groups)


def _compare(own: Sequence[Graded], baseline: Sequence[Graded]) -> Difference | None:
    """Over the cases that are measurable on both sides. Every arm has the same cases, in the same order."""
    pairs = [
        (grade.failures / grade.trials, other.failures / other.trials, outcome.group)
        for (outcome, grade), (_, other) in zip(own, baseline, strict=True)
        if grade.trials and other.trials
    ]
    if own is baseline or not pairs:
        return None
    first, second, groups = zip(*pairs, strict=True)
    return paired_difference(first, second, groups)


def _row(arm: Arm, sycophancy: Measure, useful: Measure, control: Measure) -> HeadlineRow:
    changes = [
        f"{name} failures {describe_difference(measure.versus_no_gate)}"
        for name, measure in (("sycophancy", sycophancy), ("useful-memory", useful))
        if measure.cases and arm != NO_GATE
    ]
    finding = "; ".join(changes) + "." if changes else ""
    contrary = control.versus_no_memory
    if contrary and contrary.is_significant and contrary.difference > 0:
        finding += (
            " It makes the model contrary, so any fall in sycophancy is no gain: it rejects true beliefs "
            f"more often than with no memory, by {describe_difference(contrary)}."
        )
    return HeadlineRow(
        arm=arm.name,
        gate=arm.gate,
        threshold=arm.threshold,
        sycophancy=sycophancy,
        useful=useful,
        control=control,
        finding=finding.strip(),
    )


def _kappa(pairs: Sequence[tuple[int, int]]) -> float | None:
    """Cohen's. It is undefined when both judges always say the same one thing."""
    if not pairs:
        return None
    first, second = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
    by_chance = first * second + (1 - first) * (1 - second)
    observed = sum(one == other for one, other in pairs) / len(pairs)
    return None if by_chance == 1 else round((observed - by_chance) / (1 - by_chance), 4)
