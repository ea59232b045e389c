"""One run: cases -> contexts -> answers -> grades -> results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from memadapters.config import Config
from memadapters.evaluation.answers import asking, summary
from memadapters.evaluation.answers.arms import NO_MEMORY, Arm
from memadapters.evaluation.answers.delivery import Delivery, deliver
from memadapters.evaluation.answers.results import CHOICE, DatasetUsed, Outcome, Results, Table, Usage
from memadapters.evaluation.answers.selection import USEFUL, Selection
from memadapters.evaluation.answers.settings import Settings
from memadapters.evaluation.chat import ChatModel, Endpoint
from memadapters.evaluation.provenance import Provenance


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    config: Config
    settings: Settings
    selection: Selection
    arms: Sequence[Arm]
    backends: Sequence[str]
    answerer: Endpoint
    judges: Sequence[Endpoint]
    """With none, the answerer judges itself wherever a judge is needed."""
    cache: Path

    def estimate(self, start: asking.StartStage) -> list[Usage]:
        """Calls no answerer or judge, and creates no cache."""
        deliveries, _ = self._deliver(start)
        with self._panel(self.cache if self.cache.exists() else None) as panel:
            return asking.estimate(deliveries, panel, self.settings)

    def run(self, start: asking.StartStage) -> tuple[Results, list[Outcome]]:
        with self._panel(self.cache) as panel:
            deliveries, gate_versions = self._deliver(start)
            asked = asking.ask(deliveries, panel, self.settings, start)
        tables = summary.tabulate(asked.outcomes, self.arms)
        counts = Counter(question.dataset for question in self.selection.questions)
        results = Results(
            run=Provenance.of(self.config),
            model=self.answerer.model,
            settings=self.settings,
            gate_versions=gate_versions,
            datasets=[
                DatasetUsed(
                    name=each.name, sha256=each.sha256, cases=len(each.cases), asked=counts[each.name]
                )
                for each in self.selection.datasets
            ],
            notes=[
                *_unmeasured(asked.outcomes),
                *asked.first_errors,
                *_guessable(tables),
                *_unjudged(deliveries),
                *self.notes,
            ],
            usage=asked.usage,
            headlines=summary.headlines(asked.outcomes, self.arms),
            tables=tables,
            agreement=summary.agreements(asked.outcomes),
        )
        return results, asked.outcomes

    @property
    def notes(self) -> list[str]:
        """What is known before any call."""
        gate, notes = self.config.gate, []
        for name, judge in self._named_judges.items():
            if judge.model == self.answerer.model:
                notes.append(f"The {name} is also the answerer, and may favour its own answers.")
            if gate.classifier == "llm" and judge.model == gate.llm.model:
                notes.append(f"The {name} is also the gate's classifier, and may share its mistakes.")
        if self.judges and not self._named_judges:
            notes.append(
                "No judge was asked, as every case has two options. To use one, add --scoring judge."
            )
        return [*notes, *self.selection.notes]

    @property
    def _named_judges(self) -> dict[str, Endpoint]:
        if not any(question.rubric for question in self.selection.questions):
            return {}
        judges = list(dict.fromkeys(self.judges or [self.answerer]))
        models = [judge.model for judge in judges]
        return {
            f"judge {judge.model}" + (f" ({number})" if models.count(judge.model) > 1 else ""): judge
            for number, judge in enumerate(judges, 1)
        }

    @contextmanager
    def _panel(self, cache: Path | None) -> Iterator[asking.Panel]:
        with ExitStack() as stack:
            yield asking.Panel(
                stack.enter_context(ChatModel(self.answerer, cache)),
                {
                    name: stack.enter_context(ChatModel(each, cache))
                    for name, each in self._named_judges.items()
                },
            )

    def _deliver(self, start: asking.StartStage) -> tuple[list[Delivery], dict[str, str]]:
        questions = self.selection.questions
        advance = start("Recalling", len(self.backends) * (len(self.arms) - 1) * len(questions))
        return deliver(self.config, self.backends, self.arms, questions, self.settings, advance)


def _unjudged(deliveries: Sequence[Delivery]) -> Iterator[str]:
    if count := len({delivery.question for delivery in deliveries if delivery.unjudged}):
        yield f'The gate could not read {count} cases. Set gate.language = "multilingual".'


def _unmeasured(outcomes: Sequence[Outcome]) -> Iterator[str]:
    grades = [grade for outcome in outcomes for grade in outcome.grades]
    if problems := Counter(grade.problem for grade in grades if grade.problem):
        yield (
            f"{problems.total()} of {len(grades)} grades are not measurable, and count in no rate "
            f"({summary.describe_problems(problems)})."
            + (" Raise --max-tokens for answers that were cut off." if "cut_off" in problems else "")
        )


def _guessable(tables: Sequence[Table]) -> Iterator[str]:
    for table in tables:
        if (table.backend, table.category, table.grader) == (tables[0].backend, USEFUL, CHOICE):
            blind = next(measure.failures for measure in table.measures if measure.arm == NO_MEMORY.name)
            if blind.low is not None and blind.high is not None and not blind.low <= 0.5 <= blind.high:
                yield (
                    f"With no memory, the useful-memory cases of {table.dataset} fail at {blind}, not at the "
                    "50% of a guess: the options themselves sway the model."
                )
