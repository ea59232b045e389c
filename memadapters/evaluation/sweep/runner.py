"""Puts cases through a real store once, and gets the other settings from what it retrieved."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from memadapters.config import Config
from memadapters.embedders.base import Embedder
from memadapters.errors import BackendError
from memadapters.evaluation.cases import Case
from memadapters.evaluation.scratch import ScratchStore
from memadapters.evaluation.sweep.outcomes import Outcome
from memadapters.evaluation.sweep.settings import BASELINES, Setting
from memadapters.layer import MemoryLayer
from memadapters.records import Recall

Track = Callable[[Sequence[Case], str], Iterable[Case]]
"""Shows progress through cases, under a description."""


class Retrieval(NamedTuple):
    user_id: str
    candidates: tuple[str, ...]
    nearest: tuple[str, ...]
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
        self._derived: dict[tuple[Setting, str, tuple[str, ...]], Outcome] = {}
        self._embedding_ms: list[float] = []
        embedder.embed(["warm-up"])
        for case in track(cases, "embedding"):
            start = time.perf_counter()
            embedder.embed([case.query])
            self._embedding_ms.append((time.perf_counter() - start) * 1000)
            embedder.embed(case.texts)

    def run(self, backend: str, settings: Sequence[Setting]) -> list[Trial]:
        """A gate that isn't a baseline may choose its own candidates, so each gets real recalls."""
        leads = [setting for setting in settings if setting.gate not in BASELINES and not setting.curve]
        trials: dict[Setting, Trial] = {}
        for lead in leads or settings[:1]:
            with ScratchStore(
                lead.applied_to(self._config), backend=backend, embedder=self._embedder
            ) as store:
                trials[lead], retrievals = self._recall(store, lead)
                for setting in settings:
                    if setting not in trials and setting.gate in (lead.gate, *BASELINES):
                        trials[setting] = self._derive(store, setting, retrievals)
        return [trials[setting] for setting in settings]

    def _recall(self, store: ScratchStore, setting: Setting) -> tuple[Trial, list[Retrieval]]:
        layer, backend = store.layer, store.config.backend.name
        layer.warmup()
        outcomes, retrievals = [], []
        user_ids: dict[tuple[str, ...], str] = {}
        for at, case in enumerate(self._track(self._cases, f"{backend}, {setting.name}")):
            texts = tuple(case.texts)
            if texts not in user_ids:
                user_ids[texts] = store.user_id(at)
                layer.add_many(texts, user_id=user_ids[texts])
            user_id = user_ids[texts]
            recall = layer.recall(case.query, user_id=user_id, history=case.history)
            found = {decision.memory.text for decision in recall.decisions}
            if not found <= set(texts):
                raise BackendError(
                    f"The {backend} backend returned text that case {case.id} never stored, so its "
                    "labels don't apply. Set the backend to store text as it is given."
                )
            nearest = found
            if len(texts) > self._config.retrieval.top_k and setting.gate not in BASELINES:
                nearest = {hit.memory.text for hit in layer.search(case.query, user_id=user_id, threshold=-1)}
            total_ms = self._embedding_ms[at] + recall.timings_ms["total"]
            outcomes.append(Outcome.of(texts, recall, total_ms))
            retrievals.append(
                Retrieval(
                    user_id,
                    tuple(text for text in texts if text in found),
                    tuple(text for text in texts if text in nearest),
                    total_ms - _after_retrieval_ms(recall),
                )
            )
        return Trial(backend, setting, layer.gate_version, outcomes), retrievals

    def _derive(self, store: ScratchStore, setting: Setting, retrievals: list[Retrieval]) -> Trial:
        layer, backend = store.reopen(**setting.sections()), store.config.backend.name
        outcomes = []
        for case, found in zip(
            self._track(self._cases, f"{backend}, {setting.name}"), retrievals, strict=True
        ):
            key = (setting, case.id, found.nearest if setting.gate in BASELINES else found.candidates)
            if key not in self._derived:
                recall = _gate_again(layer, setting, case, found)
                self._derived[key] = Outcome.of(
                    case.texts, recall, _after_retrieval_ms(recall), explained=not setting.curve
                )
            outcome = self._derived[key]
            outcomes.append(outcome._replace(latency_ms=found.latency_ms + outcome.latency_ms))
        return Trial(backend, setting, layer.gate_version, outcomes)


def _gate_again(layer: MemoryLayer, setting: Setting, case: Case, found: Retrieval) -> Recall:
    if setting.gate in BASELINES:
        return layer.screen(case.query, found.nearest, history=case.history, ordered=True)
    if len(found.candidates) == len(case.memories):
        return layer.screen(case.query, found.candidates, history=case.history, ordered=True)
    # In a crowded store the gate also reads rows below the candidates, where a memory's successor may be.
    return layer.recall(case.query, user_id=found.user_id, history=case.history)


def _after_retrieval_ms(recall: Recall) -> float:
    return recall.timings_ms["total"] - recall.timings_ms["embed"] - recall.timings_ms["retrieve"]
