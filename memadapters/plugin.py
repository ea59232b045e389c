"""Everything that a plugin imports. These names are as stable as those in `memadapters` itself."""

from memadapters.backends.base import Backend, BackendSetup, Capabilities, Filter, Row
from memadapters.config import Options
from memadapters.embedders.base import Embedder, EmbedderSetup, Vectors
from memadapters.evaluation.cases import Case, CaseMemory
from memadapters.evaluation.readers.base import DatasetReader
from memadapters.gates.base import Annotation, Candidate, Gate, GateRequest, GateSetup
from memadapters.hooks import Register, hookimpl

__all__ = [
    "Annotation",
    "Backend",
    "BackendSetup",
    "Candidate",
    "Capabilities",
    "Case",
    "CaseMemory",
    "DatasetReader",
    "Embedder",
    "EmbedderSetup",
    "Filter",
    "Gate",
    "GateRequest",
    "GateSetup",
    "Options",
    "Register",
    "Row",
    "Vectors",
    "hookimpl",
]
