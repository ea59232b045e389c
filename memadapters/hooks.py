"""The pluggy hooks through which backends, embedders, gates and dataset readers register."""

from collections.abc import Callable

import pluggy

hookspec = pluggy.HookspecMarker("memadapters")
hookimpl = pluggy.HookimplMarker("memadapters")

Register = Callable[[str, type | str], None]
"""Takes a name and a class, or "module:Class" to put off the import until that name is chosen."""


@hookspec
def register_backends(register: Register) -> None:
    """Register subclasses of `Backend`."""


@hookspec
def register_embedders(register: Register) -> None:
    """Register subclasses of `Embedder`."""


@hookspec
def register_gates(register: Register) -> None:
    """Register subclasses of `Gate`."""


@hookspec
def register_dataset_readers(register: Register) -> None:
    """Register subclasses of `DatasetReader`."""
