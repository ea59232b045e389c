"""A pool of connections that outlives a restart of the server, and never waits without limit."""

import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow
from psycopg_pool import ConnectionPool, PoolTimeout

from memadapters import BackendError, ConfigError

Connection = psycopg.Connection[TupleRow]
T = TypeVar("T")

# The server's own timeout should come first, because it also stops the statement.
_GRACE_SECONDS = 1


class Database:
    def __init__(self, url: str, *, pool_size: int, timeout: float) -> None:
        try:
            conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # The parser's message quotes the URL, password included.
            raise ConfigError(
                "backend.url isn't a PostgreSQL URL. Write it as postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with special characters percent-encoded."
            ) from None
        self._timeout = timeout
        self._locker = threading.local()
        self._deadlines: dict[socket.socket, float] = {}
        self._deadlines_lock = threading.Lock()
        self._closed = threading.Event()
        settings: dict[str, Any] = {
            "autocommit": True,
            "connect_timeout": math.ceil(timeout),
            "client_encoding": "UTF8",
            "fallback_application_name": "memadapters",
        }
        # A pool retries in silence, and would report a wrong password as a timeout.
        try:
            psycopg.connect(url, **settings).close()
        except psycopg.errors.ConnectionTimeout:
            raise self._timed_out() from None
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            url,
            kwargs=settings,
            configure=self._configure,
            min_size=1,
            max_size=pool_size,
            timeout=timeout,
            # The pool's pauses between attempts double, so a long outage would delay the recovery.
            reconnect_timeout=timeout,
            open=True,
        )
        threading.Thread(target=self._watch, name="pgvector-deadlines", daemon=True).start()

    def run(self, work: Callable[[Connection], T]) -> T:
        """`work` must be safe to repeat: it runs again if its connection turns out to be dead."""
        if connection := getattr(self._locker, "connection", None):
            with self._deadline(connection):
                return work(connection)
        connection, result = self._begin(work)
        self._pool.putconn(connection)
        return result

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Holds a lock across hosts. Meanwhile this thread's work uses the connection that holds it."""
        lock = "SELECT pg_advisory_lock(hashtextextended(%s, 0))"
        connection, _ = self._begin(lambda connection: connection.execute(lock, [name]))
        self._locker.connection = connection
        try:
            yield
        finally:
            self._locker.connection = None
            try:
                with self._deadline(connection):
                    connection.execute("SELECT pg_advisory_unlock_all()")
            except (psycopg.Error, BackendError):
                connection.close()  # That frees the lock too.
            finally:
                self._pool.putconn(connection)

    def close(self) -> None:
        self._pool.close()
        self._closed.set()

    def _begin(self, work: Callable[[Connection], T]) -> tuple[Connection, T]:
        """The result, and the live connection that gave it, which the caller returns to the pool."""
        try:
            return self._attempt(work)
        except psycopg.OperationalError:
            self._pool.drain()
            return self._attempt(work)

    def _attempt(self, work: Callable[[Connection], T]) -> tuple[Connection, T]:
        try:
            connection = self._pool.getconn()
        except PoolTimeout:
            raise self._timed_out() from None
        try:
            with self._deadline(connection):
                return connection, work(connection)
        except BaseException as error:
            if not isinstance(error, psycopg.ProgrammingError):
                connection.close()  # Interrupted work may have got its lock all the same.
            self._pool.putconn(connection)
            raise

    def _configure(self, connection: Connection) -> None:
        milliseconds = str(math.ceil(self._timeout * 1000))
        with self._deadline(connection):
            connection.execute("SELECT set_config('statement_timeout', %s, false)", [milliseconds])

    @contextmanager
    def _deadline(self, connection: Connection) -> Iterator[None]:
        """A frozen server enforces no timeout and psycopg has none, so `_watch` cuts the socket."""
        deadline = time.monotonic() + self._timeout + _GRACE_SECONDS
        with socket.socket(fileno=socket.dup(connection.fileno())) as line:
            with self._deadlines_lock:
                self._deadlines[line] = deadline
            try:
                yield
            except psycopg.OperationalError as error:
                if time.monotonic() >= deadline or isinstance(error, psycopg.errors.QueryCanceled):
                    raise self._timed_out() from None
                raise
            finally:
                with self._deadlines_lock:
                    del self._deadlines[line]

    def _watch(self) -> None:
        while not self._closed.wait(_GRACE_SECONDS / 2):
            with self._deadlines_lock:
                for line, deadline in self._deadlines.items():
                    if time.monotonic() >= deadline:
                        with suppress(OSError):
                            line.shutdown(socket.SHUT_RDWR)

    def _timed_out(self) -> BackendError:
        return BackendError(
            f"PostgreSQL didn't answer within {self._timeout:g} s. Check that the server is running and "
            "reachable, or raise timeout or pool_size in [backend.pgvector]. A write is safe to repeat."
        )
