"""A Chroma collection, for the Chroma backend and for Mem0's Chroma store."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from memadapters.backends.chroma.clients import DATABASE_FILE, keep_private
from memadapters.backends.native.table import Condition, Record, Selection, Table, batches
from memadapters.embedders.base import Vectors
from memadapters.errors import import_extra

_BATCH = 2000
_JSON_TYPES = (str, int, float, list)
_INDEX = {"hnsw": {"space": "cosine", "ef_search": 400}}


class ChromaTable(Table):
    """The collection is created by the first write, so that reading changes nothing."""

    def __init__(self, client: Any, name: str, folder: Path | None) -> None:
        self._client = client
        self._name = name
        self._folder = folder
        self._database = folder and folder / DATABASE_FILE
        self._collection: Any = None
        self._has_written = False

    def collection(self, *, fresh: bool = False) -> Any:
        if self._collection is None or fresh:
            try:
                self._collection = self._client.get_collection(self._name, embedding_function=None)
            except import_extra("chromadb.errors", "chroma").NotFoundError:
                self._collection = None
        return self._collection

    def created(self, metadata: Mapping[str, str] | None = None) -> Any:
        if self.collection() is None:
            self._collection = self._client.get_or_create_collection(
                self._name, configuration=_INDEX, metadata=metadata, embedding_function=None
            )
        return self._collection

    def owners(self, field: str) -> Iterator[Any]:
        for batch in batches(self._ids(None, None), _BATCH):
            for fields in self._collection.get(list(batch), include=["metadatas"])["metadatas"]:
                yield (fields or {}).get(field)

    def fetch(self, ids: Sequence[str], *, vectors: bool) -> Iterator[Record]:
        if self.collection() is None:
            return
        include = ["metadatas", "documents", *(["embeddings"] if vectors else [])]
        for batch in batches(ids, _BATCH):
            found = self._collection.get(list(batch), include=include)
            embeddings = np.asarray(found["embeddings"], np.float32) if vectors else None
            for at, record_id in enumerate(found["ids"]):
                vector = None if embeddings is None else embeddings[at]
                yield Record(record_id, _json_fields(found["metadatas"][at]), vector, found["documents"][at])

    def ids(self, selection: Selection, limit: int | None = None) -> list[str]:
        return self._ids(_where(selection), limit)

    def search(self, selection: Selection, vector: Vectors, limit: int) -> list[Record]:
        found = self.collection().query(vector[None], n_results=limit, where=_where(selection), include=[])
        return list(self.fetch(found["ids"][0], vectors=True))

    def write(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        for batch in batches(records, _BATCH):
            # An upsert merges metadata, and None removes a key.
            stale = [dict.fromkeys(old.fields if (old := replaced.get(new.id)) else ()) for new in batch]
            # `Collection.upsert` would load or download the model that an adopted collection names.
            self._client._upsert(
                collection_id=self.created().id,
                ids=[record.id for record in batch],
                embeddings=list(np.array([record.vector for record in batch], np.float32)),
                metadatas=[keys | record.fields for keys, record in zip(stale, batch, strict=True)],
                documents=None if batch[0].document is None else [record.document for record in batch],
            )
        if self._folder and not self._has_written:
            keep_private(self._folder)
        self._has_written = True

    def delete(self, ids: Sequence[str]) -> None:
        for batch in batches(ids, _BATCH):
            self.collection().delete(list(batch))

    def stamp(self) -> Hashable:
        status = self._database and self._database.stat()
        return status and (status.st_mtime_ns, status.st_size)

    def forget(self) -> None:
        self._collection = None

    def _ids(self, where: dict[str, Any] | None, limit: int | None) -> list[str]:
        if self.collection() is None:
            return []
        ids: list[str] = self._collection.get(where=where, limit=limit, include=[])["ids"]
        return ids


def _json_fields(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """Leaves out sparse vectors, which Chroma keeps among the metadata."""
    return {key: value for key, value in (metadata or {}).items() if isinstance(value, _JSON_TYPES)}


def _where(selection: Selection) -> dict[str, Any]:
    return _joined("$and", [_clause(condition) for condition in (selection.owner, *selection.narrowing)])


def _clause(condition: Condition) -> dict[str, Any]:
    options: list[dict[str, Any]] = [
        {condition.field: {"$in": values}}
        for kind in (str, int)
        if (values := [value for value in condition.values if isinstance(value, kind)])
    ]
    if condition.unless_marked:
        options.append({condition.unless_marked: {"$ne": "yes"}})
    return _joined("$or", options)


def _joined(operator: str, clauses: list[dict[str, Any]]) -> dict[str, Any]:
    return clauses[0] if len(clauses) == 1 else {operator: clauses}
