"""Readable JSON Lines files, one per user, that several processes can share."""

import errno
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from filelock import FileLock, Timeout

from memadapters.backends.base import Backend, BackendSetup, Capabilities, Filter, Row
from memadapters.backends.index import RowIndex
from memadapters.backends.json_store.lines import USER_FILE, owner_of
from memadapters.backends.json_store.user_log import USERS_FOLDER, UserLog
from memadapters.embedders.base import Vectors
from memadapters.errors import BackendError, ConfigError
from memadapters.files import make_private_folder, replace_file
from memadapters.lru import LruCache

_CACHED_ROWS = 120_000
_ROWS_THAT_AN_EMPTY_USER_WEIGHS = 5
_LOCK_TIMEOUT_SECONDS = 120
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class JsonBackend(Backend):
    capabilities = Capabilities(erases_on_delete=True, multiprocess=True, threadsafe=True)

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        if setup.path.is_file():
            raise ConfigError(f"backend.path must be a folder, but {setup.path} is a file. Choose another.")
        self._manifest = setup.path / "manifest.json"
        self._thread_lock = threading.RLock()
        self._process_locks: dict[int, FileLock] = {}
        """By process id, because a lock can't be used across a fork."""
        self._logs: LruCache[str, UserLog] = LruCache(
            _CACHED_ROWS, lambda log: len(log.index) + _ROWS_THAT_AN_EMPTY_USER_WEIGHS
        )

    def read_manifest(self) -> str | None:
        try:
            return self._manifest.read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            return None

    def write_manifest(self, manifest: str) -> None:
        with self._locked():
            replace_file(self._manifest, [f"{manifest}\n".encode()])

    def users(self) -> list[str]:
        folder = self.setup.path / USERS_FOLDER
        if not folder.exists():
            return []
        with self._locked(to_read=True):
            files = [path for path in folder.iterdir() if USER_FILE.fullmatch(path.name)]
            return [owner for owner in map(owner_of, files) if owner is not None]

    def exclusive(self, user_id: str) -> AbstractContextManager[None]:
        return self._locked() if self.setup.path.exists() else nullcontext()

    def put(self, user_id: str, rows: Sequence[Row]) -> None:
        with self._writing(user_id) as log:
            log.put(rows)

    def get(self, user_id: str, ids: Sequence[str]) -> list[Row]:
        with self._reading(user_id) as index:
            return index.get(ids)

    def delete(self, user_id: str, ids: Sequence[str]) -> None:
        with self._writing(user_id) as log:
            log.delete(ids)

    def scan(self, user_id: str, where: Filter) -> list[Row]:
        with self._reading(user_id) as index:
            return index.scan(where)

    def nearest(self, user_id: str, vector: Vectors, limit: int, where: Filter) -> list[Row]:
        with self._reading(user_id) as index:
            return index.nearest(vector, limit, where)

    def clear(self, user_id: str) -> None:
        if self.setup.path.exists():
            with self._writing(user_id) as log:
                log.erase()

    def close(self) -> None:
        self._logs.clear()

    @contextmanager
    def _reading(self, user_id: str) -> Iterator[RowIndex]:
        with self._thread_lock:
            log = self._log(user_id)
            if not log.is_current():
                with self._writing(user_id, to_read=True) as refreshed:
                    log = refreshed
            yield log.index

    @contextmanager
    def _writing(self, user_id: str, *, to_read: bool = False) -> Iterator[UserLog]:
        with self._locked(to_read=to_read):
            log = self._log(user_id)
            # Out of the cache meanwhile: after a failure the log may differ from its file.
            self._logs.discard(user_id)
            log.refresh()
            yield log
            self._logs.put(user_id, log)

    def _log(self, user_id: str) -> UserLog:
        return self._logs.get(user_id) or UserLog(self.setup.path, user_id, self.embedder)

    @contextmanager
    def _locked(self, *, to_read: bool = False) -> Iterator[None]:
        with self._thread_lock, ExitStack() as held:
            if os.getpid() not in self._process_locks:
                self._process_locks[os.getpid()] = FileLock(self.setup.path / "json.lock", mode=0o600)
            lock = self._process_locks[os.getpid()]
            try:
                make_private_folder(self.setup.path)
                held.enter_context(lock.acquire(_LOCK_TIMEOUT_SECONDS, poll_interval=0.002))
            except Timeout:
                raise BackendError(
                    f"Another process has held {self.setup.path} for {_LOCK_TIMEOUT_SECONDS} s. "
                    "Let it finish, or stop it, and try again."
                ) from None
            except OSError as error:
                # A store on a read-only disk can't be locked, and can still be read.
                if not (to_read and error.errno in _READ_ONLY):
                    raise
            yield
