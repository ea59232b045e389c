"""Memories as the documents of one Chroma collection, embedded or on a server."""

import os
import re
import warnings
from typing import Any

from pydantic import Field, field_validator

from memadapters.backends.base import BackendSetup
from memadapters.backends.chroma import clients
from memadapters.backends.chroma.table import ChromaTable
from memadapters.backends.native import escaping
from memadapters.backends.native.backend import NativeBackend
from memadapters.backends.native.holding import HeldFolder
from memadapters.backends.native.layout import Layout
from memadapters.backends.native.table import Record
from memadapters.config import Options
from memadapters.errors import ConfigError, MemAdaptersWarning, import_extra
from memadapters.records import Memory

_MANIFEST_KEY = f"{escaping.PREFIX}manifest"
_ROWS_SAMPLED_FOR_USER_FIELD = 100


class ChromaOptions(Options):
    collection: str = "memories"
    user_field: str = "user_id"
    tenant: str = "default_tenant"
    database: str = "default_database"
    timeout: float = Field(default=30, gt=0)
    api_key_env: str | None = None

    @field_validator("collection")
    @classmethod
    def _check_collection(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{1,510}[A-Za-z0-9]", name):
            raise ValueError("must be 3 to 512 of A-Z a-z 0-9 . _ -, with a letter or digit at each end")
        return name

    @field_validator("user_field")
    @classmethod
    def _check_user_field(cls, name: str) -> str:
        if not escaping.is_native_key(name):
            raise ValueError(f"must not be empty, or start with {escaping.PREFIX}, chroma:, # or $")
        return name


class ChromaLayout(Layout):
    """Chroma compares strings exactly, so no user id needs escaping."""

    def __init__(self, user_field: str) -> None:
        self.user_field = user_field
        self.reserved = frozenset({user_field})

    def spellings(self, user_id: str) -> list[str | int]:
        return [user_id, int(user_id)] if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", user_id) else [user_id]

    def user_named(self, stored: Any) -> str | None:
        return str(stored) if type(stored) in (str, int) else None

    def text_of(self, record: Record) -> str | None:
        return record.document

    def complete(self, record: Record, memory: Memory, replaced: Record | None) -> Record:
        return record._replace(document=memory.text)


class ChromaBackend(NativeBackend):
    options_model = ChromaOptions
    table: ChromaTable

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        import_extra("chromadb", "chroma")
        self._options: ChromaOptions = setup.options or ChromaOptions()
        self.layout = ChromaLayout(self._options.user_field)
        with self.closers:
            self._client = self._connect()
            self.table = ChromaTable(
                self._client, self._options.collection, None if setup.url else setup.path
            )
            self._warn_of_unread_rows()
            connected = self.closers.pop_all()
        self.closers = connected

    def read_manifest(self) -> str | None:
        with self.reading():
            collection = self.table.collection(fresh=True)
            manifest: str | None = collection and (collection.metadata or {}).get(_MANIFEST_KEY)
            return manifest

    def write_manifest(self, manifest: str) -> None:
        with self.writing():
            collection = self.table.created({_MANIFEST_KEY: manifest})
            metadata = {**(collection.metadata or {}), _MANIFEST_KEY: manifest}
            if metadata != collection.metadata:
                # `Collection.modify` refuses metadata that holds hnsw:space, even unchanged.
                self._client._modify(id=collection.id, new_metadata=metadata)
                self.table.forget()

    def _connect(self) -> Any:
        options = self._options
        scope = {"tenant": options.tenant, "database": options.database}
        if self.setup.url is None:
            held = HeldFolder.take(self.setup.path, clients.SERVER)
            self.attach(held)
            return clients.embedded_client(held, **scope)
        self.attach(None)
        client = clients.server_client(self.setup.url, options.timeout, self._key_headers(), **scope)
        self.closers.callback(client.close)
        return client

    def _key_headers(self) -> dict[str, str]:
        name = self._options.api_key_env
        if name is None:
            return {}
        if not os.environ.get(name):
            raise ConfigError(f"backend.chroma.api_key_env names {name}, which isn't set. Export it first.")
        return {"Authorization": f"Bearer {os.environ[name]}", "X-Chroma-Token": os.environ[name]}

    def _warn_of_unread_rows(self) -> None:
        """A store that is adopted under a wrong name would otherwise just look empty."""
        options, collection = self._options, self.table.collection()
        if collection is None and self.held:
            if names := sorted(other.name for other in self._client.list_collections() if _is_plain(other)):
                _warn(f"no collection {options.collection!r}, but has {names}", "collection")
        elif collection is not None and _is_plain(collection):
            sample = collection.get(limit=_ROWS_SAMPLED_FOR_USER_FIELD, include=["metadatas"])["metadatas"]
            keys = sorted({key for fields in sample for key in fields or ()})
            if sample and options.user_field not in keys:
                _warn(f"rows with no {options.user_field!r}; their fields are {keys}", "user_field")


def _is_plain(collection: Any) -> bool:
    return _MANIFEST_KEY not in (collection.metadata or {})


def _warn(finding: str, option: str) -> None:
    message = f"The Chroma store has {finding}. To read them, set [backend.chroma] {option}."
    warnings.warn(message, MemAdaptersWarning, stacklevel=2)
