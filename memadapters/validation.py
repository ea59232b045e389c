"""Limits on input, checked once in the core so that every backend answers alike."""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice
from numbers import Integral, Real
from typing import Any, TypeVar

from memadapters.errors import InputError
from memadapters.records import Memory

MAX_TEXT_CHARACTERS = 100_000
MAX_QUERY_CHARACTERS = 1_000_000
MAX_ID_CHARACTERS = 512
MAX_METADATA_BYTES = 65_536
MAX_METADATA_DEPTH = 16
MAX_BATCH = 100_000

_LOGICAL_OPERATORS = {"and", "or", "not"}

T = TypeVar("T")


def check_text(text: object, what: str = "A memory's text", limit: int = MAX_TEXT_CHARACTERS) -> str:
    checked = _check_string(text, what, limit)
    if not checked.strip():
        raise InputError(f"{what} is empty. Pass some text.")
    return checked


def check_query(query: object) -> str:
    return check_text(query, "The query", MAX_QUERY_CHARACTERS)


def check_id(value: object, what: str = "user_id") -> str:
    checked = _check_string(value, what, MAX_ID_CHARACTERS)
    if not checked:
        raise InputError(f"{what} is empty. Pass at least one character.")
    return checked


def check_metadata(metadata: object, what: str = "metadata") -> dict[str, Any]:
    """Returns a copy, so that the caller's later changes don't reach the store."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InputError(f"{what} must be a dict, not {type(metadata).__name__}.")
    if not metadata:
        return {}
    encoded = json.dumps(_copy_json(metadata, what, depth=1, budget=[MAX_METADATA_BYTES]), ensure_ascii=False)
    if len(encoded.encode()) > MAX_METADATA_BYTES:
        raise _too_large(what)
    # Enums and NumPy floats become the plain values that every store would give back.
    copy: dict[str, Any] = json.loads(encoded)
    return copy


def check_where(where: object) -> dict[str, Any]:
    checked = check_metadata(where, "where")
    for key, value in checked.items():
        is_logical = key.lstrip("$").lower() in _LOGICAL_OPERATORS and isinstance(value, list)
        if is_logical or isinstance(value, dict):
            raise InputError(
                f"where[{key!r}] looks like a filter operator, but only equality is supported. "
                "Pass plain values, such as where={'source': 'chat'}."
            )
    return checked


def check_time(value: object, what: str = "stated_at") -> datetime:
    """Takes a datetime or ISO 8601 text. A time with no zone is read as UTC."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"{what} must be a datetime or ISO 8601 text such as 2026-01-31T09:00:00Z, not {value!r:.60}."
    )


def check_memory(memory: object) -> Memory:
    if not isinstance(memory, Memory):
        raise InputError(f"Expected a Memory, not {type(memory).__name__}.")
    return Memory(
        id=check_id(memory.id, "The memory id"),
        user_id=check_id(memory.user_id),
        text=check_text(memory.text),
        metadata=check_metadata(memory.metadata),
        created_at=check_time(memory.created_at, "created_at"),
        updated_at=check_time(memory.updated_at, "updated_at"),
        stated_at=check_time(memory.stated_at),
        pinned=memory.pinned,
    )


def check_threshold(threshold: object) -> float:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not -1 <= float(threshold) <= 1:
        raise InputError(f"threshold is a cosine, so it must be from -1 to 1, not {threshold!r:.60}.")
    return float(threshold)


def check_count(count: object, what: str) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise InputError(f"{what} must be a whole number of at least 1, not {count!r:.60}.")
    return int(count)


def check_batch(items: Iterable[T], what: str) -> list[T]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"{what} must be a list, not {type(items).__name__}.")
    batch = list(islice(items, MAX_BATCH + 1))
    if len(batch) > MAX_BATCH:
        raise InputError(f"{what} has more than {MAX_BATCH:,} items, the limit. Pass them in several calls.")
    return batch


def _check_string(value: object, what: str, limit: int) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise InputError(
            f"{what} has {len(value):,} characters; the limit is {limit:,}. Shorten or split it."
        )
    if "\0" in value:
        raise InputError(f"{what} holds a NUL character, which stores can't keep. Remove it.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{what} holds a lone surrogate at position {error.start}. Decode its source as valid Unicode."
        ) from None
    return value


def _copy_json(value: object, what: str, depth: int, budget: list[int]) -> Any:
    budget[0] -= 1 + (len(value) if isinstance(value, str) else 0)
    if budget[0] < 0:
        raise _too_large(what)
    if isinstance(value, str):
        return _check_string(value, what, MAX_METADATA_BYTES)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{what} holds {value}, which JSON lacks (NaN or infinity). Use None or a string.")
    if isinstance(value, int) and value.bit_length() > 4096:
        raise InputError(f"{what} holds a number of more than 4,096 bits. Store it as a string.")
    if value is None or isinstance(value, int | float):
        return value
    if not isinstance(value, Mapping | list):
        raise InputError(f"{what} holds a {type(value).__name__}, which isn't JSON. Convert it first.")
    if depth > MAX_METADATA_DEPTH:
        raise InputError(
            f"{what} is nested deeper than the limit of {MAX_METADATA_DEPTH} levels. Flatten it."
        )
    if isinstance(value, list):
        return [_copy_json(item, what, depth + 1, budget) for item in value]
    return {
        _check_string(key, f"A key of {what}", MAX_METADATA_BYTES): _copy_json(item, what, depth + 1, budget)
        for key, item in value.items()
    }


def _too_large(what: str) -> InputError:
    return InputError(
        f"{what} is larger than the limit of {MAX_METADATA_BYTES:,} bytes. Keep large data elsewhere."
    )
