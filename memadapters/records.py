"""What the layer returns."""

from collections import Counter
from copy import deepcopy
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Action = Literal["keep", "rewrite", "drop"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Memory(Record):
    id: str
    user_id: str
    text: str
    metadata: dict[str, Any] = Field(default_factory=dict)
    created_at: AwareDatetime
    updated_at: AwareDatetime
    stated_at: AwareDatetime
    """When the user last said it. This orders memories; write order breaks ties."""
    pinned: bool = False


def detach(memory: Memory) -> Memory:
    """A copy for a caller, whose changes to `metadata` must not reach a backend's cache."""
    return memory.model_copy(update={"metadata": deepcopy(memory.metadata) if memory.metadata else {}})


class Hit(Record):
    memory: Memory
    score: float
    """The cosine between the query and the memory."""


class Decision(Record):
    memory: Memory
    score: float
    action: Action
    code: str
    """A stable word to count and log."""
    reason: str
    """A sentence for a person. It may quote memories, and its wording may change between releases."""
    text: str | None
    """What the prompt gets: None on a drop, and the original with a note on a rewrite."""


class Recall(Record):
    context: str
    """The block for the prompt, or "" when nothing passes."""
    decisions: list[Decision]
    shadow: list[Decision] | None = None
    """In shadow mode, what the gate would have decided."""
    timings_ms: dict[str, float] = Field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """Counts and timings, with no user text, for logs."""
        summary = {**_counts(self.decisions), "timings_ms": dict(self.timings_ms)}
        if self.shadow is not None:
            summary["shadow"] = _counts(self.shadow)
        return summary


def _counts(decisions: list[Decision]) -> dict[str, Any]:
    return {
        "candidates": len(decisions),
        "actions": dict(Counter(decision.action for decision in decisions)),
        "codes": dict(Counter(decision.code for decision in decisions)),
    }
