"""Lets many layers share one model, and embed each text once."""

import threading
from collections.abc import Sequence

import numpy as np

from memadapters.config import Config
from memadapters.embedders.base import Embedder, Vectors
from memadapters.embedders.pool import EmbedderPool


class CachingEmbedder(Embedder):
    """Wraps the embedder that a new store would get under `config`, or the one given."""

    def __init__(self, config: Config, inner: Embedder | None = None) -> None:
        self._pool = EmbedderPool(config, inner)
        self._inner = self._pool.for_retrieval()
        super().__init__(self._inner.setup)
        self._vectors: dict[str, Vectors] = {}
        self._lock = threading.Lock()

    @property
    def model(self) -> str:
        return self._inner.model

    def encode(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            if fresh := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
                self._vectors.update(zip(fresh, self._inner.embed(fresh), strict=True))
            return np.stack([self._vectors[text] for text in texts])

    def close(self) -> None:
        self._pool.close()
