"""What embedders that run a model in this process share."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from memadapters.embedders.base import (
    ENGLISH_MODEL,
    Embedder,
    EmbedderSetup,
    Vectors,
    canonical_model_name,
    unit_length,
)
from memadapters.errors import EmbedderError

Encode = Callable[[Sequence[str]], Vectors]

# Stores and the gate's weights depend on the default model's exact vectors, so a folder that claims to hold
# it is checked against the start of one of them.
_PROBE_TEXT = "Allergic to shellfish."
_PROBE_VECTOR_START = (0.0536, 0.0331, 0.0492, -0.0256, -0.0241, -0.0458, 0.1101, 0.0846)


class LocalEmbedder(Embedder):
    def __init__(self, setup: EmbedderSetup | None = None) -> None:
        super().__init__(setup)
        config = self.setup.config
        self.name = config.model or ENGLISH_MODEL
        self.folder = config.path
        if self.folder is None and Path(self.name).is_absolute():
            self.folder, self.name = Path(self.name), Path(self.name).name
        self._encode: Encode | None = None
        self._load_lock = threading.Lock()

    @property
    def model(self) -> str:
        return canonical_model_name(self.name)

    @abstractmethod
    def load(self) -> Encode:
        """Read the model from `folder` if set, or else by `name`, downloading it only if it isn't cached."""

    def encode(self, texts: Sequence[str]) -> Vectors:
        with self._load_lock:
            if self._encode is None:
                self._encode = self._load_checked()
        return self._encode(texts)

    def _load_checked(self) -> Encode:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        if self.folder and not self.folder.is_dir():
            raise EmbedderError(
                f"The model folder {self.folder} doesn't exist. Correct its path in the config."
            )
        encode = self.load()
        if self.folder and self.model == ENGLISH_MODEL:
            start = unit_length(encode([_PROBE_TEXT]))[0, : len(_PROBE_VECTOR_START)]
            if not np.allclose(start, _PROBE_VECTOR_START, atol=1e-3):
                raise EmbedderError(
                    f"{self.folder} doesn't hold {ENGLISH_MODEL}, or holds a quantised build of it. "
                    "Set embedder.model to a name for the model that it does hold."
                )
        return encode
