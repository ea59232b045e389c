"""A collection in a vector store, in that store's own terms."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from memadapters.embedders.base import Vectors

T = TypeVar("T")


class Record(NamedTuple):
    id: str
    fields: dict[str, Any]
    vector: Vectors | None = None
    document: str | None = None


class Condition(NamedTuple):
    field: str
    values: Sequence[str | int]
    unless_marked: str | None = None
    """A record that lacks this field matches too."""


class Selection(NamedTuple):
    """One user's records. A table may ignore `narrowing`, which its caller checks again."""

    owner: Condition
    narrowing: Sequence[Condition] = ()


class Table(ABC):
    @abstractmethod
    def owners(self, field: str) -> Iterable[Any]:
        """The values of the user field."""

    @abstractmethod
    def fetch(self, ids: Sequence[str], *, vectors: bool) -> Iterable[Record]: ...

    @abstractmethod
    def ids(self, selection: Selection, limit: int | None = None) -> list[str]: ...

    def select(self, selection: Selection) -> Iterable[Record]:
        """With vectors, and in the order of writing if the store keeps it."""
        return self.fetch(self.ids(selection), vectors=True)

    @abstractmethod
    def search(self, selection: Selection, vector: Vectors, limit: int) -> list[Record]:
        """The nearest records by the store's own index, with vectors."""

    @abstractmethod
    def write(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        """Stores records whole. `replaced` holds what is now stored under their ids."""

    @abstractmethod
    def delete(self, ids: Sequence[str]) -> None: ...

    def accepts_id(self, value: str) -> bool:
        """Whether asking for this id is safe."""
        return True

    def stamp(self) -> Hashable:
        """Changes when the plain library writes to an embedded store, if the store lets it."""
        return None

    def noted(self, records: Sequence[Record]) -> None:  # noqa: B027
        """Learns of records that the library itself has stored."""

    def forget(self) -> None:  # noqa: B027
        """Drops what the table remembers of the store's content."""


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
