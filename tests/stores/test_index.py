"""Scoring, filters and the in-memory index, against the plainest way to compute each."""

import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from memadapters import Memory
from memadapters.backends.base import Filter, Row, json_equal
from memadapters.backends.index import RowIndex
from memadapters.embedders.base import unit_length
from memadapters.scoring import cosines

NOW = datetime(2026, 1, 1, tzinfo=UTC)
ids = st.sampled_from("abcdefgh")
vectors = st.lists(st.integers(-9, 9), min_size=3, max_size=3).filter(any).map(np.float32)
values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "1", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("k"), inner),
    max_leaves=3,
)
metadata = st.dictionaries(st.just("m"), st.sampled_from([1, True, "1"]))
filters = st.builds(
    Filter, metadata, st.dictionaries(st.sampled_from("pq"), st.sets(st.sampled_from(["x", "y", None])))
)


def row(memory_id, vector=None, metadata=None, attributes=None):
    times = dict.fromkeys(("created_at", "updated_at", "stated_at"), NOW)
    memory = Memory(id=memory_id, user_id="ann", text="text", metadata=metadata or {}, **times)
    return Row(memory, vector, 0, attributes or {})


rows = st.builds(
    row,
    ids,
    vectors.map(unit_length),
    metadata,
    st.dictionaries(st.sampled_from("pq"), st.sampled_from("xy")),
)


def typed(value):
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return isinstance(value, bool), value


@given(vectors, vectors, st.sampled_from([1e-3, 1, 1e3]))
def test_a_score_is_the_cosine_at_any_length(left, right, scale):
    expected = sum(float(a * b) for a, b in zip(left, right, strict=True))
    expected /= math.hypot(*left) * math.hypot(*right)
    assert cosines(np.float32([left * scale]), right) == [pytest.approx(expected, abs=2e-6)]
    assert cosines(np.float32([left * scale, -left, 0 * left]), left) == [1, -1, 0]


@settings(max_examples=150)
@given(values, values)
def test_a_filter_is_json_equality(stored, wanted):
    assert json_equal(stored, stored)
    assert Filter({"k": wanted}).matches(row("a", metadata={"k": stored})) == (typed(stored) == typed(wanted))
    assert not Filter({"k": wanted}).matches(row("a"))


@settings(max_examples=50)
@given(st.lists(st.tuples(st.lists(rows, max_size=5), st.lists(ids, max_size=3), filters)), vectors)
def test_the_index_matches_a_dictionary(steps, query):
    assume(steps)
    index, model = RowIndex(3), {}
    for added, removed, where in steps:
        index.put(added)
        index.remove(removed)
        model |= {each.memory.id: each for each in added}
        model = {key: each for key, each in model.items() if key not in removed}
        matching = {key: each for key, each in model.items() if where.matches(each)}
        found = index.scan(where)
        assert len(index) == len(model)
        assert sorted(each.memory.id for each in found) == sorted(matching)
        for each in found:
            assert each.to_json() == model[each.memory.id].to_json()
            assert (each.vector == model[each.memory.id].vector).all()
        best = sorted(float(each.vector @ query) for each in matching.values())[-2:]
        nearest = index.nearest(query, 2, where)
        assert all(map(where.matches, nearest))
        assert sorted(float(each.vector @ query) for each in nearest) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("read", [lambda index: index.get(["a"]), lambda index: index.scan(Filter())])
@pytest.mark.parametrize(
    "change", [lambda index: index.remove(["a"]), lambda index: index.put([row("a", np.float32([0, 0, 1]))])]
)
def test_a_returned_vector_outlives_changes_to_the_index(read, change):
    index = RowIndex(3)
    index.put([row("a", np.float32([1, 0, 0])), row("b", np.float32([0, 1, 0]))])
    kept = read(index)[0]
    change(index)
    assert kept.vector.tolist() == [1, 0, 0]
