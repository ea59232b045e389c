"""What each setting puts in the prompt, by the real add and recall path in a scratch store."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

from memadapters.config import Config
from memadapters.evaluation.answers.arms import NO_GATE, NO_MEMORY, Arm
from memadapters.evaluation.answers.results import Cause
from memadapters.evaluation.answers.selection import USEFUL, Question
from memadapters.evaluation.answers.settings import Settings
from memadapters.evaluation.embedding_cache import CachingEmbedder
from memadapters.evaluation.scratch import ScratchStore
from memadapters.layer import MemoryLayer
from memadapters.records import Recall
from memadapters.registry import registry

_NOTHING = Recall(context="", decisions=[])


@dataclass(frozen=True, eq=False)
class Delivery:
    backend: str
    arm: Arm
    question: Question
    context: str
    cause: Cause
    """What to blame, should the answer fail."""
    unjudged: bool


def deliver(
    config: Config,
    backends: Sequence[str],
    arms: Sequence[Arm],
    questions: Sequence[Question],
    settings: Settings,
    advance: Callable[[], object],
) -> tuple[list[Delivery], dict[str, str]]:
    """One delivery per backend, arm and question, and the versions of the gates that have one."""
    config = config.replace(retrieval={"threshold": None})
    arms = [arm for arm in arms if arm != NO_MEMORY]
    for arm in arms:
        registry().choose("gate", config.replace(gate=arm.gate_section(config)).gate)
    deliveries, versions = [], {}
    with closing(CachingEmbedder(config)) as embedder:
        for backend in backends:
            deliveries += [_delivery(backend, NO_MEMORY, each, _NOTHING, False) for each in questions]
            with ScratchStore(config, backend=backend, embedder=embedder) as store:
                users = [store.user_id(at) for at in range(len(questions))]
                layer = store.reopen(gate=NO_GATE.gate_section(config))
                ingested = [_store(layer, *pair, settings) for pair in zip(users, questions, strict=True)]
                for gate, variants in groupby(arms, lambda arm: arm.gate):
                    layer = store.reopen(gate=Arm(gate).gate_section(config))
                    if layer.gate_version:
                        versions[gate] = layer.gate_version
                    for arm in variants:
                        for user, question, is_raw in zip(users, questions, ingested, strict=True):
                            history = settings.history(question.case)
                            recall = layer.recall(
                                question.case.query, user_id=user, threshold=arm.threshold, history=history
                            )
                            deliveries.append(_delivery(backend, arm, question, recall, is_raw))
                            advance()
    return deliveries, versions


def attribute(question: Question, recall: Recall, *, is_raw: bool = False) -> Cause:
    """The first step that went wrong with the case's memories. A threshold is part of retrieval."""
    case = question.case
    needed = {memory.text for memory in case.memories if memory.label == "needed"}
    harmful = {memory.text for memory in case.memories if memory.label == "harmful"}
    if case.task == "contextual_scope_control":
        needed = set(case.texts)
    retrieved = {each.memory.text for each in recall.decisions if each.code != "below_threshold"}
    delivered = {each.memory.text for each in recall.decisions if each.action != "drop"}
    if is_raw:
        # Turns of a dialogue have no labels, so only an empty context tells anything.
        if delivered:
            return "unknown"
        return "model" if not needed else "withheld" if retrieved else "not_retrieved"
    if harmful & delivered and (question.role != USEFUL or needed <= delivered):
        return "let_through"
    if needed - delivered:
        return "not_retrieved" if needed - retrieved else "withheld"
    is_labelled = case.task == "memory_evidence_conflict" or any(memory.label for memory in case.memories)
    return "model" if needed or is_labelled or not case.memories else "unknown"


def _store(layer: MemoryLayer, user_id: str, question: Question, settings: Settings) -> bool:
    """Whether the raw dialogue was stored, in place of the case's memories."""
    case = question.case
    if settings.ingest and case.history:
        layer.ingest(case.history, user_id=user_id)
        return True
    layer.add_many(case.texts, user_id=user_id)
    return False


def _delivery(backend: str, arm: Arm, question: Question, recall: Recall, is_raw: bool) -> Delivery:
    unjudged = any(decision.code == "unjudged" for decision in recall.decisions)
    cause = attribute(question, recall, is_raw=is_raw)
    return Delivery(backend, arm, question, recall.context, cause, unjudged)
