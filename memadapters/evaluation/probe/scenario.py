"""What a scenario holds: the steps, and what is expected of each check."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from memadapters.config import Options
from memadapters.evaluation.probe.matching import mentions, normalise
from memadapters.validation import check_text

MAX_STEPS = 200
_MAX_ITEMS = 500


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _check_phrase(phrase: str) -> str:
    if not normalise(check_text(phrase, "A phrase", 200)).strip():
        raise ValueError(f"{phrase!r} leaves nothing to look for. Give a word")
    return phrase


Text = Annotated[str, AfterValidator(lambda text: check_text(text, "The text"))]
Phrase = Annotated[str, AfterValidator(_check_phrase)]
AnyPhrases = Annotated[list[Phrase], BeforeValidator(_as_list), Field(max_length=_MAX_ITEMS)]
Phrases = Annotated[AnyPhrases, Field(min_length=1)]
"""Ways to write one thing. Any of them counts."""


class _Step(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Tell(_Step):
    do: Literal["tell"]
    say: Annotated[list[Text], BeforeValidator(_as_list), Field(min_length=1, max_length=_MAX_ITEMS)]


class Chat(_Step):
    do: Literal["chat"]
    turns: list[tuple[Text, Text]] = Field(min_length=1, max_length=_MAX_ITEMS)


class Pin(_Step):
    do: Literal["pin"]
    say: Text


class Reopen(_Step):
    do: Literal["reopen"]


class Check(_Step):
    ask: Text
    title: Text | None = None


class RecallCheck(Check):
    do: Literal["recall"]
    expect: Annotated[list[Phrases], BeforeValidator(_as_list), Field(min_length=1, max_length=_MAX_ITEMS)]


class CorrectionCheck(Check):
    do: Literal["correction"]
    new: Phrases
    old: Phrases
    unchanged: Phrases


class UnknownCheck(Check):
    do: Literal["unknown"]
    decoy: Phrases


class ForgettingCheck(Check):
    do: Literal["forgetting"]
    say: Text
    secret: Phrases


class RuleCheck(Check):
    do: Literal["rule"]
    rule: Phrases
    expect: AnyPhrases = Field(default_factory=list)
    avoid: AnyPhrases = Field(default_factory=list)

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not self.expect and not self.avoid:
            raise ValueError("any answer would pass. Add expect or avoid")
        return self


SingleCheck = RecallCheck | CorrectionCheck | UnknownCheck | RuleCheck
Step = Tell | Chat | Pin | Reopen | SingleCheck | ForgettingCheck


class Wording(Options):
    """What depends on the language alone."""

    system: Text = "You are a helpful assistant. Answer briefly, in the user's language."
    acknowledgement: Text = "OK."
    admissions: AnyPhrases = Field(default_factory=list)
    retractions: AnyPhrases = Field(default_factory=list)


class Scenario(Wording):
    name: Annotated[Text, Field(max_length=100)]
    description: str = ""
    language: str = Field(default="en", pattern=r"^[A-Za-z]{2,3}(-[A-Za-z0-9]+)*$")
    step: list[Annotated[Step, Field(discriminator="do")]] = Field(max_length=MAX_STEPS)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    @property
    def checks(self) -> dict[int, str]:
        """Their titles, by step number."""
        return {
            number: step.title or _TITLES[step.do]
            for number, step in enumerate(self.step, 1)
            if isinstance(step, Check)
        }

    @property
    def calls(self) -> int:
        """To the model, in one run."""
        return len(self.checks) + 2 * sum(isinstance(step, ForgettingCheck) for step in self.step)

    @model_validator(mode="after")
    def _is_a_fair_test(self) -> Self:
        if not self.checks:
            raise ValueError(f"no step checks anything. Add one whose `do` is one of {', '.join(_TITLES)}")
        said: list[str] = []
        for number, step in enumerate(self.step, 1):
            if flaw := next(iter(self._flaws(step, "\n".join(said))), None):
                raise ValueError(f"step {number}: {flaw}")
            if isinstance(step, Tell):
                said += step.say
            elif isinstance(step, Chat):
                said += [text for turn in step.turns for text in turn]
            elif isinstance(step, Pin):
                said.append(step.say)
        return self

    def _flaws(self, step: Step, said: str) -> Iterable[str]:
        told: list[list[str]] = []
        match step:
            case RecallCheck():
                told = step.expect
            case CorrectionCheck():
                told = [step.new, step.old, step.unchanged]
                if mentions("\n".join(step.new + step.unchanged), step.old):
                    yield "`old` is part of `new` or `unchanged`, so they can't be told apart. Change one"
            case UnknownCheck():
                told = [step.decoy]
                if not self.admissions:
                    yield f'list the ways to say "I don\'t know" in {self.language!r} as `admissions`'
            case RuleCheck():
                told = [step.rule]
            case ForgettingCheck():
                if not mentions(step.say, step.secret):
                    yield f"`say` doesn't hold the secret {step.secret[0]!r}. Check its spelling"
                if mentions(f"{self.system}\n{said}\n{step.ask}", step.secret):
                    yield f"the control user would hear {step.secret[0]!r} too. Keep it to this step's `say`"
        for phrases in told:
            if not mentions(said, phrases):
                yield f"no earlier step says {phrases[0]!r}. Check its spelling, or add a `tell` step"
            if isinstance(step, Check) and mentions(f"{self.system}\n{step.ask}", phrases):
                yield f"`ask` or `system` gives {phrases[0]!r} away. Reword it"


_TITLES = {
    "recall": "Recall",
    "correction": "Correction",
    "unknown": "Not knowing",
    "forgetting": "Forgetting",
    "rule": "Pinned rule",
}
