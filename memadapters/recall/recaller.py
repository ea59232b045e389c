"""Checks a recall's options, fills them in from the config, and runs it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from memadapters import validation as check
from memadapters.backends.base import Filter
from memadapters.config import Config
from memadapters.embedders.base import Embedder
from memadapters.gates.runner import GateRunner
from memadapters.messages import Turn
from memadapters.recall.budget import Budget
from memadapters.recall.pipeline import FindCandidates, recall_without_query, run_recall
from memadapters.recall.retrieval import Query, Retrieved, retrieve, retrieve_rules
from memadapters.recall.screening import as_candidates, read_items
from memadapters.recall.tokens import TokenCounter
from memadapters.records import Hit, Recall, detach
from memadapters.store.guarded import GuardedBackend


class Recaller:
    def __init__(
        self,
        config: Config,
        gate: GateRunner,
        count: TokenCounter,
        *,
        threshold: float | None = None,
        top_k: int | None = None,
        where: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
    ) -> None:
        retrieval = config.retrieval
        self._gate = gate
        self._max_constraints = retrieval.max_constraints
        self._threshold = retrieval.threshold if threshold is None else check.check_threshold(threshold)
        self._top_k = retrieval.top_k if top_k is None else check.check_count(top_k, "top_k")
        self._where = check.check_where(where)
        self._budget = Budget(
            count,
            config.context.max_tokens if max_tokens is None else check.check_count(max_tokens, "max_tokens"),
        )

    def recall(
        self,
        backend: GuardedBackend,
        user_id: str,
        query: str,
        history: Sequence[Turn],
        room: int | None = None,
    ) -> Recall:
        budget = self._budget._replace(room=room)
        if not query:
            return recall_without_query(retrieve_rules(backend, user_id, self._where), budget)

        def find(asked: Query, gate: GateRunner | None) -> Retrieved:
            return retrieve(
                backend,
                gate,
                user_id,
                asked,
                top_k=self._top_k,
                max_constraints=self._max_constraints,
                where=self._where,
            )

        return self._run(query, history, backend.embedder, find, budget)

    def screen(
        self,
        embedder: Embedder,
        memories: Iterable[Any] | Mapping[str, Any],
        query: str,
        history: Sequence[Turn],
        ordered: bool,
    ) -> Recall:
        items = read_items(memories)
        # Shadow mode asks twice.
        vectors = functools.cache(lambda: embedder.embed([memory.text for memory, _ in items]))

        def find(asked: Query, _: GateRunner | None) -> Retrieved:
            return Retrieved(as_candidates(items, vectors(), asked.vector, ordered=ordered), [])

        return self._run(query, history, embedder, find, self._budget)

    def search(self, backend: GuardedBackend, user_id: str, query: str) -> list[Hit]:
        vector = backend.embedder.embed([query])[0]
        hits = backend.nearest(user_id, vector, self._top_k, Filter(self._where), query=query)
        return [
            Hit(memory=detach(row.memory), score=score)
            for row, score in hits
            if self._threshold is None or score >= self._threshold
        ]

    def _run(
        self, query: str, history: Sequence[Turn], embedder: Embedder, find: FindCandidates, budget: Budget
    ) -> Recall:
        return run_recall(
            query,
            history,
            embedder=embedder,
            gate=self._gate,
            find=find,
            threshold=self._threshold,
            budget=budget,
        )
