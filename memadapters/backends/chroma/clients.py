"""Chroma clients with no telemetry, private files and a timeout."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from memadapters.backends.native.escaping import is_uuid
from memadapters.backends.native.holding import HeldFolder, make_private
from memadapters.errors import BackendError, ConfigError, import_extra, translated

DATABASE_FILE = "chroma.sqlite3"
SERVER = "a Chroma server (`chroma run`)"


def embedded_client(held: HeldFolder, **scope: str) -> Any:
    chromadb = import_extra("chromadb", "chroma")

    def create() -> Any:
        if not (held.folder / DATABASE_FILE).exists():
            (held.folder / DATABASE_FILE).touch(mode=0o600)
        path, settings = str(held.folder), chromadb.Settings(anonymized_telemetry=False)
        # Chroma shares one engine between clients only if they spell the path and the settings alike.
        engines = chromadb.api.shared_system_client.SharedSystemClient._identifier_to_system
        for name, engine in list(engines.items()):
            if engine.settings.is_persistent and Path(name).resolve() == held.folder:
                path, settings = name, engine.settings
        return chromadb.PersistentClient(path, settings, **scope)

    def close(client: Any) -> None:
        client.close()
        keep_private(held.folder)

    return held.share(f"chroma {scope}", create, close)


def keep_private(folder: Path) -> None:
    """Gives Chroma's index folders the privacy of its database. An adopted store keeps its permissions."""
    database = folder / DATABASE_FILE
    if database.exists() and not database.stat().st_mode & 0o077:
        make_private(path for path in folder.iterdir() if is_uuid(path.name))


def server_client(url: str, timeout: float, headers: Mapping[str, str], **scope: str) -> Any:
    chromadb, httpx = import_extra("chromadb", "chroma"), import_extra("httpx", "chroma")
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ConfigError("backend.url must be a Chroma server's address, such as http://localhost:8000.")
    url = url.rstrip("/")
    cure = "Check backend.url, and that the server is running (`chroma run`)."
    with translated(BackendError, f"The Chroma server at {address.hostname} doesn't answer", cure):
        # The client takes no timeout and sends requests as it is built, so the server is tried first.
        httpx.get(f"{url}/api/v2/heartbeat", headers=headers, timeout=timeout).raise_for_status()
        settings = chromadb.Settings(anonymized_telemetry=False)
        client = chromadb.HttpClient(url, headers=dict(headers), settings=settings, **scope)
    client._server._session.timeout = timeout
    return client
