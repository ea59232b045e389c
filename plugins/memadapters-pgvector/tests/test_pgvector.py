import os
import select
import shutil
import socket
import subprocess
import sys
import threading
import traceback
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from memadapters import BackendError, ConfigError, MemoryLayer, NotFoundError
from memadapters.testing import BackendSuite, WordEmbedder

pytest.importorskip("memadapters_pgvector", reason="needs: pip install ./plugins/memadapters-pgvector")

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

SCRIPT = Path(__file__).parents[3] / "scripts" / "postgres.sh"


@pytest.fixture
def url():
    if not os.environ.get("MEMADAPTERS_TEST_POSTGRES"):
        pytest.skip("needs a server: export MEMADAPTERS_TEST_POSTGRES=$(scripts/postgres.sh start)")
    return os.environ["MEMADAPTERS_TEST_POSTGRES"]


@pytest.fixture
def admin(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def table(admin):
    name = f"test_{uuid.uuid4().hex}"
    yield name
    admin.execute(f"DROP TABLE IF EXISTS {name}_rows, {name}_manifest")


def open_layer(url, **options):
    config = {"backend": {"name": "pgvector", "url": url, "pgvector": options}, "gate": {"name": "none"}}
    return MemoryLayer(config, embedder=WordEmbedder())


def texts(layer):
    return [memory.text for memory in layer.list(user_id="ann")]


class TestPgvector(BackendSuite):
    @pytest.fixture
    def backend_config(self, url, table):
        return {"name": "pgvector", "url": url, "pgvector": {"table": table}}


def test_reading_creates_nothing(url, table, admin):
    with open_layer(url, table=table) as layer:
        assert layer.search("tea", user_id="ann") == []
    assert admin.execute("SELECT to_regclass(%s)", [f"{table}_rows"]).fetchone() == (None,)


def test_the_url_may_come_from_the_environment(url, table, monkeypatch):
    monkeypatch.setenv("MEMADAPTERS_PGVECTOR_URL", url)
    with open_layer(None, table=table) as unnamed, open_layer(url, table=table) as named:
        unnamed.add("Likes tea.", user_id="ann")
        assert texts(named) == ["Likes tea."]


def test_one_connection_is_enough_and_a_failed_write_frees_its_lock(url, table):
    with open_layer(url, table=table, pool_size=1) as first, open_layer(url, table=table) as second:
        with pytest.raises(NotFoundError):
            first.update("absent", user_id="ann", text="Likes tea.")
        second.add("Keeps bees.", user_id="ann")
        first.add("Likes tea.", user_id="ann")
        assert texts(first) == ["Keeps bees.", "Likes tea."]


def test_it_recovers_after_a_restart(url):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, to run a server of its own")
    name = f"restart-{uuid.uuid4().hex}"

    def server(verb):
        return subprocess.run(
            [SCRIPT, verb, name], check=True, stdout=subprocess.PIPE, text=True
        ).stdout.strip()

    try:
        with open_layer(server("start"), timeout=3) as layer:
            layer.add("Before.", user_id="ann")
            server("stop")
            server("start")
            layer.add("After a restart.", user_id="ann")
            server("stop")
            with pytest.raises(BackendError, match=r"didn't answer within 3 s.*server is running"):
                layer.add("While it is down.", user_id="ann")
            server("start")
            assert texts(layer) == ["Before.", "After a restart."]
    finally:
        server("remove")


def test_a_blocked_query_times_out(url, table, admin):
    with open_layer(url, table=table, timeout=2) as layer:
        layer.add("Likes tea.", user_id="ann")
        with admin.transaction():
            admin.execute(f"LOCK {table}_rows")
            with pytest.raises(BackendError, match=r"didn't answer within 2 s.*\[backend.pgvector\]"):
                layer.search("tea", user_id="ann")
        assert texts(layer) == ["Likes tea."]


@pytest.fixture
def relay(url):
    """A URL that leads to the server, and an event that makes the line go silent while it is set."""
    target, silent, done = conninfo_to_dict(url), threading.Event(), threading.Event()
    peers = {}

    def serve(listener):
        while not done.is_set():
            for ready in select.select([listener, *peers], [], [], 0.05)[0]:
                if ready is listener:
                    client = listener.accept()[0]
                    server = socket.create_connection((target["host"], target.get("port", 5432)))
                    peers.update({client: server, server: client})
                    continue
                with suppress(OSError):
                    if data := ready.recv(65536):
                        if not silent.is_set():
                            peers[ready].sendall(data)
                        continue
                del peers[ready]
                ready.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, args=[listener])
        thread.start()
        yield make_conninfo(url, host="127.0.0.1", port=listener.getsockname()[1]), silent
        done.set()
        thread.join()
    for peer in peers:
        peer.close()


def test_a_silent_server_times_out(relay, table):
    url, silent = relay
    with open_layer(url, table=table, timeout=2) as layer:
        layer.add("Likes tea.", user_id="ann")
        silent.set()
        with pytest.raises(BackendError, match="didn't answer within 2 s"):
            layer.search("tea", user_id="ann")
        silent.clear()
        assert texts(layer) == ["Likes tea."]
    silent.set()
    with open_layer(url, timeout=2) as layer, pytest.raises(BackendError, match="didn't answer within 2 s"):
        layer.users()


def test_a_wrong_password_is_named_but_not_shown(url):
    wrong = make_conninfo(url, password="hunter2")
    with open_layer(wrong) as layer, pytest.raises(BackendError, match="authentication failed") as raised:
        layer.users()
    assert "hunter2" not in str(raised.value)


def test_a_role_that_cannot_add_the_extension_is_told_what_to_ask_for(url, admin):
    name = f"test_{uuid.uuid4().hex}"
    admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{name}'")
    admin.execute(f"CREATE DATABASE {name} OWNER {name}")
    try:
        with open_layer(make_conninfo(url, user=name, password=name, dbname=name)) as layer:
            with pytest.raises(BackendError, match="CREATE EXTENSION vector"):
                layer.add("Likes tea.", user_id="ann")
            with psycopg.connect(url, dbname=name) as administrator:
                administrator.execute("CREATE EXTENSION vector")
            layer.add("Likes tea.", user_id="ann")
            assert texts(layer) == ["Likes tea."]
    finally:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        admin.execute(f"DROP ROLE {name}")


@pytest.mark.parametrize("bad", [None, "postgres:/ann:hunter2@127.0.0.1/db"])
def test_a_missing_or_malformed_url_is_explained(bad, monkeypatch):
    monkeypatch.delenv("MEMADAPTERS_PGVECTOR_URL", raising=False)
    with open_layer(bad) as layer, pytest.raises(ConfigError, match="postgresql://") as raised:
        layer.users()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_table_name_is_checked():
    with pytest.raises(ConfigError, match=r"backend\.pgvector\.table"):
        open_layer(None, table="my table")


def test_the_driver_is_imported_only_when_chosen():
    code = "import sys, memadapters; memadapters.MemoryLayer(); print('psycopg' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
