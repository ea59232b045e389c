"""Counts tokens, by default without a tokenizer."""

import string
from collections.abc import Callable
from numbers import Integral

from memadapters.errors import ConfigError, InputError, translated

TokenCounter = Callable[[str], int]

# Hundredths of a token per UTF-8 byte. A tokenizer trained mostly on English spends nearly a token on each
# byte of another script, so counting characters would undercount Arabic and Chinese several times over.
_LOWERCASE, _UPPERCASE, _OTHER_ASCII, _NOT_ASCII = 30, 75, 100, 80
_COSTS = bytes(
    _NOT_ASCII
    if byte > 127
    else _LOWERCASE
    if chr(byte) in string.ascii_lowercase + " "
    else _UPPERCASE
    if chr(byte) in string.ascii_uppercase
    else _OTHER_ASCII
    for byte in range(256)
)


def estimate_tokens(text: str) -> int:
    costs = text.encode(errors="surrogatepass").translate(_COSTS)
    hundredths = sum(cost * costs.count(cost) for cost in (_LOWERCASE, _UPPERCASE, _OTHER_ASCII, _NOT_ASCII))
    return -(-hundredths // 100)


def choose_counter(given: TokenCounter | None) -> TokenCounter:
    if given is None:
        return estimate_tokens
    cure = "Pass a function from text to a count, such as lambda text: len(tokenizer.encode(text))."
    if not callable(given):
        raise InputError(f"token_counter is a {type(given).__name__}. {cure}")

    def count(text: str) -> int:
        if not text:
            return 0
        with translated(ConfigError, "token_counter failed", cure):
            tokens: object = given(text)
        if not isinstance(tokens, Integral) or int(tokens) < 0:
            raise ConfigError(f"token_counter returned a {type(tokens).__name__} that is no count. {cure}")
        return int(tokens)

    return count
