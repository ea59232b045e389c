"""Stores for measuring in, which hold none of the user's memories and leave nothing behind."""

import shutil
import tempfile
import uuid
from pathlib import Path
from typing import Any, Self

from memadapters.config import Config
from memadapters.embedders.base import Embedder
from memadapters.layer import MemoryLayer

# The parts of a Mem0 config that say where it keeps data.
_MEM0_STORAGE = ("vector_store", "graph_store", "history_db_path")


class ScratchStore:
    """A layer with the user's settings, in a temporary folder and under user ids that nobody else has.

    A server can't be copied, so there the ids alone keep the data apart, and `close` clears them. To carry
    on in another process, call `suspend`, then pass the same `folder` and `token` again.
    """

    def __init__(
        self,
        config: Config,
        *,
        backend: str | None = None,
        embedder: Embedder | None = None,
        folder: Path | None = None,
        token: str | None = None,
    ) -> None:
        self.token = token or uuid.uuid4().hex[:12]
        self._prefix = f"memadapters-scratch-{self.token}-"
        self.folder = folder or Path(tempfile.gettempdir())
        self._path = self.folder.absolute() / f"{self._prefix}store"
        self.config = _redirected(config, backend or config.backend.name, self._path)
        self._embedder = embedder
        self._may_hold_rows = token is not None
        self.layer = MemoryLayer(self.config, embedder=embedder)
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def user_id(self, name: str | int) -> str:
        self._may_hold_rows = True
        return f"{self._prefix}{name}"

    def reopen(self, **sections: dict[str, Any]) -> MemoryLayer:
        """Closes the layer and opens another on the same store, such as `reopen(gate={"name": "none"})`."""
        layer = MemoryLayer(self.config.replace(**sections), embedder=self._embedder)
        self.layer.close()
        self.layer = layer
        return layer

    def suspend(self) -> None:
        """Closes the layer, and keeps the data."""
        self.layer.close()

    def close(self) -> None:
        backend = self.config.backend
        is_elsewhere = backend.url or backend.url_env or backend.name not in ("json", "chroma", "mem0")
        try:
            if self._may_hold_rows and is_elsewhere:
                self._may_hold_rows = False
                layer = self.reopen()
                for user_id in layer.users():
                    if user_id.startswith(self._prefix):
                        layer.clear(user_id=user_id)
        finally:
            self.layer.close()
            shutil.rmtree(self._path, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _redirected(config: Config, name: str, path: Path) -> Config:
    changes: dict[str, Any] = {"name": name, "path": path}
    if name != config.backend.name or name in ("json", "mem0"):
        changes |= {"url": None, "url_env": None}
    if "mem0" in config.backend.plugin_tables:
        changes["mem0"] = _without_storage(config.backend.plugin_tables["mem0"])
    return config.replace(backend=changes)


def _without_storage(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_storage(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if key not in _MEM0_STORAGE
    }
