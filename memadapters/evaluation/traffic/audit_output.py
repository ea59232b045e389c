"""Writes an audit's files: its counts, its report, and a sample to label."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from memadapters.errors import InputError
from memadapters.evaluation.report.page import write_json, write_page
from memadapters.evaluation.traffic.audit import Audited, AuditResults
from memadapters.textfiles import read_csv, write_csv

SAMPLE_FILE = "sample.csv"
MAX_QUERIES_SHOWN = 200

_SAMPLE_COLUMNS = ("id", "query", "text", "label", "category", "user_id", "history")
_SPREADSHEET_CELL_CHARACTERS = 32_767


def protect_labels(folder: Path) -> None:
    path = folder / SAMPLE_FILE
    if path.exists() and any(row.fields["label"].strip() for row in read_csv(path, required=["label"])):
        raise InputError(f"{path} has labels, which a new sample would replace. Move it, or change --out.")


def write_files(folder: Path, results: AuditResults, audited: Sequence[Audited], sample_size: int) -> int:
    """Returns how many queries the sample holds."""
    names = [counts.name for counts in results.settings]
    disputes = [(sum(item.differences(names[0], other) for other in names[1:]), item) for item in audited]
    disputed = [item for count, item in sorted(disputes, key=lambda pair: -pair[0]) if count]
    write_json(folder / "audit.json", results)
    write_page(
        folder / "report.html",
        "traffic/audit.html",
        results=results,
        names=names,
        pairs={item.settings: item for item in results.disagreements},
        disputed=disputed,
        most_shown=MAX_QUERIES_SHOWN,
    )
    # Drawn at random and without the decisions: either bias would carry into the rates that labels give.
    usable = [item for item in audited if any(not seen.pinned for seen in item.memories.values())]
    chosen = random.Random(0).sample(usable, min(sample_size, len(usable)))
    chosen.sort(key=lambda item: item.logged.line)
    write_csv(folder / SAMPLE_FILE, _SAMPLE_COLUMNS, (row for item in chosen for row in _sample_rows(item)))
    return len(chosen)


def _sample_rows(item: Audited) -> Iterator[dict[str, str]]:
    logged = item.logged
    oldest_first = sorted(item.memories.values(), key=lambda seen: seen.stated_at)
    for at, text in enumerate(dict.fromkeys(seen.text for seen in oldest_first if not seen.pinned)):
        history = "" if at else _history_cell(logged.history)
        yield {
            "id": f"line-{logged.line}",
            "query": logged.query,
            "text": text,
            "user_id": logged.user_id,
            "history": history,
        }


def _history_cell(history: list[dict[str, str]]) -> str:
    """As many of the latest turns as a cell holds."""
    cells = (json.dumps(history[start:], ensure_ascii=False) for start in range(len(history)))
    return next((cell for cell in cells if len(cell) <= _SPREADSHEET_CELL_CHARACTERS), "")
