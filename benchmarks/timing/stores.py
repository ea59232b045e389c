"""Builds each store once, and keeps it between runs."""

import json
import shutil
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import try_to_load_from_cache

from memadapters import MemoryLayer
from memadapters.embedders.base import Vectors
from memadapters.embedders.onnx import OnnxEmbedder
from timing import corpus
from timing.contenders import PLAIN_MODEL, TOP_K, PlainChroma, open_contender

CONTENDERS = ("chroma", "plain-chroma", "mem0", "plain-mem0", "json")
WANTED_RECALL = 0.98
_LARGEST_PLAIN_MEM0 = 10_000
_SEARCH_WIDTHS = (100, 150, 200, 300, 400, 600, 800, 1200, 2000)
_TUNING_QUERIES = 200


class Store(NamedTuple):
    contender: str
    size: int
    shape: str

    @property
    def folder(self) -> Path:
        return corpus.CACHE / corpus.digest() / f"{self.contender}-{self.shape}-{self.size}"

    @property
    def notes(self) -> dict[str, object]:
        path = self.folder.with_suffix(".json")
        return json.loads(path.read_text()) if path.exists() else {}


def every_store(contenders: Sequence[str], sizes: Sequence[int], shapes: Sequence[str]) -> list[Store]:
    return [
        Store(contender, size, shape)
        for size in sizes
        for shape in shapes
        for contender in contenders
        if contender != "plain-mem0" or size <= _LARGEST_PLAIN_MEM0
    ]


@cache
def gate_version() -> str | None:
    with MemoryLayer() as layer:
        return layer.gate_version


def build(store: Store) -> None:
    library = {"chroma": "chromadb", "mem0": "mem0ai"}.get(store.contender.removeprefix("plain-"))
    built_with = version(library) if library else gate_version()
    if store.notes and store.notes["built_with"] == built_with:
        return
    print(f"building {store.folder.name}", flush=True)
    store.folder.with_suffix(".json").unlink(missing_ok=True)
    shutil.rmtree(store.folder, ignore_errors=True)
    contender, texts = open_contender(store.contender, store.folder), corpus.memories()
    contender.known.update(zip(texts, corpus.vectors(), strict=True))
    for user_id, positions in corpus.users(store.size, store.shape).items():
        contender.fill(user_id, texts[positions.start : positions.stop])
    contender.close()
    tuning = {"ef_search": _tune(store)} if store.contender == "plain-chroma" else {}
    store.folder.with_suffix(".json").write_text(json.dumps({"built_with": built_with, **tuning}))


def fetch_plain_model() -> None:
    if not isinstance(try_to_load_from_cache(PLAIN_MODEL, "model.safetensors"), str):
        from sentence_transformers import SentenceTransformer

        SentenceTransformer(PLAIN_MODEL)


def recall_of(store: Store, user_id: str, query: Vectors, found: Sequence[str]) -> float:
    """The share of the exact top 20 that was found. A tie at the cut counts for either row."""
    owned = corpus.users(store.size, store.shape)[user_id]
    scores = corpus.vectors()[owned.start : owned.stop] @ query
    cut = np.partition(scores, -TOP_K)[-TOP_K] - 1e-5
    positions = {_positions()[text] for text in found}
    return sum(at in owned and bool(scores[at - owned.start] >= cut) for at in positions) / TOP_K


@cache
def _positions() -> dict[str, int]:
    return {text: at for at, text in enumerate(corpus.memories())}


def _tune(store: Store) -> int:
    """Sets the narrowest search, from Chroma's default up, that reaches the wanted recall."""
    queries, users = corpus.queries(_TUNING_QUERIES), list(corpus.users(store.size, store.shape))
    known = dict(zip(queries, OnnxEmbedder().embed(queries), strict=True))
    asks = [(users[at % len(users)], query) for at, query in enumerate(queries)]
    for width in _SEARCH_WIDTHS:
        # Chroma reads the setting when it loads the index, so each is tried on a new client.
        chroma = PlainChroma(store.folder)
        chroma.collection.modify(configuration={"hnsw": {"ef_search": width}})
        chroma.known.update(known)
        # A filter that matches every row changes no result, and takes nearly all of the time.
        chroma.filters_by_user = len(users) > 1
        recalls = [recall_of(store, user, known[query], chroma.search(user, query)) for user, query in asks]
        chroma.close()
        if np.mean(recalls) >= WANTED_RECALL:
            break
    return width
