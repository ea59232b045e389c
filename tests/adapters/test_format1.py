"""Stores as format 1 wrote them. Every later release must open these files, so they are never rebuilt."""

import tarfile
from pathlib import Path

import pytest

from memadapters import Memory

FIXTURES = Path(__file__).with_name("format1")


@pytest.mark.parametrize("name", ["chroma", "mem0"])
def test_a_store_of_format_1_opens_whole(name, open_layer, minilm, tmp_path):
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = list(map(Memory.model_validate_json, (FIXTURES / "memories.jsonl").read_bytes().splitlines()))
    with open_layer(name, embedder=minilm) as layer:
        assert [memory for user_id in layer.users() for memory in layer.list(user_id=user_id)] == expected
        for memory in expected:
            best = layer.search(memory.text, user_id=memory.user_id)[0]
            assert (best.memory, best.score) == (memory, pytest.approx(1, abs=1e-4))
        candidates = layer.recall("Where do I live?", user_id="ann", top_k=1).decisions
        assert len(candidates) == 3, "the pinned rule and the constraint come on top of top_k"
        layer.restore(expected)
        assert sum(len(layer.list(user_id=user_id)) for user_id in layer.users()) == len(expected)
