"""The conformance kit: subclass `BackendSuite`, and write its one fixture."""

from memadapters.errors import import_extra

import_extra("hypothesis", "testing")
import_extra("pytest", "testing").register_assert_rewrite("memadapters.testing.checks")

from memadapters.testing.embedder import WordEmbedder  # noqa: E402
from memadapters.testing.suite import BackendSuite  # noqa: E402

__all__ = ["BackendSuite", "WordEmbedder"]
