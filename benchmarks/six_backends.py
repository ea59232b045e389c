"""What each backend promises and how fast it is, as the table in docs/plugins.md.

export MEMADAPTERS_PGVECTOR_URL=$(scripts/postgres.sh start)
export MEMADAPTERS_HINDSIGHT_URL=$(scripts/hindsight.sh start)
python benchmarks/six_backends.py

One user, the real embedder and no gate. The backends take turns, so that noise hits them alike.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from timing import corpus
from timing.calls import percentiles

from memadapters.config import Config
from memadapters.embedders.onnx import OnnxEmbedder
from memadapters.evaluation.scratch import ScratchStore

BACKENDS = ("json", "chroma", "mem0", "sqlite", "pgvector", "hindsight")
TOP_K = 20


def measure(stores: dict[str, ScratchStore], size: int, calls: int, embedder: OnnxEmbedder) -> dict[str, Any]:
    texts, queries = corpus.memories()[:size], corpus.queries(calls + 1)
    vectors = embedder.embed(texts)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    recalls: dict[str, list[float]] = defaultdict(list)

    def timed(name: str, method: str, argument: Any) -> Any:
        start = time.perf_counter()
        result = getattr(stores[name].layer, method)(argument, user_id=stores[name].user_id("user"))
        times[name, method].append((time.perf_counter() - start) * 1000)
        return result

    warm_up = queries.pop()
    for name in stores:
        stores[name].layer.warmup()
        timed(name, "add_many", texts)
        timed(name, "search", warm_up)
    for query in queries:
        best = {texts[at] for at in np.argsort(vectors @ embedder.embed([query])[0])[-TOP_K:]}
        for name in stores:
            found = {decision.memory.text for decision in timed(name, "recall", query).decisions}
            recalls[name].append(len(found & best) / TOP_K)
    for text in corpus.memories()[size : size + calls]:
        for name in stores:
            timed(name, "add", text)
    return {
        name: {
            **asdict(store.layer.capabilities),
            "recall_at_20": round(float(np.mean(recalls[name])), 3),
            "recall_ms": percentiles(times[name, "recall"]),
            "add_ms": percentiles(times[name, "add"]),
            "loaded_per_second": round(size * 1000 / times[name, "add_many"][0]),
        }
        for name, store in stores.items()
    }


def table_row(name: str, found: dict[str, Any]) -> str:
    promises = ("multiprocess", "threadsafe", "erases_on_delete", "exact_search")
    cells = [
        f"`{name}`",
        *("yes" if found[promise] else "no" for promise in promises),
        f"{found['recall_at_20']:.2f}",
        *(f"{found[call]['p50']:,.0f} / {found[call]['p95']:,.0f}" for call in ("recall_ms", "add_ms")),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", help="Repeatable. The default is all six.")
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--calls", type=int, default=40)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "six_backends.json")
    arguments = parser.parse_args()
    config, embedder = Config.load({"gate": {"name": "none"}}), OnnxEmbedder()
    with ExitStack() as stack:
        stores = {
            name: stack.enter_context(ScratchStore(config, backend=name, embedder=embedder))
            for name in arguments.backend or BACKENDS
        }
        backends = measure(stores, arguments.size, arguments.calls, embedder)
    print(*(table_row(*item) for item in backends.items()), sep="\n")
    result = {"memories": arguments.size, "load_average": round(os.getloadavg()[0], 1), "backends": backends}
    arguments.out.parent.mkdir(exist_ok=True)
    arguments.out.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
