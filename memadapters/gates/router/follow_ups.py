"""The text that stands for a query: a follow-up with what it follows, or the end of a very long one."""

from collections.abc import Sequence

from memadapters.messages import Turn

# The embedders read only the start of a long text, and the question tends to come last.
_HEAD_CHARACTERS, _TAIL_CHARACTERS = 150, 450
_ENOUGH_CONTEXT_CHARACTERS = 30
_MOST_EARLIER_TURNS = 3


def shortened(text: str) -> str:
    text = text.strip()
    if len(text) <= _HEAD_CHARACTERS + _TAIL_CHARACTERS:
        return text
    return f"{text[:_HEAD_CHARACTERS].rsplit(' ', 1)[0]} ... {text[-_TAIL_CHARACTERS:].split(' ', 1)[-1]}"


def with_earlier_turns(query: str, history: Sequence[Turn]) -> str:
    said = [turn.content for turn in history if turn.role == "user" and turn.content not in ("", query)]
    earlier: list[str] = []
    for content in reversed(said[-_MOST_EARLIER_TURNS:]):
        earlier.insert(0, content)
        if len(content) >= _ENOUGH_CONTEXT_CHARACTERS:
            break
    return shortened(" ".join([*earlier, query]))
