"""Opens a backend, and makes sure that it fits the embedder."""

from contextlib import ExitStack

import numpy as np

from memadapters.backends.base import Backend, BackendSetup
from memadapters.config import BackendConfig
from memadapters.embedders.pool import EmbedderPool
from memadapters.errors import ConfigError
from memadapters.scoring import cosines
from memadapters.store.guarded import EVERYTHING, GuardedBackend, backend_errors
from memadapters.store.manifest import REEMBED_ADVICE, Manifest

# A quantised build of one model reaches about 0.98, and sibling models about 0.6.
_SAME_EMBEDDER_COSINE = 0.97


def open_backend(
    config: BackendConfig, embedders: EmbedderPool, backend_class: type[Backend], options: object
) -> GuardedBackend:
    with backend_errors(config.name), ExitStack() as on_failure:
        backend = backend_class(BackendSetup(path=config.path, url=config.resolve_url(), options=options))
        on_failure.callback(backend.close)
        text = backend.read_manifest()
        manifest = None if text is None else Manifest.parse(text)
        embedder = embedders.for_retrieval(manifest.model if manifest else None)
        if manifest:
            manifest.require(embedder)
        backend.open(embedder)
        if manifest is None:
            _check_adopted_vectors(backend)
        on_failure.pop_all()
    return GuardedBackend(config.name, backend, embedder)


def claim(guarded: GuardedBackend) -> None:
    """Records the embedder ahead of a first write, unless another process has done so meanwhile."""
    with guarded.calling() as backend:
        text = backend.read_manifest()
        if text is None:
            backend.write_manifest(Manifest.of(guarded.embedder).model_dump_json())
        else:
            Manifest.parse(text).require(guarded.embedder)


def _check_adopted_vectors(backend: Backend) -> None:
    row = next((row for user_id in backend.users() for row in backend.scan(user_id, EVERYTHING)), None)
    if row is None or row.vector is None:
        return
    stored, fresh = np.asarray(row.vector, np.float32), backend.embedder.embed([row.memory.text])
    if stored.shape != fresh[0].shape or cosines(fresh, stored)[0] < _SAME_EMBEDDER_COSINE:
        raise ConfigError(
            f"The store's vectors ({len(stored)} dimensions) don't come from {backend.embedder.model}. "
            f"Set [embedder] to the embedder that wrote the store. {REEMBED_ADVICE}"
        )
