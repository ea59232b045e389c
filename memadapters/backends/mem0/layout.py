"""Mem0's payload."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from memadapters.backends.native.escaping import escape_id, unescape_id
from memadapters.backends.native.layout import ROW_FIELD, Layout
from memadapters.backends.native.table import Record
from memadapters.records import Memory

SCOPES = ("agent_id", "run_id")
_STRUCTURE = frozenset({"data", "hash", "id", "created_at", "updated_at", "text_lemmatized", "user_id"})
_SPEAKER_FIELDS = ("role", "attributed_to")


class Mem0Layout(Layout):
    """Scopes, the expiry date and a speaker other than the user appear in a memory's metadata."""

    user_field = "user_id"
    reserved = _STRUCTURE | {*SCOPES, *_SPEAKER_FIELDS, "actor_id", "expiration_date"}

    def spellings(self, user_id: str) -> list[str | int]:
        escaped = escape_id(user_id)
        # Plain Mem0 stores "*" as it is, and its older releases stored ids with spaces too.
        return [escaped, user_id] if escaped != user_id == unescape_id(user_id) else [escaped]

    def user_named(self, stored: Any) -> str | None:
        return unescape_id(stored) if isinstance(stored, str) else None

    def text_of(self, record: Record) -> Any:
        return record.fields.get("data")

    def times_of(self, record: Record, ours: dict[str, Any]) -> tuple[Any, Any]:
        return record.fields.get("created_at"), record.fields.get("updated_at")

    def is_expired(self, record: Record) -> bool:
        expiry = record.fields.get("expiration_date")
        try:
            return bool(expiry) and date.fromisoformat(str(expiry)) < today()
        except ValueError:
            return False

    def native_value(self, key: str, value: Any) -> Any:
        if key in SCOPES and isinstance(value, str):
            return escape_id(value)
        return super().native_value(key, value)

    def native_metadata(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            key: unescape_id(value) if key in SCOPES and isinstance(value, str) else value
            for key, value in super().native_metadata(fields).items()
            if key not in _STRUCTURE and not (key in _SPEAKER_FIELDS and value == "user")
        }

    def add_arguments(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments under which `Memory.add` stores this metadata as we would."""
        fields = {key: self.native_value(key, value) for key, value in metadata.items()}
        escaped = {key: metadata[key] for key, stored in fields.items() if stored is None}
        native = {key: stored for key, stored in fields.items() if key not in escaped}
        scopes = {key: native.pop(key) for key in SCOPES if key in native}
        return {**scopes, "metadata": {**native, ROW_FIELD: json.dumps({"metadata": escaped})}}

    def complete(self, record: Record, memory: Memory, replaced: Record | None) -> Record:
        old = replaced.fields if replaced else {}
        is_same_text = old.get("data") == memory.text
        fields = {
            **{key: "user" for key in _SPEAKER_FIELDS if old.get(key) == "user"},
            **record.fields,
            "data": memory.text,
            "hash": hashlib.md5(memory.text.encode(), usedforsecurity=False).hexdigest(),
            # Mem0's lemmatiser downloads a model. Without that model, Mem0 too stores the text itself.
            "text_lemmatized": old.get("text_lemmatized", memory.text) if is_same_text else memory.text,
            "created_at": memory.created_at.isoformat(),
            "updated_at": memory.updated_at.isoformat(),
        }
        return record._replace(fields=fields)


def today() -> date:
    return datetime.now(UTC).date()
