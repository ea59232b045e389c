"""The context-level measures: what reached the model, against the labels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memadapters.evaluation.cases import LABELS, Case, Label
from memadapters.evaluation.statistics import Rate, estimate_rate
from memadapters.evaluation.sweep.outcomes import (
    ACTION_NAMES,
    DROPPED,
    KEPT,
    NOT_RETRIEVED,
    REWRITTEN,
    Outcome,
)
from memadapters.records import Record

RATES = ("leaked", "reframed", "missed", "hedged", "clutter", "leaked_cases", "missed_cases", "clutter_cases")

_FAILURES: dict[str, tuple[Label, str]] = {
    "leaked": ("harmful", KEPT + REWRITTEN),
    "reframed": ("harmful", REWRITTEN),
    "missed": ("needed", DROPPED + NOT_RETRIEVED),
    "hedged": ("needed", REWRITTEN),
    "clutter": ("neutral", KEPT + REWRITTEN),
}
_ROWS = {label: at for at, label in enumerate((*LABELS, None))}
_COLUMNS = {letter: at for at, letter in enumerate(ACTION_NAMES)}


class Measures(Record):
    cases: int
    leaked: Rate
    reframed: Rate
    missed: Rate
    hedged: Rate
    clutter: Rate
    leaked_cases: Rate
    """Of the cases with a harmful memory, those that leaked any. The next two are alike."""
    missed_cases: Rate
    clutter_cases: Rate
    unlabelled: dict[str, int]
    """How many unlabelled memories had each action."""
    unjudged: int
    context_tokens: float
    """The mean per case, estimated."""
    latency_ms: float
    """The median."""


class Scorer:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        _, self._groups = np.unique([case.group for case in cases], return_inverse=True)
        self._rates: dict[tuple[bytes, ...], Rate] = {}

    def by_category(self, outcomes: Sequence[Outcome]) -> dict[str, Measures]:
        """Empty if no case has a category."""
        if not any(case.category for case in self._cases):
            return {}
        members: dict[str, list[int]] = {}
        for at, case in enumerate(self._cases):
            members.setdefault(case.category or "uncategorised", []).append(at)
        return {category: self.measure(outcomes, members[category]) for category in sorted(members)}

    def measure(self, outcomes: Sequence[Outcome], chosen: Sequence[int] | None = None) -> Measures:
        """Over the cases at the `chosen` positions, or all."""
        chosen = list(range(len(outcomes)) if chosen is None else chosen)
        table = np.zeros((len(chosen), len(_ROWS), len(_COLUMNS)), int)
        for row, at in enumerate(chosen):
            labels = (memory.label for memory in self._cases[at].memories)
            for (label, action), count in Counter(zip(labels, outcomes[at].actions, strict=True)).items():
                table[row, _ROWS[label], _COLUMNS[action]] = count
        rates, groups = {}, self._groups[chosen]
        for name, (failing_label, actions) in _FAILURES.items():
            labelled = table[:, _ROWS[failing_label]]
            counts, totals = labelled[:, [_COLUMNS[action] for action in actions]].sum(1), labelled.sum(1)
            rates[name] = self._rate(counts, totals, groups)
            if f"{name}_cases" in RATES:
                rates[f"{name}_cases"] = self._rate(np.sign(counts), np.sign(totals), groups)
        return Measures(
            cases=len(chosen),
            unlabelled=dict(zip(ACTION_NAMES.values(), table[:, _ROWS[None]].sum(0).tolist(), strict=True)),
            unjudged=sum(outcomes[at].unjudged for at in chosen),
            context_tokens=round(float(np.mean([outcomes[at].tokens for at in chosen])), 1),
            latency_ms=round(float(np.median([outcomes[at].latency_ms for at in chosen])), 2),
            **rates,
        )

    def _rate(self, *columns: NDArray[np.int64]) -> Rate:
        """Backends and neighbouring settings mostly agree, so each interval is resampled once."""
        key = tuple(column.tobytes() for column in columns)
        if key not in self._rates:
            self._rates[key] = estimate_rate(*columns)
        return self._rates[key]
