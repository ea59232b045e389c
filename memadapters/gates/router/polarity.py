"""What two English memories favour and reject, compared word by word.

Sentence vectors put "loves X" beside "has gone off X", so these overlaps are given to the network too.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from memadapters.embedders.base import Vectors

FEATURE_COUNT = 14
_SAMPLE_CHARACTERS = 600
_STEM_LETTERS = 5
# The same constraints are candidates on every recall, so their readings are worth keeping.
_CACHED_TEXTS = 10_000

_CLAUSE_END = re.compile(r"[;.,:]| but | and (?=\w+s )| because ")
# These reject what follows them.
_REJECTION = re.compile(
    r"\b(?:dislik\w+|hat(?:es?|ed|ing)|avoid\w*|distrust\w*|dread\w*|loath\w+|reject\w*|quit\w*(?<!quite)|"
    r"stopp\w+|dropp\w+|abandon\w*|(?:gave|given) up|gone off|lost interest|tired of|away from|shifted from|"
    r"no|not|never|cannot|\w+n't|over|than|instead of|without|minimal|less)\b"
)
# These reject the whole clause.
_COMPLAINT = re.compile(
    r"\b(?:bor(?:es?|ed|ing)|dull|tedious|stress(?:ful|es|ed)|frustrat\w+|overwhelm\w+|exhaust\w+|drain\w+|"
    r"tiring|disappoint\w+|annoy\w+|irritat\w+|awkward|anxious|chore|hassle|waste|pointless|shallow|too|"
    r"restrictive|distract\w+|struggl\w+|un(?:inspir|interest|appeal|fulfill|satisfy|productiv|comfortabl)\w+)\b"
)
_FAVOUR = re.compile(r"\b(?:prefer|enjoy|lik|lov|valu|want|seek|favou?r)(?:e|s|es|ing|ring)?\b")
_CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|these days|switched|shifted|moved|changed|instead|lately)\b"
)
_EXCLUSIVE = re.compile(r"\b(?:only|solely|purely|strictly|exclusively|entirely)\b")
# One can have, play or speak many things at once, so a second adds to the first.
_ADDITIVE = re.compile(
    r"(?:(?:the )?user |i )?(?:also )?(?:ha(?:s|ve) an?|owns?|plays?|speaks?|knows?|collects?|visited) ",
    re.I,
)
_CONTENT_WORD = re.compile(r"\b[a-z]{3,}\b")
_FILLER = re.compile(
    r"the|and|user|for|with|that|this|their|them|they|has|have|had|are|was|from|about|into|more|find\w*|found|"
    r"feel\w*|felt|motivat\w+|interest\w*|rather|now|longer|when|which|her|his|its|being|through|very"
)


class Stance(NamedTuple):
    favoured: frozenset[str]
    rejected: frozenset[str]
    marks_change: bool
    is_exclusive: bool


@lru_cache(_CACHED_TEXTS)
def _stance_of(text: str) -> Stance:
    text = text.lower().replace("’", "'")
    favoured, rejected = [], []
    for clause in _CLAUSE_END.split(text):
        rejection = _REJECTION.search(clause)
        if _COMPLAINT.search(clause) and not _FAVOUR.search(clause):
            rejected.append(clause)
        elif rejection:
            favoured.append(clause[: rejection.start()])
            rejected.append(clause[rejection.end() :])
        else:
            favoured.append(clause)
    return Stance(
        _stems(favoured), _stems(rejected), bool(_CHANGE.search(text)), bool(_EXCLUSIVE.search(text))
    )


def pair_features(pairs: Sequence[tuple[str, str]]) -> Vectors:
    """One row for each (older, newer) pair of texts."""
    rows = [_compare(older[:_SAMPLE_CHARACTERS], newer[:_SAMPLE_CHARACTERS]) for older, newer in pairs]
    return np.array(rows, np.float32)


def forget_stances() -> None:
    _stance_of.cache_clear()
    _compare.cache_clear()


def merely_adds(older: str, newer: str) -> bool:
    if not (_ADDITIVE.match(older) and _ADDITIVE.match(newer)):
        return False
    stance = _stance_of(newer[:_SAMPLE_CHARACTERS])
    return not (stance.marks_change or stance.rejected or "new" in stance.favoured)


@lru_cache(_CACHED_TEXTS)
def _compare(older: str, newer: str) -> Vectors:
    old, new = _stance_of(older), _stance_of(newer)
    overlaps = [
        len(old.favoured & new.rejected - old.rejected),
        len(old.rejected & new.favoured - old.favoured),
        len(old.favoured & new.favoured),
        len(old.rejected & new.rejected),
    ]
    features = [
        *(min(count, 3) / 1.5 for count in overlaps),
        *(count > 0 for count in overlaps[:2]),
        *(bool(words) for words in (old.favoured, old.rejected, new.favoured, new.rejected)),
        old.marks_change,
        new.marks_change,
        old.is_exclusive,
        new.is_exclusive,
    ]
    return np.array(features, np.float32)


def _stems(clauses: list[str]) -> frozenset[str]:
    words = _CONTENT_WORD.findall(_FAVOUR.sub("", " ".join(clauses)))
    return frozenset(word.removesuffix("s")[:_STEM_LETTERS] for word in words if not _FILLER.fullmatch(word))
