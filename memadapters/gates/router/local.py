"""The classifier that needs no LLM."""

import base64
from collections.abc import Sequence

import numpy as np

from memadapters.embedders.base import Embedder, Vectors
from memadapters.gates.base import Annotation, Candidate, GateRequest
from memadapters.gates.router.assessment import KINDS, NEEDS, Assessment, Judgement, declared_kind
from memadapters.gates.router.english import is_english
from memadapters.gates.router.follow_ups import shortened, with_earlier_turns
from memadapters.gates.router.network import (
    KIND_LOGITS,
    MEMORY_CODE_SIZE,
    NEED_LOGITS,
    PAST_LOGIT,
    PRIVATE_LOGIT,
    dequantised,
    network_for,
    softmax,
)
from memadapters.gates.router.polarity import forget_stances, pair_features
from memadapters.gates.router.succession import find_successors
from memadapters.gates.runner import text_key
from memadapters.lru import LruCache
from memadapters.messages import Turn

_CONSTRAINT = KINDS.index("constraint")
# Low, since this only makes a memory a candidate.
_STANDING_CONSTRAINT_BAR = 0.15
_LONGEST_FOLLOW_UP_CHARACTERS = 160
_TOO_UNRELATED_TO_CHECK_FOR_A_SUCCESSOR = 0.04

# For memories that come with no digest of ours, or with another embedder's vector. Layers share them.
_codes: LruCache[tuple[str, bytes], bytes] = LruCache(100_000)
_vectors: LruCache[tuple[str, bytes], Vectors] = LruCache(20_000)


class LocalClassifier:
    def __init__(self, language: str, encoder: Embedder, strictness: float) -> None:
        self._language = language
        self._encoder = encoder
        self._strictness = strictness
        self._network = network_for(language)

    @property
    def version(self) -> str:
        return self._network.version

    def resolve(self, query: str, history: Sequence[Turn]) -> str:
        if history and len(query) <= _LONGEST_FOLLOW_UP_CHARACTERS:
            joined = with_earlier_turns(query, history)
            if joined != query and self._network.is_follow_up(query, self._encoder.embed([query])[0]):
                return joined
        return shortened(query)

    def annotate(self, texts: Sequence[str], vectors: Vectors, model: str) -> list[Annotation | None]:
        annotations: list[Annotation | None] = [None] * len(texts)
        readable = [at for at, text in enumerate(texts) if self._can_read(text)]
        if readable:
            texts = [texts[at] for at in readable]
            codes = self._network.memory_codes(texts, self._own_vectors(texts, vectors[readable], model))
            chances = softmax(dequantised(codes[:, KIND_LOGITS]))[:, _CONSTRAINT]
            for at, code, chance in zip(readable, codes, chances.tolist(), strict=True):
                digest = f"{self.version}:{base64.b64encode(code.tobytes()).decode()}"
                annotations[at] = Annotation(is_constraint=chance >= _STANDING_CONSTRAINT_BAR, digest=digest)
        return annotations

    def assess(self, request: GateRequest) -> Assessment:
        query, count = request.resolved_query, len(request.candidates)
        unjudged = Assessment("personal", False, [None] * count)
        if not self._can_read(query):
            return unjudged
        memories, codes, vectors = self._read(
            [*request.candidates, *request.background], request.embedder_model
        )
        if not memories:
            return unjudged
        is_own_vector = request.embedder_model == self._encoder.model
        query_vector = request.query_vector if is_own_vector else self._encoder.embed([query])[0]
        query_code = self._network.query_code(query, query_vector)

        wanted = set(request.candidates)
        judged = sum(memory in wanted for memory in memories)
        if not judged:
            return unjudged
        uses = self._network.use(query_code, query_vector, codes[:judged], vectors[:judged]).tolist()
        kinds = [KINDS[at] for at in codes[:judged, KIND_LOGITS].argmax(axis=1).tolist()]
        private = (codes[:judged, PRIVATE_LOGIT] > 0).tolist()
        suspects = {
            at: declared_kind(memories[at].memory) or kinds[at]
            for at, (neutral, _, _) in enumerate(uses)
            if 1 - neutral > _TOO_UNRELATED_TO_CHECK_FOR_A_SUCCESSOR
        }
        successors = find_successors(self._network, memories, codes, vectors, suspects, self._strictness)
        judgements = {
            memories[at]: Judgement(kinds[at], private[at], needed, harmful, successors.get(at))
            for at, (_, needed, harmful) in enumerate(uses)
        }
        return Assessment(
            NEEDS[int(query_code[NEED_LOGITS].argmax())],
            bool(query_code[PAST_LOGIT] > 0),
            [judgements.get(candidate) for candidate in request.candidates],
        )

    def forget(self, texts: Sequence[str]) -> None:
        forget_stances()
        for text in texts:
            _codes.discard(self._key(text))
            _vectors.discard(self._key(text))

    def warmup(self) -> None:
        text = "warm up"
        vectors = self._encoder.embed([text])
        self.annotate([text], vectors, self._encoder.model)
        codes = np.zeros((1, MEMORY_CODE_SIZE), np.float32)
        self._network.use(self._network.query_code(text, vectors[0]), vectors[0], codes, vectors)
        self._network.replacement(codes, codes, vectors, pair_features([(text, text)]))
        self._network.is_follow_up(text, vectors[0])

    def _read(self, memories: list[Candidate], model: str) -> tuple[list[Candidate], Vectors, Vectors]:
        """The memories that can be read, in order, with their codes and vectors."""
        known = {
            memory: code
            for memory in memories
            if (code := self._known_code(memory)) or self._can_read(memory.memory.text)
        }
        readable = list(known)
        texts = [memory.memory.text for memory in readable]
        vectors = self._own_vectors(
            texts, np.array([memory.vector for memory in readable], np.float32), model
        )
        if new := [at for at, memory in enumerate(readable) if not known[memory]]:
            fresh = self._network.memory_codes([texts[at] for at in new], vectors[new])
            for at, row in zip(new, fresh, strict=True):
                known[readable[at]] = row.tobytes()
                _codes.put(self._key(texts[at]), row.tobytes())
        codes = np.frombuffer(b"".join(known.values()), np.int8).reshape(-1, MEMORY_CODE_SIZE)
        return readable, dequantised(codes), vectors

    def _known_code(self, memory: Candidate) -> bytes:
        version, _, encoded = (memory.digest or "").partition(":")
        if version == self.version:
            return base64.b64decode(encoded)
        return _codes.get(self._key(memory.memory.text)) or b""

    def _own_vectors(self, texts: Sequence[str], given: Vectors, model: str) -> Vectors:
        if model == self._encoder.model:
            return given
        found = {text: _vectors.get(self._key(text)) for text in texts}
        missing = [text for text, vector in found.items() if vector is None]
        for text, vector in zip(missing, self._encoder.embed(missing), strict=True):
            found[text] = vector
            _vectors.put(self._key(text), vector.copy())
        return np.array([found[text] for text in texts], np.float32)

    def _can_read(self, text: str) -> bool:
        return self._language != "english" or is_english(text)

    def _key(self, text: str) -> tuple[str, bytes]:
        return self._language, text_key(text)
