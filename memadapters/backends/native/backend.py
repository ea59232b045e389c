"""A backend over a table. An embedded store is searched in a mirror, and a server is asked each time."""

import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice

from memadapters.backends.base import Backend, BackendSetup, Capabilities, Filter, Row
from memadapters.backends.index import RowIndex
from memadapters.backends.native import escaping
from memadapters.backends.native.holding import HeldFolder
from memadapters.backends.native.layout import Layout
from memadapters.backends.native.table import Record, Table
from memadapters.embedders.base import Vectors, unit_length
from memadapters.errors import ConfigError
from memadapters.lru import LruCache
from memadapters.store.manifest import REEMBED_ADVICE

EXACT_SEARCH_ROWS = 2000
_MIRRORED_ROWS = 120_000
_ROWS_THAT_AN_EMPTY_USER_WEIGHS = 5
_ROWS_PER_LOAD = 1000


class NativeBackend(Backend):
    """A subclass sets `table` and `layout`, and calls `attach` with the folder of an embedded store."""

    capabilities = Capabilities(threadsafe=True)
    table: Table
    layout: Layout

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self.closers = ExitStack()
        self.lock = threading.RLock()
        self.held: HeldFolder | None = None
        self._mirrors: LruCache[str, RowIndex] = LruCache(
            _MIRRORED_ROWS, lambda index: len(index) + _ROWS_THAT_AN_EMPTY_USER_WEIGHS
        )
        self._mirrored_state: Hashable = None

    def attach(self, held: HeldFolder | None) -> None:
        self.held = held
        self.capabilities = Capabilities(threadsafe=True, multiprocess=held is None)
        if held:
            self.lock = held.lock
            # Only here: a server has no lock with which to keep other writers out.
            self.exclusive = held.exclusive  # type: ignore[method-assign]
            self.closers.callback(held.release)

    def users(self) -> set[str]:
        with self.reading():
            stored = self.table.owners(self.layout.user_field)
            return {user_id for value in stored if (user_id := self.layout.user_named(value))}

    def put(self, user_id: str, rows: Sequence[Row]) -> None:
        with self.writing():
            found = self._find(user_id, [row.memory.id for row in rows])
            ids = [self._record_id(user_id, row.memory.id, found) for row in rows]
            records = [
                self.layout.record_of(row, record_id, found.get(record_id))
                for row, record_id in zip(rows, ids, strict=True)
            ]
            self.write(records, {record_id: found[record_id] for record_id in ids if record_id in found})
            self.note_added(user_id, records)

    def get(self, user_id: str, ids: Sequence[str]) -> list[Row]:
        with self.reading():
            if self.held:
                return self._mirror(user_id).get(ids)
            wanted = set(ids)
            rows = self.rows_of(user_id, self._find(user_id, ids, vectors=True).values())
            return [row for row in rows if row.memory.id in wanted]

    def delete(self, user_id: str, ids: Sequence[str]) -> None:
        with self.writing():
            found = self._find(user_id, ids)
            record_ids = {self._record_id(user_id, memory_id, found) for memory_id in ids}
            self.remove(user_id, [record_id for record_id in record_ids if record_id in found])
            if (mirror := self._mirrors.get(user_id)) is not None:
                mirror.remove(ids)

    def clear(self, user_id: str) -> None:
        with self.writing():
            self.remove(user_id, self.table.ids(self.layout.selection(user_id)))
            self._mirrors.discard(user_id)

    def scan(self, user_id: str, where: Filter) -> list[Row]:
        with self.reading():
            if self.held:
                return self._mirror(user_id).scan(where)
            records = self.table.select(self.layout.selection(user_id, where))
            rows = self.rows_of(user_id, map(_normalised, records))
            return list(filter(where.matches, rows))

    def nearest(self, user_id: str, vector: Vectors, limit: int, where: Filter) -> Iterable[Row]:
        with self.reading():
            if self.held:
                return self._mirror(user_id).nearest(vector, limit, where)
            selection = self.layout.selection(user_id, where)
            # A server's index misses rows, so it is asked only where reading them all would be slow.
            if len(self.table.ids(selection, EXACT_SEARCH_ROWS + 1)) > EXACT_SEARCH_ROWS:
                asked = 2 * limit
                while asked <= EXACT_SEARCH_ROWS:
                    records = self.table.search(selection, vector, asked)
                    rows = list(filter(where.matches, self.rows_of(user_id, records)))
                    if len(rows) >= limit:
                        return rows
                    asked *= 4
            return super().nearest(user_id, vector, limit, where)

    def close(self) -> None:
        self._mirrors.clear()
        self.closers.close()

    def write(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        self.table.write(records, replaced)

    def remove(self, user_id: str, record_ids: Sequence[str]) -> None:
        self.table.delete(record_ids)

    def note_added(self, user_id: str, records: Sequence[Record]) -> list[Row]:
        """Brings the user's mirror up to date with records that are now stored."""
        rows = self.rows_of(user_id, records)
        if (mirror := self._mirrors.get(user_id)) is not None:
            mirror.put(rows)
            self._mirrors.put(user_id, mirror)
        return rows

    def state(self) -> Hashable:
        """The mirrors hold for as long as this stays the same."""
        return self.held and (self.held.writes, self.table.stamp())

    def rows_of(self, user_id: str, records: Iterable[Record], start: int = 0) -> list[Row]:
        rows = []
        for position, record in enumerate(records, start):
            row = self.layout.row_of(record, position)
            if row is None or row.memory.user_id != user_id:
                continue
            if row.vector is not None and len(row.vector) != self.embedder.dimension:
                raise wrong_embedder(f"have {len(row.vector)} dimensions and don't", self.embedder.model)
            rows.append(row)
        return rows

    @contextmanager
    def reading(self) -> Iterator[None]:
        if self.held:
            self.held.require_own_process()
        with self.lock:
            self._drop_stale_mirrors()
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """After a failure the state no longer matches, so the mirrors are read afresh."""
        with self.reading():
            self._count_write()
            yield
            self._mirrored_state = self.state()

    @contextmanager
    def write_paused(self) -> Iterator[None]:
        """Lets other threads in, during a slow step of a write that has changed nothing yet."""
        self._mirrored_state = self.state()
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()
            self._drop_stale_mirrors()
            self._count_write()

    def _count_write(self) -> None:
        if self.held:
            self.held.writes += 1

    def _drop_stale_mirrors(self) -> None:
        if (state := self.state()) != self._mirrored_state:
            self._mirrors.clear()
            self.table.forget()
            self._mirrored_state = state

    def _mirror(self, user_id: str) -> RowIndex:
        mirror = self._mirrors.get(user_id)
        if mirror is None:
            mirror = RowIndex(self.embedder.dimension)
            records, start = iter(self.table.select(self.layout.selection(user_id))), 0
            while chunk := list(islice(records, _ROWS_PER_LOAD)):
                mirror.put(self.rows_of(user_id, map(_normalised, chunk), start))
                start += len(chunk)
            self._mirrors.put(user_id, mirror)
        return mirror

    def _find(self, user_id: str, ids: Sequence[str], *, vectors: bool = False) -> dict[str, Record]:
        """Whatever is stored under the record ids that these memories could have, whoever owns it."""
        own = [value for value in ids if self.table.accepts_id(value) and not escaping.is_derived_id(value)]
        derived = [escaping.derived_id(user_id, memory_id) for memory_id in ids]
        records = self.table.fetch(list(dict.fromkeys(own + derived)), vectors=vectors)
        return {record.id: _normalised(record) for record in records}

    def _record_id(self, user_id: str, memory_id: str, found: Mapping[str, Record]) -> str:
        derived = escaping.derived_id(user_id, memory_id)
        if derived in found or escaping.is_derived_id(memory_id):
            return derived
        if memory_id in found:
            return memory_id if self.layout.owner_of(found[memory_id]) == user_id else derived
        return memory_id if escaping.is_uuid(memory_id) else derived


def wrong_embedder(finding: str, model: str) -> ConfigError:
    return ConfigError(
        f"The store's vectors {finding} come from {model}. "
        f"Set [embedder] to the embedder that wrote the store. {REEMBED_ADVICE}"
    )


def _normalised(record: Record) -> Record:
    return record if record.vector is None else record._replace(vector=unit_length(record.vector))
