"""Turns a chat request into one with memories, within the model's window."""

from collections.abc import Callable, Iterable
from typing import Any

from memadapters.config import ContextConfig
from memadapters.errors import InputError
from memadapters.integrations.conversation import (
    MESSAGE_TOKENS,
    Entry,
    json_tokens,
    last_user_turn,
    read_entries,
    total_tokens,
)
from memadapters.integrations.placement import place_blocks, reminder_anchor, remove_blocks
from memadapters.integrations.window import essential_tokens, shrink
from memadapters.messages import Message, Turn
from memadapters.recall.context import pinned_texts, render_reminder
from memadapters.recall.pipeline import embeddable
from memadapters.recall.tokens import TokenCounter
from memadapters.records import PreparedMessages, Recall
from memadapters.validation import check_batch

# With this much between the pinned rules and the end, they are repeated.
_LONG_MESSAGES, _LONG_TOKENS = 10, 2000

RecallWithin = Callable[[str, list[Turn], int | None], Recall]
"""Takes the query, which may be empty, the history, and the room left for memories."""


def prepare_request(
    messages: Iterable[Message],
    tools: Iterable[Any] | None,
    recall_within: RecallWithin,
    config: ContextConfig,
    count: TokenCounter,
) -> PreparedMessages:
    merged = config.placement == "merged"
    entries, refreshed = remove_blocks(read_entries(messages, count), count, merged=merged)
    tokens = {
        "tools": json_tokens(check_batch(tools or [], "tools"), count),
        "reply": config.reply_room + MESSAGE_TOKENS if config.window else 0,
    }
    limit = room = None
    if config.window:
        limit = config.window - sum(tokens.values())
        room = limit - essential_tokens(entries, config.tool_result_room) - MESSAGE_TOKENS

    recall = recall_within(*_query_and_history(entries), room)
    tokens["memories"] = recall.tokens + MESSAGE_TOKENS if recall.context else 0
    reminder = render_reminder(pinned_texts(recall.decisions)) if config.repeat_rules else ""
    reminder_tokens = count(reminder) + MESSAGE_TOKENS
    if not _is_long(entries, merged) or (room is not None and recall.tokens + reminder_tokens > room):
        reminder = ""
    tokens["reminder"] = reminder_tokens if reminder else 0

    cuts = refreshed
    if limit is not None:
        left = limit - tokens["memories"] - tokens["reminder"]
        entries, shrunk = shrink(entries, left, config.tool_result_room, count)
        cuts = sorted(refreshed + shrunk, key=lambda cut: cut.index)
    tokens = _by_part(entries) | tokens
    if config.window and sum(tokens.values()) > config.window:
        raise _too_large(tokens, config.window)
    prepared = PreparedMessages(place_blocks(entries, recall.context, reminder, merged=merged))
    prepared.recall, prepared.cuts, prepared.tokens = recall, cuts, tokens
    return prepared


def _query_and_history(entries: list[Entry]) -> tuple[str, list[Turn]]:
    """A last turn with no text, such as a picture, takes the query of the one before."""
    turns = [
        Turn(entry.role, text)
        for entry in entries
        if entry.role in ("user", "assistant") and (text := embeddable(entry.text)).strip()
    ]
    while turns:
        if (turn := turns.pop()).role == "user":
            return turn.content, turns
    return "", []


def _is_long(entries: list[Entry], merged: bool) -> bool:
    anchor = reminder_anchor(entries, merged=merged)
    between = [entry for entry in entries if anchor and entry.index < anchor.index and not entry.is_system]
    return len(between) >= _LONG_MESSAGES or total_tokens(between) >= _LONG_TOKENS


def _by_part(entries: list[Entry]) -> dict[str, int]:
    parts = dict.fromkeys(("system", "history", "tool_results", "last_turn"), 0)
    last_user = last_user_turn(entries)
    for entry in entries:
        if entry.is_system:
            parts["system"] += entry.tokens
        elif entry.is_tool_result:
            parts["tool_results"] += entry.tokens
        else:
            parts["last_turn" if entry is last_user else "history"] += entry.tokens
    return parts


def _too_large(tokens: dict[str, int], window: int) -> InputError:
    names = {"memories": "pinned rules", "history": "newest step"}
    parts = ", ".join(
        f"{names.get(part, part.replace('_', ' '))} {size:,}" for part, size in tokens.items() if size
    )
    return InputError(
        f"What can't be cut from the request takes {sum(tokens.values()):,} tokens ({parts}), and "
        f"context.window is {window:,}. Shorten one of those parts, or lower context.reply_tokens."
    )
