"""Finds phrases in text, however it is cased, accented or typed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_IGNORED = re.compile("[\u0300-\u036f\u064b-\u065f\u0670\u0640\u200d-\u200f\u202a-\u202e\u2066-\u2069*_`]")
_SAME_LETTERS = str.maketrans("يىكۀة’‘ʼ\u200c-‐–", "ییکهه'''    ")
_DIGIT = re.compile(r"\d")
# Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean words don't end at spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af"
_LETTER = rf"[^\W{_UNSPACED}]"
_CLAUSE_END = re.compile("[\n.,;:!?،؛؟。、]")


def normalise(text: str) -> str:
    """Also drops Markdown's emphasis marks."""
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_SAME_LETTERS)
    return _DIGIT.sub(lambda digit: str(int(digit[0])), unicodedata.normalize("NFC", bare))


def first_mention(text: str, phrases: Iterable[str]) -> int | None:
    """A position that is only good for comparing with others in the same text."""
    return min((start for start, _ in _spans(normalise(text), phrases)), default=None)


def mentions(text: str, phrases: Iterable[str]) -> bool:
    return first_mention(text, phrases) is not None


def affirmed(text: str, rivals: Sequence[Sequence[str]], retractions: Iterable[str]) -> list[bool]:
    """Whether the text gives each rival as current. A retraction cancels the next rival in its clause."""
    text = normalise(text)
    retraction_ends = [end for _, end in _spans(text, retractions)]
    found = [(*span, at) for at, phrases in enumerate(rivals) for span in _spans(text, phrases)]
    current = [False] * len(rivals)
    for start, _, at in found:
        since = max((end for _, end, other in found if other != at and end <= start), default=0)
        gaps = (text[end:start] for end in retraction_ends if since <= end <= start)
        # The comma of "Previously, ..." ends no clause.
        current[at] |= all(_CLAUSE_END.search(gap.lstrip(",،")) for gap in gaps)
    return current


def _spans(normalised: str, phrases: Iterable[str]) -> list[tuple[int, int]]:
    return [match.span() for phrase in phrases for match in re.finditer(_pattern(phrase), normalised)]


def _pattern(phrase: str) -> str:
    words = normalise(phrase).split()
    # Persian joins a word's parts with a space, a half-space or nothing.
    pattern = r"\s*".join(map(re.escape, words))
    if re.match(_LETTER, words[0][0]):
        pattern = f"(?<!{_LETTER}){pattern}"
    if re.match(_LETTER, words[-1][-1]) and not phrase.rstrip().endswith("*"):
        pattern = f"{pattern}(?!{_LETTER})"
    return pattern
