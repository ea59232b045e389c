"""A PostgreSQL backend for memadapters. Its client library is imported only when it is chosen."""

from memadapters.plugin import Register, hookimpl


@hookimpl
def register_backends(register: Register) -> None:
    register("pgvector", "memadapters_pgvector.backend:PgvectorBackend")
