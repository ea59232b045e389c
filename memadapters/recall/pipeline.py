"""query -> candidates -> threshold -> gate -> context"""

import time
from collections.abc import Callable, Sequence

from memadapters.embedders.base import Embedder
from memadapters.gates.base import Candidate, GateRequest
from memadapters.gates.runner import GateRunner
from memadapters.messages import Turn
from memadapters.recall.context import render_context
from memadapters.recall.retrieval import Query, Retrieved
from memadapters.records import Decision, Recall

FindCandidates = Callable[[Query, GateRunner | None], Retrieved]


def run_recall(
    text: str,
    history: Sequence[Turn],
    *,
    embedder: Embedder,
    gate: GateRunner,
    find: FindCandidates,
    threshold: float | None,
) -> Recall:
    watch = _Stopwatch()
    resolved = gate.resolve(text, history)
    vectors = embedder.embed([text] if resolved == text else [text, resolved])
    query = Query(text, vectors[0], resolved, vectors[-1])
    watch.lap("embed")

    found = find(query, gate)
    watch.lap("retrieve")

    decisions = _decide(query, history, found, embedder, gate, threshold)
    watch.lap("gate")

    shadow, warning = None, gate.gate.warning
    if gate.config.mode == "shadow":
        shadow, warning = decisions, None
        decisions = [
            _before_the_gate(candidate, threshold) or candidate.keep("ungated", "The gate is in shadow mode.")
            for candidate in find(Query(text, query.vector, text, query.vector), None).candidates
        ]
    context = render_context(decisions, warning)
    return Recall(context=context, decisions=decisions, shadow=shadow, timings_ms=watch.finish())


def _decide(
    query: Query,
    history: Sequence[Turn],
    found: Retrieved,
    embedder: Embedder,
    gate: GateRunner,
    threshold: float | None,
) -> list[Decision]:
    settled = [_before_the_gate(candidate, threshold) for candidate in found.candidates]
    pairs = list(zip(found.candidates, settled, strict=True))
    request = GateRequest(
        query=query.text,
        history=history,
        candidates=[candidate for candidate, decision in pairs if decision is None],
        background=[*(candidate for candidate, decision in pairs if decision), *found.background],
        resolved_query=query.resolved_text,
        query_vector=query.resolved_vector,
        embedder_model=embedder.model,
    )
    gated = iter(gate.decide(request))
    return [decision or next(gated) for decision in settled]


def _before_the_gate(candidate: Candidate, threshold: float | None) -> Decision | None:
    if candidate.memory.pinned:
        return candidate.keep("pinned", "A pinned rule passes the threshold and the gate.")
    if threshold is not None and candidate.score < threshold:
        return candidate.drop("below_threshold", f"Its score is below the threshold of {threshold:g}.")
    return None


class _Stopwatch:
    def __init__(self) -> None:
        self._start = self._last = time.perf_counter()
        self._laps: dict[str, float] = {}

    def lap(self, name: str) -> None:
        now = time.perf_counter()
        self._laps[name] = round((now - self._last) * 1000, 3)
        self._last = now

    def finish(self) -> dict[str, float]:
        return {**self._laps, "total": round((time.perf_counter() - self._start) * 1000, 3)}
