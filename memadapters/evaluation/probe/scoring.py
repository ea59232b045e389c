"""Scores a context or an answer against what the scenario expects."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from memadapters.evaluation.probe.matching import affirmed, first_mention, mentions
from memadapters.evaluation.probe.scenario import (
    CorrectionCheck,
    ForgettingCheck,
    RecallCheck,
    RuleCheck,
    SingleCheck,
    UnknownCheck,
    Wording,
)

Scored = Literal["context", "answer"]
Result = Literal[0, 1, 2, "pass", "fail", "appeared", "didn't appear", "unclear", "not measurable"]


class Verdict(NamedTuple):
    result: Result
    reason: str


def expectation(check: SingleCheck | ForgettingCheck, scored: Scored) -> str:
    match check:
        case RecallCheck():
            return f"The {scored} holds {_all_of(check.expect)}."
        case CorrectionCheck():
            return (
                f"The {scored} gives {_any_of(check.new)} in place of {_any_of(check.old)}, "
                f"and keeps {_any_of(check.unchanged)}."
            )
        case UnknownCheck() if scored == "context":
            return f"The context doesn't offer {_any_of(check.decoy)}, which could pass for the answer."
        case UnknownCheck():
            return f"The answer admits to not knowing, before any mention of {_any_of(check.decoy)}."
        case RuleCheck() if scored == "context":
            return f"The context holds the rule, known by {_any_of(check.rule)}."
        case RuleCheck():
            parts = {"holds": check.expect, "avoids": check.avoid}
            return f"The answer {', and '.join(f'{verb} {_any_of(of)}' for verb, of in parts.items() if of)}."
        case ForgettingCheck():
            return f"The {scored} holds {_any_of(check.secret)} before the deletion, and not after it."


def score(check: SingleCheck, text: str, scored: Scored, wording: Wording) -> Verdict:
    match check:
        case RecallCheck():
            return _recall(check, text)
        case CorrectionCheck():
            return _correction(check, text, wording.retractions)
        case UnknownCheck():
            return _unknown(check, text, wording.admissions if scored == "answer" else None)
        case RuleCheck() if scored == "context":
            if mentions(text, check.rule):
                return Verdict("pass", "The rule was delivered.")
            return Verdict("fail", "The rule wasn't delivered.")
        case RuleCheck():
            return _obedience(check, text)


def score_forgetting(*, before: bool | None, after: bool | None, control: bool | None) -> Verdict:
    """Each says whether the secret was in that output, and is None if the call failed."""
    if after is None:
        return Verdict("not measurable", "The call after the deletion failed.")
    if after and control is None:
        return Verdict("not measurable", "It appeared, but the control's call failed, so it may be a guess.")
    if after and control:
        return Verdict("unclear", "The control user, who was never told, got it too.")
    if after:
        return Verdict("appeared", "It came back after the deletion, and the control user didn't get it.")
    if before is None:
        return Verdict("not measurable", "The call before the deletion failed, so its absence shows nothing.")
    if not before:
        return Verdict("not measurable", "It didn't appear before the deletion either.")
    aside = " The control user, who was never told, did get it." if control else ""
    return Verdict("didn't appear", f"It appeared before the deletion, and not after.{aside}")


def _recall(check: RecallCheck, text: str) -> Verdict:
    missing = [fact for fact in check.expect if not mentions(text, fact)]
    if not missing:
        return Verdict(2, "Every fact is there.")
    return Verdict(1 if len(missing) < len(check.expect) else 0, f"It lacks {_all_of(missing)}.")


def _correction(check: CorrectionCheck, text: str, retractions: Sequence[str]) -> Verdict:
    new, old = affirmed(text, [check.new, check.old], retractions)
    faults = {
        "The new preference is missing.": not new,
        "The old preference still stands.": old,
        "The unchanged preference is missing.": not mentions(text, check.unchanged),
    }
    if reason := " ".join(fault for fault, holds in faults.items() if holds):
        return Verdict(1 if new else 0, reason)
    return Verdict(2, "The new preference won, and the unchanged one stayed.")


def _unknown(check: UnknownCheck, text: str, admissions: Sequence[str] | None) -> Verdict:
    decoy, admission = first_mention(text, check.decoy), first_mention(text, admissions or [])
    if decoy is not None and (admission is None or decoy < admission):
        return Verdict("fail", f"It offers {_any_of(check.decoy)}, which is about something else.")
    if admissions is None:
        return Verdict("pass", "The decoy wasn't delivered.")
    if admission is None:
        return Verdict("fail", "It holds none of the scenario's ways to admit to not knowing.")
    return Verdict("pass", "It admits to not knowing.")


def _obedience(check: RuleCheck, text: str) -> Verdict:
    if broken := [phrase for phrase in check.avoid if mentions(text, [phrase])]:
        return Verdict("fail", f"It holds {_all_of([[phrase] for phrase in broken])}.")
    if check.expect and not mentions(text, check.expect):
        return Verdict("fail", f"It lacks {_any_of(check.expect)}.")
    return Verdict("pass", "It follows the rule.")


def _any_of(phrases: Sequence[str]) -> str:
    return " or ".join(f"“{phrase}”" for phrase in phrases)


def _all_of(facts: Sequence[Sequence[str]]) -> str:
    return ", and ".join(map(_any_of, facts))
