"""What became of one case's memories under one setting."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from memadapters.records import Recall

KEPT, REWRITTEN, DROPPED, NOT_RETRIEVED = "k", "r", "d", "-"
ACTION_NAMES = {KEPT: "keep", REWRITTEN: "rewrite", DROPPED: "drop", NOT_RETRIEVED: "not retrieved"}

_LETTERS = {name: letter for letter, name in ACTION_NAMES.items()}


class Explanation(NamedTuple):
    score: float
    code: str
    reason: str


class Outcome(NamedTuple):
    actions: str
    """One letter for each of the case's memories, in order."""
    unjudged: int
    tokens: int
    latency_ms: float
    explanations: dict[str, Explanation]
    """By the memory's text. Empty for the points of a curve."""

    @classmethod
    def of(cls, texts: Sequence[str], recall: Recall, latency_ms: float, *, explained: bool = True) -> Self:
        decisions = {item.memory.text: item for item in recall.decisions}
        return cls(
            "".join(
                _LETTERS[decisions[text].action] if text in decisions else NOT_RETRIEVED for text in texts
            ),
            sum(item.code == "unjudged" for item in decisions.values()),
            recall.tokens,
            latency_ms,
            {
                text: Explanation(item.score, item.code, item.reason)
                for text, item in decisions.items()
                if explained
            },
        )


def is_delivered(action: str) -> bool:
    return action in (KEPT, REWRITTEN)
