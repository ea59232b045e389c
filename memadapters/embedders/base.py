"""The embedder contract."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from memadapters.config import EmbedderConfig, Options
from memadapters.errors import EmbedderError, translated

Vectors = NDArray[np.float32]

ENGLISH_MODEL = "all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "paraphrase-multilingual-MiniLM-L12-v2"
_KNOWN_DIMENSIONS = {ENGLISH_MODEL: 384, MULTILINGUAL_MODEL: 384}
_SAME_MODEL_PUBLISHERS = ("sentence-transformers/", "Xenova/")


@dataclass(frozen=True)
class EmbedderSetup:
    config: EmbedderConfig = field(default_factory=EmbedderConfig)
    options: Any = None
    """The `[embedder.NAME]` table, as an instance of the embedder's `options_model`."""


class Embedder(ABC):
    """Turns text into vectors. Load the model on first use, and be safe across threads."""

    options_model: ClassVar[type[BaseModel]] = Options

    def __init__(self, setup: EmbedderSetup | None = None) -> None:
        self.setup = setup or EmbedderSetup()

    @property
    @abstractmethod
    def model(self) -> str:
        """The model's name. Stores record it, and refuse an embedder with another."""

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> ArrayLike:
        """One vector per text, of any length but all alike."""

    @cached_property
    def dimension(self) -> int:
        return _KNOWN_DIMENSIONS.get(self.model) or int(self.embed(["dimension"]).shape[1])

    def embed(self, texts: Sequence[str]) -> Vectors:
        """`encode`, checked and scaled to unit length. The core calls this one."""
        if not texts:
            return np.empty((0, self.dimension), np.float32)
        with translated(
            EmbedderError, f"Embedding with {self.model} failed", "Check the [embedder] settings."
        ):
            vectors = np.asarray(self.encode(texts), dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise EmbedderError(
                f"{self.model} must return {len(texts)} finite vectors, but returned shape {vectors.shape} "
                "or values that aren't numbers. Check that it is an embedding model."
            )
        return unit_length(vectors)

    def close(self) -> None:  # noqa: B027
        """Release connections."""


def unit_length(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def canonical_model_name(name: str) -> str:
    """One name for the ONNX and sentence-transformers builds of a model."""
    for publisher in _SAME_MODEL_PUBLISHERS:
        name = name.removeprefix(publisher)
    return name
