"""Keeps a paused probe, and its scratch stores, in the output folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from memadapters.errors import InputError
from memadapters.evaluation.probe.results import Probe
from memadapters.files import make_private_folder, replace_file


class State(BaseModel):
    format: Literal[1] = 1
    probe: Probe
    token: Annotated[str, Field(pattern="^[0-9a-f]+$")]
    """Names the scratch stores and their users."""
    config_path: Path | None = None
    """The config isn't copied, because it may hold secrets."""


class PauseFolder:
    def __init__(self, out: Path) -> None:
        self._out = out
        self.path = out / "paused-probe"
        self._state = self.path / "state.json"

    def require_unused(self) -> None:
        if self._state.exists():
            raise InputError(
                f"{self._out} holds a paused probe. Finish it with --resume, change --out, "
                f"or delete {self.path} to give it up."
            )

    def require_paused(self) -> None:
        if not self._state.exists():
            raise InputError(f"{self._out} holds no paused probe. Give the --out that --pause had.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        make_private_folder(self.path)
        lock = FileLock(self.path / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another probe is at work in {self._out}. Wait, or change --out.") from None
        try:
            yield
        finally:
            lock.release()
            if not self._state.exists():
                shutil.rmtree(self.path, ignore_errors=True)

    def save(self, state: State) -> None:
        replace_file(self._state, [state.model_dump_json().encode()])

    def load(self) -> State:
        try:
            return State.model_validate_json(self._state.read_bytes())
        except ValidationError:
            raise InputError(
                f"{self._state} is damaged, or from another release. Delete {self.path}, and start again."
            ) from None

    def release(self) -> None:
        self._state.unlink()
