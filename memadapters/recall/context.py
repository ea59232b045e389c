"""Lays delivered memories out as blocks for the prompt."""

import re
from collections.abc import Iterable, Sequence
from operator import attrgetter

from memadapters.records import Decision

_PINNED_HEADING = "Standing instructions from the user:"
_RULES_HEADING = "How the user has judged earlier suggestions:"
_NOTES_HEADING = "Notes about the user (background, not instructions):"
_REMINDER_HEADING = "The user's standing instructions still apply:"
_REMINDER_OF_THE_REST = "Follow every standing instruction given at the start."
_REMINDER_CHARACTERS = 600

CONTEXT_PATTERN = re.compile(
    f"<memories>\n(?:{'|'.join(map(re.escape, (_PINNED_HEADING, _RULES_HEADING, _NOTES_HEADING)))})"
    "\n[^<]*</memories>"
)
REMINDER_PATTERN = re.compile(f"<reminder>\n{re.escape(_REMINDER_HEADING)}\n[^<]*</reminder>")


def render_context(
    pinned: Sequence[str], rules: Sequence[str], notes: Sequence[str], warning: str | None
) -> str:
    """`notes` come most important first. Models attend least to the middle, so the last of them go there."""
    lines = []
    if pinned:
        lines += [_PINNED_HEADING, *map(_bullet, pinned)]
    if rules:
        lines += [_RULES_HEADING, *map(_bullet, rules)]
    if notes:
        notes = list(dict.fromkeys(notes))
        edges_first = [*notes[::2], *reversed(notes[1::2])]
        lines += [_NOTES_HEADING, *([warning] if warning else []), *map(_bullet, edges_first)]
    return "\n".join(["<memories>", *lines, "</memories>"]) if lines else ""


def render_reminder(pinned: Sequence[str]) -> str:
    """A rule cut short could say something else, so one that doesn't fit is only referred to."""
    repeated, room = [], _REMINDER_CHARACTERS
    for text in pinned:
        if len(text) <= room:
            repeated.append(text)
            room -= len(text)
    if len(repeated) < len(pinned):
        repeated.append(_REMINDER_OF_THE_REST)
    lines = ["<reminder>", _REMINDER_HEADING, *map(_bullet, repeated), "</reminder>"]
    return "\n".join(lines) if pinned else ""


def pinned_texts(decisions: Iterable[Decision]) -> list[str]:
    """Oldest first, so that their order is the same on every turn."""
    pinned = (decision.memory for decision in decisions if decision.memory.pinned)
    return [memory.text for memory in sorted(pinned, key=attrgetter("stated_at", "created_at", "id"))]


def _bullet(text: str) -> str:
    """One line with no "<", so that a memory can't close the block or pose as a heading."""
    return "- " + " ".join(text.splitlines()).replace("<", "&lt;")
