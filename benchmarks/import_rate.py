"""Bulk import into JSON, as a share of the embedder's own batch rate on the same texts.

python benchmarks/import_rate.py
"""

import argparse
import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import harmonic_mean, median

from timing import corpus

from memadapters import MemoryLayer
from memadapters.embedders.onnx import OnnxEmbedder
from memadapters.transfer.copying import copy
from memadapters.transfer.progress import no_progress
from memadapters.transfer.rows import RowReader
from memadapters.transfer.sources import checked_file

GATES = ("router", "none")
_TEXTS_PER_SAMPLE = 1000


class TimedEmbedder(OnnxEmbedder):
    def rate(self, texts: Sequence[str]) -> float:
        """Texts a second in one batch, with nothing else to do."""
        sample, start = texts[:_TEXTS_PER_SAMPLE], time.perf_counter()
        self.embed(sample)
        return len(sample) / (time.perf_counter() - start)


def import_once(texts: Sequence[str], per_user: int, gate: str, embedder: TimedEmbedder) -> dict[str, float]:
    """From the unread file to the final comparison. Users' rows are interleaved, as in a log."""
    users = len(texts) // per_user
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "memories.jsonl")
        rows = ({"user_id": f"user{at % users}", "text": text} for at, text in enumerate(texts))
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        config = {"backend": {"path": Path(scratch, "store")}, "gate": {"name": gate}}
        with MemoryLayer(config, embedder=embedder) as layer:
            layer.warmup()
            rate_before, start = embedder.rate(texts), time.perf_counter()
            with checked_file(path, None, RowReader("default", user_was_chosen=False), no_progress) as source:
                counts = copy(source, layer, no_progress)
            seconds = time.perf_counter() - start
    assert counts.verified == len(texts)
    rate, embedder_rate = len(texts) / seconds, harmonic_mean([rate_before, embedder.rate(texts)])
    return {"import_per_second": rate, "embedder_per_second": embedder_rate, "share": rate / embedder_rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "import_rate.json")
    arguments = parser.parse_args()
    texts, embedder = corpus.memories()[: arguments.size], TimedEmbedder()
    runs = defaultdict(list)
    for _, gate, per_user in product(range(arguments.rounds), GATES, (arguments.size, 10)):
        runs[gate, per_user].append(import_once(texts, per_user, gate, embedder))
    medians = [
        {"gate": gate, "memories_per_user": per_user}
        | {name: round(median(run[name] for run in rounds), 2) for name in rounds[0]}
        for (gate, per_user), rounds in runs.items()
    ]
    print(*medians, sep="\n")
    with MemoryLayer() as layer:
        result = {"memories": len(texts), "rounds": arguments.rounds, "gate_version": layer.gate_version}
    result["load_average"] = round(os.getloadavg()[0], 1)
    arguments.out.parent.mkdir(exist_ok=True)
    arguments.out.write_text(json.dumps(result | {"medians": medians}, indent=2) + "\n")


if __name__ == "__main__":
    main()
