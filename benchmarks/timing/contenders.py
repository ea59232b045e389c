"""memadapters and the plain libraries behind one set of calls, each with all-MiniLM-L6-v2."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from memadapters import MemoryLayer
from memadapters.embedders.base import Vectors
from memadapters.embedders.onnx import OnnxEmbedder

TOP_K = 20
PLAIN_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_CHROMA_BATCH = 5000


class Contender(ABC):
    """Texts in `known` cost a look-up instead of a run of the model, which is how embedding is left out."""

    def __init__(self) -> None:
        self.known: dict[str, Vectors] = {}

    @abstractmethod
    def embed(self, user_id: str, text: str) -> Vectors: ...

    @abstractmethod
    def fill(self, user_id: str, texts: Sequence[str]) -> None: ...

    @abstractmethod
    def search(self, user_id: str, text: str) -> list[str]: ...

    def add(self, user_id: str, text: str) -> None:
        self.fill(user_id, [text])

    @abstractmethod
    def close(self) -> None: ...


class _KnowingEmbedder(OnnxEmbedder):
    known: dict[str, Vectors]

    def encode(self, texts: Sequence[str]) -> Any:
        if all(text in self.known for text in texts):
            return [self.known[text] for text in texts]
        return super().encode(texts)


class Ours(Contender):
    """JSON runs under the default gate. The other two are only searched, which involves no gate."""

    def __init__(self, backend: str, folder: Path) -> None:
        super().__init__()
        self._embedder = _KnowingEmbedder()
        self._embedder.known = self.known
        gate = {} if backend == "json" else {"name": "none"}
        config = {"backend": {"name": backend, "path": folder}, "gate": gate}
        self._layer = MemoryLayer(config, embedder=self._embedder)
        self._layer.warmup()

    def embed(self, user_id: str, text: str) -> Vectors:
        return self._embedder.embed([text])[0]

    def fill(self, user_id: str, texts: Sequence[str]) -> None:
        self._layer.add_many(texts, user_id=user_id)

    def search(self, user_id: str, text: str) -> list[str]:
        return [hit.memory.text for hit in self._layer.search(text, user_id=user_id, top_k=TOP_K)]

    def recall(self, user_id: str, text: str) -> None:
        self._layer.recall(text, user_id=user_id, top_k=TOP_K)

    def close(self) -> None:
        self._layer.close()


class PlainChroma(Contender):
    """One collection in cosine space, with Chroma's sentence-transformers function and a user filter."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        import chromadb

        self._client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
        self.collection = self._client.get_or_create_collection(
            "memories", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )
        self._function: Any = None
        self.filters_by_user = True

    def embed(self, user_id: str, text: str) -> Vectors:
        if text in self.known:
            return self.known[text]
        if self._function is None:
            from chromadb.utils.embedding_functions import SentenceTransformerEmbeddingFunction

            self._function = SentenceTransformerEmbeddingFunction(PLAIN_MODEL)
        return self._function([text])[0]

    def fill(self, user_id: str, texts: Sequence[str]) -> None:
        for start in range(0, len(texts), _CHROMA_BATCH):
            batch = list(texts[start : start + _CHROMA_BATCH])
            self.collection.add(
                ids=[os.urandom(16).hex() for _ in batch],
                documents=batch,
                embeddings=np.array([self.embed(user_id, text) for text in batch]),
                metadatas=[{"user_id": user_id}] * len(batch),
            )

    def search(self, user_id: str, text: str) -> list[str]:
        where = {"user_id": user_id} if self.filters_by_user else None
        found = self.collection.query([self.embed(user_id, text)], n_results=TOP_K, where=where)
        return found["documents"][0]

    def close(self) -> None:
        self._client.close()


def plain_mem0_config(folder: Path) -> dict[str, Any]:
    return {
        "vector_store": {
            "provider": "qdrant",
            "config": {"path": str(folder / "qdrant"), "embedding_model_dims": 384, "on_disk": True},
        },
        "embedder": {"provider": "huggingface", "config": {"model": PLAIN_MODEL}},
        "llm": {"provider": "openai", "config": {"api_key": "unused"}},
        "history_db_path": str(folder / "history.db"),
    }


class PlainMem0(Contender):
    """Local Qdrant and Mem0's Hugging Face embedder, storing verbatim."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        from mem0 import Memory

        folder.mkdir(parents=True, exist_ok=True)
        self._memory = Memory.from_config(plain_mem0_config(folder))
        run_model = self._memory.embedding_model.embed
        self._memory.embedding_model.embed = lambda text, *args: (
            self.known[text].tolist() if text in self.known else run_model(text, *args)
        )

    def embed(self, user_id: str, text: str) -> Vectors:
        return np.array(self._memory.embedding_model.embed(text, "search"), np.float32)

    def fill(self, user_id: str, texts: Sequence[str]) -> None:
        self._memory.add([{"role": "user", "content": text} for text in texts], user_id=user_id, infer=False)

    def search(self, user_id: str, text: str) -> list[str]:
        found = self._memory.search(text, top_k=TOP_K, filters={"user_id": user_id}, threshold=0)
        return [hit["memory"] for hit in found["results"]]

    def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()


def open_contender(name: str, folder: Path) -> Contender:
    plain = {"plain-chroma": PlainChroma, "plain-mem0": PlainMem0}
    return plain[name](folder) if name in plain else Ours(name, folder)
