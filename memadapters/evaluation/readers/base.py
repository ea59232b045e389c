"""The dataset reader contract."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from memadapters.errors import InputError
from memadapters.evaluation.cases import Case
from memadapters.textfiles import read_jsonl


class DatasetReader(ABC):
    """Turns one file into cases. Plugins' readers are asked before the built-in ones."""

    note: ClassVar[str | None] = None
    """Credit and caveats, shown in each report on this data."""

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """Whether the file is in this reader's format. Read as little of it as you can."""

    @abstractmethod
    def read(self, path: Path) -> Iterable[Case]:
        """The file's cases. For a bad one, raise `InputError` with the file and line."""


def first_object(path: Path) -> dict[str, Any]:
    """The first record of a JSONL file, or {} if it is no such file."""
    with suppress(InputError):
        for entry in read_jsonl(path):
            return entry.fields
    return {}
