"""Runs every setting on every backend, for each data set."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from memadapters.config import Config
from memadapters.embedders.base import Embedder
from memadapters.evaluation.cases import Dataset
from memadapters.evaluation.embedding_cache import CachingEmbedder
from memadapters.evaluation.provenance import Provenance
from memadapters.evaluation.scratch import ScratchStore
from memadapters.evaluation.sweep.distractors import with_distractors
from memadapters.evaluation.sweep.results import DatasetResults, Results
from memadapters.evaluation.sweep.runner import Runner, Track, Trial
from memadapters.evaluation.sweep.settings import Setting
from memadapters.registry import registry


class Swept(NamedTuple):
    dataset: Dataset
    trials: list[Trial]
    results: DatasetResults


def run_sweep(
    config: Config,
    datasets: Sequence[Dataset],
    backends: Sequence[str],
    settings: Sequence[Setting],
    *,
    max_missed: float | None = None,
    distractors: int = 0,
    track: Track = lambda cases, _: cases,
    embedder: Embedder | None = None,
) -> tuple[Results, list[Swept]]:
    datasets = [with_distractors(dataset, distractors) for dataset in datasets]
    for setting in settings:
        registry().choose("gate", setting.applied_to(config).gate)
    swept = []
    with closing(CachingEmbedder(config, embedder)) as cache:
        # A missing extra or a server that is down should stop the run now, not minutes in.
        for backend in backends:
            with ScratchStore(settings[0].applied_to(config), backend=backend, embedder=cache) as store:
                store.layer.warmup()
        for dataset in datasets:
            runner = Runner(config, dataset.cases, cache, track)
            trials = [trial for backend in backends for trial in runner.run(backend, settings)]
            swept.append(Swept(dataset, trials, DatasetResults.of(dataset, trials, max_missed)))
    results = Results(
        **Provenance.of(config).model_dump(),
        embedder=cache.model,
        distractors=distractors,
        datasets=[item.results for item in swept],
    )
    return results, swept
