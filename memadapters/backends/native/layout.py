"""Turns rows into a store's records and back.

Scalar metadata lies in fields of its own. The rest of a row is JSON in one field, and its short
attributes are repeated in fields that a server can filter on. A record without our fields reads as it is.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any

from memadapters.backends.base import Filter, Row
from memadapters.backends.native import escaping
from memadapters.backends.native.table import Condition, Record, Selection
from memadapters.errors import BackendError
from memadapters.records import Memory

ROW_FIELD = f"{escaping.PREFIX}row"
NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_FILTERED_ATTRIBUTE = 64


class Layout(ABC):
    """Where one library keeps a memory's owner, text and times."""

    user_field: str
    reserved: frozenset[str]
    """Keys that mean something to the library, so that a user's metadata is escaped from them."""

    @abstractmethod
    def spellings(self, user_id: str) -> list[str | int]:
        """The values of the user field that stand for this user. New records get the first."""

    @abstractmethod
    def user_named(self, stored: Any) -> str | None: ...

    @abstractmethod
    def text_of(self, record: Record) -> Any: ...

    @abstractmethod
    def complete(self, record: Record, memory: Memory, replaced: Record | None) -> Record:
        """Adds the text, and whatever else the library expects of a record."""

    def is_expired(self, record: Record) -> bool:
        return False

    def native_value(self, key: str, value: Any) -> Any:
        """What the field `key` holds for this metadata value, or None if it must be escaped."""
        is_native = key not in self.reserved and escaping.is_native_key(key)
        return value if is_native and escaping.is_native_value(value) else None

    def native_metadata(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            key: fields[key]
            for key in sorted(fields)
            if key != self.user_field and not key.startswith(escaping.PREFIX)
        }

    def times_of(self, record: Record, ours: dict[str, Any]) -> tuple[Any, Any]:
        source = ours or record.fields
        return source.get("created_at"), source.get("updated_at")

    def owner_of(self, record: Record) -> str | None:
        return self.user_named(record.fields.get(self.user_field))

    def selection(self, user_id: str, where: Filter | None = None) -> Selection:
        narrowing = []
        for name, allowed in where.attributes.items() if where else ():
            field, marker = escaping.attribute_fields(name)
            values = [value for value in allowed if value is not None]
            if allowed and all(len(value) <= _LONGEST_FILTERED_ATTRIBUTE for value in values):
                narrowing.append(Condition(field, values, marker if None in allowed else None))
        for key, value in where.metadata.items() if where else ():
            # Stores disagree with JSON about which numbers and booleans are equal.
            if escaping.is_plain_word(key) and isinstance(stored := self.native_value(key, value), str):
                narrowing.append(Condition(key, [stored]))
        return Selection(Condition(self.user_field, self.spellings(user_id)), narrowing)

    def record_of(self, row: Row, record_id: str, replaced: Record | None) -> Record:
        memory = row.memory
        old_fields = replaced.fields if replaced else {}
        old_metadata = self.native_metadata(old_fields)
        fields = {self.user_field: old_fields.get(self.user_field, self.spellings(memory.user_id)[0])}
        escaped = {}
        for key, value in memory.metadata.items():
            if key in old_metadata and repr(old_metadata[key]) == repr(value):
                # What the plain library wrote stays where it can find it, a list or an expiry date too.
                fields[key] = old_fields[key]
            elif (stored := self.native_value(key, value)) is not None:
                fields[key] = stored
            else:
                escaped[key] = value
        for name, value in row.attributes.items():
            if len(value) <= _LONGEST_FILTERED_ATTRIBUTE:
                field, marker = escaping.attribute_fields(name)
                fields[field], fields[marker] = value, "yes"
        ours = {
            "created_at": memory.created_at.isoformat(),
            "updated_at": memory.updated_at.isoformat(),
            "stated_at": memory.stated_at.isoformat(),
            "order": row.order,
            "attributes": dict(row.attributes),
            "seal": _seal(memory.text, memory.metadata),
        }
        optional = {"id": record_id != memory.id and memory.id, "pinned": memory.pinned, "metadata": escaped}
        ours |= {key: value for key, value in optional.items() if value}
        fields[ROW_FIELD] = json.dumps(ours, ensure_ascii=False, separators=(",", ":"))
        return self.complete(Record(record_id, fields, row.vector), memory, replaced)

    def row_of(self, record: Record, position: int = 0) -> Row | None:
        """None for a record that is no memory: it has no text or no owner, or has expired."""
        user_id, text = self.owner_of(record), self.text_of(record)
        if not user_id or not isinstance(text, str) or not text.strip() or self.is_expired(record):
            return None
        ours = _our_part(record)
        metadata = {**ours.get("metadata", {}), **self.native_metadata(record.fields)}
        created, updated = self.times_of(record, ours)
        created_at = _time(created, NO_TIME)
        has_own_id = "id" in ours and escaping.derived_id(user_id, ours["id"]) == record.id
        memory = Memory(
            id=ours["id"] if has_own_id else record.id,
            user_id=user_id,
            text=text,
            metadata=metadata,
            created_at=created_at,
            updated_at=_time(updated, created_at),
            stated_at=_time(ours.get("stated_at"), created_at),
            pinned=ours.get("pinned", False),
        )
        # Attributes describe the text and metadata, which the plain library may have changed since.
        is_intact = bool(ours) and ours.get("seal") == _seal(text, metadata)
        attributes = ours["attributes"] if is_intact else {}
        return Row(memory, record.vector, ours.get("order", position), attributes)


def _our_part(record: Record) -> dict[str, Any]:
    if ROW_FIELD not in record.fields:
        return {}
    try:
        return dict(json.loads(record.fields[ROW_FIELD]))
    except (ValueError, TypeError):
        raise BackendError(
            f"The field {ROW_FIELD} of record {record.id!r} is damaged, and was left as it is. "
            "Restore the field, or remove it to read the record without it."
        ) from None


def _seal(text: str, metadata: dict[str, Any]) -> str:
    content = json.dumps([text, metadata], sort_keys=True, default=str)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def _time(value: Any, default: datetime) -> datetime:
    try:
        is_number = isinstance(value, int | float)
        moment = datetime.fromtimestamp(value, UTC) if is_number else datetime.fromisoformat(value)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        return default
