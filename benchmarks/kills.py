"""Kills a writing process at seeded moments, and checks that every acknowledged write is still there.

python benchmarks/kills.py
"""

import argparse
import json
import multiprocessing
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from memadapters import MemAdaptersError, MemAdaptersWarning, MemoryLayer
from memadapters.backends.mem0.library import import_mem0
from memadapters.testing import WordEmbedder

KILLS = {"json": 200, "chroma": 20, "mem0": 20}
MOST_WRITES_PER_LIFE = 15
OPENING_SECONDS = {"json": 0.03, "chroma": 0.3, "mem0": 0.3}
KILLS_PER_STORE = 10
USERS = ("ann", "bob", "cy")
PROCESSES = multiprocessing.get_context("fork")

Texts = dict[str, str | None]
"""By the memory's first word, which starts with its user. None stands for a deleted memory."""


class Step(NamedTuple):
    name: str
    changes: Texts
    run: Callable[[], object]


def open_layer(backend: str, folder: Path) -> MemoryLayer:
    config = {"backend": {"name": backend, "path": folder}, "gate": {"name": "none"}}
    return MemoryLayer(config, embedder=WordEmbedder())


def key_of(text: str) -> str:
    return text.split()[0]


def steps(layer: MemoryLayer, seed: int) -> Iterator[Step]:
    rng, numbers = random.Random(seed), count()
    while True:
        user = rng.choice(USERS)
        stored = layer.list(user_id=user)
        names, weights = ("add", "add_many", "update", "delete", "clear"), (8, 3, 4, 4, 0.3)
        name = rng.choices(names, weights)[0] if stored else rng.choice(names[:2])
        if name.startswith("add"):
            texts = [f"{user}_{seed}_{next(numbers)} likes café" for _ in range(1 if name == "add" else 20)]
            yield Step(name, {key_of(t): t for t in texts}, partial(layer.add_many, texts, user_id=user))
        elif name == "clear":
            yield Step(name, {key_of(old.text): None for old in stored}, partial(layer.clear, user_id=user))
        else:
            old = rng.choice(stored)
            key = key_of(old.text)
            if name == "delete":
                yield Step(name, {key: None}, partial(layer.delete, old.id, user_id=user))
            else:
                text = f"{key} changed {seed}_{next(numbers)}"
                yield Step(name, {key: text}, partial(layer.update, old.id, user_id=user, text=text))


def write_until_killed(backend: str, folder: Path, seed: int, pipe: Connection) -> None:
    pipe.send(("open", {}))
    layer = open_layer(backend, folder)
    layer.users()
    pipe.send(None)
    for step in steps(layer, seed):
        pipe.send((step.name, step.changes))
        step.run()
        pipe.send(None)


def read_back(backend: str, folder: Path, pipe: Connection) -> None:
    """Sends every text, and those that a search for their own words doesn't find; or else the error."""
    try:
        with open_layer(backend, folder) as layer:
            memories = [memory for user in layer.users() for memory in layer.list(user_id=user)]
            unfound = [
                memory.text
                for memory in memories
                if not layer.search(memory.text, user_id=memory.user_id, top_k=1, threshold=0.9999)
            ]
        pipe.send(([memory.text for memory in memories], unfound))
    except MemAdaptersError as error:
        pipe.send(str(error))


def start(target: Callable[..., None], *arguments: object) -> tuple[Any, Connection]:
    ours, theirs = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=target, args=(*arguments, theirs), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def kill_a_writer(backend: str, folder: Path, seed: int) -> list[tuple[str, Texts] | None]:
    """What the writer said: each step as it began, and None as it was acknowledged."""
    rng = random.Random(f"kill {seed}")
    process, pipe = start(write_until_killed, backend, folder, seed)
    # One writer in five is timed from before it opens the store, so that it may die in creation or recovery.
    said = [pipe.recv()]
    if seed % 5 == 0:
        time.sleep(rng.uniform(0, OPENING_SECONDS[backend]))
    else:
        # The rest are timed by their own pace, so that a slow machine tests as much as a fast one.
        said += [pipe.recv() for _ in range(4)]
        writes, began = rng.randint(1, MOST_WRITES_PER_LIFE), time.perf_counter()
        said += [pipe.recv() for _ in range(2 * writes)]
        time.sleep(rng.uniform(0, 2) * (time.perf_counter() - began) / writes)
    if not process.is_alive():
        sys.exit(f"The {backend} writer of seed {seed} failed before it was killed.")
    process.kill()
    process.join()
    with suppress(EOFError, OSError):
        while True:
            said.append(pipe.recv())
    return said


def measure(backend: str, kills: int, scratch: Path) -> dict[str, Any]:
    # Imported once, ahead of the forks.
    {"chroma": partial(import_module, "chromadb"), "mem0": import_mem0}.get(backend, dict)()
    expected: Texts = {}
    acknowledged, killed_in, faults = 0, Counter[str](), []
    for seed in range(kills):
        folder = scratch / f"{backend}-{seed // KILLS_PER_STORE}"
        if seed % KILLS_PER_STORE == 0:
            expected = {}
        name, unfinished = "open", {}
        for message in kill_a_writer(backend, folder, seed):
            if message is None:
                expected |= unfinished
                acknowledged += name != "open"
            name, unfinished = message or ("between writes", {})
        killed_in[name] += 1
        process, pipe = start(read_back, backend, folder)
        answer = pipe.recv()
        process.join()
        if isinstance(answer, str):
            faults.append(f"seed {seed}: the store didn't reopen: {answer}")
            break
        found: Texts = {key_of(text): text for text in answer[0]}
        faults += [f"seed {seed}: {fault}" for fault in compare(expected, unfinished, *answer)]
        expected = found
    return {"kills": kills, "acknowledged_writes": acknowledged, "killed_in": killed_in, "faults": faults}


def compare(expected: Texts, unfinished: Texts, texts: list[str], unfound: list[str]) -> Iterator[str]:
    """A write that was under way may have happened or not, row by row."""
    found = {key_of(text): text for text in texts}
    if len(found) != len(texts):
        yield "a memory is stored twice"
    for key in sorted(expected.keys() | found.keys()):
        if found.get(key) not in (expected.get(key), unfinished.get(key, expected.get(key))):
            yield f"expected {expected.get(key)!r}, found {found.get(key)!r}"
    for text in unfound:
        yield f"{text!r} has the wrong vector"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=KILLS, action="append", help="default: all")
    parser.add_argument("--kills", type=int, help=f"default: {KILLS}")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "kills.json")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", MemAdaptersWarning)
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for backend in arguments.backend or KILLS:
            results[backend] = measure(backend, arguments.kills or KILLS[backend], Path(scratch))
            print(backend, json.dumps(results[backend]), flush=True)
    arguments.out.parent.mkdir(exist_ok=True)
    arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    sys.exit(any(result["faults"] for result in results.values()))


if __name__ == "__main__":
    main()
