"""One contender in a process of its own, so that its memory and threads are its own too."""

import logging
import multiprocessing
import re
import resource
import sys
import time
import warnings
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from timing.contenders import open_contender

Ask = tuple[str, str]


class Timed(NamedTuple):
    milliseconds: float
    result: Any


class Worker:
    def __init__(self, contender: str, folder: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(contender, folder, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self.open_seconds: float = self._pipe.recv()

    def time(self, operation: str, asks: Sequence[Ask], *, embedding: bool = True) -> list[Timed]:
        self._pipe.send((operation, asks, embedding))
        return self._pipe.recv()

    def finish(self) -> float:
        """Ends the process, and returns its peak resident memory in MB."""
        self._pipe.send(None)
        peak = self._pipe.recv()
        self._process.join()
        return peak


def _serve(name: str, folder: Path, pipe: Connection) -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    contender = open_contender(name, folder)
    contender.embed("", "Loads the model.")
    pipe.send(time.perf_counter() - start)
    while request := pipe.recv():
        operation, asks, embedding = request
        if not embedding:
            contender.known.update({text: contender.embed(user_id, text) for user_id, text in asks})
        timings = []
        for ask in asks:
            start = time.perf_counter()
            result = getattr(contender, operation)(*ask)
            timings.append(Timed((time.perf_counter() - start) * 1000, result))
        pipe.send(timings)
    pipe.send(_peak_megabytes())
    contender.close()


def _peak_megabytes() -> float:
    if sys.platform == "linux":
        # ru_maxrss would count the parent's memory from before the exec.
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
