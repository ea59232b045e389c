"""Reads users' JSONL and CSV files as people save them, and writes CSV that is safe in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from memadapters.errors import InputError

MAX_LINE_CHARACTERS = 16_000_000

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 20
_UNDECODED = re.compile("[\udc80-\udcff]")
# Leading quotes are part of the pattern, so that adding one can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


class Entry(NamedTuple):
    """One JSON object or CSV row."""

    path: Path
    line: int
    fields: dict[str, Any]

    @property
    def place(self) -> str:
        return _place(self.path, self.line)

    @contextmanager
    def located(self) -> Iterator[None]:
        """Turns a ValueError, pydantic's and InputError included, into one that names this file and line."""
        try:
            yield
        except ValidationError as error:
            raise InputError(f"{self.place}: {_describe(error)}") from None
        except ValueError as error:
            raise InputError(f"{self.place}: {error}") from None


def read_lines(path: Path) -> Iterator[str]:
    """Lines with their endings, from UTF-8, or from UTF-16 as Windows tools write it."""
    try:
        with path.open("rb") as raw:
            encoding = json.detect_encoding(raw.peek(4)[:4])
            file = io.TextIOWrapper(raw, encoding, errors="surrogateescape", newline="")
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{_place(path, number)}: the line is longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters. Put one record on each line."
                    )
                if "\0" in line:
                    raise InputError(
                        f"{_place(path, number)}: holds a NUL character. Remove it, or save the file as text."
                    )
                if _UNDECODED.search(line):
                    raise _not_text(_place(path, number))
                # Files joined end to end keep their byte order marks.
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise _not_text(str(path)) from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Check the path.") from None


def read_jsonl(path: Path) -> Iterator[Entry]:
    """One entry per object. Blank lines are skipped."""
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        if line.lstrip().startswith("["):
            raise InputError(
                f"{_place(path, number)}: a JSON array, not an object. "
                "Write one {...} on each line, as `jq -c '.[]'` does."
            )
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            )
            raise InputError(
                f"{_place(path, number)}: not valid JSON ({cause}). Write one whole object on each line."
            ) from None
        if not isinstance(fields, dict):
            raise InputError(f"{_place(path, number)}: not a JSON object. Write one {{...}} on each line.")
        yield Entry(path, number, fields)


def read_csv(
    path: Path, *, required: Collection[str], aliases: Mapping[str, str] | None = None
) -> Iterator[Entry]:
    """One entry per row that isn't blank, keyed by column name in lower_snake_case.

    The header is the first line that has the `required` columns, and it settles the delimiter. `aliases` maps
    other names for a column to its own. Cells that `write_csv` made safe come back as they were.
    """
    lines = read_lines(path)
    skipped, delimiter, columns = _find_header(path, lines, required, aliases or {})
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        number = skipped + reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(f"{_place(path, number)}: not valid CSV ({error}). Check its quotes.") from None
        if cells is None:
            return
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise InputError(
                f"{_place(path, number)}: {len(cells)} cells under {len(columns)} columns. "
                f"Put quotes around text that holds {delimiter!r}."
            )
        is_header = _column_names(cells, aliases or {}) == columns
        if any(cell.strip() for cell in cells) and not is_header:
            values = chain(map(_restored, cells), [""] * len(columns))
            yield Entry(
                path, number, {name: cell for name, cell in zip(columns, values, strict=False) if name}
            )


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """UTF-8 with the mark that Excel needs. Text that would run as a formula gets a leading quote."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_defused, columns))
        writer.writerows([_defused(row.get(name)) for name in columns] for row in rows)


def _find_header(
    path: Path, lines: Iterator[str], required: Collection[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            columns = _column_names(cells, aliases)
            if set(required) <= set(columns):
                if twice := next((name for name in columns if name and columns.count(name) > 1), None):
                    raise InputError(f"{_place(path, number)}: two columns mean {twice!r}. Rename one.")
                return number, delimiter, columns
    raise InputError(
        f"{path}: no header in the first {_HEADER_SEARCH_LINES} lines. "
        f"Start the file with a row that names the columns {', '.join(required)}."
    )


def _column_names(cells: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    names = ("_".join(cell.lower().replace("-", " ").split()) for cell in cells)
    return [aliases.get(name, name) for name in names]


def _defused(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _restored(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _describe(error: ValidationError) -> str:
    problem = error.errors()[0]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(
        "."
    )
    if problem["type"] == "missing":
        return f"{field} is missing. Add it."
    if problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
    else:
        expected = "Input should be an object" if problem["type"] == "model_type" else problem["msg"]
        message = f"{expected}, not {problem['input']!r:.60}."
    return f"{field}: {message}" if field else message


def _not_text(place: str) -> InputError:
    return InputError(f'{place}: not UTF-8 text. Save the file as UTF-8 (in Excel, as "CSV UTF-8").')


def _place(path: Path, line: int) -> str:
    return f"{path}, line {line}"
