"""Tells text that the English weights can read from text that they can't.

Language detectors guess wildly on fragments such as "Takes apixaban", so this looks for positive signs of
another language: its script, its function words, its accents and its word endings.
"""

import re
from functools import cache

from memadapters.gates.router.network import WEIGHTS_FOLDER

_SAMPLE_CHARACTERS = 600
_WORD = re.compile(r"[^\W\d_]+")
_NOT_LATIN = re.compile(r"[^\u0000-\u024f\u1e00-\u1eff]")
_FIRST_WIDE_SCRIPT = "\u2e80"
_FOREIGN_ENDING = re.compile(
    r"(ian[oa]s?|i[cv][oa]s?|[ai]d[oa]s?|ando|endo|mente|cion|zione|ung|keit|lich|isch)$"
)

_FOREIGN_WORDS = frozenset(
    _WORD.findall(
        """
        el la los las un una unos del al de en y que es por para con sin su sus mi mis se lo le les muy
        pero como tiene tengo vive vivo gusta toma odia cree usa esta este hola quiero puedo donde cuando
        cual je tu il elle nous vous une des du est et pas dans avec sur ne ce qui suis au aux mon ma mes
        habite aime der das den dem ein eine einen und ist ich nicht mit auf von zu sie wie ihr mein
        meine bin hat gegen wohnt kann um uma os da dos em eu com tem sou meu minha gosta mora di che non
        sono gli della alle ai ho mio mia cosa het een ik niet zijn voor wat heeft och att jag inte har
        og jeg ikke bir ve bu ben ne saya yang dan tidak untuk dengan apa ke nie jest na jak ya hace uso
        tomo odio encanta ahora
        """
    )
)
_SURELY_ENGLISH = frozenset(
    _WORD.findall(
        """
        the is and of to with for my user has likes loves hates prefers enjoys dislikes takes drinks eats
        uses lives works what how
        """
    )
)
_EITHER_LANGUAGE = frozenset(
    _WORD.findall("a o e i im no me he in an as do so was am on per come son soy die")
)


def is_english(text: str) -> bool:
    words = _WORD.findall(text[:_SAMPLE_CHARACTERS])
    if not text.isascii() and _is_mostly_another_script("".join(words)):
        return False
    vocabulary = _vocabulary()
    english = unknown = 0
    foreign = text.count("¿") + text.count("¡")
    for at, word in enumerate(words):
        lower = word.lower()
        if lower in _EITHER_LANGUAGE or (at and word != lower):
            continue
        if lower in _FOREIGN_WORDS or (word == lower and not word.isascii()):
            foreign += 1
        elif lower in vocabulary:
            english += 2 if lower in _SURELY_ENGLISH else 1
        elif _FOREIGN_ENDING.search(lower):
            foreign += 1
        else:
            unknown += 1
    if foreign:
        return foreign + unknown / 2 <= english
    return unknown < 2 or english * 4 >= unknown


def _is_mostly_another_script(letters: str) -> bool:
    others = _NOT_LATIN.findall(letters)
    # A Chinese, Japanese or Korean character says about as much as three letters.
    return sum(3 if letter >= _FIRST_WIDE_SCRIPT else 1 for letter in others) > len(letters) - len(others)


@cache
def _vocabulary() -> frozenset[str]:
    return frozenset((WEIGHTS_FOLDER / "english" / "vocab.txt").read_text(encoding="utf-8").split())
