"""Verdicts on suggestions, and the rules that they add up to.

A verdict is an ordinary memory, so every backend, export and migration carries it. Rules are never stored.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from memadapters.backends.base import Filter, Row
from memadapters.records import Advice, Rule
from memadapters.store.attributes import (
    FEEDBACK,
    FEEDBACK_ACCEPTED,
    FEEDBACK_CATEGORY,
    STANDING,
)
from memadapters.store.guarded import GuardedBackend, chronological
from memadapters.validation import MAX_TEXT_CHARACTERS, check_text

MAX_CATEGORY_CHARACTERS = 200

# Each verdict counts this much of the one after it, so that a change of mind soon shows.
_DECAY = 0.8
# An imagined neutral verdict of this weight keeps a rule with little evidence weak.
_DOUBT = 1.0
# A lone verdict has just this strength, so it takes two to give advice.
_FIRM_ABOVE = 0.5
_OPENINGS = {True: "Accepted the suggestion: ", False: "Rejected the suggestion: "}
_ADVICE_TEXTS = {"avoid": "Avoid these.", "offer": "Keep offering these.", "undecided": "No firm rule."}


def check_category(category: object) -> str:
    return _normal(check_text(category, "category", MAX_CATEGORY_CHARACTERS))


def check_suggestion(text: object) -> str:
    return check_text(text, "The suggestion's text", MAX_TEXT_CHARACTERS - len(_OPENINGS[True]))


def as_memory(text: object, category: object, accepted: bool) -> tuple[str, dict[str, Any]]:
    """The text and metadata to store. The id keeps a repeated verdict from being merged with the first."""
    return _OPENINGS[accepted] + check_suggestion(text), {
        FEEDBACK_CATEGORY: check_category(category),
        FEEDBACK_ACCEPTED: accepted,
        "feedback_id": uuid.uuid4().hex,
    }


def find_verdicts(backend: GuardedBackend, user_id: str, where: Mapping[str, Any]) -> list[Row]:
    return backend.scan(user_id, Filter(where, {STANDING: {FEEDBACK}}))


def by_category(verdicts: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in verdicts:
        groups.setdefault(_normal(row.memory.metadata[FEEDBACK_CATEGORY]), []).append(row)
    return groups


def rules_from(verdicts: Iterable[Row]) -> list[Rule]:
    """Strongest first."""
    groups = by_category(sorted(verdicts, key=chronological, reverse=True))
    rules = [
        _rule(category, [row.memory.metadata[FEEDBACK_ACCEPTED] for row in rows])
        for category, rows in groups.items()
    ]
    return sorted(rules, key=lambda rule: (-rule.strength, rule.category))


def _rule(category: str, newest_first: Sequence[bool]) -> Rule:
    weights = [_DECAY**age for age in range(len(newest_first))]
    balance = sum(
        weight if verdict else -weight for weight, verdict in zip(weights, newest_first, strict=True)
    )
    strength = round(abs(balance) / (sum(weights) + _DOUBT), 3)
    advice: Advice = "undecided" if strength <= _FIRM_ABOVE else "offer" if balance > 0 else "avoid"
    accepted = sum(newest_first)
    return Rule(
        category=category,
        accepted=accepted,
        rejected=len(newest_first) - accepted,
        strength=strength,
        advice=advice,
        text=f"{category}: {_tally(newest_first)}. {_ADVICE_TEXTS[advice]}",
    )


def _tally(newest_first: Sequence[bool]) -> str:
    words = {True: "accepted", False: "rejected"}
    usual = sum(newest_first) * 2 > len(newest_first)
    tally = f"{words[usual]} {newest_first.count(usual)} of {len(newest_first)}"
    against = len(list(takewhile(lambda verdict: verdict != usual, newest_first)))
    return f"{tally}, but {words[not usual]} the last {against}" if against else tally


def _normal(category: str) -> str:
    return " ".join(category.lower().split())
