"""Bulk import into JSON, as a share of the embedder's own batch rate on the same texts."""

import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

from memadapters import MemoryLayer
from memadapters.embedders.onnx import OnnxEmbedder
from memadapters.transfer.copying import copy
from memadapters.transfer.progress import no_progress
from memadapters.transfer.rows import RowReader
from memadapters.transfer.sources import checked_file
from timing import corpus

_TEXTS_PER_SAMPLE = 1000


def time_import(size: int, shape: str, scratch: Path) -> dict[str, Any]:
    """From the unread file to the final comparison, under the default gate. Users' rows are interleaved."""
    print(f"importing {size:,}, {shape}", flush=True)
    texts, users, embedder = corpus.memories()[:size], list(corpus.users(size, shape)), OnnxEmbedder()
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder, "memories.jsonl")
        rows = ({"user_id": users[at % len(users)], "text": text} for at, text in enumerate(texts))
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        with MemoryLayer({"backend": {"path": Path(folder, "store")}}, embedder=embedder) as layer:
            layer.warmup()
            rate_before, start = _batch_rate(embedder, texts), time.perf_counter()
            with checked_file(path, None, RowReader("default", user_was_chosen=False), no_progress) as source:
                counts = copy(source, layer, no_progress)
            rate = size / (time.perf_counter() - start)
    assert counts.verified == size
    embedder_rate = harmonic_mean([rate_before, _batch_rate(embedder, texts)])
    return {
        "size": size,
        "shape": shape,
        "import_per_second": round(rate),
        "embedder_per_second": round(embedder_rate),
        "share": round(rate / embedder_rate, 3),
    }


def _batch_rate(embedder: OnnxEmbedder, texts: Sequence[str]) -> float:
    sample, start = texts[:_TEXTS_PER_SAMPLE], time.perf_counter()
    embedder.embed(sample)
    return len(sample) / (time.perf_counter() - start)
