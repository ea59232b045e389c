"""Imports and builds Mem0 so that it sends nothing, downloads nothing and leaves the home folder alone."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from memadapters.embedders.base import Embedder
from memadapters.errors import ConfigError, import_extra, translated

_PLACEHOLDER = {"provider": "openai", "config": {"api_key": "unused"}}
_CONFIG_CURE = "Check [backend.mem0.config] against Mem0's documentation."
_import_lock = threading.Lock()


def import_mem0() -> ModuleType:
    with _import_lock:
        overrides = {} if "mem0" in sys.modules else {"MEM0_TELEMETRY": "False", **_scratch_home()}
        before = {name: os.environ.get(name) for name in overrides}
        os.environ.update(overrides)
        try:
            mem0 = import_extra("mem0", "mem0")
        finally:
            for name, value in before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value
    # The application may have imported Mem0 first, with telemetry on.
    mem0.memory.main.MEM0_TELEMETRY = mem0.memory.telemetry.MEM0_TELEMETRY = False
    if find_spec("en_core_web_sm") is None:
        spacy_models: Any = import_extra("mem0.utils.spacy_models", "mem0")
        spacy_models._load_failed_full = spacy_models._load_failed_lemma = True
    return mem0


def _scratch_home() -> dict[str, str]:
    """On import, Mem0 writes a config.json unless it finds one."""
    if os.environ.get("MEM0_DIR") or Path("~/.mem0/config.json").expanduser().exists():
        return {}
    folder = tempfile.mkdtemp(prefix="memadapters-mem0-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return {"MEM0_DIR": folder}


class _EmbeddingModel:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.embed_batch([text])[0]

    def embed_batch(self, texts: Sequence[str], memory_action: str | None = None) -> list[list[float]]:
        vectors: list[list[float]] = self._embedder.embed(texts).tolist()
        return vectors


def build_memory(config: dict[str, Any], embedder: Embedder) -> Any:
    """A `mem0.Memory` that embeds with our embedder, and needs no key: its LLM is a placeholder."""
    mem0 = import_mem0()
    config = {**config, "embedder": _PLACEHOLDER, "llm": _PLACEHOLDER}
    try:
        parsed = mem0.configs.base.MemoryConfig(**config)
    except ValidationError as error:
        # The error's own text quotes the input, which may hold a password.
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise ConfigError(f"Mem0 refused its config ({problems}). {_CONFIG_CURE}") from None
    store = parsed.vector_store.config
    if "embedding_model_dims" in type(store).model_fields.keys() - store.model_fields_set:
        store.embedding_model_dims = embedder.dimension
    mem0.memory.main.logger.addFilter(_is_not_about_keywords)
    try:
        memory = mem0.Memory(parsed)
    finally:
        mem0.memory.main.logger.removeFilter(_is_not_about_keywords)
    memory.embedding_model = _EmbeddingModel(embedder)
    if parsed.vector_store.provider == "qdrant":
        # With fastembed installed, the first write would download a keyword model.
        memory.vector_store._bm25_encoder = False
    return memory


def _is_not_about_keywords(record: logging.LogRecord) -> bool:
    return "keyword search" not in str(record.msg)


def build_llm(llm: dict[str, Any], timeout: float) -> Any:
    provider, settings = llm.get("provider", "openai"), dict(llm.get("config") or {})
    keys = settings.get("api_key"), os.environ.get("OPENAI_API_KEY"), os.environ.get("OPENROUTER_API_KEY")
    if provider == "openai" and not any(keys):
        if not (settings.get("openai_base_url") or os.environ.get("OPENAI_BASE_URL")):
            raise ConfigError(
                "backend.mem0.infer needs an LLM. Export OPENAI_API_KEY, or set [backend.mem0.config.llm]."
            )
        settings["api_key"] = "unused"
    with translated(ConfigError, "Mem0 refused backend.mem0.config.llm", _CONFIG_CURE):
        model = import_mem0().utils.factory.LlmFactory.create(provider, settings)
    if provider == "openai":
        model.client.timeout = timeout
    return model
