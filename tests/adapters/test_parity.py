"""The three built-in backends answer alike."""

import json
import random
from datetime import UTC, datetime

import pytest

from memadapters import Memory
from memadapters.backends.native.escaping import derived_id

NAMES = ("chroma", "mem0")
_WORDS = "tea cello Leeds shellfish runs sister Python allergic likes dislikes garden tax Friday night"


def memory(memory_id, user_id, text):
    times = dict.fromkeys(("created_at", "updated_at", "stated_at"), datetime(2026, 1, 2, tzinfo=UTC))
    return Memory(id=memory_id, user_id=user_id, text=text, **times)


def test_hits_match_json_under_the_real_model(open_layer, minilm):
    rng = random.Random(0)
    texts = [" ".join(rng.sample(_WORDS.split(), 4)) for _ in range(150)]
    # The model ignores case, so these tie exactly.
    texts += ["".join(rng.choice([letter, letter.upper()]) for letter in "likes tea") for _ in range(40)]
    results = {}
    for name in ("json", *NAMES):
        with open_layer(name, embedder=minilm) as layer:
            layer.add_many(texts, user_id="ann")
        with open_layer(name, embedder=minilm) as layer:
            queries = ("likes tea", "What can I eat?", "music")
            results[name] = [hit for query in queries for hit in layer.search(query, user_id="ann")]
    for name in NAMES:
        assert [hit.memory.id for hit in results[name]] == [hit.memory.id for hit in results["json"]]
        expected = pytest.approx([hit.score for hit in results["json"]], abs=1e-5)
        assert [hit.score for hit in results[name]] == expected


@pytest.mark.parametrize("name", NAMES)
def test_numbers_survive_to_the_last_bit(open_layer, name):
    rng = random.Random(1)
    numbers = [round(rng.uniform(-1, 1) * 10 ** rng.randint(-9, 18), rng.randint(0, 20)) for _ in range(400)]
    numbers += [0.0, -0.0, 1.0, 1, True, 2**53, 2**63, 5e-324, 1e308]
    metadata = {f"n{at:03}": number for at, number in enumerate(numbers)}
    with open_layer(name) as layer:
        layer.add("numbers", user_id="ann", metadata=metadata)
    with open_layer(name) as layer:
        assert json.dumps(layer.list(user_id="ann")[0].metadata, sort_keys=True) == json.dumps(metadata)


@pytest.mark.parametrize("name", NAMES)
def test_no_choice_of_id_reaches_another_users_record(open_layer, name):
    shared = "0b0e7d1c-5f0a-4c55-9d2e-3a1f6c8b9e77"
    ids = [shared, derived_id("bob", shared), derived_id("bob", "x"), "x"]
    with open_layer(name) as layer:
        for user_id in ("ann", "bob"):
            layer.restore([memory(memory_id, user_id, f"{user_id} {memory_id}") for memory_id in ids])
        assert layer.delete(shared, user_id="ann")
        layer.update(shared, user_id="bob", pinned=True)
    with open_layer(name) as layer:
        assert [found.text for found in layer.list(user_id="ann")] == [f"ann {each}" for each in ids[1:]]
        assert [found.text for found in layer.list(user_id="bob")] == [f"bob {each}" for each in ids]


@pytest.mark.parametrize("name", NAMES)
def test_two_layers_in_one_process_share_an_embedded_store(open_layer, name):
    with open_layer(name) as first:
        with open_layer(name) as second:
            tea = first.add("likes tea", user_id="ann")
            assert second.list(user_id="ann") == [tea]
            cello = second.add("plays cello", user_id="ann")
            second.delete(tea.id, user_id="ann")
        assert first.list(user_id="ann") == [cello]
