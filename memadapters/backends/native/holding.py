"""An embedded store belongs to one process. Layers within that process share it."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from memadapters.errors import BackendError, ConfigError
from memadapters.files import make_private_folder

T = TypeVar("T")

_LOCK_FILE = "memadapters.lock"
_held: dict[tuple[int, Path], "HeldFolder"] = {}
_held_lock = threading.RLock()


class HeldFolder:
    def __init__(self, folder: Path, server: str) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self._writers_lock = threading.RLock()
        self.writes = 0
        """Counts every layer's writes, so that each can tell when its mirror is stale."""
        self._server = server
        self._process = os.getpid()
        self._holders = 0
        self._shared: dict[str, Any] = {}
        self._closers = ExitStack()
        file_lock = FileLock(folder / _LOCK_FILE, mode=0o600, thread_local=False)
        try:
            self._closers.enter_context(file_lock.acquire(timeout=0))
        except Timeout:
            raise self.in_use() from None

    @classmethod
    def take(cls, folder: Path, server: str) -> "HeldFolder":
        if folder.is_file():
            raise ConfigError(f"The store's path must be a folder, but {folder} is a file. Choose another.")
        make_private_folder(folder)
        key = os.getpid(), folder.resolve()
        with _held_lock:
            if key not in _held:
                _held[key] = cls(key[1], server)
            _held[key]._holders += 1
            return _held[key]

    def share(self, name: str, create: Callable[[], T], close: Callable[[T], object] | None = None) -> T:
        """The one client of that name, which lives until the last holder lets go."""
        with self.lock:
            if name not in self._shared:
                self._shared[name] = create()
                if close:
                    self._closers.callback(close, self._shared[name])
            shared: T = self._shared[name]
            return shared

    def exclusive(self, user_id: str) -> AbstractContextManager[object]:
        self.require_own_process()
        return self._writers_lock

    def require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise self.in_use()

    def in_use(self) -> BackendError:
        return BackendError(
            f"Another process or client has the embedded store in {self.folder} open, and it serves only "
            f"one. Close that one, or run {self._server} and set [backend] url to share the store."
        )

    def release(self) -> None:
        if os.getpid() != self._process:
            return
        with _held_lock, self.lock:
            self._holders -= 1
            if not self._holders:
                del _held[self._process, self.folder]
                self._closers.close()


def make_private(paths: Iterable[Path]) -> None:
    """For files and folders that a library has created with the usual permissions."""
    for path in paths:
        if path.is_dir():
            path.chmod(0o700)
            make_private(path.iterdir())
        elif path.exists():
            path.chmod(0o600)
