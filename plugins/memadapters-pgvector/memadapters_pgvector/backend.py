"""One table for all users. A search reads one user's rows through the primary key, so it is exact."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import psycopg
from psycopg import sql
from psycopg.types.json import Jsonb
from pydantic import Field

from memadapters import BackendError, ConfigError
from memadapters.plugin import Backend, BackendSetup, Capabilities, Filter, Options, Row, Vectors
from memadapters_pgvector.database import Connection, Database

# jsonb rewrites numbers, so `record` holds the row as text, and `metadata` and `attributes` serve filters.
# The id is hashed because a long user id and a long id together would overflow an index entry.
# The toast target keeps vectors in the row, where a search needs no second look-up for each.
_CREATE = """
CREATE TABLE IF NOT EXISTS {manifest} (id int PRIMARY KEY CHECK (id = 1), manifest text NOT NULL);
CREATE TABLE IF NOT EXISTS {rows} (
    user_id text COLLATE "C" NOT NULL,
    id_hash bytea NOT NULL,
    attributes jsonb NOT NULL,
    metadata jsonb NOT NULL,
    embedding vector({dimension}) NOT NULL,
    record text NOT NULL,
    PRIMARY KEY (user_id, id_hash)
) WITH (toast_tuple_target = 8160)
"""
_UPSERT = """
INSERT INTO {rows}
SELECT %s, * FROM unnest(%b::bytea[], %b::jsonb[], %b::jsonb[], %b::text[]::vector[], %b::text[])
ON CONFLICT (user_id, id_hash) DO UPDATE SET attributes = excluded.attributes, metadata = excluded.metadata,
    embedding = excluded.embedding, record = excluded.record
"""
_VECTOR_HEADER_BYTES = 4


class PgvectorOptions(Options):
    table: str = Field(default="memadapters", pattern=r"^[a-z_][a-z0-9_]{0,39}$")
    pool_size: int = Field(default=8, ge=1, le=1000)
    timeout: float = Field(default=10, gt=0, le=86_400)


class PgvectorBackend(Backend):
    options_model = PgvectorOptions
    capabilities = Capabilities(multiprocess=True, threadsafe=True)

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        url = setup.url or os.environ.get("MEMADAPTERS_PGVECTOR_URL")
        if not url:
            raise ConfigError(
                'The pgvector backend needs a server. Set backend.url = "postgresql://HOST/DATABASE", '
                "or put that in the environment variable MEMADAPTERS_PGVECTOR_URL."
            )
        options: PgvectorOptions = setup.options
        self._tables = {name: sql.Identifier(f"{options.table}_{name}") for name in ("manifest", "rows")}
        self._database = Database(url, pool_size=options.pool_size, timeout=options.timeout)

    def read_manifest(self) -> str | None:
        found = self._query("SELECT manifest FROM {manifest}")
        return found[0][0] if found else None

    def write_manifest(self, manifest: str) -> None:
        def create(connection: Connection) -> None:
            with connection.transaction():
                # IF NOT EXISTS alone fails when two hosts race.
                connection.execute("SELECT pg_advisory_xact_lock(hashtext('memadapters'))")
                _require_extension(connection)
                connection.execute(self._sql(_CREATE, dimension=self.embedder.dimension))
                upsert = "INSERT INTO {manifest} VALUES (1, %s) ON CONFLICT (id) DO UPDATE SET manifest = %s"
                connection.execute(self._sql(upsert), [manifest, manifest])

        self._database.run(create)

    def users(self) -> list[str]:
        return [user_id for (user_id,) in self._query("SELECT DISTINCT user_id FROM {rows}")]

    def put(self, user_id: str, rows: Sequence[Row]) -> None:
        # Hosts that lock rows in the same order can't deadlock.
        rows = sorted(rows, key=lambda row: _hashed(row.memory.id))
        values = [
            user_id,
            [_hashed(row.memory.id) for row in rows],
            [Jsonb(dict(row.attributes)) for row in rows],
            [Jsonb(row.memory.metadata) for row in rows],
            [_literal(row.vector) for row in rows],
            [row.to_json() for row in rows],
        ]
        self._database.run(lambda connection: connection.execute(self._sql(_UPSERT), values))

    def get(self, user_id: str, ids: Sequence[str]) -> list[Row]:
        return self._select(user_id, Filter(), " AND id_hash = ANY(%s)", list(map(_hashed, ids)))

    def delete(self, user_id: str, ids: Sequence[str]) -> None:
        self._query(
            "DELETE FROM {rows} WHERE user_id = %s AND id_hash = ANY(%s)", user_id, [*map(_hashed, ids)]
        )

    def scan(self, user_id: str, where: Filter) -> list[Row]:
        return self._select(user_id, where)

    def nearest(self, user_id: str, vector: Vectors, limit: int, where: Filter) -> list[Row]:
        ranking = " ORDER BY embedding <#> %s::vector LIMIT %s"
        return self._select(user_id, where, ranking, _literal(vector), min(limit, 2**62))

    def clear(self, user_id: str) -> None:
        self._query("DELETE FROM {rows} WHERE user_id = %s", user_id)

    def exclusive(self, user_id: str) -> AbstractContextManager[None]:
        return self._database.locked(f"{self.setup.options.table}:{user_id}")

    def close(self) -> None:
        self._database.close()

    def _select(self, user_id: str, where: Filter, ending: str = "", *ending_values: object) -> list[Row]:
        query = "SELECT record, vector_send(embedding) FROM {rows} WHERE user_id = %s"
        values: list[object] = [user_id]
        for key, value in where.metadata.items():
            query += " AND metadata -> %s::text = %s"
            values += [key, Jsonb(value)]
        for name, allowed in where.attributes.items():
            query += " AND (attributes ->> %s::text = ANY(%s::text[]) OR %s AND NOT attributes ? %s::text)"
            values += [name, [value for value in allowed if value is not None], None in allowed, name]
        return [
            Row.from_json(
                record, np.frombuffer(vector, ">f4", offset=_VECTOR_HEADER_BYTES).astype(np.float32)
            )
            for record, vector in self._query(query + ending, *values, *ending_values)
        ]

    def _query(self, template: str, *values: object) -> list[tuple[Any, ...]]:
        def fetch(connection: Connection) -> list[tuple[Any, ...]]:
            cursor = connection.execute(self._sql(template), values, binary=True)
            return cursor.fetchall() if cursor.description else []

        try:
            return self._database.run(fetch)
        except psycopg.errors.UndefinedTable:
            return []  # The first write makes the tables.

    def _sql(self, template: str, **literals: int) -> sql.Composed:
        return sql.SQL(template).format(**self._tables, **literals)


def _require_extension(connection: Connection) -> None:
    try:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except (psycopg.errors.InsufficientPrivilege, psycopg.NotSupportedError, psycopg.errors.UndefinedFile):
        raise BackendError(
            "The database lacks the pgvector extension, and this role couldn't add it. Install pgvector on "
            "the server, and have an administrator run: CREATE EXTENSION vector"
        ) from None


def _hashed(memory_id: str) -> bytes:
    return hashlib.sha256(memory_id.encode()).digest()


def _literal(vector: Vectors | None) -> str:
    """Nine digits give a float32 back exactly."""
    numbers = np.asarray(vector).tolist()
    return f"[{','.join(['%.9g'] * len(numbers))}]" % tuple(numbers)
