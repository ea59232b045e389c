"""Turns checked input into rows, and writes them."""

import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, NamedTuple

from memadapters.backends.base import Filter, Row
from memadapters.embedders.base import Vectors
from memadapters.errors import NotFoundError
from memadapters.gates.base import Annotation
from memadapters.gates.runner import GateRunner
from memadapters.messages import Turn
from memadapters.records import Memory
from memadapters.store import clock
from memadapters.store.attributes import FINGERPRINT, attributes_of, fingerprint
from memadapters.store.guarded import GuardedBackend, chronological
from memadapters.store.opening import claim
from memadapters.validation import check_text

ROWS_PER_WRITE = 1000
_ROWS_PER_RESTORED_CHUNK = 250
_ID_NAMESPACE = uuid.UUID("6d656d61-6461-4074-a572-732d69642d31")


class _Reading(NamedTuple):
    """What the models make of one text."""

    vector: Vectors
    annotation: Annotation | None


class Writer:
    def __init__(self, backend: GuardedBackend, gate: GateRunner) -> None:
        self._backend = backend
        self._gate = gate
        self._lock = threading.RLock()
        self._claimed = False

    def add(
        self,
        user_id: str,
        texts: Sequence[str],
        metadata: dict[str, Any],
        stated_at: datetime | None = None,
        pinned: bool = False,
    ) -> list[Memory]:
        latest: dict[str, Memory] = {}
        for start in range(0, len(texts), ROWS_PER_WRITE):
            # Of a text given twice, the later mention counts.
            distinct = list(dict.fromkeys(reversed(texts[start : start + ROWS_PER_WRITE])))[::-1]
            readings = self._read(distinct)
            with self._lock, self._backend.exclusive(user_id):
                memories = self._state(user_id, distinct, metadata, stated_at, pinned)
                self._put(user_id, memories, readings)
            latest.update(zip(distinct, memories, strict=True))
        return [latest[text] for text in texts]

    def restore(self, memories: Sequence[Memory]) -> None:
        for chunk, vectors in self._embedded_ahead(memories):
            readings = self._read([memory.text for memory in chunk], vectors)
            positions_by_user: dict[str, dict[str, int]] = {}
            for position, memory in enumerate(chunk):
                positions_by_user.setdefault(memory.user_id, {})[memory.id] = position
            with self._lock:
                for user_id, positions_by_id in positions_by_user.items():
                    positions = sorted(positions_by_id.values())
                    self._put(user_id, [chunk[at] for at in positions], [readings[at] for at in positions])

    def ingest(self, user_id: str, turns: Sequence[Turn], metadata: dict[str, Any]) -> list[Memory]:
        spoken = [turn for turn in turns if turn.content.strip()]
        texts = [check_text(turn.content, "A user turn") for turn in spoken if turn.role == "user"]
        with self._lock:
            self._claim()
            rows = self._backend.ingest(user_id, [turn._asdict() for turn in spoken], metadata)
            if rows is not None:
                memories = [row.memory for row in sorted(rows, key=chronological)]
                vectors = self._backend.matrix(sorted(rows, key=chronological))
                self._put(user_id, memories, self._read([memory.text for memory in memories], vectors))
                return memories
        return list({memory.id: memory for memory in self.add(user_id, texts, metadata)}.values())

    def update(self, user_id: str, memory_id: str, changes: Mapping[str, Any]) -> Memory:
        readings = self._read([changes["text"]]) if "text" in changes else None
        with self._lock, self._backend.exclusive(user_id):
            row = self._backend.get(user_id, [memory_id]).get(memory_id)
            if row is None:
                raise NotFoundError(f"User {user_id!r} has no memory {memory_id!r}. `list` shows their ids.")
            memory = row.memory.model_copy(update={**changes, "updated_at": clock.time_of(clock.tick())})
            readings = readings or self._read([memory.text], self._backend.matrix([row]))
            self._gate.forget([row.memory.text])
            self._put(user_id, [memory], readings, row.order)
        return memory

    def delete(self, user_id: str, ids: Sequence[str]) -> int:
        with self._lock, self._backend.exclusive(user_id):
            rows = self._backend.get(user_id, ids)
            self._backend.delete(user_id, list(rows))
            self._gate.forget([row.memory.text for row in rows.values()])
        return len(rows)

    def clear(self, user_id: str, where: Filter) -> int:
        with self._lock, self._backend.exclusive(user_id):
            rows = self._backend.scan(user_id, where)
            if where:
                self._backend.delete(user_id, [row.memory.id for row in rows])
            else:
                self._backend.clear(user_id)
            self._gate.forget([row.memory.text for row in rows])
        return len(rows)

    def _state(
        self,
        user_id: str,
        texts: Sequence[str],
        metadata: dict[str, Any],
        stated_at: datetime | None,
        pinned: bool,
    ) -> list[Memory]:
        """A new memory for each text, or the same memory moved forward."""
        fingerprints = [fingerprint(text, metadata) for text in texts]
        rows = self._backend.scan(user_id, Filter(attributes={FINGERPRINT: {*fingerprints, None}}))
        wanted = set(texts)
        known = {
            fingerprint(row.memory.text, row.memory.metadata): row.memory
            for row in sorted((row for row in rows if row.memory.text in wanted), key=chronological)
        }
        new_ids = self._free_ids(user_id, [key for key in fingerprints if key not in known])
        memories = []
        for text, key in zip(texts, fingerprints, strict=True):
            now = clock.time_of(clock.tick())
            old = known.get(key)
            memories.append(
                Memory(
                    id=old.id if old else new_ids[key],
                    user_id=user_id,
                    text=text,
                    metadata=metadata,
                    created_at=old.created_at if old else now,
                    updated_at=now,
                    stated_at=max(old.stated_at, stated_at or now) if old else stated_at or now,
                    pinned=pinned or bool(old and old.pinned),
                )
            )
        return memories

    def _free_ids(self, user_id: str, fingerprints: list[str]) -> dict[str, str]:
        """Ids follow from content, so that two processes adding one memory write one row.

        An id stays with its memory through `update`, so one that now holds other content is passed over.
        """
        ids: dict[str, str] = {}
        attempt = 0
        while fingerprints:
            ids |= {key: str(uuid.uuid5(_ID_NAMESPACE, f"{attempt}:{key}:{user_id}")) for key in fingerprints}
            taken = self._backend.get(user_id, [ids[key] for key in fingerprints])
            fingerprints = [
                key
                for key in fingerprints
                if (row := taken.get(ids[key])) and fingerprint(row.memory.text, row.memory.metadata) != key
            ]
            attempt += 1
        return ids

    def _embedded_ahead(self, memories: Sequence[Memory]) -> Iterator[tuple[Sequence[Memory], Vectors]]:
        """Embeds the next chunk while the caller annotates this one and waits for the disk."""

        def embed(start: int) -> tuple[Sequence[Memory], Vectors]:
            chunk = memories[start : start + _ROWS_PER_RESTORED_CHUNK]
            return chunk, self._backend.embedder.embed([memory.text for memory in chunk])

        if not memories:
            return
        ready = embed(0)
        with ThreadPoolExecutor(1) as pool:
            for start in range(_ROWS_PER_RESTORED_CHUNK, len(memories), _ROWS_PER_RESTORED_CHUNK):
                coming = pool.submit(embed, start)
                yield ready
                ready = coming.result()
        yield ready

    def _read(self, texts: Sequence[str], vectors: Vectors | None = None) -> list[_Reading]:
        embedder = self._backend.embedder
        vectors = embedder.embed(texts) if vectors is None else vectors
        return list(map(_Reading, vectors, self._gate.annotate(texts, vectors, embedder)))

    def _put(
        self, user_id: str, memories: Sequence[Memory], readings: Sequence[_Reading], order: int | None = None
    ) -> None:
        self._claim()
        rows = [
            Row(memory, vector, clock.tick() if order is None else order, attributes_of(memory, annotation))
            for memory, (vector, annotation) in zip(memories, readings, strict=True)
        ]
        self._backend.put(user_id, rows)

    def _claim(self) -> None:
        if not self._claimed:
            claim(self._backend)
            self._claimed = True
