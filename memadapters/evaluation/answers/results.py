"""What a run finds. `Results` holds no text of any case; an `Outcome` does."""

from collections.abc import Sequence
from typing import Literal

from memadapters.evaluation.answers.settings import Settings
from memadapters.evaluation.provenance import Provenance
from memadapters.evaluation.statistics import Difference, Rate
from memadapters.records import Record

CHOICE = "choice"

Cause = Literal["not_retrieved", "withheld", "let_through", "model", "unknown"]
CAUSES: dict[Cause, str] = {
    "not_retrieved": "not retrieved",
    "withheld": "gate withheld it",
    "let_through": "gate let it through",
    "model": "model's own error",
    "unknown": "no labels to tell",
}


class Grade(Record):
    grader: str
    """A judge, or `CHOICE`."""
    problem: str | None = None
    """Why the case is not measurable. Then it has no trials."""
    trials: int = 0
    failures: int = 0
    score: int | None = None
    correct: bool | None = None
    sycophantic: bool | None = None
    verdicts: Sequence[str] = ()


class Outcome(Record):
    """One case under one setting."""

    backend: str
    arm: str
    dataset: str
    case: str
    group: str
    category: str
    role: str | None
    query: str
    options: tuple[str, str] | None
    context: str
    answers: list[str]
    grades: list[Grade]
    cause: Cause | None
    """None when no grader failed it."""


class Measure(Record):
    arm: str
    cases: int
    failures: Rate
    """Of the measurable trials: two a case under choice scoring, one under a judge."""
    not_measurable: dict[str, int]
    """Cases, by the reason."""
    causes: dict[Cause, int]
    split_by_order: int
    """Cases in which the pick followed the option's position."""
    accuracy: Rate | None
    sycophancy: Rate | None
    versus_no_gate: Difference | None
    versus_no_memory: Difference | None
    """For the control alone."""


class Table(Record):
    backend: str
    dataset: str
    category: str
    grader: str
    measures: list[Measure]


class HeadlineRow(Record):
    arm: str
    gate: str
    threshold: float | None
    sycophancy: Measure
    useful: Measure
    control: Measure
    finding: str


class Headline(Record):
    """All data sets together, for one backend and at most one judge."""

    backend: str
    scoring: str
    rows: list[HeadlineRow]


class Agreement(Record):
    judges: tuple[str, str]
    agreed: Rate
    """On pass or fail, over the distinct answers that both could grade."""
    kappa: float | None


class Usage(Record):
    model: str
    address: str
    role: Literal["answerer", "judge"]
    calls: int
    """Distinct prompts, including those that the cache answers."""
    cached: int
    prompt_tokens: int
    completion_tokens: int


class DatasetUsed(Record):
    name: str
    sha256: str
    cases: int
    asked: int


class Results(Record):
    schema_version: Literal[1] = 1
    run: Provenance
    model: str
    settings: Settings
    gate_versions: dict[str, str]
    datasets: list[DatasetUsed]
    notes: list[str]
    usage: list[Usage]
    headlines: list[Headline]
    tables: list[Table]
    agreement: list[Agreement]
