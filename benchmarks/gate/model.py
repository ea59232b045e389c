"""The gate's network. Each part is exported as one ONNX file."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from memadapters.gates.router.network import KIND_LOGITS, MEMORY_CODE_SIZE, NEED_LOGITS, PRIVATE_LOGIT
from memadapters.gates.router.polarity import FEATURE_COUNT

READER_BASE = "sentence-transformers/all-MiniLM-L6-v2"
READER_LAYERS = 2
DIMENSION = 384
_PAIR_SIZE = 64
_USE_FEATURES = slice(PRIVATE_LOGIT + 1, PRIVATE_LOGIT + 1 + _PAIR_SIZE)
_REPLACEMENT_FEATURES = slice(_USE_FEATURES.stop, MEMORY_CODE_SIZE)
QUERY_CODE_SIZE = NEED_LOGITS.stop + 1 + _PAIR_SIZE


class Reader(nn.Module):
    """The embedder's first layers, fine-tuned to notice what a topic vector loses, such as stance."""

    def __init__(self) -> None:
        super().__init__()
        base = AutoModel.from_pretrained(READER_BASE)
        self.words = base.embeddings.word_embeddings.requires_grad_(False)
        offsets = base.embeddings.position_embeddings.weight + base.embeddings.token_type_embeddings.weight[0]
        self.register_buffer("offsets", offsets[:128].detach().clone())
        self.norm = base.embeddings.LayerNorm
        self.layers = base.encoder.layer[:READER_LAYERS]
        self.dropout = nn.Dropout(0.1)

    def forward(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        states = self.dropout(self.norm(self.words(ids) + self.offsets[: ids.shape[1]]))
        for layer in self.layers:
            states = layer.attention.output(_attend(layer.attention.self, states, mask), states)
            states = layer.output(layer.intermediate(states), states)
        return functional.normalize((states if mask is None else states * mask[..., None]).sum(1), dim=1)


def _attend(attention: nn.Module, states: Tensor, mask: Tensor | None) -> Tensor:
    heads, size = attention.num_attention_heads, attention.attention_head_size
    query, key, value = (
        project(states).reshape(states.shape[0], -1, heads, size).transpose(1, 2)
        for project in (attention.query, attention.key, attention.value)
    )
    scores = query @ key.transpose(2, 3) * size**-0.5
    if mask is not None:
        scores = scores.masked_fill(~mask[:, None, None], -1e4)
    return (scores.softmax(-1) @ value).transpose(1, 2).reshape(states.shape[0], -1, DIMENSION)


class Tower(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(0.15), nn.Linear(inputs, 384), nn.GELU(), nn.Dropout(0.3), nn.Linear(384, outputs)
        )

    def forward(self, features: Tensor) -> Tensor:
        # Bounded, so that codes fit in a byte each.
        return 10 * torch.tanh(self.layers(features * 15) / 10)


class PairHead(nn.Module):
    """Classifies a pair from its two codes and the product of its sentence vectors."""

    def __init__(self, code_features: int, classes: int) -> None:
        super().__init__()
        self.topics = nn.Linear(DIMENSION, 16)
        self.layers = nn.Sequential(
            nn.Linear(code_features + 17, 128), nn.GELU(), nn.Dropout(0.2), nn.Linear(128, classes)
        )

    def classify(self, features: list[Tensor], product: Tensor) -> Tensor:
        cosine = product.sum(1, keepdim=True)
        return self.layers(torch.cat([*features, cosine * 10, self.topics(product * 30)], 1))


def _traits(memory: Tensor) -> Tensor:
    return torch.cat([memory[:, KIND_LOGITS].softmax(1), memory[:, PRIVATE_LOGIT, None].sigmoid()], 1)


class UseHead(PairHead):
    def __init__(self) -> None:
        super().__init__(3 * _PAIR_SIZE + NEED_LOGITS.stop + PRIVATE_LOGIT + 1, 3)

    def forward(self, query: Tensor, memory: Tensor, product: Tensor) -> Tensor:
        asked, known = query[:, -_PAIR_SIZE:], memory[:, _USE_FEATURES]
        need = query[:, NEED_LOGITS].softmax(1)
        return self.classify([asked * known, asked, known, need, _traits(memory)], product)


class ReplacementHead(PairHead):
    def __init__(self) -> None:
        size = _REPLACEMENT_FEATURES.stop - _REPLACEMENT_FEATURES.start
        super().__init__(4 * size + 2 * (PRIVATE_LOGIT + 1) + FEATURE_COUNT, 2)
        self.overlaps = nn.Linear(FEATURE_COUNT, 2)

    def forward(self, older: Tensor, newer: Tensor, product: Tensor, polarity: Tensor) -> Tensor:
        old, new = older[:, _REPLACEMENT_FEATURES], newer[:, _REPLACEMENT_FEATURES]
        features = [old * new, (old - new).abs(), old, new, _traits(older), _traits(newer), polarity * 4]
        return self.classify(features, product) + self.overlaps(polarity * 3)


class GateModel(nn.Module):
    def __init__(self, *, with_reader: bool) -> None:
        super().__init__()
        self.reader = Reader() if with_reader else None
        self.feature_size = DIMENSION * (2 if with_reader else 1)
        self.memory = Tower(self.feature_size, MEMORY_CODE_SIZE)
        self.query = Tower(self.feature_size, QUERY_CODE_SIZE)
        self.use = UseHead()
        self.replacement = ReplacementHead()
        self.follow_up = nn.Linear(DIMENSION + 1, 1)
