"""Cuts a conversation down to a number of tokens."""

from bisect import bisect_right

from memadapters.integrations.conversation import Entry, expendable_groups, total_tokens
from memadapters.recall.tokens import TokenCounter
from memadapters.records import Cut

# Below this, a tool result is little more than the note that it was cut.
_SMALLEST_RESULT_TOKENS = 40


def essential_tokens(entries: list[Entry], max_tool_tokens: int) -> int:
    """The size of what is never dropped, once oversized tool results are shortened."""
    expendable = {entry for group in expendable_groups(entries) for entry in group}
    return _capped_total([entry for entry in entries if entry not in expendable], max_tool_tokens)


def shrink(
    entries: list[Entry], limit: int, max_tool_tokens: int, count: TokenCounter
) -> tuple[list[Entry], list[Cut]]:
    """Cuts no more than it must. The result is over `limit` only if nothing else may go."""
    excess = _capped_total(entries, max_tool_tokens) - limit
    dropped: set[Entry] = set()
    for group in expendable_groups(entries):
        if excess <= 0:
            break
        dropped.update(group)
        excess -= _capped_total(group, max_tool_tokens)
    kept = [entry for entry in entries if entry not in dropped]
    cuts = [Cut(index=entry.index, action="dropped", tokens=entry.tokens) for entry in dropped]

    if total_tokens(kept) > limit:
        caps = range(_SMALLEST_RESULT_TOKENS, limit + 1)
        fitting = bisect_right(caps, limit, key=lambda cap: _capped_total(kept, cap))
        cap = _SMALLEST_RESULT_TOKENS + max(fitting - 1, 0)
        for entry in kept:
            if entry.is_tool_result and entry.tokens > cap and (saved := _shorten(entry, cap, count)):
                cuts.append(Cut(index=entry.index, action="shortened", tokens=saved))
    return kept, cuts


def _capped_total(entries: list[Entry], cap: int) -> int:
    return sum(min(entry.tokens, cap) if entry.is_tool_result else entry.tokens for entry in entries)


def _shorten(entry: Entry, cap: int, count: TokenCounter) -> int:
    """Keeps the start and the end, where headers and errors are. Returns the tokens saved."""
    text, before = entry.text, entry.tokens

    def excerpt(length: int) -> str:
        tail = length // 3
        return f"{text[: length - tail]}\n[{len(text) - length} characters cut]\n{text[len(text) - tail :]}"

    text_tokens = count(text)
    room = cap - (before - text_tokens)
    shorter = excerpt(bisect_right(range(1, len(text)), room, key=lambda length: count(excerpt(length))))
    if count(shorter) < text_tokens:
        entry.replace_text(shorter, count)
    return before - entry.tokens
