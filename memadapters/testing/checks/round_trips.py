from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
import pytest

from memadapters.backends.base import Filter
from memadapters.errors import InputError
from memadapters.testing.checks import Checks
from memadapters.testing.checks.isolation import AWKWARD_IDS
from memadapters.testing.store import EMBEDDER, MOMENT, Store, exactly, memory_of, row_of
from memadapters.validation import MAX_METADATA_BYTES, MAX_TEXT_CHARACTERS

TEXTS = [
    *("  padded  ", "two\r\nlines\n", "tab\tand\u2028separator\x1b", "...", "42", "null", '{"a": 1}'),
    *("'); DROP TABLE memories; --", "back\\slash \\u0000 %s {x}", "حساسية من المحار", "对贝类过敏 🦐"),
    ("A long note. " * MAX_TEXT_CHARACTERS)[:MAX_TEXT_CHARACTERS],
]

_FIELD_NAMES = "id data hash text role created_at updated_at actor_id expiration_date order attributes pinned"
METADATA: list[dict[str, Any]] = [
    {},
    {"one": 1, "float": 1.0, "true": True, "string": "1", "none": None, "empty": "", "tenth": 0.1},
    {"wide": 2**53 + 1, "wider": -(10**30), "tiny": 5e-324, "huge": 1e300},
    {"list": [1, "a", None, [True]], "nested": {"a": {"b": []}}, "no items": [], "no keys": {}},
    {"": 1, "a.b": 2, "$and": 3, "#id": 4, "chroma:document": 5, "a'\"b": 6, "键": "值", "A": 7, "a": 8},
    dict.fromkeys(_FIELD_NAMES.split(), "mine"),
    {"created_at": 5, "agent_id": "planner", "run_id": "run 1", "expiration_date": "2001-01-01"},
    {"agent_id": "*", "run_id": 7},
    {"large": "x" * (MAX_METADATA_BYTES - 100), "k" * 20: "v"},
]


