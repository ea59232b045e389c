"""One user's file: a header line, then a line per memory. A later line replaces an earlier one of its id."""

import codecs
import hashlib
import json
import re
import uuid
import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from memadapters.backends.base import Filter, Row
from memadapters.backends.index import RowIndex
from memadapters.backends.json_store.vector_cache import VectorCache
from memadapters.embedders.base import Embedder
from memadapters.errors import BackendError, MemAdaptersWarning
from memadapters.files import append_at, make_private_folder, replace_file, staging_path, sync_folder

USERS_FOLDER, VECTORS_FOLDER = "users", "vectors"
_SPARE_LINES_BEFORE_COMPACTING = 100


class UserLog:
    """Mirrors the file in `index`. Call `refresh` and the writing methods under the store's lock."""

    _stamp: tuple[bytes, int, int] | None
    """The file's header, size and modification time when it was last read."""
    _offset: int

    def __init__(self, root: Path, user_id: str, embedder: Embedder) -> None:
        stem = _file_stem(user_id)
        self._user_id = user_id
        self._path = root / USERS_FOLDER / f"{stem}.jsonl"
        self._vectors = VectorCache(root / VECTORS_FOLDER / f"{stem}.bin", embedder)
        self._dimension = embedder.dimension
        self._reset()

    def is_current(self) -> bool:
        return self._stamp == self._read_stamp()

    def refresh(self) -> None:
        stamp = self._read_stamp()
        if stamp == self._stamp:
            return
        if stamp is None:
            self._reset()
            return
        with self._path.open("rb") as file:
            if not self._was_only_appended_to(file, header=stamp[0], size=stamp[1]):
                self._reset()
            file.seek(self._offset)
            rows = self._read_rows(file)
        vectors = self._vectors.vectors_for([row.memory.text for row in rows])
        self.index.put(
            [
                Row(row.memory, vector, row.order, row.attributes)
                for row, vector in zip(rows, vectors, strict=True)
            ]
        )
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
        lines = [_line(row) for row in rows]
        content = (b"" if self._last_line.endswith(b"\n") else b"\n") + b"".join(lines)
        append_at(self._path, self._offset, content, durable=True)
        self._vectors.append((row.memory.text, row.vector) for row in rows)
        self._wrote(self._line_count + len(lines), lines[-1])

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
        rows = sorted(self.index.scan(Filter()), key=lambda row: (row.memory.stated_at, row.order))
        # A new generation tells other processes that what they have read no longer starts this file.
        header = json.dumps({"user_id": self._user_id, "generation": uuid.uuid4().hex}, ensure_ascii=False)
        make_private_folder(self._path.parent)
        self._vectors.erase()
        replace_file(self._path, chain([f"{header}\n".encode()], map(_line, rows)))
        self._vectors.replace((row.memory.text, row.vector) for row in rows)
        self._wrote(len(rows) + 1, _line(rows[-1]))

    def _wrote(self, line_count: int, last_line: bytes) -> None:
        self._stamp = self._read_stamp()
        self._offset = self._path.stat().st_size
        self._line_count, self._last_line = line_count, last_line

    def _read_stamp(self) -> tuple[bytes, int, int] | None:
        try:
            with self._path.open("rb") as file:
                status = self._path.stat()
                return file.readline(), status.st_size, status.st_mtime_ns
        except FileNotFoundError:
            return None

    def _was_only_appended_to(self, file: BinaryIO, *, header: bytes, size: int) -> bool:
        if self._stamp is None or header != self._stamp[0] or size <= self._stamp[1]:
            return False
        file.seek(self._offset - len(self._last_line))
        return file.read(len(self._last_line)) == self._last_line

    def _read_rows(self, file: BinaryIO) -> list[Row]:
        rows = []
        for line in file:
            number = self._line_count + 1
            try:
                if number == 1:
                    self._check_owner(_header_owner(line))
                elif line.strip():
                    row = Row.from_json(line)
                    self._check_owner(row.memory.user_id)
                    rows.append(row)
            except ValueError:
                if number == 1 or line.endswith(b"\n") or _is_json(line):
                    raise _damaged(self._path, number) from None
                message = f"{self._path} ends in a line that was never finished. The next write removes it."
                warnings.warn(message, MemAdaptersWarning, stacklevel=1)
                break
            self._offset += len(line)
            self._line_count, self._last_line = number, line
        if not self._line_count:
            raise _damaged(self._path, 1)
        return rows

    def _check_owner(self, user_id: str) -> None:
        if user_id != self._user_id:
            raise ValueError("another user's line")


def owner_of(path: Path) -> str | None:
    """The user whose memories a file holds, or None if it holds none."""
    with path.open("rb") as file:
        try:
            owner = _header_owner(file.readline())
        except ValueError:
            raise _damaged(path, 1) from None
        return owner if any(line.strip() for line in file) else None


def _header_owner(line: bytes) -> str:
    match json.loads(line.removeprefix(codecs.BOM_UTF8)):
        case {"user_id": str(user_id), "generation": _}:
            return user_id
    raise ValueError("not a header")


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _file_stem(user_id: str) -> str:
    readable = re.sub(r"[^a-z0-9]+", "-", user_id.lower())[:40].strip("-") or "user"
    return f"{readable}-{hashlib.sha256(user_id.encode()).hexdigest()[:32]}"


def _line(row: Row) -> bytes:
    return f"{row.to_json()}\n".encode()


def _damaged(path: Path, line_number: int) -> BackendError:
    return BackendError(
        f"{path} is damaged at line {line_number}, and was left as it is. "
        "Mend or remove that line in an editor, or restore the file from a backup."
    )
