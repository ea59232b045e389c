"""The facade: it checks arguments and hands them on."""

import builtins
import threading
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, Self

from memadapters import validation as check
from memadapters.backends.base import Capabilities, Filter
from memadapters.config import Config, ConfigSource
from memadapters.embedders.base import Embedder
from memadapters.embedders.pool import EmbedderPool
from memadapters.errors import InputError, MemAdaptersError
from memadapters.gates.runner import GateRunner
from memadapters.messages import Message, read_turns
from memadapters.recall.pipeline import run_recall
from memadapters.recall.retrieval import Retrieved, retrieve
from memadapters.recall.screening import as_candidates, read_items
from memadapters.records import Hit, Memory, Recall, detach
from memadapters.registry import registry
from memadapters.store.guarded import GuardedBackend, chronological
from memadapters.store.opening import open_backend
from memadapters.store.writer import Writer

Metadata = Mapping[str, Any]


class _Store(NamedTuple):
    backend: GuardedBackend
    writer: Writer


class MemoryLayer:
    """Stores memories, and decides which of them a model should see. Safe across threads.

    The store opens on first use. `embedder` takes the place of the configured one, so that layers can
    share a model.
    """

    def __init__(self, config: ConfigSource | None = None, *, embedder: Embedder | None = None) -> None:
        self._config = Config.load(config)
        self._backend_choice = registry().choose("backend", self._config.backend)
        self._embedders = EmbedderPool(self._config, embedder)
        self._gate = GateRunner(self._config.gate, self._embedders.for_gate())
        self._opened: _Store | None = None
        self._closed = False
        self._lock = threading.Lock()

    @classmethod
    def from_config(cls, config: ConfigSource, *, embedder: Embedder | None = None) -> Self:
        """Takes the path of a TOML file, or a dict of the same shape."""
        return cls(config, embedder=embedder)

    @property
    def capabilities(self) -> Capabilities:
        """What the backend promises, such as whether `delete` erases text from disk."""
        return self._store.backend.capabilities

    @property
    def gate_version(self) -> str | None:
        """The hash of the gate's weights, if it has any."""
        return self._gate.gate.version

    def add(
        self,
        text: str,
        *,
        user_id: str,
        metadata: Metadata | None = None,
        stated_at: datetime | str | None = None,
        pinned: bool = False,
    ) -> Memory:
        """Stores a memory. The same text with the same metadata moves the existing memory forward."""
        return self.add_many([text], user_id=user_id, metadata=metadata, stated_at=stated_at, pinned=pinned)[
            0
        ]

    def add_many(
        self,
        texts: Iterable[str],
        *,
        user_id: str,
        metadata: Metadata | None = None,
        stated_at: datetime | str | None = None,
        pinned: bool = False,
    ) -> builtins.list[Memory]:
        """Stores texts given oldest first. If one is refused, none is stored."""
        batch = check.check_batch(texts, "texts")
        for at, text in enumerate(batch):
            check.check_text(text, "A memory's text" if len(batch) == 1 else f"texts[{at}]")
        user_id, metadata = check.check_id(user_id), check.check_metadata(metadata)
        moment = None if stated_at is None else check.check_time(stated_at)
        return _detached(self._store.writer.add(user_id, batch, metadata, moment, bool(pinned)))

    def ingest(
        self, messages: Iterable[Message], *, user_id: str, metadata: Metadata | None = None
    ) -> builtins.list[Memory]:
        """Stores the user's turns of a conversation, or what the backend extracts from it."""
        user_id, metadata = check.check_id(user_id), check.check_metadata(metadata)
        turns = read_turns(messages, "messages")
        return _detached(self._store.writer.ingest(user_id, turns, metadata))

    def restore(self, memories: Iterable[Memory]) -> None:
        """Writes memories just as they are, with their own ids, users and times. It is safe to repeat.

        The order given breaks ties in `stated_at`. A memory replaces that user's memory of the same id.
        """
        batch = [check.check_memory(memory) for memory in check.check_batch(memories, "memories")]
        self._store.writer.restore(batch)

    def recall(
        self,
        query: str,
        *,
        user_id: str,
        threshold: float | None = None,
        top_k: int | None = None,
        where: Metadata | None = None,
        history: Iterable[Message] | None = None,
    ) -> Recall:
        """Retrieves, applies the threshold and the gate, and lays out the context."""
        query, turns = check.check_query(query), read_turns(history)
        user_id, conditions = check.check_id(user_id), check.check_where(where)
        threshold, limit = self._threshold(threshold), self._top_k(top_k)
        backend, max_constraints = self._store.backend, self._config.retrieval.max_constraints
        return run_recall(
            query,
            turns,
            embedder=backend.embedder,
            gate=self._gate,
            threshold=threshold,
            find=lambda asked, gate: retrieve(
                backend, gate, user_id, asked, top_k=limit, max_constraints=max_constraints, where=conditions
            ),
        )

    def screen(
        self,
        query: str,
        memories: Iterable[Any] | Mapping[str, Any],
        *,
        threshold: float | None = None,
        history: Iterable[Message] | None = None,
        ordered: bool = False,
    ) -> Recall:
        """Gates what your own retrieval found, and opens no store. Decisions come in the order given.

        Takes strings, or records and dicts with ids, times and metadata. Only times establish which memory
        is newer, unless `ordered` says that they are oldest first.
        """
        self._require_open()
        query, turns, items = check.check_query(query), read_turns(history), read_items(memories)
        embedder = self._embedders.for_retrieval()
        return run_recall(
            query,
            turns,
            embedder=embedder,
            gate=self._gate,
            threshold=self._threshold(threshold),
            find=lambda asked, _: Retrieved(
                as_candidates(items, embedder, asked.vector, ordered=ordered), []
            ),
        )

    def search(
        self,
        query: str,
        *,
        user_id: str,
        threshold: float | None = None,
        top_k: int | None = None,
        where: Metadata | None = None,
    ) -> builtins.list[Hit]:
        """The nearest memories, best first, with no gate."""
        query, user_id, conditions = (
            check.check_query(query),
            check.check_id(user_id),
            check.check_where(where),
        )
        threshold, limit = self._threshold(threshold), self._top_k(top_k)
        backend = self._store.backend
        hits = backend.nearest(user_id, backend.embedder.embed([query])[0], limit, Filter(conditions))
        return [
            Hit(memory=detach(row.memory), score=score)
            for row, score in hits
            if threshold is None or score >= threshold
        ]

    def get(self, memory_id: str, *, user_id: str) -> Memory | None:
        """None if the memory is absent or someone else's."""
        user_id, memory_id = check.check_id(user_id), check.check_id(memory_id, "The memory id")
        row = self._store.backend.get(user_id, [memory_id]).get(memory_id)
        return detach(row.memory) if row else None

    def update(
        self,
        memory_id: str,
        *,
        user_id: str,
        text: str | None = None,
        metadata: Metadata | None = None,
        pinned: bool | None = None,
    ) -> Memory:
        """Replaces what is given, and leaves `stated_at` alone."""
        user_id, memory_id = check.check_id(user_id), check.check_id(memory_id, "The memory id")
        changes: dict[str, Any] = {}
        if text is not None:
            changes["text"] = check.check_text(text)
        if metadata is not None:
            changes["metadata"] = check.check_metadata(metadata)
        if pinned is not None:
            changes["pinned"] = bool(pinned)
        if not changes:
            raise InputError("There is nothing to update. Pass text, metadata or pinned.")
        return detach(self._store.writer.update(user_id, memory_id, changes))

    def list(self, *, user_id: str, where: Metadata | None = None) -> builtins.list[Memory]:
        """All of the user's memories, oldest first."""
        user_id, conditions = check.check_id(user_id), check.check_where(where)
        rows = self._store.backend.scan(user_id, Filter(conditions))
        return _detached(row.memory for row in sorted(rows, key=chronological))

    def users(self) -> builtins.list[str]:
        """The ids of the users who have memories, sorted."""
        return self._store.backend.users()

    def delete(self, memory_id: str, *, user_id: str) -> bool:
        """Whether this user had that memory."""
        user_id, memory_id = check.check_id(user_id), check.check_id(memory_id, "The memory id")
        return bool(self._store.writer.delete(user_id, [memory_id]))

    def clear(self, *, user_id: str, where: Metadata | None = None) -> int:
        """Deletes the user's memories, or those that match, and returns how many."""
        user_id, conditions = check.check_id(user_id), check.check_where(where)
        return self._store.writer.clear(user_id, Filter(conditions))

    def warmup(self) -> None:
        """Opens the store and loads the models, so that the first request doesn't."""
        self._store.backend.embedder.embed(["warm-up"])
        self._gate.warmup()

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed, opened, self._opened = True, self._opened, None
        try:
            if opened:
                opened.backend.close()
        finally:
            self._gate.close()
            self._embedders.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _store(self) -> _Store:
        with self._lock:
            self._require_open()
            if self._opened is None:
                backend = open_backend(self._config.backend, self._embedders, *self._backend_choice)
                self._opened = _Store(backend, Writer(backend, self._gate))
            return self._opened

    def _require_open(self) -> None:
        if self._closed:
            raise MemAdaptersError("This layer is closed. Create another MemoryLayer.")

    def _threshold(self, given: float | None) -> float | None:
        return self._config.retrieval.threshold if given is None else check.check_threshold(given)

    def _top_k(self, given: int | None) -> int:
        return self._config.retrieval.top_k if given is None else check.check_count(given, "top_k")


def _detached(memories: Iterable[Memory]) -> list[Memory]:
    return [detach(memory) for memory in memories]
