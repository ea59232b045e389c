import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from memadapters import MemoryLayer
from memadapters.backends.mem0.library import import_mem0
from memadapters.testing import WordEmbedder


@pytest.fixture
def words():
    return WordEmbedder()


@pytest.fixture
def open_layer(tmp_path, words):
    def open_layer(name, *, embedder=words, gate="none", path=tmp_path / "store", url=None, **options):
        backend = {"name": name, "path": path, "url": url, name: options}
        return MemoryLayer({"backend": backend, "gate": {"name": gate}}, embedder=embedder)

    return open_layer


@pytest.fixture
def plain_chroma(tmp_path):
    import chromadb

    return lambda: closing(chromadb.PersistentClient(tmp_path / "store"))


@pytest.fixture
def mem0_config(tmp_path, words):
    """Builds the config that both plain Mem0 and `[backend.mem0.config]` take."""

    def mem0_config(provider="qdrant"):
        if provider == "faiss":
            pytest.importorskip("faiss")
        store = {"path": str(tmp_path / "plain"), "collection_name": "theirs"}
        if provider != "chroma":
            store["embedding_model_dims"] = words.dimension
        return {
            "vector_store": {"provider": provider, "config": store},
            "history_db_path": str(tmp_path / "history.db"),
            "embedder": {"provider": "openai", "config": {"api_key": "unused"}},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
        }

    return mem0_config


@pytest.fixture
def plain_mem0(words):
    class Model:
        def embed(self, text, memory_action=None):
            return words.embed([text])[0].tolist()

    @contextmanager
    def plain_mem0(config):
        with import_mem0().Memory.from_config(config) as memory:
            memory.embedding_model = Model()
            try:
                yield memory
            finally:
                if client := getattr(memory.vector_store, "client", None):
                    client.close()

    return plain_mem0


@pytest.fixture(scope="session")
def chroma_url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    folder = tmp_path_factory.mktemp("chroma-server")
    command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1", "--port", str(port)]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 60
    with subprocess.Popen([*command, "--path", folder], cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            while not _answers(f"{url}/api/v2/heartbeat"):
                assert server.poll() is None and time.monotonic() < deadline, "the server didn't start"
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def _answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False
