"""One interface over assistant memory stores, with a use-gate between the store and the prompt."""

from memadapters.errors import (
    BackendError,
    ConfigError,
    EmbedderError,
    GateError,
    InputError,
    MemAdaptersError,
    MemAdaptersWarning,
    NotFoundError,
    PluginError,
)
from memadapters.layer import MemoryLayer
from memadapters.records import Decision, Hit, Memory, Recall

__version__ = "0.1.0"

__all__ = [
    "BackendError",
    "ConfigError",
    "Decision",
    "EmbedderError",
    "GateError",
    "Hit",
    "InputError",
    "MemAdaptersError",
    "MemAdaptersWarning",
    "Memory",
    "MemoryLayer",
    "NotFoundError",
    "PluginError",
    "Recall",
]
