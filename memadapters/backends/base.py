"""The backend contract. It is permanent: a method added later will have a default."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field

from memadapters.config import Options
from memadapters.embedders.base import Embedder, Vectors
from memadapters.records import Memory


class _StoredRow(Memory):
    order: int = 0
    attributes: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    """A memory as a backend keeps it. Its key is the pair (`memory.user_id`, `memory.id`)."""

    memory: Memory
    vector: Vectors | None = None
    """Unit length, and always set in `put`. The core embeds the text of a row that comes back without one."""
    order: int = 0
    """Breaks ties in `stated_at`. Below 2**53."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """The core's own notes: opaque to the backend, which stores them and filters on them."""

    def to_json(self) -> str:
        """Everything but the vector, on one line."""
        stored = _StoredRow.model_construct(
            **self.memory.__dict__, order=self.order, attributes=dict(self.attributes)
        )
        return stored.model_dump_json()

    @classmethod
    def from_json(cls, line: str | bytes, vector: Vectors | None = None) -> Self:
        stored = _StoredRow.model_validate_json(line)
        return cls(Memory.model_validate(stored.__dict__), vector, stored.order, stored.attributes)


@dataclass(frozen=True)
class Filter:
    """Conditions that must all hold. An empty filter is false in a boolean test, and matches every row."""

    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Key to the JSON value that it must equal. 1 equals 1.0, but not true or "1"."""
    attributes: Mapping[str, Collection[str | None]] = field(default_factory=dict)
    """Name to the values that it may have. None stands for a row that lacks the attribute."""

    def __bool__(self) -> bool:
        return bool(self.metadata or self.attributes)

    def matches(self, row: Row) -> bool:
        for name, allowed in self.attributes.items():
            if row.attributes.get(name) not in allowed:
                return False
        metadata = row.memory.metadata
        for key, value in self.metadata.items():
            if key not in metadata or not json_equal(metadata[key], value):
                return False
        return True


def json_equal(left: Any, right: Any) -> bool:
    if left != right:
        return False
    if isinstance(left, list):
        return all(map(json_equal, left, right))
    if isinstance(left, dict):
        return all(json_equal(value, right[key]) for key, value in left.items())
    return isinstance(left, bool) == isinstance(right, bool)


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a backend promises beyond the mandatory contract. The conformance kit checks each claim."""

    erases_on_delete: bool = False
    """Deleted text is gone from the store's files."""
    multiprocess: bool = False
    """Several processes may use the store at once, and each sees the others' writes."""
    threadsafe: bool = False
    """Methods may be called from several threads at once. Otherwise the core makes one call at a time."""
    exact_search: bool = True
    """`nearest` equals brute force for a user with up to 2,000 memories."""


@dataclass(frozen=True, kw_only=True)
class BackendSetup:
    path: Path
    """Absolute, and may not exist yet. Other backends may have files there too."""
    url: str | None = field(default=None, repr=False)
    options: Any = None
    """The `[backend.NAME]` table, as an instance of the backend's `options_model`."""


class Backend(ABC):
    """Stores rows. The core validates input, scores, ranks, applies the threshold and checks filters again.

    The core constructs a backend, calls `read_manifest`, then `open`, and only then the other methods.
    """

    options_model: ClassVar[type[BaseModel]] = Options
    capabilities: Capabilities = Capabilities()
    embedder: Embedder

    def __init__(self, setup: BackendSetup) -> None:
        self.setup = setup

    def open(self, embedder: Embedder) -> None:
        """Learn the store's embedder: its `model`, its `dimension`, and `embed` for rebuilding vectors."""
        self.embedder = embedder

    @abstractmethod
    def read_manifest(self) -> str | None:
        """The text last given to `write_manifest`, or None."""

    @abstractmethod
    def write_manifest(self, manifest: str) -> None:
        """Keep this short JSON text. The core calls it before its first write, and never on a read."""

    @abstractmethod
    def users(self) -> Iterable[str]:
        """The id of each user who has a row."""

    @abstractmethod
    def put(self, user_id: str, rows: Sequence[Row]) -> None:
        """Insert or wholly replace rows with distinct ids. They are durable and visible on return."""

    @abstractmethod
    def get(self, user_id: str, ids: Sequence[str]) -> Iterable[Row]:
        """This user's rows with those ids, in any order. Unknown ids are skipped."""

    @abstractmethod
    def delete(self, user_id: str, ids: Sequence[str]) -> None:
        """Remove this user's rows with those ids. Unknown ids are skipped."""

    @abstractmethod
    def scan(self, user_id: str, where: Filter) -> Iterable[Row]:
        """All of this user's rows that match, in any order. Rows that don't match may come too."""

    def nearest(self, user_id: str, vector: Vectors, limit: int, where: Filter) -> Iterable[Row]:
        """The `limit` matching rows of highest cosine, in any order. More may come too.

        The filter applies before the limit. This default is exact, and reads all of the user's rows.
        """
        return heapq.nlargest(
            limit,
            filter(where.matches, self.scan(user_id, where)),
            key=lambda row: float(
                vector @ (self.embedder.embed([row.memory.text])[0] if row.vector is None else row.vector)
            ),
        )

    def search(self, user_id: str, query: str, vector: Vectors, limit: int, where: Filter) -> Iterable[Row]:
        """`nearest`, given the query's text too. Override it in a store that searches by text."""
        return self.nearest(user_id, vector, limit, where)

    def exclusive(self, user_id: str) -> AbstractContextManager[object]:
        """Held while the core reads rows and then changes them. Override it to keep other processes out."""
        return nullcontext()

    def clear(self, user_id: str) -> None:
        """Remove all of this user's rows, and whatever else the store keeps about the user."""
        self.delete(user_id, [row.memory.id for row in self.scan(user_id, Filter())])

    def ingest(
        self, user_id: str, messages: Sequence[Mapping[str, str]], metadata: Mapping[str, Any]
    ) -> Sequence[Row] | None:
        """Store the backend's own extraction from a conversation, and return those rows.

        With None, the core stores the user's turns as they are.
        """
        return None

    def close(self) -> None:  # noqa: B027
        """Release files, locks and connections."""
