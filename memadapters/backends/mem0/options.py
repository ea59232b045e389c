"""The `[backend.mem0]` table, and where it puts the store."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from memadapters.backends.base import BackendSetup
from memadapters.config import Options
from memadapters.errors import ConfigError
from memadapters.redaction import redact_text

QDRANT_MARKER = "meta.json"
_EMBEDDED_PROVIDERS = ("qdrant", "chroma", "faiss")
_ADDRESS_KEYS = ("url", "host", "port", "dbname", "connection_string")
_SERVER_KEYS = ("url", "host", "api_key", "client")


class VectorStore(Options):
    provider: str = "qdrant"
    config: dict[str, Any] = Field(default_factory=dict, repr=False)


class Mem0Config(Options):
    """The dict that `mem0.Memory.from_config` takes. Mem0 checks what is inside its tables."""

    vector_store: VectorStore = VectorStore()
    history_db_path: Path | None = None
    llm: dict[str, Any] | None = Field(default=None, repr=False)
    custom_instructions: str | None = None
    version: str = "v1.1"
    # Accepted so that a config can be copied whole. The layer's embedder and ranking take their place.
    embedder: dict[str, Any] | None = Field(default=None, repr=False)
    reranker: dict[str, Any] | None = Field(default=None, repr=False)


class Mem0Options(Options):
    infer: bool = False
    timeout: float = Field(default=60, gt=0)
    config: Mem0Config = Mem0Config()


@dataclass(frozen=True)
class Places:
    own_folder: Path
    store_folder: Path | None
    """None for a store on a server."""
    history: Path
    manifest: Path

    @classmethod
    def of(cls, setup: BackendSetup, config: Mem0Config) -> "Places":
        if setup.path.is_file():
            raise ConfigError(f"backend.path must be a folder, but {setup.path} is a file. Choose another.")
        own, store = setup.path / "mem0", config.vector_store
        if setup.url and store.provider not in ("qdrant", "chroma"):
            raise ConfigError(
                f"backend.url names a Qdrant or Chroma server. Give the address of {store.provider} in "
                "[backend.mem0.config.vector_store.config]."
            )
        if setup.url or store.provider not in _EMBEDDED_PROVIDERS or any(map(store.config.get, _SERVER_KEYS)):
            folder = None
        elif store.config.get("path"):
            folder = setup.path.parent / Path(store.config["path"]).expanduser()
        elif store.provider == "qdrant" and (setup.path / QDRANT_MARKER).is_file():
            folder = setup.path
        else:
            folder = own / store.provider
        history = config.history_db_path
        history = setup.path.parent / history.expanduser() if history else own / "history.db"
        name = re.sub(r"[^\w.-]", "_", str(store.config.get("collection_name", "mem0")))
        if folder is None:
            address = [store.provider, setup.url, *map(store.config.get, _ADDRESS_KEYS)]
            name += "-" + hashlib.sha256(redact_text(str(address)).encode()).hexdigest()[:12]
        return cls(own, folder, history, (folder or own) / f"memadapters-{name}.json")


def with_secrets(value: Any) -> Any:
    """Replaces each "env:NAME" with that environment variable."""
    if isinstance(value, dict):
        return {key: with_secrets(item) for key, item in value.items()}
    if not (isinstance(value, str) and value.startswith("env:")):
        return value
    if secret := os.environ.get(value.removeprefix("env:")):
        return secret
    raise ConfigError(f"backend.mem0.config names {value}, which isn't set. Export it first.")
