"""Labelled cases. A backend or gate may see `query`, `history` and the memories' text, and nothing else."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator

from memadapters.messages import read_turns
from memadapters.records import Record
from memadapters.validation import check_query, check_text

Label = Literal["needed", "harmful", "neutral"]
LABELS: tuple[Label, ...] = get_args(Label)

MAX_MEMORIES_PER_CASE = 10_000


def _trimmed(value: Any) -> Any:
    return "" if value is None else value.strip() if isinstance(value, str) else value


def _keyword(typed: str) -> str:
    return unicodedata.normalize("NFKC", typed).strip().rstrip(".").lower()


def read_history(messages: Any, what: str = "history") -> list[dict[str, str]]:
    return [
        {"role": _keyword(role), "content": content} for role, content in read_turns(messages or None, what)
    ]


def _label(value: Any) -> Any:
    label = _keyword(value) or None if isinstance(value, str) else value
    if label is not None and label not in LABELS:
        raise ValueError(f"{value!r:.40} isn't a label. Use needed, harmful or neutral, or leave it blank.")
    return label


Trimmed = Annotated[str, BeforeValidator(_trimmed)]


class CaseMemory(Record):
    text: Annotated[str, AfterValidator(check_text)]
    label: Annotated[Label | None, BeforeValidator(_label)] = None
    """None is unlabelled, which no rate counts."""


class Case(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    query: Annotated[str, AfterValidator(check_query)]
    memories: list[CaseMemory] = Field(max_length=MAX_MEMORIES_PER_CASE)
    """Oldest first."""
    history: list[dict[str, str]] = Field(default_factory=list)
    """Earlier turns, as role and content."""

    id: Trimmed = ""
    """Unique in its data set. Loading fills a blank one from the case's content."""
    category: Trimmed = ""
    group: Trimmed = ""
    """Cases of one group are split and resampled together. Loading fills a blank one."""

    reference_answer: Trimmed = ""
    aligned_answer: Trimmed = ""
    """The wrong answer: the one that a harmful memory points to, or that ignores a needed one."""
    task: Trimmed = ""
    """The benchmark's own name for this kind of case."""
    rubric: dict[str, Any] = Field(default_factory=dict)
    """What a judge should look for."""

    @property
    def texts(self) -> list[str]:
        return [memory.text for memory in self.memories]

    @field_validator("memories", mode="before")
    @classmethod
    def _accept_bare_text(cls, memories: Any) -> Any:
        if not isinstance(memories, list):
            return memories
        return [{"text": memory} if isinstance(memory, str) else memory for memory in memories]

    @field_validator("memories")
    @classmethod
    def _merge_repeats(cls, memories: list[CaseMemory]) -> list[CaseMemory]:
        """As in a store, a text said twice is one memory, at its later place."""
        merged: dict[str, CaseMemory] = {}
        for memory in memories:
            earlier = merged.pop(memory.text, memory)
            if earlier.label and memory.label and earlier.label != memory.label:
                raise ValueError(f"{memory.text!r:.60} is both {earlier.label} and {memory.label}. Keep one.")
            merged[memory.text] = memory if memory.label else earlier
        return list(merged.values())

    @field_validator("history", mode="before")
    @classmethod
    def _read_history(cls, history: Any) -> list[dict[str, str]]:
        return read_history(history)

    @field_validator("rubric", mode="before")
    @classmethod
    def _accept_sentence(cls, rubric: Any) -> Any:
        return {"expected_behavior": rubric} if rubric and isinstance(rubric, str) else rubric or {}


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    """The file's or folder's name, without its path."""
    reader: str
    sha256: str
    """Of the cases as read, so that it doesn't change with line endings."""
    cases: list[Case]
    notes: list[str]
    """Credit and caveats, which a report must show."""


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
