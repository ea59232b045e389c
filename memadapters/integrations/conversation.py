"""A working copy of a chat request, which knows its size and what may be cut from it."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from memadapters.errors import InputError, translated
from memadapters.messages import Message, read_turns
from memadapters.recall.tokens import TokenCounter
from memadapters.validation import check_batch

MESSAGE_TOKENS = 5
"""What a chat template puts around each message."""
ATTACHMENT_TOKENS = 1200
"""For an image, a sound or a file, whose real cost only the provider knows."""

SYSTEM_ROLES = ("system", "developer")
_TOOL_ROLES = ("tool", "function")


@dataclass(eq=False)
class Entry:
    index: int
    """In the caller's list."""
    message: dict[str, Any]
    text: str
    tokens: int = 0
    text_tokens: int = 0

    @property
    def role(self) -> str:
        return str(self.message["role"])

    @property
    def is_system(self) -> bool:
        return self.role in SYSTEM_ROLES

    @property
    def is_tool_result(self) -> bool:
        return self.role in _TOOL_ROLES

    def measure(self, count: TokenCounter) -> None:
        others = {
            key: value for key, value in self.message.items() if key not in ("role", "content") and value
        }
        self.text_tokens = count(self.text)
        self.tokens = MESSAGE_TOKENS + self.text_tokens + json_tokens(others, count)
        for part in self._other_parts():
            is_attachment = isinstance(part, Mapping) and any(
                kind in str(part.get("type")) for kind in ("image", "audio", "video", "file")
            )
            self.tokens += ATTACHMENT_TOKENS if is_attachment else json_tokens(part, count)

    def replace_text(self, text: str, count: TokenCounter) -> None:
        has_parts = isinstance(self.message.get("content"), list)
        self.message["content"] = [text_part(text), *self._other_parts()] if has_parts else text
        self.text = text
        self.measure(count)

    def _other_parts(self) -> list[Any]:
        content = self.message.get("content")
        parts = content if isinstance(content, list) else []
        return [
            part
            for part in parts
            if not isinstance(part.get("text") if isinstance(part, Mapping) else part, str)
        ]


def read_entries(messages: Iterable[Message], count: TokenCounter) -> list[Entry]:
    batch = check_batch(messages, "messages")
    entries = []
    for index, (message, turn) in enumerate(zip(batch, read_turns(batch, "messages"), strict=True)):
        with translated(InputError, f"messages[{index}] can't be copied", "Pass plain JSON data."):
            copy = (
                message.model_dump(exclude_none=True)
                if isinstance(message, BaseModel)
                else deepcopy(dict(message))
            )
        entries.append(Entry(index, copy, turn.content))
        entries[-1].measure(count)
    return entries


def last_user_turn(entries: list[Entry]) -> Entry | None:
    return next((entry for entry in reversed(entries) if entry.role == "user"), None)


def expendable_groups(entries: list[Entry]) -> list[list[Entry]]:
    """What may be dropped, oldest first, in groups that go together.

    An earlier user turn goes with all that answered it, and a tool call after the last user turn with its
    results. System messages, the last user turn and the newest step after it are in no group.
    """
    last_user = last_user_turn(entries)
    earlier: list[list[Entry]] = []
    steps: list[list[Entry]] = []
    for entry in entries:
        if entry.is_system or entry is last_user:
            continue
        if last_user and entry.index < last_user.index:
            groups, begins_group = earlier, entry.role == "user"
        else:
            groups, begins_group = steps, not entry.is_tool_result
        if begins_group or not groups:
            groups.append([])
        groups[-1].append(entry)
    return earlier + steps[:-1]


def total_tokens(entries: Iterable[Entry]) -> int:
    return sum(entry.tokens for entry in entries)


def json_tokens(data: object, count: TokenCounter) -> int:
    if not data:
        return 0
    with translated(InputError, "Part of the request isn't JSON", "Pass plain JSON data."):
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=str)
    return count(text)


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
