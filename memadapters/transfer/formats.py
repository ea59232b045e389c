"""The kinds of file that can be imported."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any

from memadapters.errors import InputError
from memadapters.textfiles import read_csv, read_jsonl, read_lines
from memadapters.transfer.mem0_rows import write_order
from memadapters.transfer.rows import ALIASES

MAX_FILE_BYTES = 4_000_000_000
MAX_DOCUMENT_CHARACTERS = 100_000_000

_LIST_KEYS = ("results", "memories")

Rows = Iterator[tuple[str, dict[str, Any]]]
"""Each row's place in the file, and its fields."""


class Format(StrEnum):
    JSONL = "jsonl"
    JSON = "json"
    CSV = "csv"
    LINES = "lines"


SUFFIXES = {
    ".jsonl": Format.JSONL,
    ".ndjson": Format.JSONL,
    ".json": Format.JSON,
    ".csv": Format.CSV,
    ".tsv": Format.CSV,
    ".txt": Format.LINES,
}


def read_rows(path: Path, chosen: Format | None) -> Rows:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
    match chosen or _detect(path):
        case Format.JSON:
            yield from _read_document(path)
        case Format.JSONL:
            for entry in read_jsonl(path):
                yield from _rows_in(entry.fields, entry.place)
        case Format.CSV:
            for entry in read_csv(path, required=["text"], aliases=ALIASES):
                # A spreadsheet's cells gain stray spaces, which would make another user of "ann ".
                yield entry.place, {name: cell.strip() for name, cell in entry.fields.items()}
        case Format.LINES:
            for number, line in enumerate(read_lines(path), 1):
                if line.strip():
                    yield f"{path}, line {number}", {"text": line.strip()}


def _detect(path: Path) -> Format:
    named = SUFFIXES.get(path.suffix.lower())
    if named is Format.CSV:
        return named
    if path.exists() and not path.is_file() and not path.is_dir():
        if named is None:
            raise InputError(f"{path} can be read only once, so its format can't be found. Pass --format.")
        return named
    filled = (line.strip() for line in read_lines(path) if line.strip())
    first, second = next(filled, ""), next(filled, "")
    if first.startswith("{") and (first.endswith("}") or second.startswith("{")):
        return Format.JSONL
    if (first + second).replace(" ", "").startswith(('{"', "[{", '["', "[]")):
        return Format.JSON
    if named is None and "\t" in first:
        raise InputError(f"{path} may be a table or plain lines. Pass --format csv or --format lines.")
    return named or Format.LINES


def _read_document(path: Path) -> Rows:
    lines, size = [], 0
    for line in read_lines(path):
        lines.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT_CHARACTERS:
            raise InputError(
                f"{path} is larger than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters for one JSON "
                "document. Write it as JSONL, with one memory on each line."
            )
    try:
        document = json.loads("".join(lines))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}, column {error.colno}). "
            "Mend it, or pass --format if the file isn't JSON."
        ) from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is nested too deeply, or holds too long a number. Simplify it.") from None
    yield from _rows_in(document, str(path))


def _rows_in(value: Any, place: str) -> Rows:
    """One row, a list of them, or such a list as Mem0 wraps it."""
    if isinstance(value, dict) and not value.keys() & {"text", "memory", "content"}:
        value = next((value[key] for key in _LIST_KEYS if isinstance(value.get(key), list)), value)
    if isinstance(value, dict):
        yield place, value
        return
    if not isinstance(value, list):
        raise InputError(f"{place}: expected a list of memories, not {type(value).__name__}.")
    for number, item in sorted(enumerate(value, 1), key=lambda numbered: write_order(numbered[1])):
        yield f"{place}, item {number}", item if isinstance(item, dict) else {"text": item}
