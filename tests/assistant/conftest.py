from contextlib import ExitStack

import pytest

from memadapters import MemoryLayer
from memadapters.gates.base import Gate
from memadapters.registry import Registration, registry
from memadapters.testing import WordEmbedder


class ScriptedGate(Gate):
    """Decides by a memory's last word, and fails on the query "fail"."""

    requests = None

    def decide(self, request):
        self.requests.append(request)
        if request.query == "fail":
            raise RuntimeError("the gate broke")
        return [self._decide(candidate) for candidate in request.candidates]

    def _decide(self, candidate):
        word = candidate.memory.text.split()[-1]
        if word == "harmful":
            return candidate.drop("belief", "Scripted.")
        if word == "doubtful":
            return candidate.rewrite("belief", "Scripted.", "a note")
        return candidate.keep("constraint" if word == "vital" else "fact", "Scripted.")


@pytest.fixture
def gate_requests(monkeypatch):
    monkeypatch.setattr(ScriptedGate, "requests", [])
    registration = Registration("gate", "scripted", "tests", ScriptedGate)
    monkeypatch.setitem(registry().registrations, ("gate", "scripted"), registration)
    return ScriptedGate.requests


@pytest.fixture
def make_layer(gate_requests):
    """Layers on one store, with no model. Keywords are sections of the config."""
    with ExitStack() as stack:

        def make(*, token_counter=None, gate=None, **sections):
            config = {**sections, "gate": {"name": "scripted", **(gate or {})}}
            layer = MemoryLayer(config, embedder=WordEmbedder(), token_counter=token_counter)
            return stack.enter_context(layer)

        yield make


@pytest.fixture
def layer(make_layer):
    return make_layer()
