"""Where memories are copied from: a checked file, or another store."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Protocol

from memadapters.errors import InputError
from memadapters.layer import MemoryLayer
from memadapters.records import Memory
from memadapters.transfer.formats import Format, read_rows
from memadapters.transfer.progress import Progress
from memadapters.transfer.rows import Incoming, RowReader

MAX_ROWS = 5_000_000
_PROBLEMS_SHOWN = 10


class Source(Protocol):
    def counts(self) -> dict[str, int]:
        """How many memories each user has."""

    def memories_of(self, user_id: str) -> Iterable[Incoming]:
        """In the order that they are to be written. It can be asked again."""


class StoreSource:
    def __init__(self, layer: MemoryLayer) -> None:
        self._layer = layer

    def counts(self) -> dict[str, int]:
        return {user_id: len(self._layer.list(user_id=user_id)) for user_id in self._layer.users()}

    def memories_of(self, user_id: str) -> Iterable[Incoming]:
        return map(Incoming, self._layer.list(user_id=user_id))


class Spool:
    """Checked rows in a scratch file, by user, so that the input is read once and needn't fit in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = 0
        self._offsets: dict[str, array[int]] = {}

    def add(self, row: Incoming) -> int:
        line = b"%d%d%s\n" % (row.has_id, row.has_times, row.memory.model_dump_json().encode())
        offset = self._size
        self._size += self._file.write(line)
        self._offsets.setdefault(row.memory.user_id, array("Q")).append(offset)
        return offset

    def row_at(self, offset: int) -> Incoming:
        self._file.seek(offset)
        line = self._file.readline()
        self._file.seek(self._size)
        return Incoming(Memory.model_validate_json(line[2:]), line[:1] == b"1", line[1:2] == b"1")

    def counts(self) -> dict[str, int]:
        return {user_id: len(offsets) for user_id, offsets in self._offsets.items()}

    def memories_of(self, user_id: str) -> Iterable[Incoming]:
        return map(self.row_at, self._offsets[user_id])


@contextmanager
def checked_file(path: Path, chosen: Format | None, reader: RowReader, progress: Progress) -> Iterator[Spool]:
    """Raises, naming the first few bad rows, unless every row of the file is good."""
    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        problems: list[str] = []
        try:
            for problem in _fill(spool, path, chosen, reader, progress):
                problems.append(problem)
                if len(problems) == _PROBLEMS_SHOWN:
                    problems.append("The rest of the file wasn't checked.")
                    break
        except InputError as unreadable:
            problems.append(str(unreadable))
        if problems:
            raise InputError("\n".join([*problems, "Nothing was imported."]))
        yield spool


def _fill(
    spool: Spool, path: Path, chosen: Format | None, reader: RowReader, progress: Progress
) -> Iterator[str]:
    """Yields what is wrong with each row that it can't add."""
    advance = progress("Checking", None)
    offsets_by_id: dict[str, dict[str, int]] = {}
    for count, (place, fields) in enumerate(read_rows(path, chosen), 1):
        if count > MAX_ROWS:
            raise InputError(f"{path} has more than {MAX_ROWS:,} rows, the limit. Split it.")
        advance(1)
        try:
            row = reader.read(fields)
        except ValueError as error:
            yield f"{place}: {error}"
            continue
        if not row.has_id:
            spool.add(row)
            continue
        offsets = offsets_by_id.setdefault(row.memory.user_id, {})
        if row.memory.id not in offsets:
            offsets[row.memory.id] = spool.add(row)
        elif not row.equals(spool.row_at(offsets[row.memory.id]).memory):
            yield f"{place}: an earlier row has the id {row.memory.id!r} and other content. Keep one of them."
