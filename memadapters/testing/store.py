"""The store under test, and the ways in which the checks reach it."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from memadapters.backends.base import Backend, Row
from memadapters.config import Config
from memadapters.layer import MemoryLayer
from memadapters.records import Memory
from memadapters.store.opening import claim
from memadapters.testing.embedder import WordEmbedder

EMBEDDER = WordEmbedder()
MOMENT = datetime(2024, 2, 29, 23, 59, 58, 123456, tzinfo=UTC)

_PROCESS_TIMEOUT_SECONDS = 300
# It exits as a crash would: with the layer open, and no exit handlers.
_PROCESS = """
import json, os, sys
from memadapters import MemAdaptersError, MemoryLayer
from memadapters.testing import WordEmbedder

config, expression = json.load(sys.stdin)
layer = MemoryLayer(config, embedder=WordEmbedder())
try:
    answer = {"value": eval(expression)}
except MemAdaptersError as error:
    answer = {"refused": str(error)}
print("\\n" + json.dumps(answer, default=lambda record: record.model_dump(mode="json")), flush=True)
os._exit(0)
"""


class RefusedError(Exception):
    """Another process got a MemAdaptersError."""


class Store:
    def __init__(self, backend_config: Mapping[str, Any]) -> None:
        self._config = Config.load({"backend": backend_config, "gate": {"name": "none"}})
        self._layer: MemoryLayer | None = None
        self.path = self._config.backend.path
        self.is_remote = self._config.backend.resolve_url() is not None

    @property
    def layer(self) -> MemoryLayer:
        """Opens again after `close`."""
        if self._layer is None:
            self._layer = self.new_layer()
        return self._layer

    def close(self) -> None:
        layer, self._layer = self._layer, None
        if layer:
            layer.close()

    def new_layer(self, embedder: WordEmbedder = EMBEDDER) -> MemoryLayer:
        return MemoryLayer(self._config, embedder=embedder)

    @contextmanager
    def backend(self) -> Iterator[Backend]:
        """The bare backend, since the core's own checks would hide some of its faults."""
        guarded = self.layer._store.backend
        claim(guarded)
        with guarded.calling() as backend:
            pass
        yield backend

    def require(self, capability: str) -> None:
        if not getattr(self.layer.capabilities, capability):
            pytest.skip(f"the {self._config.backend.name} backend doesn't declare {capability}")

    def texts(self, user_id: str, **where: Any) -> list[str]:
        return [memory.text for memory in self.layer.list(user_id=user_id, where=where)]

    def files(self) -> list[Path]:
        """Those in the store's folder, or the store's one file and its journals."""
        if self.path.is_file():
            return [path for path in self.path.parent.iterdir() if path.name.startswith(self.path.name)]
        return [path for path in self.path.rglob("*") if path.is_file()]

    def in_another_process(self, expression: str) -> Any:
        """The value, as JSON data, of an expression that uses `layer`."""
        result = subprocess.run(
            [sys.executable, "-c", _PROCESS],
            input=json.dumps([self._config.model_dump(mode="json", exclude_unset=True), expression]),
            capture_output=True,
            text=True,
            timeout=_PROCESS_TIMEOUT_SECONDS,
        )
        if result.returncode:
            raise AssertionError(f"The other process failed:\n{result.stderr}")
        answer = json.loads(result.stdout.splitlines()[-1])
        if "refused" in answer:
            raise RefusedError(answer["refused"])
        return answer["value"]


def memory_of(memory_id: str, text: str, user_id: str = "ann", **fields: Any) -> Memory:
    times = dict.fromkeys(("created_at", "updated_at", "stated_at"), MOMENT)
    return Memory(id=memory_id, user_id=user_id, text=text, **{**times, **fields})


def row_of(memory: Memory, order: int = 1, **attributes: str) -> Row:
    return Row(memory, EMBEDDER.embed([memory.text])[0], order, attributes)


def exactly(value: Any) -> str:
    """For comparing JSON values with their types, since Python has 1 == 1.0 == True."""
    return json.dumps(value, sort_keys=True)
