"""The only caller of a backend: it checks what comes back, and translates errors."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from memadapters.backends.base import Backend, Filter, Row
from memadapters.embedders.base import Embedder, Vectors
from memadapters.errors import BackendError, translated
from memadapters.scoring import cosines

EVERYTHING = Filter()
_SPARE_ROWS = 2


class ScoredRow(NamedTuple):
    row: Row
    score: float


def chronological(row: Row) -> tuple[Any, ...]:
    return row.memory.stated_at, row.order, row.memory.id


def backend_errors(name: str) -> AbstractContextManager[None]:
    cure = "Check the [backend] settings, and that the store is reachable, writable and has free space."
    return translated(BackendError, f"The {name} backend failed", cure)


class GuardedBackend:
    def __init__(self, name: str, backend: Backend, embedder: Embedder) -> None:
        self.embedder = embedder
        self.capabilities = backend.capabilities
        self._name = name
        self._backend = backend
        self._lock: AbstractContextManager[Any] = (
            nullcontext() if backend.capabilities.threadsafe else threading.RLock()
        )

    @contextmanager
    def calling(self) -> Iterator[Backend]:
        with self._lock, backend_errors(self._name):
            yield self._backend

    @contextmanager
    def exclusive(self, user_id: str) -> Iterator[None]:
        with self.calling() as backend, backend.exclusive(user_id):
            yield

    def users(self) -> list[str]:
        with self.calling() as backend:
            return sorted(set(backend.users()))

    def put(self, user_id: str, rows: Sequence[Row]) -> None:
        if rows:
            with self.calling() as backend:
                backend.put(user_id, rows)

    def get(self, user_id: str, ids: Sequence[str]) -> dict[str, Row]:
        if not ids:
            return {}
        wanted = set(ids)
        with self.calling() as backend:
            rows = _owned(backend.get(user_id, list(wanted)), user_id, EVERYTHING)
        return {row.memory.id: row for row in rows if row.memory.id in wanted}

    def delete(self, user_id: str, ids: Sequence[str]) -> None:
        if ids:
            with self.calling() as backend:
                backend.delete(user_id, ids)

    def clear(self, user_id: str) -> None:
        with self.calling() as backend:
            backend.clear(user_id)

    def scan(self, user_id: str, where: Filter = EVERYTHING) -> list[Row]:
        with self.calling() as backend:
            return _owned(backend.scan(user_id, where), user_id, where)

    def ingest(
        self, user_id: str, messages: Sequence[Mapping[str, str]], metadata: Mapping[str, Any]
    ) -> list[Row] | None:
        with self.calling() as backend:
            rows = backend.ingest(user_id, messages, metadata)
            return None if rows is None else _owned(rows, user_id, EVERYTHING)

    def nearest(
        self, user_id: str, vector: Vectors, limit: int, where: Filter, *, query: str | None = None
    ) -> list[ScoredRow]:
        """The best `limit` rows. A tie at the cut is fetched whole, so that every backend breaks it alike."""
        asked = limit + _SPARE_ROWS
        while True:
            with self.calling() as backend:
                returned = list(
                    backend.nearest(user_id, vector, asked, where)
                    if query is None
                    else backend.search(user_id, query, vector, asked, where)
                )
            ranked = self.rank(_owned(returned, user_id, where), vector)
            if len(returned) < asked or (len(ranked) > limit and ranked[-1].score < ranked[limit - 1].score):
                return ranked[:limit]
            asked *= 4

    def rank(self, rows: Sequence[Row], vector: Vectors) -> list[ScoredRow]:
        """Best first, and the newer first among equals."""
        if not rows:
            return []
        rows = self.with_vectors(rows)
        scored = map(ScoredRow, rows, cosines(self.matrix(rows), vector))
        return sorted(scored, key=lambda item: (item.score, *chronological(item.row)), reverse=True)

    def with_vectors(self, rows: Sequence[Row]) -> Sequence[Row]:
        missing = [row.memory.text for row in rows if row.vector is None]
        if not missing:
            return rows
        vectors = iter(self.embedder.embed(missing))
        return [replace(row, vector=next(vectors)) if row.vector is None else row for row in rows]

    def matrix(self, rows: Sequence[Row]) -> Vectors:
        with backend_errors(self._name):
            vectors = np.array([row.vector for row in self.with_vectors(rows)], np.float32)
            return vectors.reshape(len(rows), self.embedder.dimension)

    def close(self) -> None:
        with self.calling() as backend:
            backend.close()


def _owned(rows: Iterable[Row], user_id: str, where: Filter) -> list[Row]:
    return [row for row in rows if row.memory.user_id == user_id and where.matches(row)]
