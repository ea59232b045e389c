"""Local Qdrant commits each point by itself, so that a batch mostly waits for the disk."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Uncommitted:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute, self.cursor = connection.execute, connection.cursor

    def commit(self) -> None: ...

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...


@contextmanager
def one_transaction(client: Any, name: str, points: int) -> Iterator[None]:
    """Where the client isn't built as expected, it commits as it always does."""
    try:
        local = client._client
        collection, folder = local.collections[name], local._collection_path(name)
        persistence, connection = collection.storage, collection.storage.storage
    except (AttributeError, KeyError):
        connection = None
    if points < 2 or not isinstance(connection, sqlite3.Connection):
        yield
        return
    persistence.storage = _Uncommitted(connection)
    try:
        yield
        connection.commit()
    except BaseException:
        # Qdrant's copy in memory now holds changes that its file lacks, so the file is read again.
        connection.close()
        reloaded = type(collection)(collection.config, folder, force_disable_check_same_thread=True)
        local.collections[name] = reloaded
        raise
    finally:
        persistence.storage = connection
