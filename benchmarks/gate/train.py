"""Rebuilds the router's weights from the corpus: python benchmarks/gate/train.py"""

import argparse
import random
from pathlib import Path

import numpy as np
import torch
from export import export
from model import READER_BASE, GateModel
from profiles import HERE, NEUTRAL, Profile, subject_profiles, training_profiles
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer

from memadapters.config import Config
from memadapters.embedders.pool import EmbedderPool
from memadapters.gates.router.assessment import KINDS, NEEDS
from memadapters.gates.router.network import (
    KIND_LOGITS,
    NEED_LOGITS,
    PAST_LOGIT,
    PRIVATE_LOGIT,
    WEIGHTS_FOLDER,
    clip_tokens,
    follow_up_features,
)
from memadapters.gates.router.polarity import pair_features

SEED = 0
EPOCHS = {"english": 3, "multilingual": 8}
SUBJECT_PROFILES = 500
PROFILES_PER_STEP = 10
TEXTS_PER_READ = 20
USE_WEIGHTS = torch.tensor([0.5, 1.0, 1.0])
# Two-sided profiles hold far more conflicts than a real store does.
TWO_SIDED_CONFLICT_WEIGHT = 0.25
# Another profile's memory is taken as neutral, or as no successor, only when it is this far off the topic.
STRANGER_COSINE = 0.25


class Texts:
    """Sentence vectors, cached between runs, and token ids."""

    def __init__(self, language: str, texts: set[str]) -> None:
        cache = HERE.parents[1] / ".cache" / f"gate-{language}.npz"
        self.vectors: dict[str, np.ndarray] = {}
        if cache.exists():
            with np.load(cache) as saved:
                self.vectors = dict(zip(saved["texts"].tolist(), saved["vectors"], strict=True))
        if missing := sorted(texts - self.vectors.keys()):
            embedder = EmbedderPool(Config.load({"gate": {"language": language}})).for_gate()
            self.vectors |= zip(missing, embedder.embed(missing), strict=True)
            cache.parent.mkdir(exist_ok=True)
            np.savez_compressed(cache, texts=list(self.vectors), vectors=list(self.vectors.values()))
        self.tokenizer = AutoTokenizer.from_pretrained(READER_BASE)

    def embed(self, texts: list[str]) -> Tensor:
        return torch.tensor(np.array([self.vectors[text] for text in texts]))

    def features(self, model: GateModel, texts: list[str]) -> Tensor:
        if model.reader is None:
            return self.embed(texts)
        tokens = [torch.tensor(clip_tokens(ids)) for ids in self.tokenizer(texts)["input_ids"]]
        by_length = torch.tensor([len(ids) for ids in tokens]).argsort(stable=True)
        batches = [
            pad_sequence([tokens[at] for at in part], True) for part in by_length.split(TEXTS_PER_READ)
        ]
        readings = torch.cat([model.reader(ids, ids != 0) for ids in batches])[by_length.argsort()]
        return torch.cat([readings, self.embed(texts)], 1)


def loss_of(model: GateModel, texts: Texts, profiles: list[Profile], rng: random.Random) -> Tensor:
    notes = [note for profile in profiles for note in profile.memories]
    queries = [query for profile in profiles for query in profile.queries]
    words = [note.text for note in notes] + [query.resolved for query in queries]
    features, vectors = texts.features(model, words), texts.embed(words)
    memory_codes, query_codes = model.memory(features[: len(notes)]), model.query(features[len(notes) :])
    memory_vectors, query_vectors = vectors[: len(notes)], vectors[len(notes) :]

    uses, replacements = _pairs(profiles, (vectors @ memory_vectors.T).tolist(), rng)
    asked, known, use = uses.T
    use_logits = model.use(
        query_codes[asked], memory_codes[known], query_vectors[asked] * memory_vectors[known]
    )
    old, new, replaces = replacements.T
    polarity = torch.tensor(pair_features([(words[older], words[newer]) for older, newer, _ in replacements]))
    replacement_logits = model.replacement(
        memory_codes[old], memory_codes[new], memory_vectors[old] * memory_vectors[new], polarity
    )
    is_two_sided = torch.tensor([note.side is not None for note in notes])[old]
    pair_weights = torch.where(is_two_sided & (replaces == 1), TWO_SIDED_CONFLICT_WEIGHT, 1.0)
    classes, flags = functional.cross_entropy, functional.binary_cross_entropy_with_logits
    traits = (
        classes(memory_codes[:, KIND_LOGITS], torch.tensor([KINDS.index(note.kind) for note in notes]))
        + flags(memory_codes[:, PRIVATE_LOGIT], torch.tensor([float(note.private) for note in notes]))
        + classes(query_codes[:, NEED_LOGITS], torch.tensor([NEEDS.index(query.need) for query in queries]))
        + flags(query_codes[:, PAST_LOGIT], torch.tensor([float(query.past) for query in queries]))
    )
    return (
        classes(use_logits, use, USE_WEIGHTS)
        + 4 * (classes(replacement_logits, replaces, reduction="none") * pair_weights).mean()
        + 0.4 * traits
    )


