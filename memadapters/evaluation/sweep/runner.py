"""Puts cases through a real store once, and gets the other settings from what it retrieved."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from memadapters.config import Config
from memadapters.embedders.base import Embedder
from memadapters.errors import BackendError
from memadapters.evaluation.cases import Case
from memadapters.evaluation.scratch import ScratchStore
from memadapters.evaluation.sweep.outcomes import Outcome, estimate_tokens
from memadapters.evaluation.sweep.settings import BASELINES, Setting
from memadapters.layer import MemoryLayer
from memadapters.recall.context import render_context
from memadapters.recall.retrieval import _BACKGROUND_ROWS

Track = Callable[[Sequence[Case], str], Iterable[Case]]
"""Shows progress through cases, under a description."""


class Retrieval(NamedTuple):
    candidates: frozenset[str]
    nearest: frozenset[str]
    """What a baseline would have retrieved: the top k for the query as it was typed."""
    latency_ms: float
    """Before the gate."""


class Trial(NamedTuple):
    backend: str
    setting: Setting
    gate_version: str | None
    outcomes: list[Outcome]


class Runner:
    """`embedder` should cache, since every backend and setting asks it for the same texts."""

    def __init__(self, config: Config, cases: Sequence[Case], embedder: Embedder, track: Track) -> None:
        self._config, self._cases, self._embedder, self._track = config, cases, embedder, track
        self._screened: dict[tuple[Setting, str, frozenset[str]], Outcome] = {}
        self._embedding_ms: list[float] = []
        embedder.embed(["warm-up"])
        for case in track(cases, "embedding"):
            start = time.perf_counter()
            embedder.embed([case.query])
            self._embedding_ms.append((time.perf_counter() - start) * 1000)
            embedder.embed(case.texts)

    def run(self, backend: str, settings: Sequence[Setting]) -> list[Trial]:
        """A gate that isn't a baseline may choose its own candidates, so each gets a real recall."""
        real = [setting for setting in settings if setting.gate not in BASELINES and not setting.curve]
        trials: dict[Setting, Trial] = {}
        retrievals: dict[str, list[Retrieval]] = {}
        for setting in real or settings[:1]:
            trials[setting], retrievals[setting.gate] = self._recall(backend, setting)
        first = next(iter(retrievals.values()))
        return [
            trials.get(setting) or self._screen(backend, setting, retrievals.get(setting.gate, first))
            for setting in settings
        ]

    def _recall(self, backend: str, setting: Setting) -> tuple[Trial, list[Retrieval]]:
        outcomes, retrievals = [], []
        with ScratchStore(
            setting.applied_to(self._config), backend=backend, embedder=self._embedder
        ) as store:
            layer, stored, user_id = store.layer, None, ""
            layer.warmup()
            for at, case in enumerate(self._track(self._cases, f"{backend}, {setting.name}")):
                if case.texts != stored:
                    user_id, stored = store.user_id(at), case.texts
                    layer.add_many(stored, user_id=user_id)
                recall = layer.recall(case.query, user_id=user_id, history=case.history)
                found = [decision.memory.text for decision in recall.decisions]
                if not set(found) <= set(case.texts):
                    raise BackendError(
                        f"The {backend} backend returned text that case {case.id} never stored, so its "
                        "labels don't apply. Set the backend to store text as it is given."
                    )
                total_ms = self._embedding_ms[at] + recall.timings_ms["total"]
                outcomes.append(Outcome.of(case.texts, recall, total_ms))
                nearest = self._nearest(layer, user_id, case, found)
                retrievals.append(Retrieval(frozenset(found), nearest, total_ms - recall.timings_ms["gate"]))
            return Trial(backend, setting, layer.gate_version, outcomes), retrievals

    def _nearest(self, layer: MemoryLayer, user_id: str, case: Case, found: list[str]) -> frozenset[str]:
        top_k = self._config.retrieval.top_k
        best = self._ranked(case)[:top_k]
        if set(found[:top_k]) == set(best):
            return frozenset(best)
        # The gate searched with other words, as it does for a follow-up, or the store's search isn't exact.
        return frozenset(hit.memory.text for hit in layer.search(case.query, user_id=user_id, threshold=-1))

    def _ranked(self, case: Case) -> list[str]:
        texts = case.texts
        scores = self._embedder.embed(texts) @ self._embedder.embed([case.query])[0]
        return [texts[at] for at in np.argsort(scores, kind="stable")[::-1]]

    def _screen(self, backend: str, setting: Setting, retrievals: list[Retrieval]) -> Trial:
        outcomes = []
        with MemoryLayer(setting.applied_to(self._config), embedder=self._embedder) as layer:
            cases = self._track(self._cases, f"{backend}, {setting.name}")
            for case, retrieval in zip(cases, retrievals, strict=True):
                candidates = retrieval.nearest if setting.gate in BASELINES else retrieval.candidates
                key = (setting, case.id, candidates)
                if key not in self._screened:
                    self._screened[key] = self._screen_case(layer, setting, case, candidates)
                outcome = self._screened[key]
                outcomes.append(outcome._replace(latency_ms=retrieval.latency_ms + outcome.latency_ms))
            return Trial(backend, setting, layer.gate_version, outcomes)

    def _screen_case(
        self, layer: MemoryLayer, setting: Setting, case: Case, candidates: frozenset[str]
    ) -> Outcome:
        background: set[str] = set()
        if setting.gate not in BASELINES and len(candidates) < len(case.memories):
            background = (
                set(self._ranked(case)[: self._config.retrieval.top_k + _BACKGROUND_ROWS]) - candidates
            )
        # In a real recall the gate also reads the next rows down, where a memory's successor may be.
        # Pinned rows have that same part in `screen`: the gate sees them, and doesn't decide on them.
        items = [
            {"text": text, "pinned": text in background}
            for text in case.texts
            if text in candidates or text in background
        ]
        recall = layer.screen(case.query, items, history=case.history, ordered=True)
        outcome = Outcome.of(case.texts, recall, recall.timings_ms["gate"], explained=not setting.curve)
        if background:
            own = [decision for decision in recall.decisions if not decision.memory.pinned]
            return outcome._replace(tokens=estimate_tokens(render_context(own, None)))
        return outcome
