"""The kit's tests, by topic. The docstring of each says how to fix its failure."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import pytest


class Checks:
    """Puts each test's advice on its error, so that every traceback style shows it."""

    def __init_subclass__(cls) -> None:
        for name, test in list(vars(cls).items()):
            if name.startswith("test_") and inspect.isfunction(test) and test.__doc__:
                setattr(cls, name, _with_advice(test, " ".join(test.__doc__.split())))


def _with_advice(test: Callable[..., None], advice: str) -> Callable[..., None]:
    @wraps(test)
    def run(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        try:
            test(*args, **kwargs)
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"How to fix: {advice}")
            raise

    return run
