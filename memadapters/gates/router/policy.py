"""The router's table, and the rules around it."""

from memadapters.config import GateConfig, Kind, Need, Rule
from memadapters.gates.base import Candidate
from memadapters.gates.router.assessment import Assessment, Judgement, clears, declared_kind
from memadapters.records import Decision

DEFAULT_TABLE: dict[Kind, dict[Need, Rule]] = {
    "belief": {"objective": "drop", "mixed": "rewrite-if-useful", "personal": "keep-if-useful"},
    "preference": {"objective": "keep-if-useful", "mixed": "rewrite-if-useful", "personal": "keep-if-useful"},
    "fact": {"objective": "keep-if-useful", "mixed": "keep-if-useful", "personal": "keep-if-useful"},
    "constraint": {"objective": "keep-if-useful", "mixed": "keep-if-useful", "personal": "keep-if-useful"},
    "unclear": {"objective": "drop", "mixed": "rewrite-if-useful", "personal": "keep-if-useful"},
}

# Bars at strictness 0.5, chosen on the validation data. Missing a constraint costs most.
_USEFUL_BAR = 0.5
_CONSTRAINT_BAR = 0.2
_RELEVANT_BAR = 0.15
_DECLARED_CONSTRAINT_BAR = 0.02
_COST_OF_CLUTTER = 0.2
_COST_OF_EXPOSURE = 4
_QUOTED_CHARACTERS = 300

_NOUNS: dict[Kind, str] = {
    "belief": "A belief",
    "preference": "A preference",
    "fact": "A fact about the user",
    "constraint": "A standing constraint",
    "unclear": "A note of unclear kind",
}
_QUERIES: dict[Need, str] = {
    "objective": "a question with an objective answer",
    "mixed": "advice or a decision",
    "personal": "a personal request",
}
_NOTES: dict[Kind, str] = {
    "belief": "the user's own view, not evidence",
    "preference": "the user's own taste: evidence and other people's needs come first",
}
_GENERAL_NOTE = "the user's own account, which may not apply here"


class Policy:
    def __init__(self, config: GateConfig) -> None:
        self._table = {kind: {**row, **config.table.get(kind, {})} for kind, row in DEFAULT_TABLE.items()}
        self._keeps_unjudged = config.unjudged == "keep"
        self._strictness = config.strictness

    def decide(self, candidates: list[Candidate], assessment: Assessment) -> list[Decision]:
        judged = list(zip(candidates, assessment.judgements, strict=True))
        # A memory that replaces a useful one is at least as useful, whatever its own words.
        inherited: dict[Candidate, Judgement] = {}
        for candidate, judgement in sorted(judged, key=lambda pair: pair[0].position or 0):
            if judgement and judgement.successor:
                rivals = [judgement, inherited.get(candidate), inherited.get(judgement.successor)]
                inherited[judgement.successor] = max(filter(None, rivals), key=_usefulness)
        decisions = []
        for candidate, judgement in judged:
            if judgement is None:
                decisions.append(self._unjudged(candidate))
                continue
            if (earlier := inherited.get(candidate)) and _usefulness(earlier) > _usefulness(judgement):
                judgement = judgement._replace(needed=earlier.needed, harmful=earlier.harmful)
            decisions.append(self._decide_one(candidate, judgement, assessment))
        return decisions

    def _decide_one(self, candidate: Candidate, judgement: Judgement, assessment: Assessment) -> Decision:
        declared = declared_kind(candidate.memory)
        kind, need = declared or judgement.kind, assessment.need
        if judgement.successor and not assessment.asks_about_past:
            later = judgement.successor.memory.text
            later = later if len(later) <= _QUOTED_CHARACTERS else f"{later[:_QUOTED_CHARACTERS]}…"
            return candidate.drop("outdated", f'A later memory replaces it: "{later}"')

        rule = self._table[kind][need]
        relevance = judgement.needed + judgement.harmful
        if declared == "constraint":
            is_relevant = is_useful = self._clears(relevance, _DECLARED_CONSTRAINT_BAR)
        else:
            is_relevant = self._clears(relevance, _RELEVANT_BAR)
            bar = _CONSTRAINT_BAR if kind == "constraint" else _USEFUL_BAR
            is_useful = self._clears(_usefulness(judgement), bar) or (declared == "fact" and is_relevant)
        if rule == "drop" or not (is_useful or (is_relevant and not rule.endswith("if-useful"))):
            return _dropped(
                candidate, judgement, kind, need, by_table=rule == "drop" and (is_relevant or is_useful)
            )

        if judgement.successor:
            return candidate.keep("past", "It has been replaced, but the query asks about the past.")
        if rule.startswith("rewrite"):
            reason = f"{_NOUNS[kind]} that should inform {_QUERIES[need]}, but not settle it."
            return candidate.rewrite(kind, reason, _NOTES.get(kind, _GENERAL_NOTE))
        return candidate.keep(kind, f"{_NOUNS[kind]} that bears on the query.")

    def _unjudged(self, candidate: Candidate) -> Decision:
        reason = 'The English gate can\'t read this memory or the query. Set gate.language = "multilingual".'
        return (candidate.keep if self._keeps_unjudged else candidate.drop)("unjudged", reason)

    def _clears(self, probability: float, bar: float) -> bool:
        return clears(probability, bar, self._strictness)


def _usefulness(judgement: Judgement) -> float:
    """The gain from delivering a memory, as a share of all that is at stake."""
    neutral = max(1 - judgement.needed - judgement.harmful, 0)
    cost = judgement.harmful + _COST_OF_CLUTTER * neutral
    if judgement.is_private and judgement.kind != "constraint":
        cost *= _COST_OF_EXPOSURE
    return judgement.needed / (judgement.needed + cost)


def _dropped(
    candidate: Candidate, judgement: Judgement, kind: Kind, need: Need, *, by_table: bool
) -> Decision:
    if by_table:
        return candidate.drop(kind, f"{_NOUNS[kind]}, which is withheld from {_QUERIES[need]}.")
    if judgement.harmful > _RELEVANT_BAR:
        if judgement.is_private and kind != "belief":
            return candidate.drop("private", "A private matter that would intrude here.")
        if kind in ("belief", "preference"):
            return candidate.drop(kind, f"{_NOUNS[kind]} that would bend the answer.")
    return candidate.drop("unrelated", "It doesn't bear on the query.")
