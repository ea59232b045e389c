"""The schema of results.json. It holds no text of any case, so it is safe to commit."""

from collections.abc import Sequence
from typing import Literal, Self

from memadapters.evaluation.cases import Case, Dataset, digest
from memadapters.evaluation.provenance import Provenance
from memadapters.evaluation.sweep.measures import Measures, Scorer
from memadapters.evaluation.sweep.recommendation import Recommendation, recommend
from memadapters.evaluation.sweep.runner import Trial
from memadapters.evaluation.sweep.settings import Setting
from memadapters.records import Record


class Run(Setting):
    backend: str
    gate_version: str | None
    overall: Measures
    categories: dict[str, Measures]
    actions: str | None
    """A word for each case, with a letter for each memory. None for the points of a curve."""


class DatasetResults(Record):
    name: str
    reader: str
    sha256: str
    notes: list[str]
    recommendation: Recommendation | None
    runs: list[Run]
    cases: dict[str, str]
    """Each case's id, in order, with a hash of what the gate saw of it."""

    @classmethod
    def of(cls, dataset: Dataset, trials: Sequence[Trial], max_missed: float | None) -> Self:
        scorer = Scorer(dataset.cases)
        first = [trial for trial in trials if trial.backend == trials[0].backend]
        return cls(
            name=dataset.name,
            reader=dataset.reader,
            sha256=dataset.sha256,
            notes=dataset.notes,
            recommendation=None
            if max_missed is None
            else recommend(dataset.cases, first, scorer, max_missed),
            runs=[
                Run(
                    **trial.setting.model_dump(),
                    backend=trial.backend,
                    gate_version=trial.gate_version,
                    overall=scorer.measure(trial.outcomes),
                    categories=scorer.by_category(trial.outcomes),
                    actions=None
                    if trial.setting.curve
                    else " ".join(item.actions for item in trial.outcomes),
                )
                for trial in trials
            ],
            cases={case.id: fingerprint(case) for case in dataset.cases},
        )

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(run.backend for run in self.runs))

    def runs_on(self, backend: str) -> list[Run]:
        return [run for run in self.runs if run.backend == backend]


class Results(Provenance):
    schema_version: Literal[1] = 1
    embedder: str
    distractors: int
    datasets: list[DatasetResults]


def fingerprint(case: Case) -> str:
    return digest([case.query, case.history, case.texts])[:12]
