"""Writes a store's memories as JSON Lines."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memadapters.errors import BackendError, InputError, translated
from memadapters.files import replace_file
from memadapters.layer import MemoryLayer
from memadapters.records import Memory
from memadapters.textfiles import read_jsonl
from memadapters.transfer.formats import SUFFIXES, Format
from memadapters.transfer.progress import Progress


@dataclass
class Export:
    layer: MemoryLayer
    users: Sequence[str]
    progress: Progress
    count: int = 0

    def lines(self) -> Iterator[str]:
        """User by user, oldest first."""
        advance = self.progress("Exporting", None)
        for user_id in self.users:
            for memory in self.layer.list(user_id=user_id):
                self.count += 1
                advance(1)
                yield f"{memory.model_dump_json()}\n"

    def write(self, path: Path) -> None:
        """The file appears whole or not at all, and only its owner can read it."""
        self._check_destination(path)
        with translated(InputError, f"{path} can't be written", "Check the folder and its free space."):
            replace_file(path.resolve(), map(str.encode, self.lines()))
            with path.open("rb") as file:
                written = sum(1 for _ in file)
        if written != self.count:
            raise BackendError(f"{path} has {written:,} lines for {self.count:,} memories. Export again.")

    def _check_destination(self, path: Path) -> None:
        if SUFFIXES.get(path.suffix.lower()) is Format.CSV:
            raise InputError(f"An export is JSON Lines, not CSV. Name it {path.with_suffix('.jsonl')}.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} isn't a file. Name a file, or none to write to standard output.")
        if not path.exists() or not path.stat().st_size:
            return
        if not _is_export(path):
            raise InputError(f"{path} exists and isn't an export. Remove it, or choose another name.")
        if not self.users:
            raise InputError(
                f"There are no memories to export, so {path} was left as it is. "
                "Check --config and --user, or remove the file first."
            )


def _is_export(path: Path) -> bool:
    with suppress(InputError, StopIteration):
        return next(read_jsonl(path)).fields.keys() >= Memory.model_fields.keys()
    return False
