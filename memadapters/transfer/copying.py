"""Copies memories into a store, skipping those that it already has, and checks the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from memadapters.errors import BackendError
from memadapters.layer import MemoryLayer
from memadapters.records import Memory
from memadapters.transfer.progress import Advance, Progress
from memadapters.transfer.rows import Incoming
from memadapters.transfer.sources import Source

ROWS_PER_BATCH = 2000


@dataclass
class Counts:
    users: int = 0
    read: int = 0
    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    newer_in_store: int = 0
    """Left alone, because the store's memory of that id has been changed since."""
    verified: int = 0
    """Of those read, how many the store was then found to have."""
    stored: int = 0
    """All that these users now have."""


def copy(source: Source, target: MemoryLayer, progress: Progress) -> Counts:
    sizes = source.counts()
    counts = Counts(users=len(sizes))
    advance = progress("Writing", sum(sizes.values()))
    pending = (memory for user_id in sizes for memory in _pending(source, target, user_id, counts, advance))
    # A batch spans users, so that many small ones are embedded as fast as one large one.
    while batch := list(islice(pending, ROWS_PER_BATCH)):
        target.restore(batch)
        advance(len(batch))
    _verify(source, target, list(sizes), counts, progress("Comparing", counts.read))
    return counts


def _pending(
    source: Source, target: MemoryLayer, user_id: str, counts: Counts, advance: Advance
) -> Iterator[Memory]:
    stored = _by_id(target, user_id)
    written_times: set[datetime] = set()
    for row in source.memories_of(user_id):
        counts.read += 1
        old = stored.pop(row.memory.id, None)
        memory = _outcome(row, old, counts)
        # Write order breaks ties in `stated_at`, so one that ties with a written memory is written after it.
        if memory is old and memory.stated_at not in written_times:
            advance(1)
        else:
            written_times.add(memory.stated_at)
            yield memory


def _outcome(row: Incoming, old: Memory | None, counts: Counts) -> Memory:
    """What the store is to hold under the row's id."""
    if old is None:
        counts.added += 1
        return row.memory
    if row.equals(old):
        counts.unchanged += 1
        return old
    if row.is_older_than(old):
        counts.newer_in_store += 1
        return old
    counts.replaced += 1
    return row.replacing(old)


def _verify(source: Source, target: MemoryLayer, users: list[str], counts: Counts, advance: Advance) -> None:
    first: Memory | None = None
    expected = 0
    for user_id in users:
        stored = _by_id(target, user_id)
        counts.stored += len(stored)
        for row in source.memories_of(user_id):
            expected += 1
            found = stored.get(row.memory.id)
            if found and (row.equals(found) or row.is_older_than(found)):
                counts.verified += 1
            else:
                first = first or row.memory
            advance(1)
    if first:
        raise BackendError(
            f"The store has only {counts.verified:,} of the {expected:,} memories as they were given. "
            f"The first that is absent or differs is {first.id!r}, of user {first.user_id!r}. "
            "Stop other writers, and run the command again."
        )


def _by_id(layer: MemoryLayer, user_id: str) -> dict[str, Memory]:
    return {memory.id: memory for memory in layer.list(user_id=user_id)}
