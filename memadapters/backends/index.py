"""One user's rows in memory, with exact search. Not safe across threads: its owner holds a lock."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from memadapters.backends.base import Filter, Row
from memadapters.embedders.base import Vectors


class RowIndex:
    def __init__(self, dimension: int) -> None:
        self._rows: list[Row] = []
        self._slots: dict[str, int] = {}
        self._matrix: Vectors = np.empty((0, dimension), np.float32)
        self._postings: dict[str, _Postings] = {}
        """Only for the attributes that have been filtered on."""
        self._is_lent = False
        """Callers may hold views of the matrix, so it is copied before a row of it is overwritten."""

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, rows: Sequence[Row]) -> None:
        """Insert or replace rows, which must have vectors."""
        self.reserve(len(self._rows) + len(rows))
        for row in rows:
            bare = Row(row.memory, None, row.order, row.attributes)
            slot = self._slots.setdefault(row.memory.id, len(self._rows))
            if slot == len(self._rows):
                self._rows.append(bare)
            else:
                self._take_back()
                self._unpost(slot)
                self._rows[slot] = bare
            self._matrix[slot] = row.vector
            self._post(slot)

    def remove(self, ids: Iterable[str]) -> None:
        for memory_id in ids:
            slot = self._slots.pop(memory_id, None)
            if slot is None:
                continue
            self._take_back()
            last = len(self._rows) - 1
            self._unpost(slot)
            if slot != last:
                self._unpost(last)
                self._rows[slot], self._matrix[slot] = self._rows[last], self._matrix[last]
                self._slots[self._rows[slot].memory.id] = slot
                self._post(slot)
            self._rows.pop()

    def reserve(self, size: int) -> None:
        if size > len(self._matrix):
            grown = np.empty((size + size // 4, self._matrix.shape[1]), np.float32)
            grown[: len(self._rows)] = self._matrix[: len(self._rows)]
            self._matrix, self._is_lent = grown, False

    def get(self, ids: Iterable[str]) -> list[Row]:
        return self._with_vectors([self._slots[memory_id] for memory_id in ids if memory_id in self._slots])

    def scan(self, where: Filter) -> list[Row]:
        if not where:
            self._is_lent = True
            return list(self.borrow())
        slots = self._having_attributes(where)
        return self._with_vectors(list(self._matching(slots, where) if where.metadata else slots))

    def borrow(self) -> Iterator[Row]:
        """Every row, with a vector that isn't copied and holds only until the next change."""
        vectors = self._matrix.view()
        vectors.flags.writeable = False
        for row, vector in zip(self._rows, vectors, strict=False):
            yield Row(row.memory, vector, row.order, row.attributes)

    def nearest(self, vector: Vectors, limit: int, where: Filter) -> list[Row]:
        matrix = self._matrix[: len(self._rows)]
        if where.attributes:
            slots = np.fromiter(self._having_attributes(where), np.intp)
            # Copying a row out costs several times as much as scoring it.
            scores = matrix[slots] @ vector if 4 * len(slots) < len(matrix) else (matrix @ vector)[slots]
        else:
            slots, scores = np.arange(len(matrix)), matrix @ vector
        if where.metadata:
            best_first = slots[np.argsort(-scores)].tolist()
            return self._with_vectors(list(islice(self._matching(best_first, where), limit)))
        if len(slots) > limit:
            slots = slots[np.argpartition(scores, -limit)[-limit:]]
        return self._with_vectors(slots.tolist())

    def _take_back(self) -> None:
        if self._is_lent:
            self._matrix, self._is_lent = self._matrix.copy(), False

    def _matching(self, slots: Iterable[int], where: Filter) -> Iterator[int]:
        return (slot for slot in slots if where.matches(self._rows[slot]))

    def _having_attributes(self, where: Filter) -> Collection[int]:
        if not where.attributes:
            return range(len(self._rows))
        for name in where.attributes.keys() - self._postings.keys():
            postings = _Postings()
            for slot, row in enumerate(self._rows):
                postings.add(row.attributes.get(name), slot)
            self._postings[name] = postings
        return set.intersection(
            *(self._postings[name].slots(allowed) for name, allowed in where.attributes.items())
        )

    def _with_vectors(self, slots: list[int]) -> list[Row]:
        rows = map(self._rows.__getitem__, slots)
        return [
            Row(row.memory, vector, row.order, row.attributes)
            for row, vector in zip(rows, self._matrix[slots], strict=True)
        ]

    def _post(self, slot: int) -> None:
        for name, postings in self._postings.items():
            postings.add(self._rows[slot].attributes.get(name), slot)

    def _unpost(self, slot: int) -> None:
        for name, postings in self._postings.items():
            postings.remove(self._rows[slot].attributes.get(name), slot)


class _Postings:
    """The slots that hold each value of one attribute. A value's first slot costs no set."""

    def __init__(self) -> None:
        self._first: dict[str | None, int] = {}
        self._others: dict[str | None, set[int]] = {}

    def add(self, value: str | None, slot: int) -> None:
        if self._first.setdefault(value, slot) != slot:
            self._others.setdefault(value, set()).add(slot)

    def remove(self, value: str | None, slot: int) -> None:
        if self._first.get(value) == slot:
            del self._first[value]
            return
        self._others[value].remove(slot)
        if not self._others[value]:
            del self._others[value]

    def slots(self, values: Collection[str | None]) -> set[int]:
        first = {self._first[value] for value in values if value in self._first}
        return first.union(*(self._others[value] for value in values if value in self._others))
