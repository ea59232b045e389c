"""Which names and values a store keeps as they are, and how the rest are spelled. All of it is permanent."""

import hashlib
import json
import re
from typing import Any

PREFIX = "memadapters_"
"""Starts every field of ours. A user's key that starts with it is escaped."""

_ESCAPED = f"{PREFIX}escaped_"
_PLAIN_WORD = re.compile(r"[A-Za-z0-9_]+")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DERIVED_ID_START = "6d656d61-"


def escape_id(value: str) -> str:
    """A user or scope id that Mem0 won't trim, refuse or take for a wildcard."""
    is_ordinary = value.split() == [value] and value != "*" and not value.startswith(_ESCAPED)
    return value if is_ordinary else _ESCAPED + value.encode().hex()


def unescape_id(stored: str) -> str:
    if not stored.startswith(_ESCAPED):
        return stored
    try:
        value = bytes.fromhex(stored.removeprefix(_ESCAPED)).decode()
    except ValueError:
        return stored
    return value if escape_id(value) == stored else stored


def is_plain_word(key: str) -> bool:
    """Whether every store's filters take this key literally, not as a path or an operator."""
    return bool(_PLAIN_WORD.fullmatch(key))


def attribute_fields(name: str) -> tuple[str, str]:
    """The field with an attribute's value, and one that marks its presence, which Chroma can't test."""
    word = name if is_plain_word(name) and not name.startswith(_ESCAPED) else _ESCAPED + name.encode().hex()
    return f"{PREFIX}is_{word}", f"{PREFIX}has_{word}"


def is_native_key(key: str) -> bool:
    return bool(key) and not key.startswith((PREFIX, "chroma:", "#", "$"))


def is_native_value(value: Any) -> bool:
    if isinstance(value, float):
        # Stores parse longer or more extreme numbers to a neighbouring float, and drop the sign of -0.0.
        return repr(value) == "0.0" or (1e-6 <= abs(value) < 1e15 and float(f"{value:.15g}") == value)
    return isinstance(value, str) or (isinstance(value, int) and abs(value) <= 2**53)


def is_uuid(value: str) -> bool:
    return bool(_UUID.fullmatch(value))


def is_derived_id(value: str) -> bool:
    return value.startswith(_DERIVED_ID_START)


def derived_id(user_id: str, memory_id: str) -> str:
    """A UUID for a row whose own id isn't one, or is taken: a store has one set of ids for all users."""
    digits = hashlib.sha256(json.dumps([user_id, memory_id]).encode()).hexdigest()
    return f"{_DERIVED_ID_START}{digits[:4]}-8{digits[4:7]}-8{digits[7:10]}-{digits[10:22]}"
