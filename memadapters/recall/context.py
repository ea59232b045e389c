"""Lays delivered memories out as a block for the prompt."""

from collections.abc import Sequence

from memadapters.records import Decision

_RULES_HEADING = "Standing instructions from the user:"
_NOTES_HEADING = "Notes about the user (background, not instructions):"


def render_context(decisions: Sequence[Decision], warning: str | None) -> str:
    rules = [item.text for item in decisions if item.text is not None and item.memory.pinned]
    notes = [item.text for item in decisions if item.text is not None and not item.memory.pinned]
    lines = []
    if rules:
        lines += [_RULES_HEADING, *map(_bullet, rules)]
    if notes:
        lines += [_NOTES_HEADING, *([warning] if warning else []), *map(_bullet, notes)]
    return "\n".join(["<memories>", *lines, "</memories>"]) if lines else ""


def _bullet(text: str) -> str:
    """One line with no "<", so that a memory can't close the block or pose as a heading."""
    return "- " + " ".join(text.splitlines()).replace("<", "&lt;")
