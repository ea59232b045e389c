import pytest

from memadapters.testing import BackendSuite


class TestJson(BackendSuite):
    @pytest.fixture
    def backend_config(self, tmp_path):
        return {"name": "json", "path": tmp_path / "store"}
