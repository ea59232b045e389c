"""One user's rows in memory, with exact search. Not safe across threads: its owner holds a lock."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from memadapters.backends.base import Filter, Row
from memadapters.embedders.base import Vectors


class RowIndex:
    def __init__(self, dimension: int) -> None:
        self._rows: list[Row] = []
        self._slots: dict[str, int] = {}
        self._matrix: Vectors = np.empty((0, dimension), np.float32)
        self._postings: dict[str, dict[str, set[int]]] = defaultdict(dict)
        self._holders: dict[str, int] = defaultdict(int)

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, rows: Sequence[Row]) -> None:
        """Insert or replace rows, which must have vectors."""
        self._reserve(len(self._rows) + len(rows))
        for row in rows:
            bare = Row(row.memory, None, row.order, row.attributes)
            slot = self._slots.setdefault(row.memory.id, len(self._rows))
            if slot == len(self._rows):
                self._rows.append(bare)
            else:
                self._unpost(slot)
                self._rows[slot] = bare
            self._matrix[slot] = row.vector
            self._post(slot)

    def remove(self, ids: Iterable[str]) -> None:
        for memory_id in ids:
            slot = self._slots.pop(memory_id, None)
            if slot is None:
                continue
            last = len(self._rows) - 1
            self._unpost(slot)
            if slot != last:
                self._unpost(last)
                self._rows[slot], self._matrix[slot] = self._rows[last], self._matrix[last]
                self._slots[self._rows[slot].memory.id] = slot
                self._post(slot)
            self._rows.pop()

    def get(self, ids: Iterable[str]) -> list[Row]:
        return self._with_vectors([self._slots[memory_id] for memory_id in ids if memory_id in self._slots])

    def scan(self, where: Filter) -> list[Row]:
        return self._with_vectors(self._matching(where))

    def nearest(self, vector: Vectors, limit: int, where: Filter) -> list[Row]:
        if not where:
            slots = np.arange(len(self._rows))
            scores = self._matrix[: len(self._rows)] @ vector
        else:
            slots = np.array(self._matching(where), dtype=np.intp)
            scores = self._matrix[slots] @ vector
        if len(slots) > limit:
            slots = slots[np.argpartition(scores, -limit)[-limit:]]
        return self._with_vectors(slots.tolist())

    def _matching(self, where: Filter) -> list[int]:
        slots: Collection[int] = range(len(self._rows))
        if where.attributes:
            slots = set.intersection(*(self._having(*condition) for condition in where.attributes.items()))
        if where.metadata:
            return [slot for slot in slots if where.matches(self._rows[slot])]
        return list(slots)

    def _having(self, name: str, allowed: Collection[str | None]) -> set[int]:
        postings = self._postings[name]
        slots: set[int] = set().union(*(postings.get(value, ()) for value in allowed if value is not None))
        if None in allowed and self._holders[name] < len(self._rows):
            slots.update(slot for slot, row in enumerate(self._rows) if name not in row.attributes)
        return slots

    def _with_vectors(self, slots: list[int]) -> list[Row]:
        rows = map(self._rows.__getitem__, slots)
        return [
            Row(row.memory, vector, row.order, row.attributes)
            for row, vector in zip(rows, self._matrix[slots], strict=True)
        ]

    def _reserve(self, size: int) -> None:
        if size > len(self._matrix):
            grown = np.empty((size + size // 4, self._matrix.shape[1]), np.float32)
            grown[: len(self._rows)] = self._matrix[: len(self._rows)]
            self._matrix = grown

    def _post(self, slot: int) -> None:
        for name, value in self._rows[slot].attributes.items():
            self._postings[name].setdefault(value, set()).add(slot)
            self._holders[name] += 1

    def _unpost(self, slot: int) -> None:
        for name, value in self._rows[slot].attributes.items():
            self._postings[name][value].discard(slot)
            if not self._postings[name][value]:
                del self._postings[name][value]
            self._holders[name] -= 1
