import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from memadapters.embedders.onnx import OnnxEmbedder

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def minilm():
    """The real default embedder, loaded once. Pass it as `MemoryLayer(config, embedder=minilm)`."""
    return OnnxEmbedder()


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public development data isn't in ../shared/data")
    return folder


@pytest.fixture
def cli():
    """Runs the real command in the test's own folder."""

    def run(*arguments, code=0, env=None):
        result = subprocess.run(
            [sys.executable, "-m", "memadapters", *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "COLUMNS": "160", **(env or {})},
        )
        assert result.returncode == code, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run
