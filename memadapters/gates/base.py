"""The gate contract."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel

from memadapters.config import GateConfig, Options
from memadapters.embedders.base import Embedder, Vectors
from memadapters.messages import Turn
from memadapters.records import Action, Decision, Memory


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    memory: Memory
    score: float
    vector: Vectors
    position: int | None
    """Higher is newer. None when nothing says how old the memory is."""
    digest: str | None = None
    """The `Annotation.digest` stored with the memory, perhaps by another gate or an earlier release."""

    def keep(self, code: str, reason: str) -> Decision:
        return self._decision("keep", code, reason, self.memory.text)

    def rewrite(self, code: str, reason: str, note: str) -> Decision:
        return self._decision("rewrite", code, reason, f"{self.memory.text} [{note}]")

    def drop(self, code: str, reason: str) -> Decision:
        return self._decision("drop", code, reason, None)

    def _decision(self, action: Action, code: str, reason: str, text: str | None) -> Decision:
        return Decision(
            memory=self.memory, score=self.score, action=action, code=code, reason=reason, text=text
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Annotation:
    """What a gate works out once, when a memory is written."""

    is_constraint: bool
    """Makes the memory a candidate whatever its similarity."""
    digest: str | None = None
    """Short text that is stored with the memory, and comes back as `Candidate.digest`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class GateRequest:
    query: str
    history: Sequence[Turn]
    candidates: Sequence[Candidate]
    background: Sequence[Candidate]
    """Other memories of the user. They get no decision, but one may have replaced a candidate."""
    resolved_query: str
    """What `Gate.resolve` made of the query."""
    query_vector: Vectors
    """Of `resolved_query`."""
    embedder_model: str
    """The model behind the vectors of the query and the candidates."""


@dataclass(frozen=True, kw_only=True)
class GateSetup:
    config: GateConfig
    encoder: Embedder
    """The model for `config.language`, loaded on first use."""
    options: Any = None
    """The `[gate.NAME]` table, as an instance of the gate's `options_model`."""


class Gate(ABC):
    """Decides what the model may see. Called from several threads; never changes a stored memory."""

    options_model: ClassVar[type[BaseModel]] = Options
    warning: ClassVar[str | None] = None
    """A sentence to put above the delivered memories."""
    finds_constraints: ClassVar[bool] = False
    """Whether `annotate` is implemented."""

    def __init__(self, setup: GateSetup) -> None:
        self.setup = setup

    @abstractmethod
    def decide(self, request: GateRequest) -> Sequence[Decision]:
        """One decision per candidate, in their order, made with `keep`, `rewrite` or `drop`."""

    @property
    def version(self) -> str | None:
        """Identifies the gate's weights in results."""
        return None

    def resolve(self, query: str, history: Sequence[Turn]) -> str:
        """The text to find candidates with, which for a follow-up includes what it follows."""
        return query

    def annotate(self, texts: Sequence[str], vectors: Vectors, model: str) -> Sequence[Annotation | None]:
        """One annotation per text, or None where the gate can't tell. `model` made the vectors."""
        return [None] * len(texts)

    def forget(self, texts: Sequence[str]) -> None:  # noqa: B027
        """Purge deleted memories from caches."""

    def warmup(self) -> None:  # noqa: B027
        """Load models now, instead of on first use."""

    def close(self) -> None:  # noqa: B027
        """Release connections."""
