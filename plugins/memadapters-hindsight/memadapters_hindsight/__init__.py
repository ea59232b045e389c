"""A Hindsight backend for memadapters. Its client library is imported only when it is chosen."""

from memadapters.plugin import Register, hookimpl


@hookimpl
def register_backends(register: Register) -> None:
    register("hindsight", "memadapters_hindsight.backend:HindsightBackend")
