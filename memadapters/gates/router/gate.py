"""The router: a classifier assesses, and a table decides."""

import warnings
from collections.abc import Sequence

from memadapters.embedders.base import Vectors
from memadapters.errors import MemAdaptersWarning
from memadapters.gates.base import Annotation, Gate, GateRequest, GateSetup
from memadapters.gates.router.llm import LlmClassifier, LlmFailure
from memadapters.gates.router.local import LocalClassifier
from memadapters.gates.router.policy import Policy
from memadapters.messages import Turn
from memadapters.records import Decision


class RouterGate(Gate):
    finds_constraints = True

    def __init__(self, setup: GateSetup) -> None:
        super().__init__(setup)
        self._policy = Policy(setup.config)
        self._local = LocalClassifier(setup.config.language, setup.encoder, setup.config.strictness)
        self._llm = LlmClassifier(setup.config.llm) if setup.config.classifier == "llm" else None
        self._has_warned = False

    @property
    def version(self) -> str:
        return self._local.version

    def resolve(self, query: str, history: Sequence[Turn]) -> str:
        return self._local.resolve(query, history)

    def annotate(self, texts: Sequence[str], vectors: Vectors, model: str) -> list[Annotation | None]:
        return self._local.annotate(texts, vectors, model)

    def decide(self, request: GateRequest) -> list[Decision]:
        if self._llm is None:
            return self._decide_locally(request)
        try:
            return self._policy.decide(list(request.candidates), self._llm.assess(request))
        except LlmFailure as failure:
            note = f"The LLM classifier failed ({failure}), so the local one decided."
            return [
                decision.model_copy(update={"reason": f"{decision.reason} {note}"})
                for decision in self._decide_locally(request)
            ]

    def forget(self, texts: Sequence[str]) -> None:
        self._local.forget(texts)
        if self._llm:
            self._llm.forget()

    def warmup(self) -> None:
        self._local.warmup()

    def close(self) -> None:
        if self._llm:
            self._llm.close()

    def _decide_locally(self, request: GateRequest) -> list[Decision]:
        assessment = self._local.assess(request)
        if not self._has_warned and None in assessment.judgements:
            self._has_warned = True
            warnings.warn(
                "The gate reads only English, and leaves other text unjudged. "
                'Set language = "multilingual" under [gate].',
                MemAdaptersWarning,
                stacklevel=1,
            )
        return self._policy.decide(list(request.candidates), assessment)
