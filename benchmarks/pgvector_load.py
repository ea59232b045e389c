"""100,000 memories over 1,000 users on one PostgreSQL, from four client processes.

MEMADAPTERS_PGVECTOR_URL=$(scripts/postgres.sh start) python benchmarks/pgvector_load.py

Vectors are seeded noise of the default model's size, so times exclude embedding. It exits with 1 if a memory
is lost, a read is stale, or recall@20 is below 0.98.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import sys
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier
from typing import Any

import numpy as np
import psycopg
from timing import corpus
from timing.calls import percentiles

from memadapters import MemoryLayer
from memadapters.plugin import Embedder, Vectors

CLIENTS = 4
DIMENSION = 384
ROUNDS = 100
TOP_K = 20


class SeededVectors(Embedder):
    model = "seeded-vectors"

    def encode(self, texts: Sequence[str]) -> list[Vectors]:
        noise = (hashlib.shake_128(text.encode()).digest(DIMENSION) for text in texts)
        return [np.frombuffer(levels, np.int8).astype(np.float32) for levels in noise]


class Client:
    def __init__(self, number: int, size: int, layer: MemoryLayer, embedder: Embedder, step: Barrier) -> None:
        self.number, self.layer, self.embedder, self.step = number, layer, embedder, step
        everything = corpus.memories()
        self.users = {user: everything[at.start : at.stop] for user, at in corpus.users(size, "many").items()}
        self.own_users = list(self.users)[number::CLIENTS]

    def load(self) -> float:
        """Every client writes a quarter of every user."""
        self.step.wait()
        start = time.perf_counter()
        for user, texts in self.users.items():
            self.layer.add_many(texts[self.number :: CLIENTS], user_id=user)
        self.step.wait()
        return time.perf_counter() - start

    def search(self, queries: Sequence[str]) -> dict[str, list[float]]:
        times, recalls = [], []
        for user, query in zip(self.own_users, queries, strict=False):
            start = time.perf_counter()
            hits = self.layer.search(query, user_id=user, top_k=TOP_K)
            times.append((time.perf_counter() - start) * 1000)
            scores = self.embedder.embed(self.users[user]) @ self.embedder.embed([query])[0]
            best = {self.users[user][at] for at in np.argsort(scores)[-TOP_K:]}
            recalls.append(len(best & {hit.memory.text for hit in hits}) / TOP_K)
        self.step.wait()
        return {"search_ms": times, "recalls": recalls}

    def exchange(self, texts: Sequence[str]) -> dict[str, Any]:
        """Each round, all clients add to one user, then delete, and each looks for all four changes."""
        times, stale = [], 0
        for turn, user in zip(range(ROUNDS), self.users, strict=False):
            added = texts[turn * CLIENTS : (turn + 1) * CLIENTS]
            start = time.perf_counter()
            memory = self.layer.add(added[self.number], user_id=user)
            times.append((time.perf_counter() - start) * 1000)
            self.step.wait()
            stale += sum(not self._finds(user, text) for text in added)
            self.step.wait()
            self.layer.delete(memory.id, user_id=user)
            self.step.wait()
            stale += sum(self._finds(user, text) for text in added)
        return {"add_ms": times, "stale": stale, "reads": len(times) * CLIENTS * 2}

    def wrong_users(self) -> int:
        listed = {user: [item.text for item in self.layer.list(user_id=user)] for user in self.own_users}
        return sum(sorted(texts) != sorted(self.users[user]) for user, texts in listed.items())

    def _finds(self, user: str, text: str) -> bool:
        return text in [hit.memory.text for hit in self.layer.search(text, user_id=user, top_k=CLIENTS)]


def run_client(number: int, size: int, table: str, step: Barrier) -> dict[str, Any]:
    config = {"backend": {"name": "pgvector", "pgvector": {"table": table}}, "gate": {"name": "none"}}
    embedder = SeededVectors()
    queries = corpus.queries(ROUNDS * CLIENTS)
    try:
        with MemoryLayer(config, embedder=embedder) as layer:
            client = Client(number, size, layer, embedder, step)
            return {
                "load_seconds": client.load(),
                **client.search(queries),
                **client.exchange(queries),
                "wrong_users": client.wrong_users(),
            }
    except BaseException:
        step.abort()
        raise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=corpus.LARGEST)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "pgvector_load.json")
    arguments = parser.parse_args()
    url = os.environ.get("MEMADAPTERS_PGVECTOR_URL") or parser.error("Set MEMADAPTERS_PGVECTOR_URL first.")
    table, context = f"bench_{uuid.uuid4().hex}", multiprocessing.get_context("spawn")
    with (
        psycopg.connect(url, autocommit=True) as admin,
        context.Manager() as manager,
        ProcessPoolExecutor(CLIENTS, mp_context=context) as pool,
    ):
        try:
            step = manager.Barrier(CLIENTS)
            jobs = [pool.submit(run_client, at, arguments.size, table, step) for at in range(CLIENTS)]
            runs = [job.result() for job in jobs]
            stored, users = admin.execute(
                f"SELECT count(*), count(DISTINCT user_id) FROM {table}_rows"
            ).fetchone()
        finally:
            admin.execute(f"DROP TABLE IF EXISTS {table}_rows, {table}_manifest")
        versions = admin.execute(
            "SELECT current_setting('server_version'), extversion FROM pg_extension WHERE extname = 'vector'"
        ).fetchone()

    def pooled(name: str) -> list[float]:
        return [sample for run in runs for sample in run[name]]

    result = {
        "versions": dict(zip(("postgresql", "pgvector"), versions, strict=True)),
        "clients": CLIENTS,
        "users": users,
        "written": arguments.size,
        "stored": stored,
        "users_with_wrong_memories": sum(run["wrong_users"] for run in runs),
        "reads_after_a_change": sum(run["reads"] for run in runs),
        "stale_reads": sum(run["stale"] for run in runs),
        "recall_at_20": round(float(np.mean(pooled("recalls"))), 4),
        "loaded_per_second": round(arguments.size / max(run["load_seconds"] for run in runs)),
        "search_ms": percentiles(pooled("search_ms")),
        "add_ms": percentiles(pooled("add_ms")),
        "load_average": round(os.getloadavg()[0], 1),
    }
    print(json.dumps(result, indent=2))
    arguments.out.parent.mkdir(exist_ok=True)
    arguments.out.write_text(json.dumps(result, indent=2) + "\n")
    faults = result["users_with_wrong_memories"] + result["stale_reads"] + abs(stored - arguments.size)
    sys.exit(1 if faults or result["recall_at_20"] < 0.98 else 0)


if __name__ == "__main__":
    main()
