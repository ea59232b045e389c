"""The suite that a backend's author subclasses."""

from collections.abc import Iterator, Mapping
from typing import Any

import pytest

from memadapters.testing.checks.deletion import DeletionChecks
from memadapters.testing.checks.isolation import IsolationChecks
from memadapters.testing.checks.model import ModelChecks
from memadapters.testing.checks.round_trips import RoundTripChecks
from memadapters.testing.checks.search import SearchChecks
from memadapters.testing.checks.sharing import SharingChecks
from memadapters.testing.store import Store


class BackendSuite(
    IsolationChecks, RoundTripChecks, SearchChecks, DeletionChecks, SharingChecks, ModelChecks
):
    """The whole backend contract, as pytest tests. Name your subclass `Test...` and give it one fixture:

        class TestMine(BackendSuite):
            @pytest.fixture
            def backend_config(self, tmp_path):
                return {"name": "mine", "path": tmp_path / "store"}

    It returns the `[backend]` table of a new, empty store. The backend must be installed, because some
    tests open it from another process. Tests of what `Backend.capabilities` doesn't declare are skipped.
    """

    @pytest.fixture
    def store(self, backend_config: Mapping[str, Any]) -> Iterator[Store]:
        store = Store(backend_config)
        yield store
        store.close()
