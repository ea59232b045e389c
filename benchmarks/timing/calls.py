"""Times single calls. All stores of a shape are open at once and take turns, so noise hits them alike."""

import random
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from memadapters.embedders.onnx import OnnxEmbedder
from timing import corpus
from timing.stores import Store, recall_of
from timing.worker import Ask, Worker

_CALLS_PER_TURN = 10
_USERS_ASKED = 50


class _Entrant:
    def __init__(self, store: Store, scratch: Path, rounds: int) -> None:
        print(f"opening {store.folder.name}", flush=True)
        self.store = store
        self.worker = Worker(store.contender, shutil.copytree(store.folder, scratch / store.folder.name))
        self.all_users = list(corpus.users(store.size, store.shape))
        self.users = random.Random(0).sample(self.all_users, min(_USERS_ASKED, len(self.all_users)))
        self.samples: dict[str, list[float]] = defaultdict(list)
        self.found: list[tuple[Ask, list[str]]] = []
        self._rng = random.Random(rounds)

    def take_turn(self, measure: str, operation: str, texts: Sequence[str], *, embedding: bool) -> None:
        self.run(measure, operation, [(self._rng.choice(self.users), text) for text in texts], embedding)

    def run(self, measure: str, operation: str, asks: Sequence[Ask], embedding: bool = True) -> None:
        timings = self.worker.time(operation, asks, embedding=embedding)
        self.samples[measure] += [timing.milliseconds for timing in timings]
        if measure == "search":
            self.found += [(ask, timing.result) for ask, timing in zip(asks, timings, strict=True)]

    def result(self, embedder: OnnxEmbedder) -> dict[str, Any]:
        queries = embedder.embed([text for (_, text), _ in self.found])
        recalls = [
            recall_of(self.store, user_id, query, found)
            for ((user_id, _), found), query in zip(self.found, queries, strict=True)
        ]
        return {
            **self.store._asdict(),
            "ef_search": self.store.notes.get("ef_search"),
            "open_seconds": round(self.worker.open_seconds, 2),
            "recall_at_20": round(float(np.mean(recalls)), 4),
            "peak_mb": round(self.worker.finish()),
            "ms": {measure: percentiles(samples) for measure, samples in self.samples.items()},
        }


def percentiles(samples: Sequence[float]) -> dict[str, float]:
    p50, p95 = np.percentile(samples, [50, 95]).round(3).tolist()
    return {"p50": p50, "p95": p95, "samples": len(samples)}


def time_calls(stores: Sequence[Store], scratch: Path, rounds: int) -> list[dict[str, Any]]:
    """No text is used twice, so that no cache can answer."""
    entrants = [_Entrant(store, scratch, rounds) for store in stores]
    texts = iter(corpus.queries(_USERS_ASKED + 7 * rounds * _CALLS_PER_TURN))
    first_texts = list(islice(texts, _USERS_ASKED))
    for entrant in entrants:
        entrant.run("first_search", "search", list(zip(entrant.users, first_texts, strict=False)))
    print("timing", flush=True)
    # Adds come last, since they change what a search should find.
    for operations in (("embed", "search", "recall"), ("add",)):
        for order in _orders(entrants, rounds):
            for operation in operations:
                for embedding in (True,) if operation == "embed" else (True, False):
                    turn = list(islice(texts, _CALLS_PER_TURN))
                    measure = operation if embedding else f"{operation}_without_embedding"
                    for entrant in order:
                        if operation != "recall" or entrant.store.contender == "json":
                            entrant.take_turn(measure, operation, turn, embedding=embedding)
    for entrant in entrants:
        if entrant.store.contender == "json":
            # Peak memory must include whatever the caches keep once every user has been served.
            entrant.worker.time("recall", [(user_id, first_texts[0]) for user_id in entrant.all_users])
    embedder = OnnxEmbedder()
    return [entrant.result(embedder) for entrant in entrants]


def _orders(entrants: list[_Entrant], rounds: int) -> Iterator[list[_Entrant]]:
    rng = random.Random(0)
    return (rng.sample(entrants, len(entrants)) for _ in range(rounds))
