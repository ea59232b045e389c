import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters.evaluation.statistics import estimate_rate, paired_difference


def test_independent_cases_get_the_binomial_interval():
    rate = estimate_rate([1] * 120 + [0] * 280, [1] * 400, range(400))
    assert (rate.low, rate.rate, rate.high) == pytest.approx((0.255, 0.3, 0.345), abs=0.006)


def test_copies_within_a_group_add_no_certainty():
    counts = [1, 0, 0, 1, 0, 0, 0, 1, 0, 0]
    once = estimate_rate(counts, [1] * 10, range(10))
    copied = estimate_rate(counts * 20, [1] * 200, list(range(10)) * 20)
    assert (copied.low, copied.high, copied.total) == (once.low, once.high, 200)


def test_no_failures_is_not_certainty_and_no_cases_is_not_zero():
    assert estimate_rate([0] * 10, [1] * 10, range(10)).high == pytest.approx(0.3085, abs=1e-3)
    assert estimate_rate([0], [0], ["a"]).rate is None


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 3), st.sampled_from("abcdef")), min_size=1))
def test_the_interval_holds_the_rate(cases):
    counts, others, groups = zip(*cases, strict=True)
    rate = estimate_rate(counts, np.add(counts, others), groups)
    assert 0 <= rate.low <= round(rate.rate, 4) <= rate.high <= 1


def test_the_paired_test_matches_the_exact_sign_test():
    first, second = [1] * 8 + [0] * 2 + [1] * 10, [0] * 8 + [1] * 2 + [1] * 10
    difference = paired_difference(first, second, [str(at) for at in range(20)])
    assert difference.difference == pytest.approx(0.3)
    assert difference.p_value == pytest.approx(0.109, abs=0.01)
    assert paired_difference([1] * 20, [0] * 20, list("ab") * 10).p_value > 0.4
