from itertools import count
from typing import Any

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from memadapters.records import Memory
from memadapters.scoring import cosines
from memadapters.testing.checks import Checks
from memadapters.testing.store import EMBEDDER, Store, exactly, memory_of

_SETTINGS = settings(
    max_examples=8,
    stateful_step_count=20,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)

_STRINGS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _STRINGS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_STRINGS, inner, max_size=2),
    max_leaves=3,
)
_METADATA = st.dictionaries(st.sampled_from(["a", "data", "run_id"]) | _STRINGS, _VALUES, max_size=2)
_TEXTS = st.sampled_from(["Likes tea.", "Keeps bees.", "Likes bees."]) | _STRINGS.filter(str.strip)
_USERS = st.sampled_from([0, 1])
_PLACES = st.integers(0, 5)


class _StoreAgainstDictionary(RuleBasedStateMachine):
    """Each run has two new users, so that runs can share one store."""

    def __init__(self, store: Store, run: int) -> None:
        super().__init__()
        self.store = store
        self.users = [f"user {run}", f"User {run}"]
        self.expected: list[dict[str, Memory]] = [{}, {}]

    def pick(self, user: int, place: int) -> str:
        ids = list(self.expected[user])
        return ids[place % len(ids)] if ids else "absent"

    @rule(user=_USERS, text=_TEXTS, metadata=st.just({}) | _METADATA)
    def add(self, user: int, text: str, metadata: dict[str, Any]) -> None:
        same = [
            memory.id
            for memory in self.expected[user].values()
            if (memory.text, exactly(memory.metadata)) == (text, exactly(metadata))
        ]
        memory = self.store.layer.add(text, user_id=self.users[user], metadata=metadata)
        assert memory.id in same if same else memory.id not in self.expected[user]
        self.write(user, memory)

    @rule(user=_USERS, place=_PLACES, text=_TEXTS, metadata=_METADATA)
    def restore(self, user: int, place: int, text: str, metadata: dict[str, Any]) -> None:
        memory = memory_of(f"id {place}", text, self.users[user], metadata=metadata)
        self.store.layer.restore([memory])
        self.write(user, memory)

    def write(self, user: int, memory: Memory) -> None:
        self.expected[user].pop(memory.id, None)
        self.expected[user][memory.id] = memory

    @rule(user=_USERS, place=_PLACES, text=_TEXTS, metadata=_METADATA)
    def update(self, user: int, place: int, text: str, metadata: dict[str, Any]) -> None:
        if old := self.expected[user].get(self.pick(user, place)):
            new = self.store.layer.update(old.id, user_id=old.user_id, text=text, metadata=metadata)
            changes = {"text": text, "metadata": metadata, "updated_at": new.updated_at}
            self.expected[user][old.id] = old.model_copy(update=changes)

    @rule(user=_USERS, owner=_USERS, place=_PLACES)
    def delete(self, user: int, owner: int, place: int) -> None:
        memory_id = self.pick(owner, place)
        existed = self.expected[user].pop(memory_id, None) is not None
        assert self.store.layer.delete(memory_id, user_id=self.users[user]) == existed

    @rule(user=_USERS)
    def clear(self, user: int) -> None:
        assert self.store.layer.clear(user_id=self.users[user]) == len(self.expected[user])
        self.expected[user].clear()

    @rule(user=_USERS, query=_TEXTS)
    def search(self, user: int, query: str) -> None:
        vectors = EMBEDDER.embed([memory.text for memory in self.expected[user].values()])
        scores = sorted(cosines(vectors, EMBEDDER.embed([query])[0]), reverse=True)
        hits = self.store.layer.search(query, user_id=self.users[user], top_k=50)
        assert [hit.score for hit in hits] == pytest.approx(scores, abs=1e-4)

    @rule()
    def reopen(self) -> None:
        self.store.close()

    @invariant()
    def listing_matches(self) -> None:
        for user_id, memories in zip(self.users, self.expected, strict=True):
            expected = sorted(memories.values(), key=lambda memory: memory.stated_at)
            listed = self.store.layer.list(user_id=user_id)
            assert listed == expected
            assert [exactly(item.metadata) for item in listed] == [
                exactly(item.metadata) for item in expected
            ]


class ModelChecks(Checks):
    def test_any_sequence_of_calls_matches_a_dictionary(self, store: Store) -> None:
        """Replay the steps shown: after the last, the store differs from a dictionary given the same."""
        runs = count()

        class Run(_StoreAgainstDictionary):
            def __init__(self) -> None:
                super().__init__(store, next(runs))

        run_state_machine_as_test(Run, settings=_SETTINGS)
