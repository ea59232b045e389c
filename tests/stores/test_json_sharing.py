"""Several writers on one JSON store, and the kill benchmark in small."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest


def test_each_layer_sees_the_others_changes_without_embedding_them(open_layer, words):
    first, second = open_layer(), open_layer()
    for number in range(6):
        writer, reader = (first, second) if number % 2 else (second, first)
        memory = writer.add(f"note {number}", user_id="ann")
        assert reader.get(memory.id, user_id="ann") == memory
        if number == 3:
            reader.delete(memory.id, user_id="ann")
            assert writer.get(memory.id, user_id="ann") is None
    assert words.seen == [f"note {number}" for number in range(6)]
    first.clear(user_id="ann")
    assert second.list(user_id="ann") == []


def test_forked_processes_add_and_delete_at_once(layer, in_children):
    def work(name):
        for number in range(12):
            memory = layer.add(f"{name} {number}", user_id="ann")
            layer.add("shared", user_id="ann")
            if number % 3 == 0:
                assert layer.delete(memory.id, user_id="ann")

    layer.add("shared", user_id="ann")
    in_children(*(partial(work, name) for name in "abc"))
    kept = [f"{name} {number}" for name in "abc" for number in range(12) if number % 3]
    assert sorted(memory.text for memory in layer.list(user_id="ann")) == sorted([*kept, "shared"])


def test_updates_from_two_processes_dont_undo_each_other(layer, in_children):
    memory = layer.add("start", user_id="ann")

    def update(field, value_of):
        for number in range(40):
            layer.update(memory.id, user_id="ann", **{field: value_of(number)})
            assert getattr(layer.get(memory.id, user_id="ann"), field) == value_of(number)

    in_children(partial(update, "text", str), partial(update, "metadata", lambda number: {"n": number}))
    final = layer.get(memory.id, user_id="ann")
    assert (final.text, final.metadata) == ("39", {"n": 39})


def test_an_add_appends_and_repeats_dont_grow_the_file(layer, folder):
    layer.add("first", user_id="ann")
    log = next(folder.glob("users/*.jsonl"))
    before = log.read_bytes()
    layer.add("second", user_id="ann")
    assert log.read_bytes().startswith(before)
    for _ in range(150):
        layer.add("second", user_id="ann")
    assert len(log.read_bytes().splitlines()) < 110


@pytest.mark.skipif(sys.platform == "win32", reason="the writers are forked")
@pytest.mark.parametrize(("backend", "kills"), [("json", 10), ("chroma", 2), ("mem0", 2)])
def test_acknowledged_writes_survive_kills(tmp_path, backend, kills):
    script, out = Path(__file__).parents[2] / "benchmarks" / "kills.py", tmp_path / "kills.json"
    command = [sys.executable, script, "--backend", backend, "--kills", str(kills), "--out", out]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    result = json.loads(out.read_text())[backend]
    assert result["faults"] == []
    assert result["acknowledged_writes"] >= kills
