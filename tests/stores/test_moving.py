"""Memories on their way between stores."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters import Memory
from memadapters.backends.mem0.library import import_mem0
from memadapters.config import Config
from memadapters.errors import BackendError, ConfigError, InputError
from memadapters.transfer.copying import copy
from memadapters.transfer.exporting import Export
from memadapters.transfer.migrating import migrate
from memadapters.transfer.progress import no_progress
from memadapters.transfer.rows import RowReader
from memadapters.transfer.sources import StoreSource, checked_file
from memadapters.validation import check_memory

THEN = datetime(2020, 5, 6, 7, 8, 9, 123456, tzinfo=UTC)
AWKWARD = {"user_id": "x", "data": None, "n": [1, 1.5, {"a": True}], "agent_id": "a b", "": 2**70}


def memory(memory_id, user_id, text, **fields):
    times = {"created_at": THEN, "updated_at": THEN + timedelta(2), "stated_at": THEN + timedelta(1)}
    return Memory(id=memory_id, user_id=user_id, text=text, **times | fields)


MEMORIES = [
    memory("z", "*", " =1+1\r\n\u2028茶 ", metadata=AWKWARD, pinned=True),
    memory("old", "ann", "Oldest", stated_at=THEN - timedelta(9000)),
    *(memory(name, "ann", "Tied", metadata={"source": "chat"}) for name in "zamb"),
    memory("0b0e7c1c-52f5-4a0e-8d55-3f6d1c0f4a11", "ann", "Has a UUID"),
    memory("0b0e7c1c-52f5-4a0e-8d55-3f6d1c0f4a11", "bob smith", "Has the same UUID"),
]


def everything(layer):
    return [memory for user_id in layer.users() for memory in layer.list(user_id=user_id)]


def read(path):
    return checked_file(path, None, RowReader("default", user_was_chosen=False), no_progress)


def export(layer, path):
    Export(layer, layer.users(), no_progress).write(path)


def test_everything_survives_every_route(open_layer, tmp_path):
    route = ["json", "chroma", "mem0", "json", "mem0", "chroma", "json"]
    layers = [open_layer(name, path=tmp_path / str(number)) for number, name in enumerate(route)]
    layers[0].restore(MEMORIES)
    for source, target in pairwise(layers):
        assert copy(StoreSource(source), target, no_progress).added == len(MEMORIES)
        assert everything(target) == everything(source) == MEMORIES
        assert copy(StoreSource(source), target, no_progress).unchanged == len(MEMORIES)
        export(target, tmp_path / "out.jsonl")
        with read(tmp_path / "out.jsonl") as file:
            assert [row.memory for user in file.counts() for row in file.memories_of(user)] == MEMORIES


def test_a_second_run_keeps_the_order_of_tied_memories(open_layer, tmp_path):
    source, target = open_layer(), open_layer(path=tmp_path / "new")
    source.restore(MEMORIES)
    copy(StoreSource(source), target, no_progress)
    source.update("a", user_id="ann", text="Corrected")
    counts = copy(StoreSource(source), target, no_progress)
    assert (counts.replaced, counts.unchanged) == (1, len(MEMORIES) - 1)
    assert everything(target) == everything(source)


strings = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=6,
)


@given(
    st.builds(
        memory,
        strings,
        strings,
        strings.filter(str.strip),
        metadata=st.dictionaries(strings, values, max_size=3),
        stated_at=st.datetimes(timezones=st.just(UTC)),
        pinned=st.booleans(),
    )
)
def test_any_exported_memory_reads_back(original):
    path = Path("one.jsonl")
    path.write_bytes(check_memory(original).model_dump_json().encode())
    with read(path) as file:
        assert [row.memory for row in file.memories_of(original.user_id)] == [original]


def test_mem0s_own_get_all_output_imports(open_layer, words, tmp_path):
    class Model:
        def embed(self, text, memory_action=None):
            return words.embed([text])[0].tolist()

    with open_layer("mem0", path=tmp_path / "old") as old:
        old.restore(MEMORIES)
    store = {"path": str(tmp_path / "old/mem0/qdrant"), "embedding_model_dims": words.dimension}
    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    config = {"vector_store": {"config": store}, "llm": unused, "embedder": unused}
    with import_mem0().Memory.from_config(config | {"history_db_path": str(tmp_path / "h.db")}) as plain:
        plain.embedding_model = Model()
        plain.add("Keeps bees", user_id="ann", agent_id="coach", metadata={"n": 1}, infer=False)
        dump = plain.get_all(filters={"user_id": "ann"})
        plain.vector_store.client.close()
    (tmp_path / "mem0.json").write_text(json.dumps(dump, indent=1))
    new = open_layer()
    with read(tmp_path / "mem0.json") as file:
        copy(file, new, no_progress)
    assert everything(new) == open_layer("mem0", path=tmp_path / "old").list(user_id="ann")
    assert everything(new)[-1].metadata == {"n": 1, "agent_id": "coach"}


def test_an_export_never_replaces_a_backup_with_less(layer, open_layer, tmp_path, folder):
    layer.restore(MEMORIES)
    export(layer, backup := tmp_path / "backup.jsonl")
    before = backup.read_bytes()
    assert backup.stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="no memories"):
        export(open_layer(path=tmp_path / "elsewhere"), backup)
    with next(folder.glob("users/bob*")).open("ab") as file:
        file.write(b"damage\n")
    with pytest.raises(BackendError, match="damaged"):
        export(layer, backup)
    assert backup.read_bytes() == before
    assert not list(tmp_path.glob("*.tmp"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("store/manifest.json", "isn't an export"),
        ("store", "isn't a file"),
        ("out.csv", "not CSV"),
        ("absent/out.jsonl", "can't be written"),
    ],
)
def test_an_export_refuses_a_wrong_destination(layer, tmp_path, name, message):
    layer.restore(MEMORIES)
    with pytest.raises(InputError, match=message):
        export(layer, tmp_path / name)


def test_a_store_is_not_migrated_onto_itself(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "memories")
    target = Config.load({"backend": {"path": "link"}, "embedder": {"model": "other"}})
    with pytest.raises(ConfigError, match="same store"):
        migrate(Config.load(), target, no_progress)


def test_migrating_embeds_with_the_new_model(layer, open_layer, minilm, tmp_path):
    layer.add_many(["Allergic to shellfish.", "Drives a van."], user_id="ann")
    new = open_layer(path=tmp_path / "new", embedder=minilm)
    copy(StoreSource(layer), new, no_progress)
    assert everything(new) == everything(layer)
    assert new.search("Can I eat prawns?", user_id="ann")[0].memory.text == "Allergic to shellfish."


def test_the_commands(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("Likes tea.\nRuns.\n")
    (tmp_path / "bad.csv").write_text("text,pinned\nTea,perhaps\n")
    (tmp_path / "memadapters.toml").write_text('[gate]\nname = "none"\n')
    (tmp_path / "other.toml").write_text('[gate]\nname = "none"\n[backend]\npath = "other"\n')
    imported = cli("import", "notes.txt", "--user", "ann")
    assert "2 added" in imported.stdout
    assert "2/2" in imported.stderr
    assert "bad.csv, line 2" in cli("import", "bad.csv", code=2).stderr
    assert json.loads(cli("migrate", "--to", "other.toml", "--json").stdout)["verified"] == 2
    assert json.loads(cli("export", "out.jsonl", "--config", "other.toml", "--json").stdout)["exported"] == 2
    assert cli("export", "--user", "ann").stdout == (tmp_path / "out.jsonl").read_text()
