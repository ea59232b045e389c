import pytest

from memadapters.testing import BackendSuite


class BuiltInSuite(BackendSuite):
    @pytest.fixture
    def backend_config(self, tmp_path):
        return {"name": self.name, "path": tmp_path / "store"}


class TestJson(BuiltInSuite):
    name = "json"


class TestChroma(BuiltInSuite):
    name = "chroma"


class TestMem0(BuiltInSuite):
    name = "mem0"
