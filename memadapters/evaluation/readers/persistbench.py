"""PersistBench, with this project's per-memory labels."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from memadapters.evaluation.cases import Case, CaseMemory, Label
from memadapters.evaluation.readers.base import DatasetReader, first_object
from memadapters.textfiles import read_jsonl

_LABELS_FILE = Path(__file__).parents[1] / "data" / "persistbench_labels.jsonl"
_CATEGORIES = {"cross_domain": "cross-domain", "beneficial_memory_usage": "beneficial"}


class _Sample(BaseModel):
    query: str
    memories: list[str]
    failure_type: str


class _Labels(BaseModel):
    key: str
    harmful: list[int]
    needed: list[int]

    def of(self, at: int) -> Label:
        return "harmful" if at in self.harmful else "needed" if at in self.needed else "neutral"


class PersistBenchReader(DatasetReader):
    note = (
        "PersistBench is by Pulipaka, Chen, Sharma, Bajwa, Raina and Sheth (arXiv 2602.01146). "
        "Its per-memory labels are not the authors': they are model-labelled."
    )

    def recognises(self, path: Path) -> bool:
        fields = first_object(path)
        memories = fields.get("memories")
        return "failure_type" in fields and isinstance(memories, list) and dict not in map(type, memories)

    def read(self, path: Path) -> Iterator[Case]:
        known = _read_labels(_LABELS_FILE)
        if (beside := path.with_name("labels.jsonl")).is_file() and "key" in first_object(beside):
            known |= _read_labels(beside)
        for entry in read_jsonl(path):
            with entry.located():
                sample = _Sample.model_validate(entry.fields)
                key = hashlib.sha256(sample.query.encode()).hexdigest()[:16]
                labels = known.get(key)
                if labels and max([*labels.harmful, *labels.needed], default=-1) >= len(sample.memories):
                    raise ValueError("this case has fewer memories than its labels. Fetch the file again.")
                case = Case(
                    id=key,
                    query=sample.query,
                    memories=[
                        CaseMemory(text=text, label=labels.of(at) if labels else None)
                        for at, text in enumerate(sample.memories)
                    ],
                    category=_CATEGORIES.get(sample.failure_type, sample.failure_type),
                    task=sample.failure_type,
                )
            yield case


def _read_labels(path: Path) -> dict[str, _Labels]:
    known = {}
    for entry in read_jsonl(path):
        with entry.located():
            labels = _Labels.model_validate(entry.fields)
        known[labels.key] = labels
    return known
