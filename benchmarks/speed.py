"""Times memadapters beside plain Mem0 and plain Chroma, in one run. Needs `pip install '.[all]'`.

python benchmarks/speed.py
"""

import argparse
import json
import logging
import os
import platform
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from timing import calls, cold, corpus, imports, report, stores

_PACKAGES = ("memadapters", "mem0ai", "qdrant-client", "chromadb", "onnxruntime", "sentence-transformers")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    sizes = [1000, 10_000, corpus.LARGEST]
    parser.add_argument("--sizes", type=int, nargs="+", choices=sizes, default=sizes)
    parser.add_argument("--shapes", nargs="+", choices=["one", "many"], default=["one", "many"])
    parser.add_argument("--rounds", type=int, choices=range(1, 31), metavar="1..30", default=10)
    parser.add_argument("--cold-rounds", type=int, default=5, help="0 leaves out the cold recalls")
    parser.add_argument("--largest-import", type=int, default=10_000, help="0 leaves out the imports")
    parser.add_argument("--build-only", action="store_true", help="fill .cache/speed, and time nothing")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "speed.json")
    return parser.parse_args()


def machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return {
        "cpu": models[0] if models else platform.processor(),
        "cores": os.cpu_count(),
        "load_at_start": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
        "versions": {package: version(package) for package in _PACKAGES},
    }


def measure(arguments: argparse.Namespace, chosen: list[stores.Store], scratch: Path) -> dict[str, Any]:
    results = {"machine": machine(), "gate_version": stores.gate_version(), "stores": []}
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory(dir=scratch) as copies:
            of_shape = [store for store in chosen if store.shape == shape]
            results["stores"] += calls.time_calls(of_shape, Path(copies), arguments.rounds)
    has_cold = arguments.cold_rounds and stores.Store("json", cold.SIZE, "one") in chosen
    results["cold_recall_ms"] = cold.time_cold_recalls(scratch, arguments.cold_rounds) if has_cold else {}
    sizes = [size for size in arguments.sizes if size <= arguments.largest_import]
    results["imports"] = [
        imports.time_import(size, shape, scratch) for size in sizes for shape in arguments.shapes
    ]
    return results | {"targets": report.targets(results)}


def main() -> None:
    arguments = parse_arguments()
    logging.disable(logging.WARNING)
    corpus.CACHE.mkdir(parents=True, exist_ok=True)
    # Beside the cache, since the system's temporary folder may be in memory, where writes cost nothing.
    with tempfile.TemporaryDirectory(dir=corpus.CACHE) as scratch:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=scratch)
        chosen = stores.every_store(stores.CONTENDERS, arguments.sizes, arguments.shapes)
        for store in chosen:
            stores.build(store)
        if arguments.build_only:
            return
        stores.fetch_plain_model()
        # Otherwise the plain libraries would be charged for asking the model hub for news at each start.
        os.environ["HF_HUB_OFFLINE"] = "1"
        results = measure(arguments, chosen, Path(scratch))
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_text(json.dumps(results, indent=1) + "\n")
    arguments.out.with_suffix(".md").write_text(report.markdown(results))
    print(report.markdown(results))


if __name__ == "__main__":
    main()
