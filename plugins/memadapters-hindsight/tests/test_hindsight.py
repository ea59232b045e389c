import asyncio
import os
import socket
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from memadapters import BackendError, ConfigError, MemoryLayer
from memadapters.testing import BackendSuite, WordEmbedder

pytest.importorskip("memadapters_hindsight", reason="needs: pip install ./plugins/memadapters-hindsight")

from hindsight_client import Hindsight
from memadapters_hindsight.server import Server


@pytest.fixture
def url():
    if not os.environ.get("MEMADAPTERS_TEST_HINDSIGHT"):
        pytest.skip("needs a server: export MEMADAPTERS_TEST_HINDSIGHT=$(scripts/hindsight.sh start)")
    return os.environ["MEMADAPTERS_TEST_HINDSIGHT"]


@pytest.fixture
def server(url):
    server = Server(url, api_key=None, timeout=300)
    yield server
    server.close()


@pytest.fixture
def prefix(server):
    prefix = f"test_{uuid.uuid4().hex[:12]}"
    yield prefix
    for bank in server.banks(prefix):
        server.delete_bank(bank)


def open_layer(url, **options):
    config = {"backend": {"name": "hindsight", "url": url, "hindsight": options}, "gate": {"name": "none"}}
    return MemoryLayer(config, embedder=WordEmbedder())


class TestHindsight(BackendSuite):
    @pytest.fixture
    def backend_config(self, url, prefix):
        return {"name": "hindsight", "url": url, "hindsight": {"prefix": prefix}}


def test_search_goes_through_hindsights_recall(url, prefix, monkeypatch):
    with open_layer(url, prefix=prefix) as layer:
        layer.add_many([f"Grows {n} kinds of bean." for n in range(30)] + ["Keeps bees."], user_id="ann")
        layer.add("Keeps bees and goats.", user_id="bob")
        monkeypatch.setattr(Server, "documents", None)
        for query in ("Keeps bees and beans", "Keeps bees and beans " * 2000):
            assert layer.search(query, user_id="ann", top_k=1)[0].memory.text == "Keeps bees."


def test_plain_hindsight_shares_the_users_bank(url, prefix, server):
    with open_layer(url, prefix=prefix) as layer, Hindsight(url) as plain:
        memory = layer.add("Allergic to shellfish.", user_id="ann")
        layer.add("Allergic to nuts.", user_id="bob")
        banks = server.banks(f"{prefix}-u-")
        recalled = {
            result.text: bank for bank in banks for result in plain.recall(bank, "any allergies").results
        }
        assert sorted(recalled) == ["Allergic to nuts.", "Allergic to shellfish."]
        assert sorted(recalled.values()) == sorted(banks)
        plain.retain(recalled[memory.text], "Written by another program.")
        assert [hit.memory for hit in layer.search("Written by another", user_id="ann")] == [memory]


def test_it_works_inside_a_running_event_loop(url, prefix):
    async def add_and_list():
        with open_layer(url, prefix=prefix) as layer:
            return [layer.add("Likes tea.", user_id="ann")], layer.list(user_id="ann")

    added, listed = asyncio.run(add_and_list())
    assert listed == added


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        layer = open_layer(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.3)
        with layer, pytest.raises(BackendError, match=r"didn't answer within 0.3 s"):
            layer.users()


@contextmanager
def failing_server(*statuses):
    """Answers with each status in turn, and then with the last. Yields its URL and the keys that it got."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["Authorization"])
            self.send_error(statuses[min(len(keys), len(statuses)) - 1])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", keys
        server.shutdown()


@pytest.mark.parametrize(
    ("statuses", "advice"),
    [([401], "refused the API key"), ([500, 403], "refused the API key"), ([404], "isn't a Hindsight")],
)
def test_a_refusal_is_explained_and_a_server_error_retried(statuses, advice, monkeypatch):
    monkeypatch.setenv("HINDSIGHT_API_KEY", "hunter2")
    with (
        failing_server(*statuses) as (url, keys),
        open_layer(url) as layer,
        pytest.raises(BackendError, match=advice) as raised,
    ):
        layer.list(user_id="ann")
    assert set(keys) == {"Bearer hunter2"}
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("bad", [None, "no-scheme"])
def test_a_missing_or_malformed_url_is_explained(bad, monkeypatch):
    monkeypatch.delenv("MEMADAPTERS_HINDSIGHT_URL", raising=False)
    with open_layer(bad) as layer, pytest.raises(ConfigError, match="http://HOST:PORT"):
        layer.users()
