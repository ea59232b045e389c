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
from memadapters.integrations.asynchronous import AsyncMemoryLayer
from memadapters.layer import MemoryLayer
from memadapters.records import Cut, Decision, Hit, Memory, PreparedMessages, Recall, Rule

__version__ = "0.1.0"

__all__ = [
    "AsyncMemoryLayer",
    "BackendError",
    "ConfigError",
    "Cut",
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
    "PreparedMessages",
    "Recall",
    "Rule",
]
