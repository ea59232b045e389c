"""How a transfer says how far it has got."""

from collections.abc import Callable

Advance = Callable[[int], None]

Progress = Callable[[str, int | None], Advance]
"""Starts a stage, given its name and its number of memories if that is known."""


def no_progress(stage: str, total: int | None) -> Advance:
    return lambda count: None
