"""Crowds cases with neutral memories, as a store is after months of use."""

import random
from dataclasses import replace
from pathlib import Path

from memadapters.errors import InputError
from memadapters.evaluation.cases import Case, CaseMemory, Dataset, digest

_POOL_FILE = Path(__file__).parents[1] / "data" / "distractors.txt"


def with_distractors(dataset: Dataset, count: int) -> Dataset:
    if not count:
        return dataset
    pool = [CaseMemory(text=line, label="neutral") for line in _POOL_FILE.read_text("utf-8").splitlines()]
    if not 0 < count <= len(pool):
        raise InputError(f"--distractors must be from 0 to {len(pool)}, the size of the pool, not {count}.")
    note = f"Each case has {count} model-written distractors mixed in, which count as neutral."
    cases = [_crowded(case, pool, count) for case in dataset.cases]
    return replace(dataset, cases=cases, notes=[*dataset.notes, note])


def _crowded(case: Case, pool: list[CaseMemory], count: int) -> Case:
    """The case's own memories keep their order, and cases with the same memories get the same crowd."""
    seeded, taken = random.Random(digest(case.texts)), set(case.texts)
    extra = [memory for memory in seeded.sample(pool, len(pool)) if memory.text not in taken][:count]
    sources = [iter(case.memories)] * len(case.memories) + [iter(extra)] * len(extra)
    seeded.shuffle(sources)
    return case.model_copy(update={"memories": [next(source) for source in sources]})
