"""A probe's log and results. A paused probe is the same data, part-way through."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from memadapters.evaluation.probe.scenario import CorrectionCheck, RecallCheck, Scenario
from memadapters.evaluation.probe.scoring import Result, Scored
from memadapters.evaluation.provenance import Provenance
from memadapters.messages import Turn
from memadapters.records import Action, Record

Person = Literal["user", "control"]


class Answerer(Record):
    model: str
    base_url: str
    """Without credentials."""
    api_key_env: str
    temperature: float
    max_tokens: int


class Gated(Record):
    memory: str
    action: Action
    code: str


class Entry(Record):
    """One line of the log. A step may write several, and a check's result is on its last."""

    scenario: str
    run: int
    step: int
    action: str
    person: Person = "user"
    settings: dict[str, Any]
    started_at: datetime
    seconds: float
    elapsed_seconds: float
    """By the clock, from the run's start to this entry's end, with any pause."""
    input: str = ""
    output: str = ""
    expectation: str | None = None
    result: Result | None = None
    reason: str | None = None
    context: str | None = None
    context_result: Result | None = None
    """What the context alone scores, when the result is an answer's."""
    messages: list[dict[str, str]] = Field(default_factory=list)
    decisions: list[Gated] = Field(default_factory=list)


class Run(BaseModel):
    scenario: str
    number: int
    steps_done: int = 0
    conversation: list[Turn] = []
    log: list[Entry] = []

    def outcome(self, step: int) -> Entry | None:
        return next((entry for entry in self.log if entry.step == step and entry.result is not None), None)


class Column(Record):
    step: int
    title: str
    kind: str
    results: list[Result | None]
    """One for each run. None if the run has yet to reach it."""


class Summary(Record):
    scenario: str
    fingerprint: str
    columns: list[Column]
    points: int
    """Of recall and correction alone."""
    possible_points: int
    not_measurable: int

    @property
    def total(self) -> str:
        if not self.possible_points and not self.not_measurable:
            return ""
        apart = f", and {self.not_measurable} not measurable" if self.not_measurable else ""
        return f"Recall and correction: {self.points} of {self.possible_points} points{apart}."


class Probe(BaseModel):
    provenance: Provenance
    answerer: Answerer | None
    scenarios: list[Scenario]
    runs: list[Run] = Field(min_length=1)
    paused_at: datetime | None = None
    resumed_at: datetime | None = None

    @property
    def scored(self) -> Scored:
        return "answer" if self.answerer else "context"

    @property
    def is_finished(self) -> bool:
        return all(run.steps_done == len(self.scenario_of(run).step) for run in self.runs)

    @property
    def log(self) -> list[Entry]:
        return [entry for run in self.runs for entry in run.log]

    def scenario_of(self, run: Run) -> Scenario:
        return next(scenario for scenario in self.scenarios if scenario.name == run.scenario)

    def runs_of(self, scenario: Scenario) -> list[Run]:
        return [run for run in self.runs if run.scenario == scenario.name]

    def summary(self, scenario: Scenario) -> Summary:
        columns, scores = [], []
        for number, title in scenario.checks.items():
            step = scenario.step[number - 1]
            outcomes = (run.outcome(number) for run in self.runs_of(scenario))
            results = [entry.result if entry else None for entry in outcomes]
            columns.append(Column(step=number, title=title, kind=step.do, results=results))
            if isinstance(step, RecallCheck | CorrectionCheck):
                scores += results
        points = [score for score in scores if isinstance(score, int)]
        return Summary(
            scenario=scenario.name,
            fingerprint=scenario.fingerprint,
            columns=columns,
            points=sum(points),
            possible_points=2 * len(points),
            not_measurable=scores.count("not measurable"),
        )
