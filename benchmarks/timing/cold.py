"""One recall from a new process: the `memadapters` command against the same script on plain Mem0."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from timing import corpus
from timing.calls import percentiles
from timing.contenders import plain_mem0_config
from timing.stores import Store

SIZE = 1000
_PLAIN_MEM0 = """
import json, sys
from mem0 import Memory

memory = Memory.from_config(json.loads(sys.argv[1]))
print(memory.search(sys.argv[2], top_k=20, filters={"user_id": "user0"}))
"""


def time_cold_recalls(scratch: Path, rounds: int) -> dict[str, Any]:
    commands = {}
    for name in ("json", "chroma", "mem0", "plain-mem0"):
        folder = shutil.copytree(Store(name, SIZE, "one").folder, scratch / name)
        if name == "plain-mem0":
            commands[name] = ["-c", _PLAIN_MEM0, json.dumps(plain_mem0_config(folder))]
        else:
            config = scratch / f"{name}.toml"
            config.write_text(f'[backend]\nname = "{name}"\npath = "{name}"\n')
            commands[name] = ["-m", "memadapters", "recall", "--config", str(config), "--user", "user0"]
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for query in corpus.queries(rounds + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *command, query], check=True, capture_output=True)
            samples[name].append((time.perf_counter() - start) * 1000)
    # The first round only brings the files into the page cache.
    return {name: percentiles(times[1:]) for name, times in samples.items()}
