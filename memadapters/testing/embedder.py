"""An embedder for tests."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from memadapters.embedders.base import Embedder, Vectors, unit_length

_DIMENSION = 64
_AT_COSINE = re.compile(r"cosine (-?[01]\.\d+) (.*)", re.DOTALL)


class WordEmbedder(Embedder):
    """Needs no model, and gives the same vectors in every process. Texts that share words are close.

    Case, punctuation and word order don't count. Pass it as `MemoryLayer(config, embedder=WordEmbedder())`.
    """

    QUERY = "cosine 1.0 query"

    @property
    def model(self) -> str:
        return "memadapters-testing-words"

    @staticmethod
    def text_at(cosine: float, words: str = "memory") -> str:
        """A text that scores `cosine` against `QUERY`."""
        return f"cosine {cosine:.6f} {words}"

    def encode(self, texts: Sequence[str]) -> list[Vectors]:
        return [_encode(text) for text in texts]


def _encode(text: str) -> Vectors:
    placed = _AT_COSINE.fullmatch(text)
    cosine, words = (float(placed[1]), placed[2]) if placed else (0.0, text)
    across = np.sum([_word(word) for word in sorted(re.findall(r"\w+", words.casefold())) or [words]], axis=0)
    return np.array([cosine, *unit_length(across) * max(0, 1 - cosine**2) ** 0.5], np.float32)


@lru_cache(maxsize=10_000)
def _word(word: str) -> Vectors:
    levels = np.frombuffer(hashlib.shake_128(word.encode()).digest(_DIMENSION - 1), np.uint8)
    return levels.astype(np.float32) - np.float32(127.5)