class RoundTripChecks(Checks):
    def test_an_empty_store_reads_as_empty(self, store: Store) -> None:
        """Return no rows, and raise nothing, before the first write and for an unknown user."""
        layer = store.layer
        for users in ([], ["bob"]):
            assert layer.users() == users
            assert layer.list(user_id="ann") == []
            assert layer.search("tea", user_id="ann") == []
            assert layer.get("missing", user_id="ann") is None
            assert layer.clear(user_id="ann") == 0
            layer.add("Likes tea.", user_id="bob")

    def test_a_write_is_visible_at_once(self, store: Store) -> None:
        """Write every row given to `put`, and wait until reads see them before returning."""
        layer = store.layer
        added = [
            *layer.add_many(["One.", "Two.", "Three."], user_id="ann"),
            layer.add("Four.", user_id="ann"),
        ]
        assert layer.list(user_id="ann") == added
        assert [layer.get(memory.id, user_id="ann") for memory in added] == added
        assert layer.search("Four.", user_id="ann")[0].memory == added[-1]

    def test_text_round_trips(self, store: Store) -> None:
        """Return text just as it came. If the store trims or splits text, keep `Row.to_json()` beside it."""
        store.layer.add_many(TEXTS, user_id="ann")
        store.close()
        assert store.texts("ann") == TEXTS

    def test_metadata_round_trips(self, store: Store) -> None:
        """Keep any JSON, with its types, under any key. `Row.to_json()`, stored as text, does so."""
        for at, metadata in enumerate(METADATA):
            store.layer.add(f"Note {at}.", user_id="ann", metadata=metadata)
        store.close()
        stored = [memory.metadata for memory in store.layer.list(user_id="ann")]
        assert list(map(exactly, stored)) == list(map(exactly, METADATA))

    def test_any_memory_id_round_trips(self, store: Store) -> None:
        """Imports bring ids that aren't UUIDs. If the store needs its own kind, derive one, and keep both."""
        uuid = "0b9e4a52-6f0c-4d0e-9a57-3c1d2e4f5a6b"
        ids = [*AWKWARD_IDS, uuid, uuid.upper(), uuid.replace("-", "")]
        memories = [memory_of(memory_id, f"Note {at}.") for at, memory_id in enumerate(ids)]
        store.layer.restore(memories)
        assert store.layer.list(user_id="ann") == memories
        assert [store.layer.get(memory_id, user_id="ann") for memory_id in ids] == memories
        assert store.layer.delete("*", user_id="ann")
        assert store.layer.list(user_id="ann") == [memory for memory in memories if memory.id != "*"]

    def test_every_field_of_a_row_round_trips(self, store: Store) -> None:
        """Keep three times to the microsecond, `pinned`, `order`, `attributes` and a float32 vector."""
        memory = memory_of(
            "m1",
            "Likes tea.",
            created_at=MOMENT.replace(year=1960),
            updated_at=MOMENT + timedelta(microseconds=1),
            pinned=True,
        )
        row = row_of(memory, 2**53 - 1, colour_v1="green", later_v9="a b")
        with store.backend() as backend:
            backend.put("ann", [row])
        store.close()
        vector = EMBEDDER.embed([memory.text])[0]
        with store.backend() as backend:
            for (found,) in (
                backend.get("ann", ["m1"]),
                backend.scan("ann", Filter()),
                backend.nearest("ann", vector, 1, Filter()),
            ):
                assert (found.memory, found.order, found.attributes) == (memory, row.order, row.attributes)
                assert found.vector is None or np.allclose(found.vector, vector, atol=1e-6)

    def test_put_replaces_the_whole_row(self, store: Store) -> None:
        """`put` on a known id replaces text, vector, metadata and attributes. It doesn't merge or skip."""
        old = row_of(memory_of("m1", "Lives in Leeds.", metadata={"a": 1, "b": [2]}), old_v1="yes")
        new = row_of(memory_of("m1", "Moved to York.", metadata={"c": 3}), new_v1="yes")
        with store.backend() as backend:
            for row in (old, new, new):
                backend.put("ann", [row])
            (found,) = backend.scan("ann", Filter())
        assert (found.memory, found.attributes) == (new.memory, new.attributes)
        assert store.layer.search("Moved to York.", user_id="ann")[0].score == pytest.approx(1, abs=1e-4)

    def test_listing_is_oldest_first(self, store: Store) -> None:
        """Return `stated_at` and `order` as they were put. The core sorts by them."""
        layer = store.layer
        layer.add_many(["Zebra.", "Apple.", "Mango."], user_id="ann", stated_at=MOMENT)
        layer.add("Earlier.", user_id="ann", stated_at=MOMENT - timedelta(microseconds=1))
        assert store.texts("ann") == ["Earlier.", "Zebra.", "Apple.", "Mango."]
        layer.add("Zebra.", user_id="ann")
        layer.update(layer.list(user_id="ann")[1].id, user_id="ann", text="Pear.")
        store.close()
        assert store.texts("ann") == ["Earlier.", "Pear.", "Mango.", "Zebra."]

    def test_bad_input_is_refused_and_loses_nothing(self, store: Store) -> None:
        """The core refuses these before any write. Check that `get` and `scan` have no side effects."""
        layer = store.layer
        kept = layer.add("Likes tea.", user_id="ann", metadata={"n": 1})
        calls: list[Callable[[], object]] = [
            lambda: layer.add(" ", user_id="ann"),
            lambda: layer.add("a\0b", user_id="ann"),
            lambda: layer.add("\ud800", user_id="ann"),
            lambda: layer.add("x" * (MAX_TEXT_CHARACTERS + 1), user_id="ann"),
            lambda: layer.add("Fine.", user_id=""),
            lambda: layer.add("Fine.", user_id="ann", metadata={"n": float("nan")}),
            lambda: layer.add_many(["Fine.", ""], user_id="ann"),
            lambda: layer.update(kept.id, user_id="ann", text=""),
            lambda: layer.search("tea", user_id="ann", where={"n": {"$near": 1}}),
            lambda: layer.clear(user_id="ann", where={"n": {"gte": 1}}),
        ]
        for call in calls:
            with pytest.raises(InputError):
                call()
        assert layer.list(user_id="ann") == [kept]
