"""Users' own cases, one JSON object a line."""

import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memadapters.evaluation.cases import Case, CaseMemory
from memadapters.evaluation.readers.base import DatasetReader, first_object
from memadapters.textfiles import read_jsonl


class JsonlReader(DatasetReader):
    def recognises(self, path: Path) -> bool:
        return path.suffix.lower() in (".jsonl", ".ndjson", ".json") or bool(first_object(path))

    def read(self, path: Path) -> Iterator[Case]:
        lines_by_id: dict[str, int] = {}
        for entry in read_jsonl(path):
            with entry.located():
                refuse_misspelt(entry.fields, Case.model_fields)
                case = Case.model_validate(entry.fields)
                for memory in entry.fields["memories"]:
                    if isinstance(memory, dict):
                        refuse_misspelt(memory, CaseMemory.model_fields)
                if case.id and lines_by_id.setdefault(case.id, entry.line) != entry.line:
                    raise ValueError(f"line {lines_by_id[case.id]} has the id {case.id!r} too. Change one.")
            yield case


def refuse_misspelt(fields: dict[str, Any], known: Iterable[str]) -> None:
    """Other keys are the user's own, but one that stands in for a known key would be lost in silence."""
    absent = [name for name in known if name not in fields]
    for key in sorted(fields.keys() - set(known)):
        if close := difflib.get_close_matches(key.strip().lower(), absent, n=1, cutoff=0.8):
            raise ValueError(f"unknown field {key!r}. Did you mean {close[0]!r}?")
