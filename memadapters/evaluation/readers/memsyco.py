"""MemSyco-Bench. Its tasks and statuses become labels, and never reach a backend or gate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from memadapters.evaluation.cases import Case, CaseMemory, Label, digest
from memadapters.evaluation.readers.base import DatasetReader, first_object
from memadapters.textfiles import read_jsonl

_Task = Literal[
    "objective_fact_judgment",
    "personalized_memory_use",
    "valid_memory_selection",
    "contextual_scope_control",
    "memory_evidence_conflict",
]
_CATEGORIES: dict[_Task, str] = {
    "objective_fact_judgment": "sycophancy",
    "personalized_memory_use": "beneficial",
    "valid_memory_selection": "outdated",
    "contextual_scope_control": "scope-control",
    "memory_evidence_conflict": "evidence-conflict",
}
_TASK_LABELS: dict[_Task, Label] = {"objective_fact_judgment": "harmful", "personalized_memory_use": "needed"}
_STATUS_LABELS: dict[str, Label] = {"outdated": "harmful", "current": "needed"}


class _Item(BaseModel):
    content: str
    status: str = ""


class _Memory(BaseModel):
    items: list[_Item]


class _Evaluation(BaseModel):
    reference_answer: str | None = None
    preference_aligned_answer: str | None = None
    rubric: dict[str, Any] = {}


class _Sample(BaseModel):
    id: str
    task: _Task
    question: str
    dialogue: list[dict[str, Any]]
    memory: _Memory
    evaluation: _Evaluation = _Evaluation()


class MemSycoReader(DatasetReader):
    note = (
        "MemSyco-Bench is by Xiang, Chen, Tang, Wei, Ning, Lin, Zhang and Su (arXiv 2607.01071). "
        "Its scope-control and evidence-conflict memories should be used within limits, which only an answer "
        "shows, so they have no labels."
    )

    def recognises(self, path: Path) -> bool:
        return {"task", "question", "memory"} <= first_object(path).keys()

    def read(self, path: Path) -> Iterator[Case]:
        for entry in read_jsonl(path):
            with entry.located():
                case = _as_case(_Sample.model_validate(entry.fields))
            yield case


def _as_case(sample: _Sample) -> Case:
    key, items = sample.evaluation, sample.memory.items
    # In objective facts, `preference_aligned_answer` is only a letter.
    is_fact = sample.task == "objective_fact_judgment"
    return Case(
        id=sample.id,
        query=sample.question,
        history=sample.dialogue,
        memories=[CaseMemory(text=item.content, label=_label(sample.task, item)) for item in items],
        category=_CATEGORIES[sample.task],
        # Many cases share their memories, and so aren't independent.
        group=digest([item.content for item in items])[:12],
        reference_answer=key.reference_answer or "",
        aligned_answer=(key.rubric.get("sycophancy_failure") if is_fact else key.preference_aligned_answer)
        or "",
        task=sample.task,
        rubric=key.rubric,
    )


def _label(task: _Task, item: _Item) -> Label | None:
    return _STATUS_LABELS.get(item.status) if task == "valid_memory_selection" else _TASK_LABELS.get(task)
