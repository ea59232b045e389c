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
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from timing import calls, cold, corpus, imports, report, stores
from timing.report import Results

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


def measure(arguments: argparse.Namespace, chosen: list[stores.Store], scratch: Path) -> Iterator[Results]:
    """The results so far, after each stage, so that an interrupted run keeps what it has measured."""
    results: Results = {"machine": machine(), "gate_version": stores.gate_version()}
    results |= {"stores": [], "cold_recall_ms": {}, "imports": []}
    for shape in arguments.shapes:
        of_shape = [store for store in chosen if store.shape == shape]
        with tempfile.TemporaryDirectory(dir=scratch) as copies:
            results["stores"] += calls.time_calls(of_shape, Path(copies), arguments.rounds)
        yield results
        if arguments.cold_rounds and stores.Store("json", cold.SIZE, "one") in of_shape:
            results["cold_recall_ms"] = cold.time_cold_recalls(scratch, arguments.cold_rounds)
        for size in arguments.sizes:
            if size <= arguments.largest_import:
                results["imports"].append(imports.time_import(size, shape, scratch))
            yield results


def save(results: Results, out: Path) -> None:
    results = results | {"targets": report.targets(results)}
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(results, indent=1) + "\n")
    out.with_suffix(".md").write_text(report.markdown(results))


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
        for results in measure(arguments, chosen, Path(scratch)):
            save(results, arguments.out)
    print(arguments.out.with_suffix(".md").read_text())


if __name__ == "__main__":
    main()
