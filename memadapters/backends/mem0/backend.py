"""Memories in Mem0's own stores, with the payload that Mem0 gives them.

`Memory.add` can't set an id or a time, and `Memory.search` rescales and hides scores, so rows go through
the vector store under a real `mem0.Memory`. Only `ingest` calls `Memory.add`.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from filelock import FileLock

from memadapters.backends.base import BackendSetup, Row
from memadapters.backends.chroma import clients as chroma
from memadapters.backends.chroma.table import ChromaTable
from memadapters.backends.mem0 import qdrant
from memadapters.backends.mem0.layout import Mem0Layout, today
from memadapters.backends.mem0.library import build_llm, build_memory, import_mem0
from memadapters.backends.mem0.options import Mem0Options, Places, with_secrets
from memadapters.backends.mem0.other_stores import OtherTable
from memadapters.backends.mem0.traces import Traces
from memadapters.backends.native.backend import NativeBackend, wrong_embedder
from memadapters.backends.native.escaping import escape_id
from memadapters.backends.native.holding import HeldFolder, make_private
from memadapters.backends.native.table import Record, Table
from memadapters.embedders.base import Embedder
from memadapters.errors import BackendError, import_extra, translated
from memadapters.files import make_private_folder, replace_file


class Mem0Backend(NativeBackend):
    options_model = Mem0Options
    layout = Mem0Layout()

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        import_mem0()
        self._options: Mem0Options = setup.options or Mem0Options()
        store = self._options.config.vector_store
        self._provider, self._settings = store.provider, with_secrets(store.config)
        self._places = Places.of(setup, self._options.config)
        folder = self._places.store_folder
        self._manifest = self._places.manifest
        is_inside = folder is None or folder.is_relative_to(self._places.own_folder)
        if is_inside:
            self._make_own_folder()
        server = chroma.SERVER if self._provider == "chroma" else qdrant.SERVER
        self._is_ours = is_inside or not (folder and folder.is_dir() and any(folder.iterdir()))
        self.attach(HeldFolder.take(folder, server) if folder else None)

    def open(self, embedder: Embedder) -> None:
        super().open(embedder)
        history, options = self._places.history, self._options
        if history.parent == self._places.own_folder:
            self._make_own_folder()
        if not history.exists():
            make_private_folder(history.parent)
            history.touch(mode=0o600)
        config = {
            "vector_store": {"provider": self._provider, "config": self._connected_settings()},
            "history_db_path": str(history),
            "custom_instructions": options.config.custom_instructions,
            "version": options.config.version,
        }
        with self.lock:
            self._memory = build_memory(config, embedder)
            self.closers.callback(self._memory.close)
            self._traces = Traces(self._memory)
            self.table = self._open_table()
            self._keep_private()

    def read_manifest(self) -> str | None:
        return self._manifest.read_text(encoding="utf-8-sig") if self._manifest.exists() else None

    def write_manifest(self, manifest: str) -> None:
        with self.lock, FileLock(self._manifest.with_suffix(".lock"), mode=0o600):
            replace_file(self._manifest, [manifest.encode()])

    def write(self, records: Sequence[Record], replaced: Mapping[str, Record]) -> None:
        super().write(records, replaced)
        self._traces.note(records, replaced)
        if self._provider == "faiss":
            self._keep_private()

    def remove(self, user_id: str, record_ids: Sequence[str]) -> None:
        # Traces go first: once a memory is gone, nothing says whose history that was.
        self._traces.purge_memories(self._owners(user_id), record_ids)
        super().remove(user_id, record_ids)

    def clear(self, user_id: str) -> None:
        with self.reading():
            super().clear(user_id)
            with self.writing():
                self._traces.purge_user(self._owners(user_id))

    def ingest(
        self, user_id: str, messages: Sequence[Mapping[str, str]], metadata: Mapping[str, Any]
    ) -> list[Row] | None:
        if not self._options.infer:
            return None
        if not messages:
            return []
        llm = self._llm

        def ask(**request: Any) -> Any:
            with self.write_paused():
                return llm.generate_response(**request)

        arguments = {"user_id": escape_id(user_id), **self.layout.add_arguments(metadata)}
        cure = "Check [backend.mem0.config.llm], and that the model is reachable."
        with self.writing(), translated(BackendError, "Mem0 couldn't extract memories", cure):
            self._memory.llm = SimpleNamespace(generate_response=ask)
            added = self._memory.add([dict(message) for message in messages], **arguments)
            position = {result["id"]: at for at, result in enumerate(added["results"])}
            records = list(self.table.fetch(list(position), vectors=True))
            self.table.noted(records)
            rows = self.note_added(user_id, records)
        return [replace(row, order=position[row.memory.id]) for row in rows]

    def state(self) -> Hashable:
        """Memories expire at midnight."""
        return super().state(), today()

    @cached_property
    def _llm(self) -> Any:
        return build_llm(with_secrets(self._options.config.llm or {}), self._options.timeout)

    def _owners(self, user_id: str) -> list[str]:
        return [str(spelling) for spelling in self.layout.spellings(user_id)]

    def _make_own_folder(self) -> None:
        make_private_folder(self.setup.path)
        make_private_folder(self._places.own_folder)

    def _keep_private(self) -> None:
        if self._is_ours and self._places.store_folder:
            make_private(self._places.store_folder.iterdir())

    def _connected_settings(self) -> dict[str, Any]:
        """With a client of ours, where Mem0's would lack a timeout or couldn't be shared."""
        settings, url, timeout = dict(self._settings), self.setup.url, self._options.timeout
        if self.held:
            settings["path"] = str(self.held.folder)
            if self._provider == "qdrant":
                settings["client"] = qdrant.embedded_client(self.held)
            elif self._provider == "chroma":
                settings["client"] = chroma.embedded_client(self.held)
        elif self._provider == "qdrant" and "client" not in settings:
            address = {
                key: settings[key] for key in ("url", "host", "port", "api_key", "https") if key in settings
            }
            address = {"api_key": settings.get("api_key"), "url": url} if url else address
            client_class = import_extra("qdrant_client", "mem0").QdrantClient
            settings["client"] = client_class(
                **address, timeout=max(1, round(timeout)), check_compatibility=False
            )
            self.closers.callback(settings["client"].close)
        elif self._provider == "chroma" and (url or "host" in settings):
            url = url or f"http://{settings['host']}:{settings.get('port', 8000)}"
            settings["client"] = chroma.server_client(url, timeout, {})
            self.closers.callback(settings["client"].close)
        return settings

    def _open_table(self) -> Table:
        memory, held = self._memory, self.held
        store = memory.vector_store
        if self._provider == "chroma":
            return ChromaTable(store.client, store.collection_name, held.folder if held else None)
        if self._provider == "qdrant":
            table = qdrant.EmbeddedQdrantTable(store, "user_id") if held else qdrant.QdrantTable(store)
            if (dimension := table.dimension()) != self.embedder.dimension:
                if (
                    self._options.config.vector_store.config
                    or store.client.count(store.collection_name).count
                ):
                    raise wrong_embedder(f"have {dimension} dimensions and don't", self.embedder.model)
                # Ours, and only ever read, under another embedder.
                store.reset()
            return table
        if held:
            memory.vector_store = held.share(memory.collection_name, lambda: store)
        other = OtherTable(memory.vector_store, self.embedder)
        if self.read_manifest() is None:
            other.require_same_embedder()
        return other
