"""The only caller of a gate: it checks the gate's answers and applies `on_error`."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

from memadapters.config import GateConfig
from memadapters.embedders.base import Embedder, Vectors
from memadapters.errors import GateError, MemAdaptersError, MemAdaptersWarning, translated
from memadapters.gates.base import Annotation, Gate, GateRequest, GateSetup
from memadapters.lru import LruCache
from memadapters.messages import Turn
from memadapters.records import Decision
from memadapters.registry import registry

_CACHED_CLASSIFICATIONS = 200_000

T = TypeVar("T")


class GateRunner:
    def __init__(self, config: GateConfig, encoder: Embedder) -> None:
        self.config = config
        gate_class, options = registry().choose("gate", config)
        self.gate: Gate = self._call(
            lambda: gate_class(GateSetup(config=config, encoder=encoder, options=options))
        )
        self._classified: LruCache[bytes, bool] = LruCache(_CACHED_CLASSIFICATIONS)

    def resolve(self, query: str, history: Sequence[Turn]) -> str:
        return self._tolerating(lambda: self.gate.resolve(query, history), lambda: query)

    def decide(self, request: GateRequest) -> list[Decision]:
        if not request.candidates:
            return []
        return self._tolerating(lambda: self._checked_decisions(request), lambda: self._fallback(request))

    def annotate(
        self, texts: Sequence[str], vectors: Vectors, embedder: Embedder
    ) -> Sequence[Annotation | None]:
        """Never fails a write: a row left unclassified is classified when it is recalled."""
        return self._try_to_annotate(texts, vectors, embedder) or [None] * len(texts)

    def classify_cached(
        self, texts: Sequence[str], vectors_at: Callable[[list[int]], Vectors], embedder: Embedder
    ) -> list[bool]:
        """For rows that were stored with no classification."""
        keys = [text_key(text) for text in texts]
        answers = [self._classified.get(key) for key in keys]
        unknown = [at for at, answer in enumerate(answers) if answer is None]
        if unknown:
            fresh = self._try_to_annotate([texts[at] for at in unknown], vectors_at(unknown), embedder)
            for at, annotation in zip(unknown, fresh, strict=False):
                answers[at] = is_constraint = bool(annotation and annotation.is_constraint)
                self._classified.put(keys[at], is_constraint)
        return [bool(answer) for answer in answers]

    def forget(self, texts: Sequence[str]) -> None:
        for text in texts:
            self._classified.discard(text_key(text))
        self._call(lambda: self.gate.forget(texts))

    def warmup(self) -> None:
        self._call(self.gate.warmup)

    def close(self) -> None:
        self._classified.clear()
        self._call(self.gate.close)

    def _try_to_annotate(
        self, texts: Sequence[str], vectors: Vectors, embedder: Embedder
    ) -> Sequence[Annotation | None]:
        """Empty if the gate doesn't annotate, or fails."""
        if texts and self.gate.finds_constraints:
            try:
                return self._call(lambda: self.gate.annotate(texts, vectors, embedder.model))
            except MemAdaptersError as error:
                warnings.warn(f"Memories were left unclassified. {error}", MemAdaptersWarning, stacklevel=1)
        return []

    def _checked_decisions(self, request: GateRequest) -> list[Decision]:
        decisions = list(self.gate.decide(request))
        if [decision.memory.id for decision in decisions] != [item.memory.id for item in request.candidates]:
            raise GateError(
                f"The {self.config.name} gate must return one decision per candidate, in their order."
            )
        return decisions

    def _fallback(self, request: GateRequest) -> list[Decision]:
        if self.config.on_error == "pass":
            reason = "The gate failed, and gate.on_error passes memories."
            return [candidate.keep("gate_error", reason) for candidate in request.candidates]
        reason = "The gate failed, so the memory is withheld."
        return [candidate.drop("gate_error", reason) for candidate in request.candidates]

    def _tolerating(self, call: Callable[[], T], fallback: Callable[[], T]) -> T:
        try:
            return self._call(call)
        except MemAdaptersError as error:
            if self.config.on_error == "raise" and self.config.mode != "shadow":
                raise
            warnings.warn(str(error), MemAdaptersWarning, stacklevel=1)
            return fallback()

    def _call(self, call: Callable[[], T]) -> T:
        cure = 'Check the [gate] settings, or set gate.on_error to "pass" or "drop".'
        with translated(GateError, f"The {self.config.name} gate failed", cure):
            return call()


def text_key(text: str) -> bytes:
    """A cache key that doesn't hold the text."""
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
