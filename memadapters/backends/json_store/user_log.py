"""One user's file: a header line, then a line per memory. A later line replaces an earlier one of its id."""

import errno
import os
import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from memadapters.backends.base import Row
from memadapters.backends.index import RowIndex
from memadapters.backends.json_store import lines
from memadapters.backends.json_store.vector_cache import VectorCache
from memadapters.embedders.base import Embedder
from memadapters.errors import MemAdaptersWarning
from memadapters.files import append_at, make_private_folder, replace_file, staging_path, sync_folder

USERS_FOLDER, VECTORS_FOLDER = "users", "vectors"
_SPARE_LINES_BEFORE_COMPACTING = 100


class _Stamp(NamedTuple):
    first_line: bytes
    inode: int
    size: int
    modified: int


class UserLog:
    """Mirrors the file in `index`. Call `refresh` and the writing methods under the store's lock."""

    _stamp: _Stamp | None
    """The file as it was last read."""
    _offset: int
    """Where its last whole line ends."""

    def __init__(self, root: Path, user_id: str, embedder: Embedder) -> None:
        stem = lines.file_stem(user_id)
        self._user_id = user_id
        self._path = root.joinpath(USERS_FOLDER, f"{stem}.jsonl")
        self._vectors = VectorCache(root.joinpath(VECTORS_FOLDER, f"{stem}.bin"), embedder)
        self._dimension = embedder.dimension
        self._reset()

    def is_current(self) -> bool:
        return self._stamp == self._read_stamp()

    def refresh(self) -> None:
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            self._reset()
            return
        with file:
            stamp = _stamp_of(file)
            if stamp == self._stamp:
                return
            if not self._was_only_appended_to(file, stamp):
                self._reset()
            file.seek(self._offset)
            rows = self._read_rows(file)
        self.index.reserve(len(self.index) + len(rows))
        for found in self._vectors.fill(rows):
            self.index.put(found)
        self._stamp = stamp

    def put(self, rows: Sequence[Row]) -> None:
        previous = {row.memory.id: row.memory for row in self.index.get(row.memory.id for row in rows)}
        overwrites_content = any(
            (old.text, old.metadata) != (row.memory.text, row.memory.metadata)
            for row in rows
            if (old := previous.get(row.memory.id))
        )
        mostly_replaced = self._line_count > 2 * len(self.index) + _SPARE_LINES_BEFORE_COMPACTING
        self.index.put(rows)
        if overwrites_content or mostly_replaced or not self._offset:
            self._rewrite()
            return
        added = [lines.row_line(row) for row in rows]
        content = (b"" if self._last_line.endswith(b"\n") else b"\n") + b"".join(added)
        append_at(self._path, self._offset, content, durable=True)
        self._vectors.append(rows)
        self._wrote(self._line_count + len(added), added[-1])

    def delete(self, ids: Sequence[str]) -> None:
        before = len(self.index)
        self.index.remove(ids)
        if len(self.index) == before:
            return
        if len(self.index):
            self._rewrite()
        else:
            self.erase()

    def erase(self) -> None:
        self._vectors.erase()
        staging_path(self._path).unlink(missing_ok=True)
        if self._path.exists():
            self._path.unlink()
            sync_folder(self._path.parent)
        self._reset()

    def _reset(self) -> None:
        self.index = RowIndex(self._dimension)
        self._stamp = None
        self._offset = self._line_count = 0
        self._last_line = b""
        self._vectors.rewind()

    def _rewrite(self) -> None:
        rows = sorted(self.index.borrow(), key=lambda row: (row.memory.stated_at, row.order))
        make_private_folder(self._path.parent)
        # The cache goes first, so that a crash never leaves the vector of a memory that is gone.
        self._vectors.replace(rows)
        try:
            self._replace_file(rows)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # The cache's space lets a user delete from a full disk.
            self._vectors.erase()
            self._replace_file(rows)
        self._wrote(len(rows) + 1, lines.row_line(rows[-1]))

    def _replace_file(self, rows: Sequence[Row]) -> None:
        replace_file(self._path, chain([lines.new_header(self._user_id)], map(lines.row_line, rows)))

    def _wrote(self, line_count: int, last_line: bytes) -> None:
        self._stamp = self._read_stamp()
        self._offset = self._stamp.size if self._stamp else 0
        self._line_count, self._last_line = line_count, last_line

    def _read_stamp(self) -> _Stamp | None:
        try:
            with self._path.open("rb") as file:
                return _stamp_of(file)
        except FileNotFoundError:
            return None

    def _was_only_appended_to(self, file: BinaryIO, stamp: _Stamp) -> bool:
        old = self._stamp
        if old is None or stamp[:2] != old[:2] or stamp.size <= old.size:
            return False
        file.seek(self._offset - len(self._last_line))
        return self._last_line.endswith(b"\n") and file.read(len(self._last_line)) == self._last_line

    def _read_rows(self, file: BinaryIO) -> list[Row]:
        rows: dict[str, Row] = {}
        has_header = self._offset > 0
        for line in file:
            try:
                if lines.is_blank(line):
                    pass
                elif has_header:
                    row = lines.read_row(line)
                    self._check_owner(row.memory.user_id)
                    rows[row.memory.id] = row
                else:
                    self._check_owner(lines.read_header(line))
                    has_header = True
            except ValueError as error:
                if not has_header or not lines.is_torn(line):
                    raise lines.damaged(self._path, self._line_count + 1, error) from None
                message = f"{self._path} ends in a line that was never finished. The next write removes it."
                warnings.warn(message, MemAdaptersWarning, stacklevel=1)
                break
            self._offset += len(line)
            self._line_count, self._last_line = self._line_count + 1, line
        if not has_header:
            raise lines.damaged(self._path, 1, ValueError("the file is empty"))
        return list(rows.values())

    def _check_owner(self, user_id: str) -> None:
        if user_id != self._user_id:
            raise ValueError("it names another user")


def _stamp_of(file: BinaryIO) -> _Stamp:
    status = os.fstat(file.fileno())
    return _Stamp(file.readline(), status.st_ino, status.st_size, status.st_mtime_ns)
