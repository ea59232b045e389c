"""Chooses a layer's embedders, so that the store and the gate share a model where they can."""

import threading

from memadapters.config import Config, EmbedderConfig
from memadapters.embedders.base import ENGLISH_MODEL, MULTILINGUAL_MODEL, Embedder, EmbedderSetup
from memadapters.registry import registry

LANGUAGE_MODELS = {"english": ENGLISH_MODEL, "multilingual": MULTILINGUAL_MODEL}
_RUNNERS = {ENGLISH_MODEL: "onnx", MULTILINGUAL_MODEL: "sentence-transformers"}


def create_embedder(config: EmbedderConfig) -> Embedder:
    embedder_class, options = registry().choose("embedder", config)
    embedder: Embedder = embedder_class(EmbedderSetup(config, options))
    return embedder


class EmbedderPool:
    def __init__(self, config: Config, given: Embedder | None = None) -> None:
        self._config = config
        self._given = given
        self._lock = threading.Lock()
        registry().choose("embedder", config.embedder)
        self._chosen = given or (create_embedder(config.embedder) if config.embedder.is_chosen else None)
        self._by_model = {self._chosen.model: self._chosen} if self._chosen else {}

    def for_retrieval(self, stored_model: str | None = None) -> Embedder:
        """The configured embedder. With none configured, a store keeps the default that it began with."""
        if self._chosen:
            return self._chosen
        return self._default(stored_model) if stored_model and stored_model in _RUNNERS else self.for_gate()

    def for_gate(self) -> Embedder:
        return self._default(LANGUAGE_MODELS[self._config.gate.language])

    def close(self) -> None:
        for embedder in self._by_model.values():
            if embedder is not self._given:
                embedder.close()

    def _default(self, model: str) -> Embedder:
        gate = self._config.gate
        with self._lock:
            if model not in self._by_model:
                folder = gate.model_path if model == LANGUAGE_MODELS[gate.language] else None
                self._by_model[model] = create_embedder(
                    EmbedderConfig(
                        name=_RUNNERS[model], model=model, path=folder, threads=self._config.embedder.threads
                    )
                )
            return self._by_model[model]
