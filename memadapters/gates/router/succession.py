"""Finds the later memory, if any, that replaces an earlier one."""

from collections.abc import Sequence

import numpy as np

from memadapters.config import Kind
from memadapters.embedders.base import Vectors
from memadapters.gates.base import Candidate
from memadapters.gates.router.assessment import clears, scope_of
from memadapters.gates.router.network import Network
from memadapters.gates.router.polarity import merely_adds, pair_features

_MIN_COSINE = 0.0
_LATER_MEMORIES_TO_COMPARE = 3
# Tastes sit side by side more often than facts do, and wrongly retiring an allergy does harm.
_BARS: dict[Kind, float] = {
    "fact": 0.6,
    "unclear": 0.6,
    "belief": 0.96,
    "preference": 0.96,
    "constraint": 0.7,
}


def find_successors(
    network: Network,
    memories: Sequence[Candidate],
    codes: Vectors,
    vectors: Vectors,
    suspects: dict[int, Kind],
    strictness: float,
) -> dict[int, Candidate]:
    """`suspects` maps the indexes of the memories to check to their kinds."""
    if not suspects:
        return {}
    olders, newers = _closest_later(memories, vectors, list(suspects))
    if not olders:
        return {}
    texts = [
        (memories[old].memory.text, memories[new].memory.text)
        for old, new in zip(olders, newers, strict=True)
    ]
    chances = network.replacement(
        codes[olders], codes[newers], vectors[olders] * vectors[newers], pair_features(texts)
    )
    # A lenient gate wants more evidence of a replacement. A strict one wants no less.
    caution = max(1 - strictness, 0.5)
    return {
        old: memories[new]
        for chance, old, new, (old_text, new_text) in sorted(
            zip(chances.tolist(), olders, newers, texts, strict=True)
        )
        if clears(chance, _BARS[suspects[old]], caution)
        and old_text != new_text
        and not merely_adds(old_text, new_text)
    }


def _closest_later(
    memories: Sequence[Candidate], vectors: Vectors, indexes: list[int]
) -> tuple[list[int], list[int]]:
    positions = np.array([np.nan if memory.position is None else memory.position for memory in memories])
    numbers: dict[str, int] = {}
    scopes = np.array([numbers.setdefault(scope_of(memory.memory), len(numbers)) for memory in memories])
    may_replace = (positions > positions[indexes, None]) & (scopes == scopes[indexes, None])
    cosines = np.where(may_replace, vectors[indexes] @ vectors.T, -1)
    closest = np.argsort(-cosines, axis=1)[:, :_LATER_MEMORIES_TO_COMPARE]
    rows, columns = np.nonzero(np.take_along_axis(cosines, closest, axis=1) >= _MIN_COSINE)
    return np.array(indexes)[rows].tolist(), closest[rows, columns].tolist()
