"""What a fresh process does besides storing memories: nothing."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
network = []
events = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, args: event in events and network.append(args))

from memadapters import MemAdaptersError, MemoryLayer
from memadapters.testing import WordEmbedder

for name in ("chroma", "mem0"):
    layer = MemoryLayer({"backend": {"name": name}, "gate": {"name": "none"}}, embedder=WordEmbedder())
    assert name.replace("chroma", "chromadb") not in sys.modules
    memory = layer.add("likes tea", user_id="ann")
    assert layer.recall("tea", user_id="ann").context
    if not os.fork():
        try:
            layer.add("from a forked child", user_id="ann")
        except MemAdaptersError as error:
            print("[backend] url" in str(error), flush=True)
        os._exit(0)
    os.wait()
    layer.close()
print(network, [name for name in os.environ if name.startswith("MEM0")])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_no_network_no_home_files_no_noise_and_no_forked_writer(tmp_path):
    home, scratch = tmp_path / "home", tmp_path / "scratch"
    home.mkdir()
    scratch.mkdir()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MEM0", "XDG"))}
    result = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT],
        env={**inherited, "HOME": str(home), "TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert (result.stdout, result.stderr) == ("True\nTrue\n[] []\n", "")
    assert [*home.iterdir(), *scratch.iterdir()] == []
    assert [path for path in (tmp_path / "memories").rglob("*") if path.stat().st_mode & 0o077] == []
