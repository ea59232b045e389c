"""Any other Mem0 store, through the methods that they all have. These return no vectors and have no pages."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from memadapters.backends.native.backend import wrong_embedder
from memadapters.backends.native.escaping import is_uuid
from memadapters.backends.native.table import Record, Selection, Table
from memadapters.embedders.base import Embedder, Vectors
from memadapters.lru import LruCache

_FIRST_LISTING = 1000
_CACHED_VECTORS = 20_000


def list_all(store: Any, filters: dict[str, Any] | None) -> list[Record]:
    """Mem0 stops at `top_k` in silence, so this asks for more until fewer come."""
    asked = _FIRST_LISTING
    while len(records := _listed(store, filters, asked)) >= asked:
        asked *= 10
    return records


class OtherTable(Table):
    def __init__(self, store: Any, embedder: Embedder) -> None:
        self._store = store
        self._embedder = embedder
        self._vectors: LruCache[str, tuple[int, Vectors]] = LruCache(_CACHED_VECTORS)

    def require_same_embedder(self) -> None:
        """With no stored vector to compare, a stored text must find itself."""
        for record in _listed(self._store, None, 1):
            if text := record.fields.get("data"):
                vector = self._embedder.embed([text])[0].tolist()
                found = self._store.search(query=text, vectors=vector, top_k=3, filters=None)
                if text not in [hit.payload.get("data") for hit in found]:
                    raise wrong_embedder("don't", self._embedder.model)

    def owners(self, field: str) -> list[Any]:
        return [record.fields.get(field) for record in list_all(self._store, None)]

    def accepts_id(self, value: str) -> bool:
        return is_uuid(value)

    def fetch(self, ids: Sequence[str], *, vectors: bool) -> list[Record]:
        records = _records(filter(None, (self._store.get(vector_id=record_id) for record_id in ids)))
        return self._with_vectors(records) if vectors else records

    def ids(self, selection: Selection, limit: int | None = None) -> list[str]:
        return [record.id for record in self._owned(selection, limit)]

    def select(self, selection: Selection) -> list[Record]:
        return self._with_vectors(
            [
                record
                for record in self._owned(selection, None)
                if all(
                    record.fields.get(field) in values or (marker and marker not in record.fields)
                    for field, values, marker in selection.narrowing
                )
            ]
        )

    def search(self, selection: Selection, vector: Vectors, limit: int) -> list[Record]:
        filters = {selection.owner.field: selection.owner.values[0]}
        hits = self._store.search(query="", vectors=vector.tolist(), top_k=limit, filters=filters)
        return self._with_vectors(_records(hits))

    def write(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        new = [record for record in records if record.id not in replaced]
        if new:
            self._store.insert(
                vectors=np.array([record.vector for record in new]).tolist(),
                payloads=[record.fields for record in new],
                ids=[record.id for record in new],
            )
        for record in records:
            vector = np.array(record.vector, np.float32)
            if record.id in replaced:
                self._store.update(vector_id=record.id, vector=vector.tolist(), payload=record.fields)
            self._vectors.put(record.id, (hash(record.fields["data"]), vector))

    def delete(self, ids: Sequence[str]) -> None:
        for record_id in ids:
            self._store.delete(vector_id=record_id)
            self._vectors.discard(record_id)

    def _owned(self, selection: Selection, limit: int | None) -> list[Record]:
        field, owned = selection.owner.field, []
        for owner in selection.owner.values:
            filters = {field: owner}
            records = _listed(self._store, filters, limit) if limit else list_all(self._store, filters)
            # Some stores match a filter loosely, or take "*" for everyone.
            owned += [record for record in records if record.fields.get(field) == owner]
        return owned

    def _with_vectors(self, records: list[Record]) -> list[Record]:
        texts = {record.id: str(record.fields.get("data")) for record in records}
        vectors = {
            record_id: cached[1]
            for record_id, text in texts.items()
            if (cached := self._vectors.get(record_id)) and cached[0] == hash(text)
        }
        missing = [record_id for record_id in texts if record_id not in vectors]
        for record_id, vector in zip(
            missing, self._embedder.embed([texts[at] for at in missing]), strict=True
        ):
            vectors[record_id] = vector
            self._vectors.put(record_id, (hash(texts[record_id]), vector.copy()))
        return [record._replace(vector=vectors[record.id]) for record in records]


def _listed(store: Any, filters: dict[str, Any] | None, limit: int) -> list[Record]:
    listed = store.list(filters=filters, top_k=limit) or []
    return _records(listed[0] if listed and isinstance(listed[0], list | tuple) else listed)


def _records(items: Iterable[Any]) -> list[Record]:
    return [Record(str(item.id), dict(item.payload or {})) for item in items]
