"""Mem0's Qdrant store. Reads go to its client, since Mem0's own methods return no vectors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from memadapters.backends.mem0.options import QDRANT_MARKER
from memadapters.backends.mem0.qdrant_transactions import one_transaction
from memadapters.backends.native.escaping import is_uuid
from memadapters.backends.native.holding import HeldFolder
from memadapters.backends.native.table import Condition, Record, Selection, Table, batches
from memadapters.embedders.base import Vectors
from memadapters.errors import BackendError, import_extra
from memadapters.files import replace_file

SERVER = "a Qdrant server"
_BATCH = 500
_IDS_PER_PAGE = 10_000


def embedded_client(held: HeldFolder) -> Any:
    def create() -> Any:
        client_class = import_extra("qdrant_client", "mem0").QdrantClient
        if not (held.folder / QDRANT_MARKER).exists():
            # Qdrant writes this in place, and a kill at that moment would leave a store that never opens.
            replace_file(held.folder / QDRANT_MARKER, [b'{"collections": {}, "aliases": {}}'])
        try:
            client = client_class(path=str(held.folder), force_disable_check_same_thread=True)
        except RuntimeError as error:
            if "already accessed" in str(error):
                raise held.in_use() from None
            raise
        except (ValueError, KeyError) as error:
            raise BackendError(
                f"{held.folder / QDRANT_MARKER} or a collection beside it is damaged, and was left as it is "
                f"({type(error).__name__}). Restore it from a backup."
            ) from error
        # Mem0 takes any client that it is given for a server's. Local Qdrant would warn, and rewrite a file.
        client.create_payload_index = lambda **_: None
        return client

    return held.share("qdrant", create, lambda client: client.close())


class QdrantTable(Table):
    def __init__(self, store: Any) -> None:
        self._store = store
        self._client = store.client
        self._name = store.collection_name

    def dimension(self) -> int:
        vectors = self._client.get_collection(self._name).config.params.vectors
        return int((vectors[""] if isinstance(vectors, dict) else vectors).size)

    def owners(self, field: str) -> list[Any]:
        return [point.payload.get(field) for point in self._scroll(None, [field], _IDS_PER_PAGE)]

    def accepts_id(self, value: str) -> bool:
        return is_uuid(value)

    def fetch(self, ids: Sequence[str], *, vectors: bool) -> Iterator[Record]:
        for batch in batches(ids, _BATCH):
            yield from map(_record, self._client.retrieve(self._name, batch, with_vectors=vectors))

    def ids(self, selection: Selection, limit: int | None = None) -> list[str]:
        ids = []
        for point in self._scroll(_filter(selection), False, limit or _IDS_PER_PAGE):
            ids.append(point.id)
            if len(ids) == limit:
                break
        return ids

    def search(self, selection: Selection, vector: Vectors, limit: int) -> list[Record]:
        found = self._client.query_points(
            self._name, vector.tolist(), query_filter=_filter(selection), limit=limit, with_vectors=True
        )
        return [_record(point) for point in found.points]

    def write(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        for batch in batches(records, _BATCH):
            self._store.insert(
                vectors=np.array([record.vector for record in batch]).tolist(),
                payloads=[record.fields for record in batch],
                ids=[record.id for record in batch],
            )

    def delete(self, ids: Sequence[str]) -> None:
        for batch in batches(ids, _BATCH):
            self._client.delete(self._name, list(batch))

    def _scroll(self, where: Any, payload: list[str] | bool, page: int) -> Iterator[Any]:
        offset = None
        while True:
            points, offset = self._client.scroll(self._name, where, page, offset=offset, with_payload=payload)
            yield from points
            if offset is None:
                return


class EmbeddedQdrantTable(QdrantTable):
    """Local Qdrant tests every point against every filter, so this notes once whose each point is."""

    def __init__(self, store: Any, user_field: str) -> None:
        super().__init__(store)
        self._user_field = user_field
        self._noted: dict[Any, set[str]] | None = None

    def owners(self, field: str) -> list[Any]:
        return [owner for owner, ids in self._ids_by_owner().items() if ids]

    def ids(self, selection: Selection, limit: int | None = None) -> list[str]:
        noted = self._ids_by_owner()
        return sorted(found for owner in selection.owner.values for found in noted.get(owner, ()))[:limit]

    def write(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        with one_transaction(self._client, self._name, len(records)):
            super().write(records, replaced)
        self.noted(records)

    def noted(self, records: Sequence[Record]) -> None:
        for record in records if self._noted is not None else ():
            self._ids_by_owner()[record.fields[self._user_field]].add(record.id)

    def delete(self, ids: Sequence[str]) -> None:
        for record in self.fetch(ids, vectors=False) if self._noted is not None else ():
            self._ids_by_owner()[record.fields[self._user_field]].discard(record.id)
        with one_transaction(self._client, self._name, len(ids)):
            super().delete(ids)

    def forget(self) -> None:
        self._noted = None

    def _ids_by_owner(self) -> dict[Any, set[str]]:
        if self._noted is None:
            noted: dict[Any, set[str]] = defaultdict(set)
            everything = self._client.count(self._name).count + 1
            for point in self._scroll(None, [self._user_field], everything):
                if isinstance(owner := point.payload.get(self._user_field), str):
                    noted[owner].add(point.id)
            self._noted = noted
        return self._noted


def _record(point: Any) -> Record:
    vector = point.vector.get("") if isinstance(point.vector, dict) else point.vector
    return Record(
        str(point.id), point.payload or {}, None if vector is None else np.array(vector, np.float32)
    )


def _filter(selection: Selection) -> Any:
    models = import_extra("qdrant_client.models", "mem0")

    def clause(condition: Condition) -> Any:
        options = [models.FieldCondition(key=condition.field, match=models.MatchAny(any=condition.values))]
        if condition.unless_marked:
            options.append(models.IsEmptyCondition(is_empty=models.PayloadField(key=condition.unless_marked)))
        return models.Filter(should=options)

    return models.Filter(must=[clause(condition) for condition in (selection.owner, *selection.narrowing)])
