"""Copies one store into another."""

from memadapters.config import Config
from memadapters.errors import ConfigError
from memadapters.layer import MemoryLayer
from memadapters.registry import registry
from memadapters.transfer.copying import Counts, copy
from memadapters.transfer.progress import Progress
from memadapters.transfer.sources import StoreSource


def migrate(source: Config, target: Config, progress: Progress) -> Counts:
    if _identity(source) == _identity(target):
        raise ConfigError(
            "Both configs name the same store. Give the new one another [backend] name, path or url."
        )
    with MemoryLayer(source) as old, MemoryLayer(target) as new:
        return copy(StoreSource(old), new, progress)


def _identity(config: Config) -> tuple[object, ...]:
    backend = config.backend
    url = None if backend.name == "json" else backend.resolve_url()
    _, options = registry().choose("backend", backend)
    return backend.name, url.rstrip("/") if url else backend.path.resolve(), options.model_dump()
