import pytest

from memadapters import MemAdaptersError

TEXTS = [f"fact {number}" for number in range(200)]


def database_of(layer):
    with layer._store.backend.calling() as backend:
        return backend._memory.vector_store.client._client.collections["mem0"].storage.storage


def test_a_batch_is_one_commit(open_layer):
    with open_layer("mem0") as layer:
        statements = []
        database_of(layer).set_trace_callback(statements.append)
        layer.add_many(TEXTS, user_id="ann")
        assert layer.clear(user_id="ann") == len(TEXTS)
        assert statements.count("COMMIT") == 2


def test_a_full_disk_leaves_the_store_as_it_was_and_usable(open_layer):
    with open_layer("mem0") as layer:
        tea = layer.add("likes tea", user_id="ann")
        database_of(layer).execute("PRAGMA max_page_count = 20")
        with pytest.raises(MemAdaptersError, match="full"):
            layer.add_many(TEXTS, user_id="ann")
        assert layer.list(user_id="ann") == [tea]
        added = layer.add_many(TEXTS, user_id="ann")
    with open_layer("mem0") as layer:
        assert layer.list(user_id="ann") == [tea, *added]
