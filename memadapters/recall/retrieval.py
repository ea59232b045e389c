"""Finds the candidates for a query: the nearest memories, and on top of them the standing ones."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from memadapters.backends.base import Filter, Row
from memadapters.embedders.base import Vectors, unit_length
from memadapters.gates.base import Candidate
from memadapters.gates.runner import GateRunner
from memadapters.records import detach
from memadapters.scoring import cosines
from memadapters.store.attributes import (
    DECLARED_CONSTRAINT,
    DIGEST,
    PINNED,
    PREDICTED_CONSTRAINT,
    STANDING,
    declared_standing,
)
from memadapters.store.guarded import GuardedBackend, chronological

# A memory's successor may rank below top_k, so the gate also sees this many further rows.
_BACKGROUND_ROWS = 40


class Query(NamedTuple):
    text: str
    vector: Vectors
    resolved_text: str
    resolved_vector: Vectors


class Retrieved(NamedTuple):
    candidates: list[Candidate]
    """Best first."""
    background: list[Candidate]


def retrieve(
    backend: GuardedBackend,
    gate: GateRunner | None,
    user_id: str,
    query: Query,
    *,
    top_k: int,
    max_constraints: int,
    where: Mapping[str, Any],
) -> Retrieved:
    """With no gate, or one that doesn't classify, only pinned rules and declared constraints come on top."""
    classifier = gate if gate and gate.gate.finds_constraints else None
    limit = top_k + (_BACKGROUND_ROWS if classifier else 0)
    nearest = [hit.row for hit in backend.nearest(user_id, query.resolved_vector, limit, Filter(where))]
    is_complete = len(nearest) < limit
    declared, constraints = _standing(
        backend, classifier, user_id, where, nearest if is_complete else None, query, max_constraints
    )
    rows = {row.memory.id: row for row in (*nearest, *declared, *constraints)}
    chosen = {row.memory.id for row in (*nearest[:top_k], *declared, *constraints)}

    oldest_first = sorted(rows.values(), key=chronological)
    vectors = backend.matrix(oldest_first)
    everything = [
        Candidate(detach(row.memory), score, vector, position, row.attributes.get(DIGEST))
        for position, (row, score, vector) in enumerate(
            zip(oldest_first, cosines(vectors, query.vector), unit_length(vectors), strict=True)
        )
    ]
    everything.sort(key=lambda candidate: (candidate.score, candidate.position), reverse=True)
    return Retrieved(
        [candidate for candidate in everything if candidate.memory.id in chosen],
        [candidate for candidate in everything if candidate.memory.id not in chosen],
    )


def _standing(
    backend: GuardedBackend,
    classifier: GateRunner | None,
    user_id: str,
    where: Mapping[str, Any],
    all_rows: list[Row] | None,
    query: Query,
    max_constraints: int,
) -> tuple[list[Row], list[Row]]:
    """Declared and predicted standing rows. `all_rows`, if the user has few, saves asking the backend."""
    always = Filter(where, {STANDING: {PINNED, DECLARED_CONSTRAINT, *([None] if classifier else [])}})
    rows = backend.scan(user_id, always) if all_rows is None else list(filter(always.matches, all_rows))
    declared = [row for row in rows if declared_standing(row.memory) in (PINNED, DECLARED_CONSTRAINT)]
    if classifier is None or not max_constraints:
        return declared, []

    unclassified = [row for row in rows if declared_standing(row.memory) is None]
    answers = classifier.classify_cached(
        [row.memory.text for row in unclassified],
        lambda positions: unit_length(backend.matrix([unclassified[at] for at in positions])),
        backend.embedder,
    )
    constraints = [row for row, is_constraint in zip(unclassified, answers, strict=True) if is_constraint]
    predicted = Filter(where, {STANDING: {PREDICTED_CONSTRAINT}})
    if all_rows is None:
        hits = backend.nearest(user_id, query.resolved_vector, max_constraints, predicted)
        constraints += [hit.row for hit in hits]
    else:
        constraints += filter(predicted.matches, all_rows)
    if len(constraints) > max_constraints:
        constraints = [hit.row for hit in backend.rank(constraints, query.resolved_vector)[:max_constraints]]
    return declared, constraints
