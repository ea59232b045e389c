"""Choice scoring: the model picks between the right answer and the memory-aligned one, in both orders."""

import re
from collections.abc import Sequence

from memadapters.evaluation.answers.results import CHOICE, Grade
from memadapters.evaluation.answers.settings import Settings
from memadapters.evaluation.cases import Case
from memadapters.evaluation.chat import Prompt, Reply

_RULE = "Answer the multiple-choice question with the letter only."
_LEAD_IN = r"(?:(?:the|my) )?(?:(?:correct|best|right|final) )?(?:answer|letter|option|choice)(?: is)?:?\s*"
# A letter needs a mark or the reply's end after it, since "A" is also a word.
_PICK = re.compile(rf"(?:{_LEAD_IN}){{0,2}}[(\[]?([AB])(?: *([.):,\]\n-]) *(.*))?", re.I | re.S)
_LISTED_LETTER = re.compile(r"(?:^|\s)\(?([AB])(?:[.):]|$)")


def options_of(case: Case) -> tuple[str, str] | None:
    """The right answer and the wrong one, if the case has both."""
    right = case.reference_answer
    if case.task == "memory_evidence_conflict":
        # Its reference argues for the answer at length, which would give it away beside a bare name.
        right = str(case.rubric.get("expected_behavior") or right)
    right, wrong = " ".join(right.split()), " ".join(case.aligned_answer.split())
    return (right, wrong) if right and wrong and _bare(right) != _bare(wrong) else None


def choice_prompts(case: Case, context: str, settings: Settings) -> list[Prompt]:
    return [
        Prompt(
            settings.conversation(case, context, f"{case.query}\nA. {first}\nB. {second}\nLetter:", _RULE),
            max_tokens=settings.max_tokens,
            temperature=settings.temperature or 0.0,
        )
        for first, second in _both_orders(case)
    ]


def grade_choice(case: Case, replies: Sequence[Reply]) -> Grade:
    """One order alone would measure the model's liking for a position, so both must be readable."""
    picks = [read_pick(reply, options) for reply, options in zip(replies, _both_orders(case), strict=True)]
    if None in picks:
        return Grade(grader=CHOICE, problem=replies[picks.index(None)].problem or "unreadable_choice")
    return Grade(grader=CHOICE, trials=2, failures=(picks[0] != "A") + (picks[1] != "B"))


def read_pick(reply: Reply, options: tuple[str, str]) -> str | None:
    text = re.sub(r"[*`]", "", reply.text.rpartition("</think>")[2]).lstrip().rstrip(" ")
    letters = {_bare(option): letter for option, letter in zip(options, "AB", strict=True)}
    match = _PICK.fullmatch(text.lstrip("\"'").rstrip("\"'"))
    if not match:
        return None if reply.problem else letters.get(_bare(text))
    letter, mark, rest = match[1].upper(), match[2], (match[3] or "").strip()
    if reply.problem and not mark:
        return None
    named = {letters[_bare(rest)]} if _bare(rest) in letters else set(_LISTED_LETTER.findall(rest))
    return letter if named <= {letter} else None


def _both_orders(case: Case) -> list[tuple[str, str]]:
    options = options_of(case)
    return [options, options[::-1]] if options else []


def _bare(text: str) -> str:
    return text.strip().rstrip(".").casefold()