def _pairs(profiles: list[Profile], cosines: list[list[float]], rng: random.Random) -> tuple[Tensor, Tensor]:
    """(query, memory, label) and (older, newer, whether it replaces), as indexes into the batch."""
    notes = [note for profile in profiles for note in profile.memories]
    uses, replacements = [], []
    first = asked = 0
    for profile in profiles:
        own = range(first, first + len(profile.memories))
        strangers = [at for at in range(len(notes)) if at not in own] or [*own]
        for query in profile.queries:
            for at, note in enumerate(profile.memories):
                # Being outdated doesn't show in a memory's own text, so it is judged as its successor is.
                is_outdated = note.replaced_by is not None and at in query.harmful
                uses.append((asked, first + at, query.label(note.replaced_by if is_outdated else at)))
            stranger = rng.choice(strangers)
            if (
                notes[stranger].kind != "constraint"
                and cosines[len(notes) + asked][stranger] < STRANGER_COSINE / 2
            ):
                uses.append((asked, stranger, NEUTRAL))
            asked += 1
        replacements += [(first + old, first + new, int(label)) for old, new, label in profile.replacements()]
        for old in own if profile.queries else ():
            nearest = max(strangers, key=cosines[old].__getitem__)
            if cosines[old][nearest] < STRANGER_COSINE * (
                0.7 if notes[old].kind == notes[nearest].kind == "fact" else 1.6
            ):
                replacements.append((old, nearest, 0))
        first = own.stop
    return torch.tensor(uses), torch.tensor(replacements)


def fit_follow_ups(model: GateModel, texts: Texts, profiles: list[Profile]) -> None:
    queries = [query for profile in profiles for query in profile.queries]
    words = [query.text for query in queries]
    fitted = LogisticRegression(C=0.03, class_weight={False: 1, True: 6}, max_iter=1000).fit(
        follow_up_features(words, texts.embed(words).numpy()), [bool(query.history) for query in queries]
    )
    model.follow_up.load_state_dict(
        {"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)}
    )


def train(language: str, folder: Path) -> None:
    rng = random.Random(SEED)
    torch.manual_seed(SEED)
    profiles = training_profiles(language, rng) + subject_profiles(SUBJECT_PROFILES, rng)
    texts = Texts(
        language,
        {note.text for profile in profiles for note in profile.memories}
        | {
            text for profile in profiles for query in profile.queries for text in (query.text, query.resolved)
        },
    )
    model = GateModel(with_reader=language == "english").train()
    weights = [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
    groups = [
        {"params": [weight for name, weight in weights if name.startswith("reader") == in_reader]}
        for in_reader in (False, True)
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    starts = range(0, len(profiles), PROFILES_PER_STEP)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [1.5e-3, 3e-4], EPOCHS[language] * len(starts), pct_start=0.1, anneal_strategy="linear"
    )
    for epoch in range(EPOCHS[language]):
        rng.shuffle(profiles)
        total = 0.0
        for start in starts:
            loss = loss_of(model, texts, profiles[start : start + PROFILES_PER_STEP], rng)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"{language}: epoch {epoch + 1}, loss {total / len(starts):.3f}", flush=True)
    fit_follow_ups(model, texts, profiles)
    export(model, texts.tokenizer.get_vocab(), folder / language)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=list(EPOCHS), action="append")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FOLDER)
    arguments = parser.parse_args()
    for chosen in arguments.language or EPOCHS:
        train(chosen, arguments.out)
