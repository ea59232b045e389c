"""A SQLite backend for memadapters, made to be copied."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from memadapters.plugin import Backend, BackendSetup, Capabilities, Filter, Register, Row, hookimpl

SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS memadapters_manifest (id INTEGER PRIMARY KEY, manifest TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS memadapters_rows (
    user_id TEXT NOT NULL, id TEXT NOT NULL, attributes TEXT NOT NULL, record TEXT NOT NULL,
    vector BLOB NOT NULL, PRIMARY KEY (user_id, id)
);
"""
HAS_ID = " AND id IN (SELECT value FROM json_each(?))"
# Quoting turns a missing attribute into 'null', which is also what None in the list becomes.
HAS_ATTRIBUTE = " AND json_quote(json_extract(attributes, ?)) IN (SELECT json_quote(value) FROM json_each(?))"


class SqliteBackend(Backend):
    # Without threadsafe=True the core makes one call at a time, so one connection is enough.
    capabilities = Capabilities(erases_on_delete=True, multiprocess=True)

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        is_file = setup.path.is_file() or (setup.path.suffix and not setup.path.is_dir())
        file = setup.path if is_file else setup.path / "memories.sqlite3"
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.touch(mode=0o600)
        self.db = sqlite3.connect(file, timeout=60, check_same_thread=False)
        self.db.executescript(SCHEMA)

    def read_manifest(self) -> str | None:
        found = self.db.execute("SELECT manifest FROM memadapters_manifest").fetchall()
        return found[0][0] if found else None

    def write_manifest(self, manifest: str) -> None:
        with self.db:
            self.db.execute("REPLACE INTO memadapters_manifest VALUES (1, ?)", [manifest])

    def users(self) -> list[str]:
        return [user_id for (user_id,) in self.db.execute("SELECT DISTINCT user_id FROM memadapters_rows")]

    def put(self, user_id: str, rows: Sequence[Row]) -> None:
        with self.db:
            for row in rows:
                vector = np.asarray(row.vector, "<f4").tobytes()
                values = user_id, row.memory.id, json.dumps(dict(row.attributes)), row.to_json(), vector
                self.db.execute("REPLACE INTO memadapters_rows VALUES (?, ?, ?, ?, ?)", values)

    def get(self, user_id: str, ids: Sequence[str]) -> Iterator[Row]:
        return self._select(user_id, HAS_ID, [json.dumps(list(ids))])

    def delete(self, user_id: str, ids: Sequence[str]) -> None:
        statement = "DELETE FROM memadapters_rows WHERE user_id = ?" + HAS_ID
        with self.db:
            self.db.execute(statement, [user_id, json.dumps(list(ids))])

    def scan(self, user_id: str, where: Filter) -> Iterator[Row]:
        # The core checks the filter again, so narrowing here only saves time. Metadata is left to it.
        values = []
        for name, allowed in where.attributes.items():
            values += [f'$."{name}"', json.dumps(list(allowed))]
        return self._select(user_id, HAS_ATTRIBUTE * len(where.attributes), values)

    @contextmanager
    def exclusive(self, user_id: str) -> Iterator[None]:
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self.db.close()

    def _select(self, user_id: str, conditions: str, values: list[str]) -> Iterator[Row]:
        query = "SELECT record, vector FROM memadapters_rows WHERE user_id = ?" + conditions
        for record, vector in self.db.execute(query, [user_id, *values]).fetchall():
            yield Row.from_json(record, np.frombuffer(vector, "<f4"))


@hookimpl
def register_backends(register: Register) -> None:
    register("sqlite", SqliteBackend)
