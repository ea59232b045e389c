"""The names and lines of users' files."""

import codecs
import hashlib
import json
import re
import uuid
import zlib
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json

from memadapters.backends.base import Row
from memadapters.errors import BackendError
from memadapters.store.attributes import attributes_of
from memadapters.validation import check_memory

USER_FILE = re.compile(r"[a-z0-9-]+-[0-9a-f]{32}\.jsonl")

_LINE_END = b',"check":"%08x"}\n'
_LINE_END_BYTES = len(_LINE_END % 0)


def file_stem(user_id: str) -> str:
    readable = re.sub(r"[^a-z0-9]+", "-", user_id.lower())[:40].strip("-") or "user"
    return f"{readable}-{hashlib.sha256(user_id.encode()).hexdigest()[:32]}"


def new_header(user_id: str) -> bytes:
    # A new generation tells other processes that what they have read no longer starts this file.
    header = json.dumps({"user_id": user_id, "generation": uuid.uuid4().hex}, ensure_ascii=False)
    return f"{header}\n".encode()


def read_header(line: bytes) -> str:
    match from_json(line.removeprefix(codecs.BOM_UTF8)):
        case {"user_id": str(user_id), "generation": _}:
            return user_id
    raise ValueError("it isn't a header")


def row_line(row: Row) -> bytes:
    body = row.to_json().encode()[:-1]
    return body + _LINE_END % zlib.crc32(body)


def read_row(line: bytes) -> Row:
    """A line that was edited by hand gets new attributes, since its own describe what it used to say."""
    row = Row.from_json(line)
    line = line.rstrip() + b"\n"
    if line.endswith(_LINE_END % zlib.crc32(line[:-_LINE_END_BYTES])):
        return row
    memory = check_memory(row.memory)
    return Row(memory, None, row.order, attributes_of(memory, None))


def is_torn(line: bytes) -> bool:
    """Whether a write stopped here. A slip in an editor is damage instead, and must not be cut off."""
    if line.endswith(b"\n"):
        return False
    try:
        # After a power cut, some file systems fill the unwritten end with zeros.
        from_json(line.rstrip(b"\0"))
    except ValueError as error:
        return str(error).startswith("EOF while parsing")
    return line.endswith(b"\0")


def owner_of(path: Path) -> str | None:
    """The user whose memories a file holds, or None if it holds none."""
    with path.open("rb") as file:
        filled = ((number, line) for number, line in enumerate(file, 1) if not is_blank(line))
        number, header = next(filled, (1, b""))
        try:
            owner = read_header(header)
            if file_stem(owner) != path.stem:
                raise ValueError("it names another user")
        except ValueError as error:
            raise damaged(path, number, error) from None
        return owner if next(filled, None) else None


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(codecs.BOM_UTF8).strip()


def damaged(path: Path, line_number: int, error: ValueError) -> BackendError:
    # Pydantic's own message would quote the memory.
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
    else:
        cause = str(error)
    cause = re.sub(r" at line \d+ column", " at column", cause).rstrip(".")
    return BackendError(
        f"{path} is damaged at line {line_number} ({cause}), and was left as it is. "
        "Mend that line in an editor, or restore the file from a backup."
    )
