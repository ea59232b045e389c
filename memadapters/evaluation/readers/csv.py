"""Users' own cases from a spreadsheet, one row a memory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memadapters.evaluation.cases import Case, CaseMemory
from memadapters.evaluation.readers.base import DatasetReader
from memadapters.evaluation.readers.jsonl import refuse_misspelt
from memadapters.textfiles import Entry, read_csv

_ALIASES = {"memory": "text", "memory_text": "text", "question": "query", "case": "id", "case_id": "id"}
_CASE_COLUMNS = [name for name in Case.model_fields if name != "memories"]


class CsvReader(DatasetReader):
    def recognises(self, path: Path) -> bool:
        return path.suffix.lower() in (".csv", ".tsv", ".txt")

    def read(self, path: Path) -> Iterator[Case]:
        """Rows with one id, or else one query, are a case. A row with neither continues the last."""
        drafts: dict[tuple[str, ...], tuple[Entry, dict[str, Any]]] = {}
        key: tuple[str, ...] = ()
        for entry in read_csv(path, required=("query", "text"), aliases=_ALIASES):
            row = {name: cell.strip() for name, cell in entry.fields.items()}
            with entry.located():
                if not drafts:
                    refuse_misspelt(row, [*_CASE_COLUMNS, *CaseMemory.model_fields])
                if row.get("id"):
                    key = (row["id"],)
                elif row["query"] and not (key and _continues(drafts[key][1], row)):
                    key = (row["query"], row.get("group", ""), row.get("history", ""))
                first, draft = drafts.setdefault(key, (entry, {"memories": []}))
                _extend(draft, row, first.line)
        for first, draft in drafts.values():
            with first.located():
                case = Case.model_validate({**draft, "history": _history(draft.get("history"))})
            yield case


def _continues(draft: dict[str, Any], row: dict[str, str]) -> bool:
    return all(row.get(name, "") in ("", draft.get(name)) for name in ("query", "group", "history"))


def _extend(draft: dict[str, Any], row: dict[str, str], first_line: int) -> None:
    for name in _CASE_COLUMNS:
        if row.get(name) and draft.setdefault(name, row[name]) != row[name]:
            raise ValueError(
                f"{name} differs from that of the same case, which starts on line {first_line}. "
                "Make them alike, or give each case an id of its own."
            )
    if row["text"] or row.get("label"):
        draft["memories"].append(CaseMemory.model_validate(row))


def _history(cell: str | None) -> Any:
    try:
        return json.loads(cell or "[]")
    except (ValueError, RecursionError):
        raise ValueError('history must be JSON, such as [{"role": "user", "content": "..."}].') from None
