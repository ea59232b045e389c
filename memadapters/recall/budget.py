"""Fits what the gate delivered into a number of tokens."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from memadapters.errors import InputError
from memadapters.recall.context import pinned_texts, render_context
from memadapters.recall.tokens import TokenCounter
from memadapters.records import Decision, Rule


class Budget(NamedTuple):
    count: TokenCounter
    max_tokens: int | None
    """Binds pinned rules too."""
    room: int | None = None
    """What the rest of a request leaves. Pinned rules may exceed it: the request then has to give way."""


class Fitted(NamedTuple):
    context: str
    tokens: int
    decisions: list[Decision]
    rules: list[Rule]


def fit(decisions: list[Decision], rules: Sequence[Rule], warning: str | None, budget: Budget) -> Fitted:
    pinned = pinned_texts(decisions)
    notes = [item for item in decisions if item.text is not None and not item.memory.pinned]
    ranked: list[Rule | Decision] = [*rules, *sorted(notes, key=_importance, reverse=True)]

    def render(items: Sequence[Rule | Decision]) -> str:
        rule_texts = [item.text for item in items if isinstance(item, Rule)]
        note_texts = [item.text or "" for item in items if isinstance(item, Decision)]
        return render_context(pinned, rule_texts, note_texts, warning)

    def size(items: Sequence[Rule | Decision]) -> int:
        return budget.count(render(items))

    context = render(ranked)
    tokens = budget.count(context)
    limit = min((cap for cap in (budget.max_tokens, budget.room) if cap is not None), default=tokens)
    if tokens <= limit:
        return Fitted(context, tokens, decisions, list(rules))

    if budget.max_tokens is not None and size([]) > budget.max_tokens:
        raise InputError(
            f"The pinned rules alone take {size([]):,} tokens, and the budget is {budget.max_tokens:,}. "
            "Raise max_tokens, or shorten or unpin a rule."
        )
    # One that wouldn't fit even alone must not take everything less important with it.
    ranked = [item for item in ranked if size([item]) <= limit]
    kept = ranked[: bisect_right(range(1, len(ranked) + 1), limit, key=lambda end: size(ranked[:end]))]
    cut = {id(note) for note in notes} - {id(item) for item in kept}
    dropped = {
        "action": "drop",
        "code": "over_budget",
        "reason": f"It doesn't fit the budget of {max(limit, 0):,} tokens.",
        "text": None,
    }
    return Fitted(
        render(kept),
        size(kept),
        [item.model_copy(update=dropped) if id(item) in cut else item for item in decisions],
        [item for item in kept if isinstance(item, Rule)],
    )


def _importance(decision: Decision) -> tuple[bool, bool, float]:
    is_constraint = decision.code == "constraint" or decision.memory.metadata.get("kind") == "constraint"
    return is_constraint, decision.action == "keep", decision.score
