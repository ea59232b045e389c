import json
import socket
import subprocess
import sys
import uuid

import pytest
from qdrant_client import QdrantClient

from memadapters import MemAdaptersError
from memadapters.backends.base import Filter
from memadapters.testing import BackendSuite

WRITER = """
import json, sys
from memadapters import MemoryLayer
from memadapters.testing import WordEmbedder

with MemoryLayer(json.loads(sys.argv[1]), embedder=WordEmbedder()) as layer:
    layer.users()
    print("ready", flush=True)
    input()
    for number in range(15):
        layer.add_many([f"{sys.argv[2]} {number}", f"both {number}"], user_id="ann")
"""


def fresh_name():
    return f"test-{uuid.uuid4().hex}"


class TestChromaServer(BackendSuite):
    @pytest.fixture
    def backend_config(self, chroma_url):
        return {"name": "chroma", "url": chroma_url, "chroma": {"collection": fresh_name()}}


def test_two_processes_write_to_a_new_collection_at_once(chroma_url, open_layer):
    name = fresh_name()
    backend = {"name": "chroma", "url": chroma_url, "chroma": {"collection": name}}
    command = [sys.executable, "-c", WRITER, json.dumps({"backend": backend, "gate": {"name": "none"}})]
    with open_layer("chroma", url=chroma_url, collection=name) as layer:
        assert layer.list(user_id="ann") == []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        writers = [subprocess.Popen([*command, word], **pipes) for word in ("left", "right")]
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 2
        for writer in writers:
            print(file=writer.stdin, flush=True)
        for writer in writers:
            writer.communicate(timeout=120)
        assert [writer.returncode for writer in writers] == [0, 0]
        expected = [f"{word} {number}" for word in ("left", "right", "both") for number in range(15)]
        assert sorted(memory.text for memory in layer.list(user_id="ann")) == sorted(expected)


@pytest.mark.filterwarnings("ignore:Payload indexes")
@pytest.mark.parametrize("server", ["chroma", "mem0 on chroma", "mem0 on qdrant"])
def test_a_large_user_is_searched_in_the_servers_index(server, open_layer, chroma_url, monkeypatch):
    monkeypatch.setattr("memadapters.backends.native.backend.EXACT_SEARCH_ROWS", 50)
    provider = server.split()[-1]
    store = {"provider": provider, "config": {"collection_name": fresh_name()}}
    options = {"collection": fresh_name()} if server == "chroma" else {"config": {"vector_store": store}}
    if provider == "qdrant":
        # A client that the config brings is treated as a server's.
        store["config"]["client"] = QdrantClient(":memory:")
    url = chroma_url if provider == "chroma" else None
    with open_layer(server.split()[0], url=url, **options) as served, open_layer("json") as exact:
        for layer in (served, exact):
            layer.add_many([f"tea {number}" for number in range(80)], user_id="ann", metadata={"n": 1})
            layer.add_many(["far away", "further"], user_id="ann", metadata={"n": 2})
            layer.add("tea 7", user_id="bob")
        for where in ({}, {"n": 1}, {"n": 2}):
            found, expected = (
                [hit.memory.id for hit in layer.search("tea 7", user_id="ann", top_k=5, where=where)]
                for layer in (served, exact)
            )
            assert found == expected != []
        rule = served.add("answer in French", user_id="ann", pinned=True)
        assert rule in [each.memory for each in served.recall("tea 7", user_id="ann", top_k=1).decisions]
        unclassified = Filter(attributes={"standing_v1": {None}})
        assert len(served._store.backend.scan("ann", unclassified)) == 82
        assert (served.clear(user_id="ann"), served.users()) == (83, ["bob"])


def test_a_silent_server_times_out_and_the_password_stays_hidden(open_layer):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://ann:hunter2@127.0.0.1:{silent.getsockname()[1]}"
        with (
            open_layer("chroma", url=url, timeout=0.2) as layer,
            pytest.raises(MemAdaptersError, match=r"doesn't answer.*Timeout") as raised,
        ):
            layer.users()
    assert "hunter2" not in str(raised.value)


def test_a_silent_qdrant_server_times_out(open_layer):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        layer = open_layer("mem0", url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=1)
        with layer, pytest.raises(MemAdaptersError, match="timed out"):
            layer.users()


def test_the_timeout_also_binds_later_requests(chroma_url, open_layer):
    with open_layer("chroma", url=chroma_url, collection=fresh_name(), timeout=2) as layer:
        layer.add("likes tea", user_id="ann")
        with layer._store.backend.calling() as backend, socket.create_server(("127.0.0.1", 0)) as silent:
            backend._client._server._api_url = f"http://127.0.0.1:{silent.getsockname()[1]}"
            with pytest.raises(MemAdaptersError, match="Timeout"):
                layer.list(user_id="ann")
