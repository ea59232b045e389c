"""What each setting would do with logged queries. There are no labels, so there are no error rates."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import combinations
from typing import Literal, NamedTuple

from memadapters.config import Config
from memadapters.errors import InputError
from memadapters.evaluation.provenance import Provenance
from memadapters.evaluation.sweep.settings import ROUTER, Setting
from memadapters.evaluation.traffic.queries import LoggedQuery
from memadapters.layer import MemoryLayer
from memadapters.records import Record

Track = Callable[[Sequence[LoggedQuery], str], Iterable[LoggedQuery]]

_STRICTNESS_STEP = 0.25


class Seen(NamedTuple):
    """One memory under one query."""

    text: str
    stated_at: datetime
    pinned: bool
    score: float
    actions: dict[str, str]
    """By the setting's name. A setting that didn't retrieve the memory is absent."""
    reason: str
    """That of the first setting to retrieve it."""


class Audited(NamedTuple):
    logged: LoggedQuery
    memories: dict[str, Seen]
    """By id."""

    def differences(self, first: str, second: str) -> int:
        return sum(
            seen.actions.get(first, "drop") != seen.actions.get(second, "drop")
            for seen in self.memories.values()
        )


class SettingCounts(Record):
    name: str
    setting: Setting
    gate_version: str | None
    keep: int
    rewrite: int
    drop: int
    codes: dict[str, int]
    empty_contexts: int
    context_tokens: float


class Disagreement(Record):
    settings: tuple[str, str]
    decisions: int
    queries: int


class AuditResults(Provenance):
    """It holds no text of any query or memory."""

    schema_version: Literal[1] = 1
    queries: int
    queries_without_memories: int
    settings: list[SettingCounts]
    disagreements: list[Disagreement]


def plan_audit(config: Config, gates: Sequence[str], thresholds: Sequence[float]) -> list[Setting]:
    """The config as it is, the gates given or else a laxer and a stricter router, and the thresholds."""
    own = Setting.configured(config)
    others = [Setting.configured(config, gate) for gate in gates or [ROUTER]]
    if not gates and config.gate.classifier == "local":
        for step in (-_STRICTNESS_STEP, _STRICTNESS_STEP):
            strictness = round(min(max(config.gate.strictness + step, 0.0), 1.0), 4)
            others.append(Setting(gate=ROUTER, threshold=own.threshold, strictness=strictness))
    ungated = [Setting(gate="none", threshold=value) for value in (None, *thresholds)]
    return list({setting.name: setting for setting in (own, *others, *ungated)}.values())


def run_audit(
    config: Config, queries: Sequence[LoggedQuery], settings: Sequence[Setting], track: Track
) -> tuple[AuditResults, list[Audited]]:
    """Each setting makes real recalls, so that pinned rules, declared kinds and filters have their say."""
    audited = [Audited(logged, {}) for logged in queries]
    counts: list[SettingCounts] = []
    for setting in settings:
        with MemoryLayer(setting.applied_to(config)) as layer:
            if not counts:
                _require_known_user(layer, queries)
            counts.append(
                _recall_all(layer, setting, zip(track(queries, setting.name), audited, strict=True))
            )
    results = AuditResults(
        **Provenance.of(config).model_dump(),
        queries=len(queries),
        queries_without_memories=sum(not item.memories for item in audited),
        settings=counts,
        disagreements=list(_disagreements(audited, [setting.name for setting in settings])),
    )
    return results, audited


def _require_known_user(layer: MemoryLayer, queries: Sequence[LoggedQuery]) -> None:
    if {logged.user_id for logged in queries}.isdisjoint(layer.users()):
        raise InputError(
            f"The store has no memories of the users in the log, such as {queries[0].user_id!r}. "
            "Check --config, and give each query a user_id or pass --user."
        )


def _recall_all(
    layer: MemoryLayer, setting: Setting, work: Iterable[tuple[LoggedQuery, Audited]]
) -> SettingCounts:
    actions: Counter[str] = Counter()
    codes: Counter[str] = Counter()
    tokens, name = [], setting.name
    for logged, audited in work:
        recall = layer.recall(
            logged.query, user_id=logged.user_id, history=logged.history, where=logged.where
        )
        tokens.append(recall.tokens)
        for decision in recall.decisions:
            memory = decision.memory
            first = Seen(memory.text, memory.stated_at, memory.pinned, decision.score, {}, decision.reason)
            audited.memories.setdefault(memory.id, first).actions[name] = decision.action
            actions[decision.action] += 1
            codes[decision.code] += 1
    return SettingCounts(
        name=name,
        setting=setting,
        gate_version=layer.gate_version,
        keep=actions["keep"],
        rewrite=actions["rewrite"],
        drop=actions["drop"],
        codes=dict(codes.most_common()),
        empty_contexts=tokens.count(0),
        context_tokens=round(sum(tokens) / len(tokens), 1),
    )


def _disagreements(audited: Sequence[Audited], names: Sequence[str]) -> Iterator[Disagreement]:
    for pair in combinations(names, 2):
        differences = [item.differences(*pair) for item in audited]
        yield Disagreement(settings=pair, decisions=sum(differences), queries=sum(map(bool, differences)))
