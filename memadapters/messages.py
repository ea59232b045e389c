"""Reads OpenAI-style chat messages."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from memadapters.errors import InputError
from memadapters.validation import check_batch

Message = Mapping[str, Any] | BaseModel


class Turn(NamedTuple):
    role: str
    content: str


def read_turns(messages: Iterable[Message] | None, what: str = "history") -> list[Turn]:
    """One turn per message, holding its text parts alone."""
    if messages is None:
        return []
    return [_read_turn(message, f"{what}[{at}]") for at, message in enumerate(check_batch(messages, what))]


def _read_turn(message: object, what: str) -> Turn:
    fields = message.model_dump() if isinstance(message, BaseModel) else message
    if not isinstance(fields, Mapping) or not isinstance(fields.get("role"), str):
        raise InputError(f"{what} must be a message such as {{'role': 'user', 'content': '...'}}.")
    content = fields.get("content") or ""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
        content = "\n".join(part for part in parts if isinstance(part, str))
    if not isinstance(content, str):
        raise InputError(f"{what}'s content must be text or a list of parts, not {type(content).__name__}.")
    return Turn(fields["role"], content)
