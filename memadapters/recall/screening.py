"""Reads what someone else's retrieval found."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from memadapters.embedders.base import Vectors
from memadapters.errors import InputError
from memadapters.gates.base import Candidate
from memadapters.records import Memory
from memadapters.scoring import cosines
from memadapters.store import clock
from memadapters.transfer.mem0_rows import has_our_fields, without_mem0_fields
from memadapters.validation import check_batch, check_text, check_time

_TEXT_FIELDS = ("text", "memory", "content", "page_content", "data")
_TIME_FIELDS = ("stated_at", "updated_at", "created_at")
_SCOPE_FIELDS = ("agent_id", "run_id")
# As seconds this is the year 5138, and as milliseconds 1973.
_LEAST_UNIX_MILLISECONDS = 10**11

Dated = tuple[Memory, datetime | None]


def read_items(items: Iterable[Any] | Mapping[str, Any]) -> list[Dated]:
    if isinstance(items, Mapping) and "results" in items:
        items = items["results"]
    return [_read_item(item, at) for at, item in enumerate(check_batch(items, "memories"))]


def as_candidates(items: list[Dated], vectors: Vectors, query: Vectors, *, ordered: bool) -> list[Candidate]:
    ranks = {moment: rank for rank, moment in enumerate(sorted({moment for _, moment in items if moment}))}
    return [
        Candidate(memory, score, vector, at if ordered else ranks[moment] if moment else None)
        for at, ((memory, moment), score, vector) in enumerate(
            zip(items, cosines(vectors, query), vectors, strict=True)
        )
    ]


def _read_item(item: Any, at: int) -> Dated:
    if isinstance(inner := _field(item, "memory"), Memory):
        item = inner
    if isinstance(item, Memory):
        return item, item.stated_at
    what = f"memories[{at}]"
    if isinstance(item, dict) and has_our_fields(item):
        item = without_mem0_fields(item)
    metadata = _field(item, "metadata") or {}
    if not isinstance(metadata, Mapping):
        raise InputError(f"{what}.metadata must be a dict, not {type(metadata).__name__}.")
    times = _times_of(item, what)
    if not times:
        # LangChain's documents have nowhere else to keep a time. Metadata is free-form, so it may be none.
        with suppress(InputError):
            times = _times_of(metadata, what)
    moment, now = next(iter(times.values()), None), clock.time_of(clock.tick())
    scope = {name: value for name in _SCOPE_FIELDS if (value := _field(item, name))}
    given_id = next((value for name in ("id", "key") if (value := _field(item, name)) is not None), at)
    memory = Memory(
        id=str(given_id),
        user_id=str(_field(item, "user_id") or ""),
        text=check_text(_text_of(item, what), what),
        metadata={**{str(key): value for key, value in metadata.items()}, **scope},
        created_at=times.get("created_at", moment or now),
        updated_at=times.get("updated_at", moment or now),
        stated_at=moment or now,
        pinned=_field(item, "pinned") is True,
    )
    return memory, moment


def _times_of(item: Any, what: str) -> dict[str, datetime]:
    return {name: _time(value, f"{what}.{name}") for name in _TIME_FIELDS if (value := _field(item, name))}


def _time(value: object, what: str) -> datetime:
    if isinstance(value, int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(value / 1000 if value >= _LEAST_UNIX_MILLISECONDS else value, UTC)
    return check_time(value, what)


def _text_of(item: Any, what: str) -> str:
    # LangGraph's items keep their fields in `value`, and LangMem's one level further down.
    value = _field(item, "value")
    content = _field(value, "content")
    for holder in (item, value, content):
        for text in (holder, *(_field(holder, name) for name in _TEXT_FIELDS)):
            if isinstance(text, str):
                return text
    for fields in (content, value):
        if isinstance(fields, Mapping) and fields:
            return "; ".join(f"{name}: {_spelled(field)}" for name, field in fields.items())
    raise InputError(f"{what} must be a string, or have text under one of: {', '.join(_TEXT_FIELDS)}.")


def _spelled(value: object) -> str:
    with suppress(TypeError, ValueError):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return str(value)


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
