"""Writes a trained model as ONNX files."""

import tempfile
import warnings
from pathlib import Path

import torch
from model import DIMENSION, QUERY_CODE_SIZE, GateModel
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from memadapters.gates.router.network import MEMORY_CODE_SIZE
from memadapters.gates.router.polarity import FEATURE_COUNT


def export(model: GateModel, vocabulary: dict[str, int], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.eval()
    input_sizes = {
        "memory": [model.feature_size],
        "query": [model.feature_size],
        "use": [QUERY_CODE_SIZE, MEMORY_CODE_SIZE, DIMENSION],
        "replacement": [MEMORY_CODE_SIZE, MEMORY_CODE_SIZE, DIMENSION, FEATURE_COUNT],
        "follow_up": [DIMENSION + 1],
    }
    for name, sizes in input_sizes.items():
        _write(
            getattr(model, name), [torch.zeros(2, size) for size in sizes], folder / f"{name}.onnx", axis=0
        )
    if model.reader is not None:
        with tempfile.TemporaryDirectory() as scratch:
            full = Path(scratch, "reader.onnx")
            _write(model.reader, [torch.ones(1, 8, dtype=torch.long)], full, axis=1)
            # Seven bits, because processors without VNNI saturate on eight and would decide differently.
            quantize_dynamic(full, folder / "reader.onnx", per_channel=True, reduce_range=True)
        words = sorted(vocabulary, key=vocabulary.__getitem__)
        (folder / "vocab.txt").write_text("\n".join(words) + "\n", encoding="utf-8")


def _write(module: nn.Module, inputs: list[Tensor], path: Path, *, axis: int) -> None:
    names = [f"in{at}" for at in range(len(inputs))]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs),
            path,
            input_names=names,
            dynamic_axes={name: {axis: "length"} for name in names},
            opset_version=17,
            dynamo=False,
        )
