"""Finds the candidates for a query: the nearest memories, and on top of them the standing ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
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
    FEEDBACK,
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
    verdicts: Sequence[Row] = ()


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
    nearest = _nearest(backend, user_id, query, limit, Filter(where))
    all_rows = nearest if len(nearest) < limit else None
    standing = _declared(backend, user_id, where, all_rows, with_unclassified=classifier is not None)
    on_top = [*standing[PINNED], *standing[DECLARED_CONSTRAINT]]
    if classifier and max_constraints:
        on_top += _predicted(
            backend, classifier, user_id, where, all_rows, standing[None], query, max_constraints
        )
    if all_rows is None and sum(not row.memory.pinned for row in nearest) < top_k:
        limit += len(standing[PINNED])
        nearest = _nearest(backend, user_id, query, limit, Filter(where))
    nearest = [row for row in nearest if not row.memory.pinned]
    rows = {row.memory.id: row for row in (*nearest, *on_top)}
    chosen = {row.memory.id for row in (*nearest[:top_k], *on_top)}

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
        standing[FEEDBACK],
    )


def retrieve_rules(backend: GuardedBackend, user_id: str, where: Mapping[str, Any]) -> Retrieved:
    """What needs no query: pinned rules, which score 0, and verdicts."""
    standing = _declared(backend, user_id, where, None, with_unclassified=False)
    pinned = sorted(standing[PINNED], key=chronological)
    candidates = [
        Candidate(detach(row.memory), 0.0, vector, position)
        for position, (row, vector) in enumerate(zip(pinned, backend.matrix(pinned), strict=True))
    ]
    return Retrieved(candidates, [], standing[FEEDBACK])


def _nearest(backend: GuardedBackend, user_id: str, query: Query, limit: int, where: Filter) -> list[Row]:
    hits = backend.nearest(user_id, query.resolved_vector, limit, where, query=query.resolved_text)
    return [hit.row for hit in hits]


def _declared(
    backend: GuardedBackend,
    user_id: str,
    where: Mapping[str, Any],
    all_rows: list[Row] | None,
    *,
    with_unclassified: bool,
) -> defaultdict[str | None, list[Row]]:
    """Rows by their declared standing. `all_rows`, if the user has few, saves asking the backend."""
    values = {PINNED, DECLARED_CONSTRAINT, FEEDBACK, *([None] if with_unclassified else [])}
    wanted = Filter(where, {STANDING: values})
    groups = defaultdict(list)
    for row in backend.scan(user_id, wanted) if all_rows is None else filter(wanted.matches, all_rows):
        groups[declared_standing(row.memory)].append(row)
    return groups


def _predicted(
    backend: GuardedBackend,
    classifier: GateRunner,
    user_id: str,
    where: Mapping[str, Any],
    all_rows: list[Row] | None,
    unclassified: list[Row],
    query: Query,
    max_constraints: int,
) -> list[Row]:
    """The nearest of the rows that the gate takes for constraints."""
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
    return constraints
