"""One user's vectors, keyed by the hash of their text. Anything missing or damaged is embedded again."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from memadapters.backends.base import Row
from memadapters.embedders.base import Embedder, Vectors
from memadapters.files import append_at, make_private_folder, replace_file, staging_path

_KEY_BYTES, _CHECKSUM_BYTES = 16, 4
_TEXTS_PER_REBUILD = 1000


class VectorCache:
    """Fixed-size records: key, little-endian float32 vector, CRC-32 of both.

    Failed reads and writes are ignored, since they cost only time.
    """

    def __init__(self, path: Path, embedder: Embedder) -> None:
        self._path = path
        self._embedder = embedder
        self._record_bytes = _KEY_BYTES + 4 * embedder.dimension + _CHECKSUM_BYTES
        self._offset = 0

    def rewind(self) -> None:
        self._offset = 0

    def fill(self, rows: Sequence[Row]) -> Iterator[list[Row]]:
        """The rows with their vectors, a few at a time and in any order.

        Looks among the records written since the last call, where another process's new rows are.
        """
        wanted: dict[bytes, list[Row]] = {}
        for row in rows:
            wanted.setdefault(self._key(row.memory.text), []).append(row)
        for key, vector in self._read_on():
            yield _with_vector(wanted.pop(key, ()), vector)
        missing = list(wanted.values())
        for start in range(0, len(missing), _TEXTS_PER_REBUILD):
            groups = missing[start : start + _TEXTS_PER_REBUILD]
            vectors = self._embedder.embed([group[0].memory.text for group in groups])
            rebuilt = list(map(_with_vector, groups, vectors))
            self.append(group[0] for group in rebuilt)
            yield from rebuilt

    def append(self, rows: Iterable[Row]) -> None:
        with suppress(OSError):
            make_private_folder(self._path.parent)
            size = self._path.stat().st_size if self._path.exists() else 0
            end = size - size % self._record_bytes
            content = b"".join(self._records(rows))
            append_at(self._path, end, content, durable=False)
            self._offset = end + len(content)

    def replace(self, rows: Sequence[Row]) -> None:
        """Whatever else happens, the old vectors are gone on return."""
        try:
            make_private_folder(self._path.parent)
            replace_file(self._path, self._records(rows), durable=False)
            self._offset = len(rows) * self._record_bytes
        except OSError:
            self.erase()

    def erase(self) -> None:
        self._path.unlink(missing_ok=True)
        staging_path(self._path).unlink(missing_ok=True)
        self.rewind()

    def _key(self, text: str) -> bytes:
        return hashlib.blake2b(f"{self._embedder.model}\0{text}".encode(), digest_size=_KEY_BYTES).digest()

    def _records(self, rows: Iterable[Row]) -> Iterator[bytes]:
        for row in rows:
            body = self._key(row.memory.text) + np.asarray(row.vector, "<f4").tobytes()
            yield body + _checksum(body)

    def _read_on(self) -> Iterator[tuple[bytes, Vectors]]:
        with suppress(OSError), self._path.open("rb", buffering=1 << 16) as file:
            file.seek(self._offset)
            while len(record := file.read(self._record_bytes)) == self._record_bytes:
                self._offset += self._record_bytes
                body = record[:-_CHECKSUM_BYTES]
                if record[-_CHECKSUM_BYTES:] == _checksum(body):
                    yield body[:_KEY_BYTES], np.frombuffer(body, "<f4", offset=_KEY_BYTES)


def _with_vector(rows: Iterable[Row], vector: Vectors) -> list[Row]:
    return [Row(row.memory, vector, row.order, row.attributes) for row in rows]


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")
