"""query -> candidates -> threshold -> gate -> budget -> context"""

import time
from collections.abc import Callable, Sequence

from memadapters.embedders.base import Embedder
from memadapters.gates.base import Candidate, GateRequest
from memadapters.gates.runner import GateRunner
from memadapters.messages import Turn
from memadapters.recall.budget import Budget, fit
from memadapters.recall.feedback import rules_from
from memadapters.recall.retrieval import Query, Retrieved
from memadapters.records import Decision, Recall
from memadapters.validation import MAX_QUERY_CHARACTERS

MAX_RULES = 20

FindCandidates = Callable[[Query, GateRunner | None], Retrieved]


def run_recall(
    text: str,
    history: Sequence[Turn],
    *,
    embedder: Embedder,
    gate: GateRunner,
    find: FindCandidates,
    threshold: float | None,
    budget: Budget,
) -> Recall:
    watch = _Stopwatch()
    history = [Turn(turn.role, embeddable(turn.content)) for turn in history]
    resolved = gate.resolve(text, history)
    vectors = embedder.embed([text] if resolved == text else [text, resolved])
    query = Query(text, vectors[0], resolved, vectors[-1])
    watch.lap("embed")

    found = find(query, gate)
    watch.lap("retrieve")

    decisions = _decide(query, history, found, embedder, gate, threshold)
    watch.lap("gate")

    if gate.config.mode != "shadow":
        return _deliver(found, decisions, gate.gate.warning, budget, watch)
    ungated = [
        _before_the_gate(candidate, threshold) or candidate.keep("ungated", "The gate is in shadow mode.")
        for candidate in find(Query(text, query.vector, text, query.vector), None).candidates
    ]
    watch.lap("shadow")
    return _deliver(found, ungated, None, budget, watch, shadow=decisions)


def recall_without_query(found: Retrieved, budget: Budget) -> Recall:
    """For a request with no text to judge memories by, which still gets the rules."""
    decisions = [_keep_pinned(candidate) for candidate in found.candidates]
    return _deliver(found, decisions, None, budget, _Stopwatch())


def embeddable(text: str) -> str:
    """Whatever a person pastes into a chat must not fail the request."""
    return text[-MAX_QUERY_CHARACTERS:].replace("\0", " ").encode(errors="replace").decode()


def _deliver(
    found: Retrieved,
    decisions: list[Decision],
    warning: str | None,
    budget: Budget,
    watch: "_Stopwatch",
    shadow: list[Decision] | None = None,
) -> Recall:
    rules = rules_from(found.verdicts)
    fitted = fit(decisions, rules[:MAX_RULES], warning, budget)
    delivered = {rule.category for rule in fitted.rules}
    watch.lap("context")
    return Recall(
        context=fitted.context,
        tokens=fitted.tokens,
        decisions=fitted.decisions,
        rules=fitted.rules,
        dropped_rules=[rule for rule in rules if rule.category not in delivered],
        shadow=shadow,
        timings_ms=watch.finish(),
    )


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
        return _keep_pinned(candidate)
    if threshold is not None and candidate.score < threshold:
        return candidate.drop("below_threshold", f"Its score is below the threshold of {threshold:g}.")
    return None


def _keep_pinned(candidate: Candidate) -> Decision:
    return candidate.keep("pinned", "A pinned rule passes the threshold and the gate.")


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
