"""Repeats, ties, limits and the released format."""

import enum
import shutil
from datetime import UTC, datetime
from functools import reduce
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest

from memadapters import validation
from memadapters.backends.json_store import JsonBackend
from memadapters.errors import InputError


def nested(depth):
    return reduce(lambda inner, _: {"k": inner}, range(depth), 1)


def test_a_repeat_moves_the_memory_forward(layer):
    first = layer.add("tea", user_id="ann", metadata={"a": 1, "b": 2}, pinned=True)
    coffee = layer.add("coffee", user_id="ann")
    again = layer.add("tea", user_id="ann", metadata={"b": 2, "a": 1})
    assert (again.id, again.created_at, again.pinned) == (first.id, first.created_at, True)
    assert layer.list(user_id="ann") == [coffee, again]
    backdated = layer.add("tea", user_id="ann", metadata={"a": 1, "b": 2}, stated_at="2001-01-01")
    assert backdated.stated_at == again.stated_at
    assert layer.add("tea", user_id="ann", metadata={"a": True, "b": 2}).id != first.id


def test_adding_what_a_memory_used_to_say_leaves_it_alone(layer):
    edited = layer.update(layer.add("tea", user_id="ann").id, user_id="ann", text="coffee")
    added = layer.add("tea", user_id="ann")
    assert layer.list(user_id="ann") == [edited, added]


def test_write_order_breaks_ties_through_updates_and_reopening(layer, open_layer):
    texts = [f"tea{'!' * count}" for count in range(30)]
    memories = layer.add_many(texts, user_id="ann", stated_at="2020-01-01")
    layer.update(memories[0].id, user_id="ann", metadata={"edited": True})
    reopened = open_layer()
    assert [memory.text for memory in reopened.list(user_id="ann")] == texts
    assert [hit.memory.text for hit in reopened.search("tea", user_id="ann", top_k=2)] == texts[:-3:-1]


def test_a_long_restore_keeps_each_vector_with_its_text(layer, open_layer, words, tmp_path):
    memories = layer.add_many([f"note {n}" for n in range(600)], user_id="ann", stated_at="2020-01-01")
    other = open_layer(path=tmp_path / "other")
    words.seen.clear()
    other.restore(memories)
    assert words.seen == [memory.text for memory in memories]
    assert other.list(user_id="ann") == memories
    for memory in memories[::83]:
        assert other.search(memory.text, user_id="ann", top_k=1)[0].memory == memory


def test_a_backend_is_given_the_text_of_a_search(layer, monkeypatch):
    queries, search = [], JsonBackend.search

    def recording(self, user_id, query, *rest):
        queries.append(query)
        return search(self, user_id, query, *rest)

    monkeypatch.setattr(JsonBackend, "search", recording)
    layer.add("green tea", user_id="ann")
    assert len(layer.search("tea", user_id="ann")) == 1
    assert queries == ["tea"]


def test_input_at_the_limits_is_kept(layer, open_layer):
    user_id = "é" * validation.MAX_ID_CHARACTERS
    metadata = nested(validation.MAX_METADATA_DEPTH) | {"big": 2**4096 - 1, "long": "x" * 64_000}
    memory = layer.add("a" * validation.MAX_TEXT_CHARACTERS, user_id=user_id, metadata=metadata)
    assert open_layer().list(user_id=user_id) == [memory]
    assert memory.metadata == metadata


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": ["fine", "a" * 100_001]}, r"texts\[1\].*limit is 100,000"),
        ({"texts": repeat("endless")}, "more than 100,000 items"),
        ({"texts": "one string"}, "must be a list"),
        ({"user_id": "u" * 513}, "limit is 512"),
        ({"metadata": nested(17)}, "16 levels"),
        ({"metadata": {"k": "é" * 40_000}}, "65,536 bytes"),
        ({"metadata": {"k": reduce(lambda inner, _: [inner] * 50, range(12), 0)}}, "65,536 bytes"),
        ({"metadata": {"k": 2**4096}}, "4,096 bits"),
        ({"metadata": {1: "k"}}, "must be a string"),
        ({"stated_at": "01/02/2024"}, "ISO 8601"),
        ({"stated_at": "0001-01-01T00:00:00+05:00"}, "ISO 8601"),
    ],
)
def test_input_past_the_limits_is_refused_before_any_write(layer, folder, arguments, message):
    with pytest.raises(InputError, match=message):
        layer.add_many(**{"texts": ["fine"], "user_id": "ann", **arguments})
    assert not folder.exists()


def test_metadata_becomes_plain_json(layer):
    source = enum.StrEnum("Source", "chat")
    memory = layer.add("tea", user_id="ann", metadata={"source": source.chat, "score": np.float64(0.5)})
    assert repr(memory.metadata) == "{'source': 'chat', 'score': 0.5}"


def test_a_format_1_store_opens_whole(open_layer, folder, words):
    shutil.copytree(Path(__file__).parent / "format_1", folder)
    layer = open_layer()
    assert layer.users() == ["Zoë / 2", "ann"]
    memories = layer.list(user_id="ann")
    assert [(memory.text, memory.metadata, memory.pinned) for memory in memories] == [
        ("Lives in Zürich.", {"source": "chat", "tags": ["home", 1]}, False),
        ("Never suggest shellfish.", {}, True),
        ("Likes green tea.", {}, False),
    ]
    assert memories[0].stated_at == datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert [memory.text for memory in layer.list(user_id="Zoë / 2")] == ["Plays the cello.\nBadly."]
    assert words.seen == []
    assert "shellfish" in layer.recall("green tea", user_id="ann", top_k=1).context
    assert layer.add("Likes green tea.", user_id="ann").id == memories[2].id
