"""Runs the shipped weights. `benchmarks/gate` defines and trains them."""

import hashlib
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memadapters.embedders.base import Vectors
from memadapters.embedders.onnx import onnx_session
from memadapters.gates.router.assessment import KINDS, NEEDS

WEIGHTS_FOLDER = Path(__file__).parent / "weights"

# A code is a text as the network reads it: some logits, then features for the heads that judge pairs.
KIND_LOGITS, PRIVATE_LOGIT = slice(0, len(KINDS)), len(KINDS)
NEED_LOGITS, PAST_LOGIT = slice(0, len(NEEDS)), len(NEEDS)
MEMORY_CODE_SIZE = 120
STEPS_PER_UNIT = 12

_HEAD_TOKENS, _TAIL_TOKENS = 32, 96
_MAX_CHARACTERS = 4000

Codes = NDArray[np.int8]


def clip_tokens(ids: list[int]) -> list[int]:
    return ids if len(ids) <= _HEAD_TOKENS + _TAIL_TOKENS else ids[:_HEAD_TOKENS] + ids[-_TAIL_TOKENS:]


def dequantised(codes: Codes) -> Vectors:
    return (codes / STEPS_PER_UNIT).astype(np.float32)


def softmax(logits: Vectors) -> Vectors:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Vectors = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


class Network:
    """`vectors` always come from the sentence embedder of the network's language."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._has_reader = (folder / "reader.onnx").exists()
        self._sessions: dict[str, Any] = {}

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(self._folder.glob("*.onnx")):
            digest.update(path.read_bytes())
        return digest.hexdigest()[:12]

    def memory_codes(self, texts: Sequence[str], vectors: Vectors) -> Codes:
        """Small integers, so that a code that was stored equals one computed afresh."""
        codes = self._run("memory", self._features(texts, vectors))
        quantised: Codes = np.clip(np.rint(codes * STEPS_PER_UNIT), -127, 127).astype(np.int8)
        return quantised

    def query_code(self, text: str, vector: Vectors) -> Vectors:
        code: Vectors = self._run("query", self._features([text], vector[None]))[0]
        return code

    def use(self, query_code: Vectors, query_vector: Vectors, codes: Vectors, vectors: Vectors) -> Vectors:
        """For each memory, the probabilities that it is neutral, needed and harmful."""
        return softmax(self._run("use", np.tile(query_code, (len(codes), 1)), codes, vectors * query_vector))

    def replacement(
        self, older_codes: Vectors, newer_codes: Vectors, products: Vectors, polarity: Vectors
    ) -> Vectors:
        """For each pair, the probability that the newer memory replaces the older."""
        return softmax(self._run("replacement", older_codes, newer_codes, products, polarity))[:, 1]

    def is_follow_up(self, text: str, vector: Vectors) -> bool:
        return bool(self._run("follow_up", follow_up_features([text], vector[None]))[0, 0] > 0)

    def _features(self, texts: Sequence[str], vectors: Vectors) -> Vectors:
        if not self._has_reader:
            return vectors
        # One text a call: quantised layers scale by the whole batch, which would let neighbours sway a text.
        tokens = (clip_tokens(self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids) for text in texts)
        readings = [self._run("reader", np.array([ids], np.int64))[0] for ids in tokens]
        return np.concatenate([np.array(readings), vectors], axis=1)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import BertWordPieceTokenizer

        return BertWordPieceTokenizer(str(self._folder / "vocab.txt"))

    def _run(self, name: str, *inputs: NDArray[Any]) -> Vectors:
        if name not in self._sessions:
            self._sessions[name] = onnx_session(self._folder / f"{name}.onnx", threads=1)
        output: Vectors = self._sessions[name].run(None, {f"in{at}": item for at, item in enumerate(inputs)})[
            0
        ]
        return output


def follow_up_features(texts: Sequence[str], vectors: Vectors) -> Vectors:
    lengths = np.log([[len(text.encode()) / 50] for text in texts], dtype=np.float32)
    return np.concatenate([vectors * 10, lengths], axis=1)


@cache
def network_for(language: str) -> Network:
    return Network(WEIGHTS_FOLDER / language)
