"""The facade: it checks arguments and hands them on."""

import builtins
import threading
from collections.abc import Hashable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, Self

from memadapters import validation as check
from memadapters.backends.base import Capabilities, Filter
from memadapters.config import Config, ConfigSource
from memadapters.embedders.base import Embedder
from memadapters.embedders.pool import EmbedderPool
from memadapters.errors import InputError, MemAdaptersError
from memadapters.gates.runner import GateRunner
from memadapters.integrations.prepare import prepare_request
from memadapters.messages import Message, read_turns
from memadapters.recall import feedback
from memadapters.recall.recaller import Recaller
from memadapters.recall.tokens import TokenCounter, choose_counter
from memadapters.records import Hit, Memory, PreparedMessages, Recall, Rule, detach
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
    share a model. `token_counter` takes the place of the built-in estimate of a text's tokens.
    """

    def __init__(
        self,
        config: ConfigSource | None = None,
        *,
        embedder: Embedder | None = None,
        token_counter: TokenCounter | None = None,
    ) -> None:
        self._config = Config.load(config)
        self._count = choose_counter(token_counter)
        self._backend_choice = registry().choose("backend", self._config.backend)
        self._embedders = EmbedderPool(self._config, _check_embedder(embedder))
        self._gate = GateRunner(self._config.gate, self._embedders.for_gate())
        self._recaller = partial(Recaller, self._config, self._gate, self._count)
        self._opened: _Store | None = None
        self._closed = False
        self._lock = threading.Lock()

    @classmethod
    def from_config(
        cls,
        config: ConfigSource,
        *,
        embedder: Embedder | None = None,
        token_counter: TokenCounter | None = None,
    ) -> Self:
        """Takes the path of a TOML file, or a dict of the same shape."""
        return cls(config, embedder=embedder, token_counter=token_counter)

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
        added = self.add_many([text], user_id=user_id, metadata=metadata, stated_at=stated_at, pinned=pinned)
        return added[0]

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
        pinned = _check_flag(pinned, "pinned")
        return _detached(self._store.writer.add(user_id, batch, metadata, moment, pinned))

    def ingest(
        self, messages: Iterable[Message], *, user_id: str, metadata: Metadata | None = None
    ) -> builtins.list[Memory]:
        """Stores the user's turns of a conversation, or what the backend extracts from it."""
        user_id, metadata = check.check_id(user_id), check.check_metadata(metadata)
        turns = read_turns(check.check_batch(messages, "messages"), "messages")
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
        max_tokens: int | None = None,
    ) -> Recall:
        """Retrieves, applies the threshold, the gate and the budget, and lays out the context."""
        query, turns, user_id = check.check_query(query), read_turns(history), check.check_id(user_id)
        recaller = self._recaller(threshold=threshold, top_k=top_k, where=where, max_tokens=max_tokens)
        return recaller.recall(self._store.backend, user_id, query, turns)

    def prepare(
        self,
        messages: Iterable[Message],
        *,
        user_id: str,
        threshold: float | None = None,
        top_k: int | None = None,
        where: Metadata | None = None,
        max_tokens: int | None = None,
        tools: Iterable[Any] | None = None,
    ) -> PreparedMessages:
        """A copy of OpenAI-style messages with the memories for the last user turn, cut to fit the window.

        `tools` are the request's tool definitions, which are only counted.
        """
        user_id = check.check_id(user_id)
        recaller = self._recaller(threshold=threshold, top_k=top_k, where=where, max_tokens=max_tokens)
        recall = partial(recaller.recall, self._store.backend, user_id)
        return prepare_request(messages, tools, recall, self._config.context, self._count)

    def screen(
        self,
        query: str,
        memories: Iterable[Any] | Mapping[str, Any],
        *,
        threshold: float | None = None,
        history: Iterable[Message] | None = None,
        ordered: bool = False,
        max_tokens: int | None = None,
    ) -> Recall:
        """Gates what your own retrieval found, and opens no store. Decisions come in the order given.

        Takes strings, or records and dicts with ids, times and metadata. Only times establish which memory
        is newer, unless `ordered` says that they are oldest first.
        """
        self._require_open()
        query, turns, ordered = check.check_query(query), read_turns(history), _check_flag(ordered, "ordered")
        recaller = self._recaller(threshold=threshold, max_tokens=max_tokens)
        return recaller.screen(self._embedders.for_retrieval(), memories, query, turns, ordered)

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
        query, user_id = check.check_query(query), check.check_id(user_id)
        recaller = self._recaller(threshold=threshold, top_k=top_k, where=where)
        return recaller.search(self._store.backend, user_id, query)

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
            changes["pinned"] = _check_flag(pinned, "pinned")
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

    def feedback(
        self, text: str, *, user_id: str, category: str, accepted: bool, metadata: Metadata | None = None
    ) -> Memory:
        """Stores the user's verdict on a suggestion. Verdicts add up to one rule per category."""
        text, marks = feedback.as_memory(text, category, _check_flag(accepted, "accepted"))
        return self.add(text, user_id=user_id, metadata=check.check_metadata(metadata) | marks)

    def rules(self, *, user_id: str, where: Metadata | None = None) -> builtins.list[Rule]:
        """What the user's verdicts add up to, strongest first."""
        user_id, conditions = check.check_id(user_id), check.check_where(where)
        return feedback.rules_from(feedback.find_verdicts(self._store.backend, user_id, conditions))

    def delete_rule(self, category: str, *, user_id: str, where: Metadata | None = None) -> int:
        """Deletes the verdicts behind a rule, and returns how many."""
        category, user_id = feedback.check_category(category), check.check_id(user_id)
        verdicts = feedback.find_verdicts(self._store.backend, user_id, check.check_where(where))
        rows = feedback.by_category(verdicts).get(category, [])
        return self._store.writer.delete(user_id, [row.memory.id for row in rows])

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


def _check_embedder(embedder: object) -> Embedder | None:
    if embedder is None or isinstance(embedder, Embedder):
        return embedder
    raise InputError(
        f"embedder must be an instance of memadapters.plugin.Embedder, not a {type(embedder).__name__}. "
        "To choose one by name, set name and model under [embedder] in the config."
    )


def _check_flag(value: object, what: str) -> bool:
    if not isinstance(value, Hashable) or value not in (True, False):
        raise InputError(f"{what} must be True or False, not {value!r:.60}.")
    return bool(value)


def _detached(memories: Iterable[Memory]) -> list[Memory]:
    return [detach(memory) for memory in memories]
