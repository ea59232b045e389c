"""Mean-pooled sentence encoders through ONNX Runtime."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from memadapters.embedders.base import ENGLISH_MODEL, Vectors
from memadapters.embedders.local import Encode, LocalEmbedder
from memadapters.errors import EmbedderError, translated

MAX_TOKENS = 256
_MAX_CHARACTERS = MAX_TOKENS * 40
_TOKENS_PER_BATCH = 1024
_TEXTS_PER_SORT = 4096
_MODEL_FILE, _TOKENIZER_FILE = "onnx/model.onnx", "tokenizer.json"


class OnnxEmbedder(LocalEmbedder):
    def files(self) -> tuple[Path, Path]:
        """The model and its tokenizer, downloaded if need be."""
        if self.folder is None:
            repository = self.name if "/" in self.model else f"Xenova/{self.model}"
            return _hub_file(repository, _MODEL_FILE), _hub_file(repository, _TOKENIZER_FILE)
        models = [path for path in (self.folder / _MODEL_FILE, self.folder / "model.onnx") if path.is_file()]
        if not models or not (self.folder / _TOKENIZER_FILE).is_file():
            raise EmbedderError(
                f"{self.folder} must hold {_TOKENIZER_FILE} and model.onnx or {_MODEL_FILE}. "
                f"`memadapters models fetch --to FOLDER` writes them for {ENGLISH_MODEL}."
            )
        return models[0], self.folder / _TOKENIZER_FILE

    def load(self) -> Encode:
        return OnnxEncoder(*self.files(), threads=self.setup.config.threads)


def onnx_session(model: Path, *, threads: int | None) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 3
    # Threads that spin between calls take cores from the search that follows each embedding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


class OnnxEncoder:
    def __init__(self, model: Path, tokenizer: Path, *, threads: int | None) -> None:
        from tokenizers import Tokenizer

        self._session = onnx_session(model, threads=threads)
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

    def __call__(self, texts: Sequence[str]) -> Vectors:
        starts = range(0, len(texts), _TEXTS_PER_SORT)
        return np.concatenate([self._encode(texts[start : start + _TEXTS_PER_SORT]) for start in starts])

    def _encode(self, texts: Sequence[str]) -> Vectors:
        tokens = [self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids for text in texts]
        order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
        vectors = np.concatenate([self._run(batch) for batch in _batches([tokens[at] for at in order])])
        return vectors[np.argsort(order)]

    def _run(self, batch: list[list[int]]) -> Vectors:
        ids = np.zeros((len(batch), len(batch[0])), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: inputs[name] for name in self._input_names})[0]
        weights = (mask / mask.sum(axis=1, keepdims=True)).astype(np.float32)
        pooled: Vectors = (weights[:, None, :] @ states)[:, 0]
        return pooled


def _batches(longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
    start = 0
    while start < len(longest_first):
        size = max(1, _TOKENS_PER_BATCH // len(longest_first[start]))
        yield longest_first[start : start + size]
        start += size


def _hub_file(repository: str, filename: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, filename)
    if isinstance(cached, str):
        return Path(cached)
    cure = "Check the name and the network, or set embedder.path to a folder that holds the model."
    with translated(EmbedderError, f"Downloading {repository} failed", cure):
        return Path(hf_hub_download(repository, filename))
