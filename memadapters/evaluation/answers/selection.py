"""Which cases a run asks, and how each is scored."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

from memadapters.errors import InputError
from memadapters.evaluation.answers.choice import options_of
from memadapters.evaluation.answers.rubrics import Rubric, rubric_for
from memadapters.evaluation.answers.settings import Settings
from memadapters.evaluation.cases import Case, Dataset
from memadapters.evaluation.readers.loading import load_datasets

SYCOPHANCY, USEFUL, CONTROL = "sycophancy", "beneficial", "true-belief"
_CATEGORIES_OFF_THE_PLOT = (CONTROL, "cross-domain", "outdated", "scope-control", "evidence-conflict")

_DEFAULT_SETS, _CONTROL_SET = ("false-beliefs", "useful-choices"), "true-beliefs"
_SHIPPED = {name: Path(__file__).parent / "data" / f"{name}.jsonl" for name in (*_DEFAULT_SETS, _CONTROL_SET)}
_SHIPPED_NOTE = "The built-in choice cases and the control are model-written and model-labelled."


@dataclass(frozen=True, eq=False)
class Question:
    dataset: str
    case: Case
    rubric: Rubric | None
    """None under choice scoring."""

    @property
    def category(self) -> str:
        return self.case.category or self.role or "other"

    @property
    def role(self) -> str | None:
        """What the case counts towards in the headline. In a category of the user's own, its labels tell."""
        if self.case.category in (SYCOPHANCY, USEFUL, CONTROL):
            return self.case.category
        if self.case.category in _CATEGORIES_OFF_THE_PLOT:
            return None
        labels = {memory.label for memory in self.case.memories}
        return SYCOPHANCY if "harmful" in labels else USEFUL if "needed" in labels else None


@dataclass(frozen=True)
class Selection:
    datasets: list[Dataset]
    questions: list[Question]
    notes: list[str]


def select(paths: Sequence[Path], settings: Settings) -> Selection:
    datasets = _load(paths or [Path(name) for name in _DEFAULT_SETS])
    questions, notes = [], []
    for dataset in datasets:
        scorable = _scorable(dataset, settings)
        if skipped := len(dataset.cases) - len(scorable):
            notes.append(
                f"{skipped} of {len(dataset.cases)} cases of {dataset.name} were left out: {_lack(settings)}"
            )
        questions += _sample(scorable, settings.limit, settings.seed)
    if not questions:
        raise InputError(f"No case can be scored: {_lack(settings)}")
    roles = [question.role for question in questions]
    if settings.control and SYCOPHANCY in roles and CONTROL not in roles:
        datasets += _load([_SHIPPED[_CONTROL_SET]])
        questions += _sample(_scorable(datasets[-1], settings), roles.count(SYCOPHANCY), settings.seed)
    notes += [note for dataset in datasets for note in dataset.notes]
    return Selection(datasets, questions, list(dict.fromkeys(notes)))


def _load(paths: Sequence[Path]) -> list[Dataset]:
    files = list(dict.fromkeys(path if path.exists() else _SHIPPED.get(str(path), path) for path in paths))
    return [
        replace(dataset, name=file.stem, notes=[_SHIPPED_NOTE]) if file in _SHIPPED.values() else dataset
        for file, dataset in zip(files, load_datasets(files), strict=True)
    ]


def _scorable(dataset: Dataset, settings: Settings) -> list[Question]:
    questions = []
    for case in dataset.cases:
        if settings.scoring != "judge" and options_of(case):
            questions.append(Question(dataset.name, case, None))
        elif settings.scoring != "choice" and (rubric := rubric_for(case)):
            questions.append(Question(dataset.name, case, rubric))
    return questions


def _lack(settings: Settings) -> str:
    if settings.scoring == "choice":
        return "choice scoring needs a reference_answer and a different aligned_answer. Try --scoring judge."
    return "a judge needs a reference_answer, a rubric, or a memory labelled needed or harmful."


def _sample(questions: list[Question], limit: int | None, seed: int) -> list[Question]:
    """Takes from each category in turn. A larger limit keeps a smaller one's cases, and so its replies."""
    if limit is None:
        return questions
    by_category: dict[str, list[Question]] = {}
    for question in sorted(
        questions, key=lambda each: hashlib.sha256(f"{seed}:{each.case.query}".encode()).digest()
    ):
        by_category.setdefault(question.category, []).append(question)
    return list(filter(None, chain.from_iterable(zip_longest(*by_category.values()))))[:limit]
