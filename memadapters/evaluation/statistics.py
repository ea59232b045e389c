"""Rates and differences, with intervals that resample whole groups of cases."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memadapters.records import Record

RESAMPLES = 2000
SEED = 0
_TAIL = 0.025


class Rate(Record):
    count: int
    total: int
    rate: float | None
    """None when there is nothing to count, as are the bounds."""
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.rate is None:
            return "n/a"
        return f"{self.rate:.0%} ({self.count}/{self.total}; {self.low:.0%} to {self.high:.0%})"


class Difference(Record):
    difference: float
    low: float
    high: float
    p_value: float

    @property
    def is_significant(self) -> bool:
        return self.p_value < 2 * _TAIL


def estimate_rate(counts: ArrayLike, totals: ArrayLike, groups: Sequence[str] | ArrayLike) -> Rate:
    """`sum(counts) / sum(totals)` with a 95% interval. Each argument has one value per case."""
    hits, sizes = _by_group(counts, totals, groups)
    count, total = int(hits.sum()), int(sizes.sum())
    if not total:
        return Rate(count=0, total=0, rate=None, low=None, high=None)
    rate = count / total
    low, high = _bootstrap(hits, sizes)
    if low == high:
        # Groups that all agree give resampling nothing to vary, which isn't certainty. At a rate of 0 or 1
        # this is the exact binomial bound on the number of groups.
        unseen = 1 - _TAIL ** (1 / len(sizes))
        low, high = rate * (1 - unseen), rate + (1 - rate) * unseen
    return Rate(count=count, total=total, rate=rate, low=round(low, 4), high=round(high, 4))


def paired_difference(first: ArrayLike, second: ArrayLike, groups: Sequence[str]) -> Difference | None:
    """The mean of `first - second` over the same cases, or None with no cases.

    The two-sided p-value comes from swapping the two sides within whole groups at random.
    """
    gaps, sizes = _by_group(np.subtract(first, second, dtype=float), np.ones(len(groups)), groups)
    if not len(sizes):
        return None
    steps, repeats = np.unique(abs(gaps), return_counts=True)
    draws = 5 * RESAMPLES
    sums = (2 * np.random.default_rng(SEED).binomial(repeats, 0.5, (draws, len(repeats))) - repeats) @ steps
    as_large = int((abs(sums) >= abs(gaps.sum()) - 1e-9).sum())
    low, high = _bootstrap(gaps, sizes)
    return Difference(
        difference=gaps.sum() / sizes.sum(), low=low, high=high, p_value=(as_large + 1) / (draws + 1)
    )


def _by_group(
    counts: ArrayLike, totals: ArrayLike, groups: Sequence[str] | ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    _, index = np.unique(np.asarray(groups), return_inverse=True)
    hits, sizes = (np.bincount(index, np.asarray(values, float)).astype(float) for values in (counts, totals))
    return hits[sizes > 0], sizes[sizes > 0]


def _bootstrap(hits: NDArray[np.float64], sizes: NDArray[np.float64]) -> tuple[float, float]:
    # Groups with the same figures are interchangeable, so the cost follows the distinct pairs alone.
    pairs, repeats = np.unique(np.column_stack([hits, sizes]), axis=0, return_counts=True)
    sums = _draws(tuple(repeats)) @ pairs
    low, high = np.quantile(sums[:, 0] / sums[:, 1], [_TAIL, 1 - _TAIL])
    return float(low), float(high)


@lru_cache(maxsize=64)
def _draws(repeats: tuple[int, ...]) -> NDArray[np.int64]:
    groups = sum(repeats)
    return np.random.default_rng(SEED).multinomial(groups, np.divide(repeats, groups), RESAMPLES)
