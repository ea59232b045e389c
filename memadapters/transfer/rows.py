"""Turns the fields of one imported row into a memory."""

import json
import re
import uuid
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from memadapters.backends.base import json_equal
from memadapters.errors import InputError
from memadapters.records import Memory
from memadapters.store import clock
from memadapters.transfer.mem0_rows import is_mem0_row, without_mem0_fields
from memadapters.validation import check_id, check_metadata, check_text, check_time

ALIASES = {
    **dict.fromkeys(("memory", "memories", "content"), "text"),
    **dict.fromkeys(("user", "userid"), "user_id"),
    "memory_id": "id",
    "createdat": "created_at",
    "updatedat": "updated_at",
    "statedat": "stated_at",
}
_TIMES = ("created_at", "updated_at", "stated_at")
_FIELDS = frozenset({"id", "user_id", "text", "metadata", "pinned", *_TIMES})
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
# Shorter numbers may be a spreadsheet's day count, or a date without its dashes.
_UNIX_TIME = re.compile(r"(?P<seconds>\d{9,10}(\.\d+)?)|\d{12,13}")
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_NAMED_MONTHS = [
    day + time
    for day in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]
_ID_NAMESPACE = uuid.UUID("6d656d61-6461-4074-a572-732d69642d32")


class Incoming(NamedTuple):
    memory: Memory
    has_id: bool = True
    has_times: bool = True

    def equals(self, stored: Memory) -> bool:
        memory = self.memory
        return (
            (memory.text, memory.pinned) == (stored.text, stored.pinned)
            and json_equal(memory.metadata, stored.metadata)
            and (not self.has_times or all(getattr(memory, name) == getattr(stored, name) for name in _TIMES))
        )

    def is_older_than(self, stored: Memory) -> bool:
        if self.has_times:
            return self.memory.updated_at < stored.updated_at
        # An id that we gave follows from the content, so other content under it is a later edit.
        return not self.has_id and stored.updated_at > stored.created_at

    def replacing(self, stored: Memory) -> Memory:
        """A row without times corrects a memory as `update` does, and leaves it in its place."""
        if self.has_times:
            return self.memory
        return self.memory.model_copy(update={"created_at": stored.created_at, "stated_at": stored.stated_at})


class RowReader:
    """Reads the rows of one file, in order."""

    def __init__(self, default_user: str, *, user_was_chosen: bool) -> None:
        self._default_user = check_id(default_user)
        self._user_was_chosen = user_was_chosen
        self._names_users: bool | None = None
        self._repeats: Counter[bytes] = Counter()

    def read(self, row: dict[str, Any]) -> Incoming:
        fields, others = _sorted_out(without_mem0_fields(row) if is_mem0_row(row) else row)
        if "text" not in fields:
            raise InputError('The row has no text. Put the memory under "text", or remove the row.')
        text = check_text(_as_text(fields["text"]), "text")
        metadata = _metadata(fields.get("metadata"), others)
        # Dumps of Chroma and LangChain keep the owner in the metadata, and their users must not be merged.
        user_id = self._owner(fields.get("user_id", _owner_in(metadata)))
        times = {name: _time(fields[name], name) for name in _TIMES if name in fields}
        created_at = min(times.values(), default=None) or clock.time_of(clock.tick())
        created_at = times.get("created_at", created_at)
        stated_at = times.get("stated_at", created_at)
        if "id" in fields:
            memory_id = check_id(_as_text(fields["id"]), "id")
        else:
            memory_id = self._stable_id([user_id, text, metadata, times])
        memory = Memory(
            id=memory_id,
            user_id=user_id,
            text=text,
            metadata=metadata,
            created_at=created_at,
            updated_at=times.get("updated_at", max(created_at, stated_at)),
            stated_at=stated_at,
            pinned=_flag(fields.get("pinned", False)),
        )
        return Incoming(memory, "id" in fields, bool(times))

    def _owner(self, named: object) -> str:
        if self._names_users is None:
            self._names_users = named is not None
        if self._names_users != (named is not None) and not self._user_was_chosen:
            raise InputError(
                "Some rows name a user and some don't. Give each a user_id, or pass --user for the rest."
            )
        return self._default_user if named is None else check_id(_as_text(named))

    def _stable_id(self, content: list[Any]) -> str:
        """The same on every run, and another for each repeat of a row."""
        first = uuid.uuid5(_ID_NAMESPACE, json.dumps(content, sort_keys=True, default=datetime.isoformat))
        self._repeats[first.bytes] += 1
        count = self._repeats[first.bytes]
        return str(first if count == 1 else uuid.uuid5(first, str(count)))


def _sorted_out(row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A memory's own fields, however they are spelled, and the rest. Empty ones are left out."""
    fields: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for key, value in row.items():
        if value is None or value == "":
            continue
        name = key if key in _FIELDS else "_".join(key.lower().replace("-", " ").split())
        name = ALIASES.get(name, name)
        if name in _FIELDS and name not in fields and (name == key or name not in row):
            fields[name] = value
        else:
            others[key] = value
    return fields, others


def _owner_in(metadata: dict[str, Any]) -> object:
    return next((metadata[key] for key in ("user_id", "userId") if metadata.get(key) not in (None, "")), None)


def _as_text(value: object) -> object:
    """Data frames write a column of whole numbers as floats once it has a gap."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return str(value) if type(value) is int else value


def _metadata(given: object, others: dict[str, Any]) -> dict[str, Any]:
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError):
            raise InputError('metadata must be a JSON object, such as {"source": "chat"}.') from None
    metadata = check_metadata(given)
    for key, value in others.items():
        if metadata.setdefault(key, value) != value:
            raise InputError(f"{key!r:.60} has one value in metadata and another beside it. Keep one.")
    return check_metadata(metadata) if others else metadata


def _time(value: object, name: str) -> datetime:
    text = str(value).strip()
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1 if unix["seconds"] else 1000), UTC)
    for layout in _NAMED_MONTHS if text[:1].isalpha() or text[3:4].isalpha() else ():
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", ""), layout).replace(tzinfo=UTC)
    padded = _YEAR_FIRST.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", text)
    return check_time(padded.removesuffix(" UTC"), name)


def _flag(value: object) -> bool:
    flag = _FLAGS.get(str(value).strip().lower())
    if flag is None:
        raise InputError(f"pinned must be true or false, not {value!r:.60}.")
    return flag
