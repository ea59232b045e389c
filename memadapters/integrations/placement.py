"""Puts the memory block and the reminder into a list of messages, and takes out earlier ones."""

import re
from typing import Any

from memadapters.integrations.conversation import Entry, last_user_turn, text_part
from memadapters.recall.context import CONTEXT_PATTERN, REMINDER_PATTERN
from memadapters.recall.tokens import TokenCounter
from memadapters.records import Cut

_MERGED_CONTEXT = re.compile(rf"\n\n{CONTEXT_PATTERN.pattern}\Z")
_MERGED_REMINDER = re.compile(rf"\A{REMINDER_PATTERN.pattern}\n\n")


def remove_blocks(
    entries: list[Entry], count: TokenCounter, *, merged: bool
) -> tuple[list[Entry], list[Cut]]:
    """A loop that keeps what `prepare` returned would otherwise pile up blocks, deleted memories and all."""
    kept, cuts = [], []
    for entry in entries:
        before = entry.tokens
        if entry.is_system and _is_block(entry.text):
            cuts.append(Cut(index=entry.index, action="refreshed", tokens=before))
            continue
        if merged and (entry.is_system or entry.role == "user") and _unmerge(entry):
            entry.measure(count)
            cuts.append(Cut(index=entry.index, action="refreshed", tokens=before - entry.tokens))
        kept.append(entry)
    return kept, cuts


def place_blocks(entries: list[Entry], context: str, reminder: str, *, merged: bool) -> list[dict[str, Any]]:
    messages = [entry.message for entry in entries]
    opening = next((at for at, entry in enumerate(entries) if not entry.is_system), len(entries))
    role = entries[0].role if opening else "system"
    if reminder and (anchor := reminder_anchor(entries, merged=merged)):
        if merged:
            _merge(anchor.message, reminder, at_start=True)
        else:
            messages.insert(entries.index(anchor), {"role": role, "content": reminder})
    if context and merged and opening:
        _merge(messages[opening - 1], context, at_start=False)
    elif context:
        messages.insert(opening, {"role": role, "content": context})
    return messages


def reminder_anchor(entries: list[Entry], *, merged: bool) -> Entry | None:
    """The reminder goes before the last user turn, or in a run of tool calls before the newest call."""
    if not merged and entries and entries[-1].is_tool_result:
        return next((entry for entry in reversed(entries) if entry.role == "assistant"), None)
    return last_user_turn(entries)


def _merge(message: dict[str, Any], block: str, *, at_start: bool) -> None:
    content = message.get("content") or ""
    if isinstance(content, list):
        message["content"] = [text_part(block), *content] if at_start else [*content, text_part(block)]
    else:
        message["content"] = f"{block}\n\n{content}" if at_start else f"{content}\n\n{block}"


def _unmerge(entry: Entry) -> bool:
    content = entry.message.get("content")
    if isinstance(content, str):
        entry.text = (_MERGED_CONTEXT if entry.is_system else _MERGED_REMINDER).sub("", content)
        entry.message["content"] = entry.text
        return entry.text != content
    edge = -1 if entry.is_system else 0
    if content and isinstance(content[edge], dict) and _is_block(str(content[edge].get("text"))):
        entry.text = entry.text.replace(content.pop(edge)["text"], "", 1).strip("\n")
        return True
    return False


def _is_block(text: str) -> bool:
    return bool(CONTEXT_PATTERN.fullmatch(text) or REMINDER_PATTERN.fullmatch(text))
