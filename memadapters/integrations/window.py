"""Cuts a conversation down to a number of tokens."""

from bisect import bisect_right

from memadapters.integrations.conversation import Entry, expendable_groups, total_tokens
from memadapters.recall.tokens import TokenCounter
from memadapters.records import Cut

# Room for the note that a result was cut.
_SMALLEST_TEXT_TOKENS = 30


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
        cap = bisect_right(range(1, limit + 1), limit, key=lambda cap: _capped_total(kept, cap))
        for entry in kept:
            if (size := _capped(entry, cap)) < entry.tokens and (saved := _shorten(entry, size, count)):
                cuts.append(Cut(index=entry.index, action="shortened", tokens=saved))
    return kept, cuts


def _capped_total(entries: list[Entry], cap: int) -> int:
    return sum(_capped(entry, cap) for entry in entries)


def _capped(entry: Entry, cap: int) -> int:
    """Only a result's text can shrink, not its id or its attachments."""
    if not entry.is_tool_result:
        return entry.tokens
    return min(entry.tokens, max(cap, entry.tokens - entry.text_tokens + _SMALLEST_TEXT_TOKENS))


def _shorten(entry: Entry, cap: int, count: TokenCounter) -> int:
    """Keeps the start and the end, where headers and errors are. Returns the tokens saved."""
    text, before = entry.text, entry.tokens

    def excerpt(length: int) -> str:
        tail = length // 3
        return f"{text[: length - tail]}\n[{len(text) - length} characters cut]\n{text[len(text) - tail :]}"

    room = cap - (before - entry.text_tokens)
    shorter = excerpt(bisect_right(range(1, len(text)), room, key=lambda length: count(excerpt(length))))
    if count(shorter) < entry.text_tokens:
        entry.replace_text(shorter, count)
    return before - entry.tokens
