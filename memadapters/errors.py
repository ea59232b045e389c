"""The exception tree, and the one place where other libraries' errors join it."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from memadapters.redaction import redact_text


class MemAdaptersError(Exception):
    """Base of every error that the library raises."""


class ConfigError(MemAdaptersError):
    """The configuration is wrong, or doesn't fit the store or the installed packages."""


class InputError(MemAdaptersError, ValueError):
    """An argument or an input file was refused. Nothing was written."""


class NotFoundError(MemAdaptersError, LookupError):
    """This user has no memory with that id."""


class BackendError(MemAdaptersError):
    """The store failed, is damaged or is in use."""


class EmbedderError(MemAdaptersError):
    """The embedding model couldn't be loaded or run."""


class GateError(MemAdaptersError):
    """The gate failed."""


class PluginError(MemAdaptersError):
    """The chosen plugin is broken."""


class MemAdaptersWarning(UserWarning):
    """Work went on, but not in the way that the configuration intends."""


@contextmanager
def translated(error_type: type[MemAdaptersError], what_failed: str, cure: str) -> Iterator[None]:
    try:
        yield
    except MemAdaptersError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".rstrip(". \n")
        safe_cause = redact_text(cause)
        # A chained exception is printed in tracebacks, so one that holds a secret is left out.
        raise error_type(f"{what_failed} ({safe_cause}). {cure}") from (
            error if safe_cause == cause else None
        )


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{module} can't be imported ({error}). Install it with: pip install 'memadapters[{extra}]'"
        ) from error


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
