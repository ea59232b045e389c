import importlib
import os
import sys

import pytest

from memadapters.registry import registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package with a real entry point, for this process and those that it starts."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def install(name, source):
        (site / f"plugin_{name}.py").write_text(source, encoding="utf-8")
        info = site / f"plugin_{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: plugin-{name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[memadapters]\n{name} = plugin_{name}\n")
        importlib.invalidate_caches()
        registry.cache_clear()

    yield install
    registry.cache_clear()
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)
