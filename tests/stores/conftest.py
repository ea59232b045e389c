import multiprocessing
import traceback

import pytest

from memadapters import MemoryLayer
from memadapters.testing import WordEmbedder


class CountingEmbedder(WordEmbedder):
    def __init__(self):
        super().__init__()
        self.seen = []
        assert self.dimension
        self.seen.clear()

    def encode(self, texts):
        self.seen += texts
        return super().encode(texts)


@pytest.fixture
def words():
    return CountingEmbedder()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def open_layer(folder, words):
    layers = []

    def open_layer(name="json", *, path=folder, embedder=words):
        config = {"backend": {"name": name, "path": path}, "gate": {"name": "none"}}
        layers.append(MemoryLayer(config, embedder=embedder))
        return layers[-1]

    yield open_layer
    for layer in layers:
        layer.close()


@pytest.fixture
def layer(open_layer):
    return open_layer()


@pytest.fixture
def in_children():
    """Runs each function in a forked process, all at once, and fails if any of them does."""
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this platform can't fork")
    context = multiprocessing.get_context("fork")

    def run(*functions):
        failures = context.SimpleQueue()

        def report(function):
            try:
                function()
            except BaseException:
                failures.put(traceback.format_exc()[-2000:])

        children = [context.Process(target=report, args=(each,), daemon=True) for each in functions]
        for child in children:
            child.start()
        for child in children:
            child.join(120)
        assert failures.empty(), failures.get()
        assert [child.exitcode for child in children] == [0] * len(children)

    return run
