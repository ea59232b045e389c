from typing import Any

import pytest

from memadapters.backends.base import Filter
from memadapters.scoring import cosines
from memadapters.testing.checks import Checks
from memadapters.testing.store import EMBEDDER, Store, exactly, memory_of, row_of

QUERY, text_at = EMBEDDER.QUERY, EMBEDDER.text_at


def crowd(size: int) -> list[str]:
    """Texts that all score above 0.5, the best last."""
    return [text_at(0.5 + 0.4 * (at + 1) / size, f"filler{at}") for at in range(size)]


class SearchChecks(Checks):
    def test_scores_are_cosines(self, store: Store) -> None:
        """Return vectors as they were put, and switch off the store's own cut on similarity."""
        store.layer.add_many([text_at(cosine) for cosine in (0.1, 1, -0.5, 0.3, 0, 0.8)], user_id="ann")
        scores = [hit.score for hit in store.layer.search(QUERY, user_id="ann")]
        assert scores == pytest.approx([1, 0.8, 0.3, 0.1, 0, -0.5], abs=1e-4)

    def test_threshold_keeps_the_similar(self, store: Store) -> None:
        """Leave the threshold to the core, and return vectors as they were put."""
        texts = [text_at(cosine) for cosine in (1, 0.8, 0)]
        store.layer.add_many(texts, user_id="ann")
        recall = store.layer.recall(QUERY, user_id="ann", threshold=0.75)
        assert [decision.text for decision in recall.decisions if decision.text] == texts[:2]

    def test_the_exact_match_ranks_first(self, store: Store) -> None:
        """`nearest` wants the highest cosines. If the store gives distances, take the smallest."""
        texts = [f"Parcel{at} went to depot{at}." for at in range(60)]
        texts.insert(30, "Allergic to shellfish.")
        store.layer.add_many(texts, user_id="ann")
        hits = store.layer.search("Allergic to shellfish.", user_id="ann", top_k=3)
        assert (hits[0].memory.text, len(hits)) == ("Allergic to shellfish.", 3)
        assert len(store.layer.search("Allergic to shellfish.", user_id="ann", top_k=500)) == 61

    def test_other_users_dont_crowd_out_a_match(self, store: Store) -> None:
        """Restrict to the user before taking the nearest rows, not after."""
        store.layer.add_many(crowd(100), user_id="bob")
        far = store.layer.add(text_at(0.1), user_id="ann")
        assert [hit.memory for hit in store.layer.search(QUERY, user_id="ann", top_k=1)] == [far]

    def test_a_filtered_match_beyond_top_k_is_found(self, store: Store) -> None:
        """Apply `where` before `limit`. What the store can't filter on, filter with `where.matches`."""
        layer = store.layer
        layer.add_many(crowd(100), user_id="ann", metadata={"source": "chat", "tags": ["a"]})
        metadata = {"source": "form", "tags": ["b"], "note": None, "agent_id": "planner"}
        far = layer.add(text_at(-0.2), user_id="ann", metadata=metadata)
        for where in (*({key: value} for key, value in metadata.items()), metadata):
            assert [hit.memory for hit in layer.search(QUERY, user_id="ann", top_k=1, where=where)] == [far]

    def test_where_is_json_equality(self, store: Store) -> None:
        """1 equals 1.0, but not true or "1"; null isn't a missing key; a list equals only the same list."""
        values: list[Any] = [1, 1.0, 1.5, True, "1", 0, False, None, "", "*", [1], [1, 2], 2**53, 2**53 + 1]
        layer = store.layer
        layer.restore(
            [memory_of(f"m{at}", f"Note {at}.", metadata={"a.b": value}) for at, value in enumerate(values)]
        )
        layer.restore(
            [memory_of(f"n{at}", "Note.", metadata={"n": value}) for at, value in enumerate(values)]
        )
        for key in ("a.b", "n"):
            for value in values:
                expected = ["1", "1.0"] if exactly(value) in ("1", "1.0") else [exactly(value)]
                listed = layer.list(user_id="ann", where={key: value})
                hits = layer.search("Note", user_id="ann", where={key: value})
                assert [exactly(memory.metadata[key]) for memory in listed] == expected
                assert sorted(exactly(hit.memory.metadata[key]) for hit in hits) == expected

    def test_attributes_filter_rows(self, store: Store) -> None:
        """Match any of an attribute's allowed values. None among them stands for a row that lacks it."""
        rows = [row_of(memory_of(f"m{at}", text), kind_v1="plain") for at, text in enumerate(crowd(30))]
        rows += [
            row_of(memory_of("rule", text_at(0.2)), kind_v1="rule"),
            row_of(memory_of("bare", text_at(0))),
        ]
        vector = EMBEDDER.embed([QUERY])[0]
        cases: list[tuple[set[str | None], set[str]]] = [
            ({"rule"}, {"rule"}),
            ({None}, {"bare"}),
            ({"rule", "other", None}, {"rule", "bare"}),
            ({"other"}, set()),
        ]
        with store.backend() as backend:
            backend.put("ann", rows)
            for allowed, expected in cases:
                where = Filter(attributes={"kind_v1": allowed})
                for found in (backend.scan("ann", where), backend.nearest("ann", vector, 2, where)):
                    assert {row.memory.id for row in found if where.matches(row)} == expected

    def test_ties_go_to_the_newest(self, store: Store) -> None:
        """Honour any `limit`: the core raises it until it has the whole of a tie."""
        tied = [text_at(0.7, "same" + "!" * at) for at in range(40)]
        store.require("exact_search")
        store.layer.add_many(tied, user_id="ann")
        hits = store.layer.search(QUERY, user_id="ann", top_k=3)
        assert [hit.memory.text for hit in hits] == tied[:-4:-1]

    def test_search_equals_brute_force(self, store: Store) -> None:
        """An approximate index misses rows. Search small users exactly, or declare exact_search=False."""
        store.require("exact_search")
        texts = [f"alpha{at % 31} beta{at % 37} gamma{at}" for at in range(800)]
        duplicates = ["the same words" + "!" * at for at in range(200)]
        everything = [*texts[:400], *duplicates, *texts[400:]]
        store.layer.add_many(everything, user_id="ann")
        vectors = EMBEDDER.embed(everything)
        for query in [*texts[::40], "the same words", "unheard of"]:
            best = sorted(cosines(vectors, EMBEDDER.embed([query])[0]), reverse=True)[:10]
            hits = store.layer.search(query, user_id="ann", top_k=10)
            assert [hit.score for hit in hits] == pytest.approx(best, abs=1e-4)
