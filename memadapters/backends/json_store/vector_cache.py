"""One user's vectors, keyed by the hash of their text. Anything missing or damaged is embedded again."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from memadapters.embedders.base import Embedder, Vectors
from memadapters.files import append_at, make_private_folder, replace_file, staging_path

_KEY_BYTES, _CHECKSUM_BYTES = 16, 4

Entries = Iterable[tuple[str, Vectors | None]]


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

    def vectors_for(self, texts: Sequence[str]) -> Vectors:
        """Looks among the records written since the last call, where another process's new rows are."""
        wanted: dict[bytes, list[int]] = {}
        for position, text in enumerate(texts):
            wanted.setdefault(self._key(text), []).append(position)
        vectors = np.empty((len(texts), self._embedder.dimension), np.float32)
        for key, vector in self._read_on():
            for position in wanted.pop(key, ()):
                vectors[position] = vector
        if wanted:
            missing = [texts[positions[0]] for positions in wanted.values()]
            rebuilt = self._embedder.embed(missing)
            for positions, vector in zip(wanted.values(), rebuilt, strict=True):
                vectors[positions] = vector
            self.append(zip(missing, rebuilt, strict=True))
        return vectors

    def append(self, entries: Entries) -> None:
        with suppress(OSError):
            make_private_folder(self._path.parent)
            size = self._path.stat().st_size if self._path.exists() else 0
            end = size - size % self._record_bytes
            content = b"".join(self._records(entries))
            append_at(self._path, end, content, durable=False)
            self._offset = end + len(content)

    def replace(self, entries: Entries) -> None:
        with suppress(OSError):
            make_private_folder(self._path.parent)
            replace_file(self._path, self._records(entries))
            self._offset = self._path.stat().st_size

    def erase(self) -> None:
        self._path.unlink(missing_ok=True)
        staging_path(self._path).unlink(missing_ok=True)
        self.rewind()

    def _key(self, text: str) -> bytes:
        return hashlib.blake2b(f"{self._embedder.model}\0{text}".encode(), digest_size=_KEY_BYTES).digest()

    def _records(self, entries: Entries) -> Iterator[bytes]:
        for text, vector in entries:
            body = self._key(text) + np.asarray(vector, "<f4").tobytes()
            yield body + _checksum(body)

    def _read_on(self) -> Iterator[tuple[bytes, Vectors]]:
        with suppress(OSError), self._path.open("rb", buffering=1 << 20) as file:
            file.seek(self._offset)
            while len(record := file.read(self._record_bytes)) == self._record_bytes:
                self._offset += self._record_bytes
                body = record[:-_CHECKSUM_BYTES]
                if record[-_CHECKSUM_BYTES:] == _checksum(body):
                    yield body[:_KEY_BYTES], np.frombuffer(body, "<f4", offset=_KEY_BYTES)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")
