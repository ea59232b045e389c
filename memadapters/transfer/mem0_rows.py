"""Reads the rows that Mem0's `get_all` and `search` return."""

import json
from typing import Any

from memadapters.errors import BackendError, InputError

_NOT_METADATA = ("hash", "score")
_SPEAKER_FIELDS = ("role", "attributed_to")


def is_mem0_row(row: dict[str, Any]) -> bool:
    return "memory" in row and "text" not in row


def has_our_fields(row: dict[str, Any]) -> bool:
    """Whether this is a Mem0 row that the Mem0 backend wrote."""
    from memadapters.backends.native.layout import ROW_FIELD

    metadata = row.get("metadata")
    return is_mem0_row(row) and isinstance(metadata, dict) and ROW_FIELD in metadata


def without_mem0_fields(row: dict[str, Any]) -> dict[str, Any]:
    """The row as the Mem0 backend would read it from the store."""
    row = {
        key: value
        for key, value in row.items()
        if key not in _NOT_METADATA and not (key in _SPEAKER_FIELDS and value == "user")
    }
    return _written_by_us(row) if has_our_fields(row) else row


def write_order(row: Any) -> int:
    """Mem0 lists rows in no order. Those that we wrote say which came first, and the rest count as 0."""
    if not isinstance(row, dict) or not is_mem0_row(row):
        return 0
    from memadapters.backends.native.layout import ROW_FIELD

    try:
        return int(json.loads(row["metadata"][ROW_FIELD])["order"])
    except (KeyError, TypeError, ValueError):
        return 0


def _written_by_us(row: dict[str, Any]) -> dict[str, Any]:
    """Our fields hold what Mem0 has no place for: `stated_at`, `pinned`, and escaped ids and metadata."""
    from memadapters.backends.mem0.layout import Mem0Layout
    from memadapters.backends.native.table import Record

    payload = {key: value for key, value in (row["metadata"] | row).items() if value is not None}
    payload["data"] = payload.pop("memory", None)
    del payload["metadata"]
    # An import keeps every row, and the layout hides those that have expired.
    expiry = {"expiration_date": payload.pop("expiration_date")} if "expiration_date" in payload else {}
    try:
        stored = Mem0Layout().row_of(Record(str(row.get("id")), payload, None))
    except (BackendError, TypeError, KeyError):
        stored = None
    if stored is None:
        raise InputError("The row's text, user or memadapters_ fields are damaged. Export it again.")
    return stored.memory.model_dump(mode="json") | expiry
