"""What the layer returns."""

from collections import Counter
from copy import deepcopy
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Action = Literal["keep", "rewrite", "drop"]
Advice = Literal["avoid", "offer", "undecided"]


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


class Rule(Record):
    """What a user's verdicts on one category of suggestion add up to."""

    category: str
    accepted: int
    rejected: int
    strength: float
    """From 0 towards 1. It grows with verdicts that agree, and recent ones count most."""
    advice: Advice
    text: str
    """What the prompt gets."""


class Recall(Record):
    context: str
    """The block for the prompt, or "" when nothing passes."""
    tokens: int = 0
    """The size of `context`."""
    decisions: list[Decision]
    rules: list[Rule] = Field(default_factory=list)
    """The feedback rules in `context`, strongest first."""
    dropped_rules: list[Rule] = Field(default_factory=list)
    """Those for which it had no room."""
    shadow: list[Decision] | None = None
    """In shadow mode, what the gate would have decided."""
    timings_ms: dict[str, float] = Field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """Counts and timings, with no user text, for logs."""
        summary = {
            **_counts(self.decisions),
            "rules": len(self.rules),
            "tokens": self.tokens,
            "timings_ms": dict(self.timings_ms),
        }
        if self.shadow is not None:
            summary["shadow"] = _counts(self.shadow)
        return summary


class Cut(Record):
    index: int
    """Of the message, in the list given to `prepare`."""
    action: Literal["dropped", "shortened", "refreshed"]
    """Refreshing removes a block that an earlier `prepare` added."""
    tokens: int
    """How many it saved."""


class PreparedMessages(list[Any]):
    """A list of message dicts to send as it is, which also says how it was made."""

    # Set after construction, because libraries copy a list as `type(messages)(items)`.
    recall: Recall
    cuts: list[Cut]
    tokens: dict[str, int]
    """By part of the request. Their sum is at most the window."""


def _counts(decisions: list[Decision]) -> dict[str, Any]:
    return {
        "candidates": len(decisions),
        "actions": dict(Counter(decision.action for decision in decisions)),
        "codes": dict(Counter(decision.code for decision in decisions)),
    }
