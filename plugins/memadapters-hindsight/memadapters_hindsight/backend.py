"""A bank per user and a document per memory. Hindsight splits text, so the row itself goes in metadata."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from pydantic import Field

from memadapters import ConfigError
from memadapters.plugin import Backend, BackendSetup, Capabilities, Filter, Options, Row, Vectors
from memadapters_hindsight.server import Metadata, Server

_ROW, _VECTOR, _MANIFEST = "memadapters_row", "memadapters_vector", "memadapters_manifest"
# Tags travel in the URL, which servers limit.
_TAGS_PER_REQUEST = 100


class HindsightOptions(Options):
    prefix: str = Field(default="memadapters", pattern=r"^[a-z0-9_]{1,24}$")
    api_key_env: str = "HINDSIGHT_API_KEY"
    timeout: float = Field(default=60, gt=0)


class HindsightBackend(Backend):
    options_model = HindsightOptions
    capabilities = Capabilities(multiprocess=True, threadsafe=True, exact_search=False)

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        url = setup.url or os.environ.get("MEMADAPTERS_HINDSIGHT_URL") or ""
        if not url.startswith(("http://", "https://")):
            raise ConfigError(
                'The hindsight backend needs a server. Set backend.url = "http://HOST:PORT", '
                "or put that in the environment variable MEMADAPTERS_HINDSIGHT_URL."
            )
        options: HindsightOptions = setup.options
        self._user_banks, self._manifest_bank = f"{options.prefix}-u-", f"{options.prefix}-manifest"
        self._server = Server(url, api_key=os.environ.get(options.api_key_env), timeout=options.timeout)

    def read_manifest(self) -> str | None:
        documents, _ = self._server.documents(self._manifest_bank)
        return next((document[_MANIFEST] for document in documents if _MANIFEST in document), None)

    def write_manifest(self, manifest: str) -> None:
        item = {"document_id": "manifest", "content": manifest, "metadata": {_MANIFEST: manifest}}
        self._server.retain(self._manifest_bank, [item])

    def users(self) -> Iterator[str]:
        for bank in self._server.banks(self._user_banks):
            documents, _ = self._server.documents(bank, any_tag=[_tag()], limit=1)
            yield from (row.memory.user_id for row in _rows(documents))

    def put(self, user_id: str, rows: Sequence[Row]) -> None:
        self._server.retain(self._bank(user_id), list(map(_item, rows)))

    def get(self, user_id: str, ids: Sequence[str]) -> list[Row]:
        return self._tagged(user_id, [_tag("id", memory_id) for memory_id in ids])

    def delete(self, user_id: str, ids: Sequence[str]) -> None:
        for memory_id in ids:
            self._server.delete_document(self._bank(user_id), _hashed(memory_id))

    def scan(self, user_id: str, where: Filter) -> list[Row]:
        for name, allowed in where.attributes.items():
            # A listing can't ask for the lack of a tag, but it can show that no row lacks it.
            if None not in allowed or self._count(user_id, _tag("has", name)) == self._count(user_id, _tag()):
                tags = [_tag("attribute", name, value) for value in allowed if value is not None]
                return self._tagged(user_id, tags)
        return self._tagged(user_id, [_tag()])

    def search(self, user_id: str, query: str, vector: Vectors, limit: int, where: Filter) -> Iterable[Row]:
        """Hindsight's recall. It has cuts of its own, so when it finds too few, the listing is searched."""
        if not where.attributes and any(character.isalnum() for character in query):
            recalled = list(filter(where.matches, _rows(self._server.recall(self._bank(user_id), query))))
            if len(recalled) >= limit:
                return recalled
        return self.nearest(user_id, vector, limit, where)

    def clear(self, user_id: str) -> None:
        self._server.delete_bank(self._bank(user_id))

    def close(self) -> None:
        self._server.close()

    def _bank(self, user_id: str) -> str:
        return self._user_banks + _hashed(user_id)

    def _count(self, user_id: str, tag: str) -> int:
        return self._server.documents(self._bank(user_id), any_tag=[tag], limit=1)[1]

    def _tagged(self, user_id: str, tags: list[str]) -> list[Row]:
        documents: list[Metadata] = []
        for start in range(0, len(tags), _TAGS_PER_REQUEST):
            some = tags[start : start + _TAGS_PER_REQUEST]
            documents += self._server.documents(self._bank(user_id), any_tag=some)[0]
        return _rows(documents)


def _item(row: Row) -> dict[str, object]:
    tags = [_tag(), _tag("id", row.memory.id)]
    for name, value in row.attributes.items():
        tags += [_tag("has", name), _tag("attribute", name, value)]
    vector = base64.b64encode(np.asarray(row.vector, "<f4").tobytes()).decode()
    return {
        "document_id": _hashed(row.memory.id),
        "content": row.memory.text,
        "tags": tags,
        "metadata": {_ROW: row.to_json(), _VECTOR: vector},
    }


def _rows(documents: Iterable[Metadata]) -> list[Row]:
    """One row for all the pieces of a long text, and none for what others put in the bank."""
    vectors = {document[_ROW]: document[_VECTOR] for document in documents if _ROW in document}
    return [
        Row.from_json(row, np.frombuffer(base64.b64decode(vector), "<f4")) for row, vector in vectors.items()
    ]


def _tag(*parts: str) -> str:
    """With no parts, the tag that every row has."""
    return f"memadapters:{_hashed(*parts)}" if parts else "memadapters"


def _hashed(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
