import sqlite3
from contextlib import closing
from datetime import date

import pytest

from memadapters import MemAdaptersError
from memadapters.testing import WordEmbedder

every_store = pytest.mark.parametrize("provider", ["qdrant", "chroma", "faiss"])


class Counting(WordEmbedder):
    def __init__(self):
        super().__init__()
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        return super().encode(texts)


class Reversed(WordEmbedder):
    def encode(self, texts):
        return [-vector for vector in super().encode(texts)]


@pytest.fixture
def config(provider, mem0_config, plain_mem0):
    config = mem0_config(provider)
    with plain_mem0(config) as memory:
        memory.add("likes green tea", user_id="ann", metadata={"source": "chat"}, infer=False)
        memory.add("likes tea at work", user_id="ann", agent_id="desk", run_id="r1", infer=False)
        memory.add("tea voucher expired", user_id="ann", expiration_date="2020-01-01", infer=False)
        memory.add("tea voucher valid", user_id="ann", expiration_date="2999-01-01", infer=False)
        memory.add("a star likes tea", user_id="*", infer=False)
        memory.add("an agent likes tea", agent_id="desk", infer=False)
    return config


def everything(memory):
    return sorted((item.id, sorted(item.payload.items())) for item in memory.vector_store.list()[0])


@every_store
def test_recalls_with_scopes_and_expiry_and_changes_nothing(config, plain_mem0, open_layer):
    with plain_mem0(config) as memory:
        before = everything(memory)
    with open_layer("mem0", config=config) as layer:
        assert layer.users() == ["*", "ann"]
        assert [(memory.text, memory.metadata) for memory in layer.list(user_id="ann")] == [
            ("likes green tea", {"source": "chat"}),
            ("likes tea at work", {"agent_id": "desk", "run_id": "r1"}),
            ("tea voucher valid", {"expiration_date": "2999-01-01"}),
        ]
        hits = layer.search("tea", user_id="ann", where={"agent_id": "desk"})
        assert [hit.memory.text for hit in hits] == ["likes tea at work"]
        assert layer.search("likes green tea", user_id="ann")[0].score == pytest.approx(1)
        assert [each.memory.text for each in layer.recall("tea", user_id="*").decisions] == [
            "a star likes tea"
        ]
    with plain_mem0(config) as memory:
        assert everything(memory) == before


@every_store
def test_plain_mem0_searches_and_updates_what_we_add(config, plain_mem0, open_layer):
    with open_layer("mem0", config=config) as layer:
        added = layer.add("keeps bees", user_id="ann", metadata={"agent_id": "farm", "hives": 3, "data": "x"})
        voucher = layer.list(user_id="ann")[2]
        layer.update(voucher.id, user_id="ann", text="coffee voucher valid")
    with plain_mem0(config) as memory:
        (found,) = memory.search("keeps bees", filters={"user_id": "ann", "agent_id": "farm"})["results"]
        assert (found["id"], found["memory"], found["metadata"]["hives"]) == (added.id, "keeps bees", 3)
        assert [event["event"] for event in memory.history(voucher.id)] == ["ADD", "UPDATE"]
        updated = memory.get(voucher.id)
        assert (updated["expiration_date"], updated["role"]) == ("2999-01-01", "user")
        memory.update(added.id, "keeps wasps")
    with open_layer("mem0", config=config) as layer:
        assert layer.add("keeps wasps", user_id="ann", metadata=added.metadata).id == added.id


@every_store
def test_delete_purges_history_and_clear_takes_expired_rows(config, plain_mem0, open_layer, tmp_path):
    with open_layer("mem0", config=config) as layer:
        layer.delete(layer.list(user_id="ann")[0].id, user_id="ann")
        history = (tmp_path / "history.db").read_bytes()
        assert b"likes green tea" not in history and b"likes tea at work" in history
        layer.clear(user_id="*")
        assert len(layer.list(user_id="ann")) == 2
        layer.clear(user_id="ann")
    with plain_mem0(config) as memory:
        assert [dict(payload)["data"] for _, payload in everything(memory)] == ["an agent likes tea"]
    with closing(sqlite3.connect(tmp_path / "history.db")) as database:
        assert database.execute("SELECT new_memory FROM history").fetchall() == [("an agent likes tea",)]


@every_store
def test_a_wrong_embedder_of_the_same_size_is_refused(config, open_layer):
    with (
        open_layer("mem0", config=config, embedder=Reversed()) as layer,
        pytest.raises(MemAdaptersError, match="don't come from"),
    ):
        layer.users()


@pytest.mark.parametrize("provider", ["qdrant", "chroma"])
def test_a_recall_embeds_only_the_query(config, open_layer):
    embedder = Counting()
    with open_layer("mem0", config=config, embedder=embedder) as layer:
        layer.users()
        embedder.seen.clear()
        assert len(layer.recall("tea", user_id="ann").decisions) == 3
    assert embedder.seen == ["tea"]


@pytest.mark.filterwarnings("ignore:Payload indexes")
@pytest.mark.parametrize("provider", ["qdrant", "chroma"])
def test_delete_purges_the_entities_named_in_a_memory(config, plain_mem0, open_layer, provider):
    with plain_mem0(config) as memory:
        first, second = (each["id"] for each in memory.get_all(filters={"user_id": "ann"})["results"][:2])
        for name, memory_id in (("Ceylon", first), ("Assam", first), ("Assam", second)):
            memory._upsert_entity(name, "PROPER", memory_id, {"user_id": "ann"})
    with open_layer("mem0", config=config) as layer:
        layer.delete(first, user_id="ann")
    with plain_mem0(config) as memory:
        (entity,) = memory.entity_store.list()[0]
        assert (entity.payload["data"], entity.payload["linked_memory_ids"]) == ("Assam", [second])


@pytest.mark.parametrize("provider", ["qdrant"])
def test_a_memory_expires_while_the_layer_is_open(config, open_layer, monkeypatch):
    with open_layer("mem0", config=config) as layer:
        assert len(layer.list(user_id="ann")) == 3
        for module in ("backend", "layout"):
            monkeypatch.setattr(f"memadapters.backends.mem0.{module}.today", lambda: date(2999, 1, 2))
        assert len(layer.list(user_id="ann")) == 2


@pytest.mark.parametrize("provider", ["qdrant"])
def test_a_store_that_plain_mem0_has_open_is_refused(config, plain_mem0, open_layer):
    with open_layer("mem0", config=config) as layer:
        with plain_mem0(config), pytest.raises(MemAdaptersError, match=r"Qdrant server.*\[backend\] url"):
            layer.users()
        assert layer.users() == ["*", "ann"]


def test_a_store_that_was_only_read_takes_another_embedder(open_layer, minilm):
    with open_layer("mem0", embedder=minilm) as layer:
        assert layer.users() == []
    with open_layer("mem0") as layer:
        layer.add("likes tea", user_id="ann")
        assert layer.search("likes tea", user_id="ann")[0].score == pytest.approx(1)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"vectorstore": {}}, "Did you mean 'vector_store'"),
        (
            {"vector_store": {"provider": "nowhere", "config": {"dsn": "hunter2"}}},
            "Mem0 refused its config.*nowhere",
        ),
        ({"vector_store": {"config": {"api_key": "env:UNSET_KEY"}}}, "UNSET_KEY.*Export"),
    ],
)
def test_a_bad_config_is_explained(open_layer, config, message):
    with pytest.raises(MemAdaptersError, match=message) as raised, open_layer("mem0", config=config) as layer:
        layer.users()
    assert "hunter2" not in str(raised.value)
