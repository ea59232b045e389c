"""Replays a log against a stand-in for an assistant, which obeys its memory exactly and calls no model."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Literal, get_args

from pydantic import computed_field

from memadapters.config import Config
from memadapters.evaluation.embedding_cache import CachingEmbedder
from memadapters.evaluation.scratch import ScratchStore
from memadapters.integrations.replay.log import Suggestion
from memadapters.records import Recall, Record, Rule
from memadapters.store.attributes import FEEDBACK_ACCEPTED

Mode = Literal["off", "recall", "rules"]
MODES: tuple[Mode, ...] = get_args(Mode)


class Outcome(Record):
    mode: Mode
    suggestions: int
    """Those that were shown, which the first always is."""
    accepted: int
    repeated_rejections: int
    """Shown and rejected, in a category that the same user had already rejected."""
    suppressed: int
    wrongly_suppressed_lines: list[int]
    """Of suggestions that were withheld, though the log says that they were accepted."""
    rules: dict[str, list[Rule]]
    """At the end, by user."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def acceptance_rate(self) -> float:
        return self.accepted / self.suggestions

    @computed_field  # type: ignore[prop-decorator]
    @property
    def wrongly_suppressed(self) -> int:
        return len(self.wrongly_suppressed_lines)


def replay(
    log: Sequence[Suggestion], config: Config, similarity: float, advance: Callable[[], None] = lambda: None
) -> list[Outcome]:
    with closing(CachingEmbedder(config)) as embedder, ScratchStore(config, embedder=embedder) as store:
        return [_replay_mode(log, store, mode, similarity, advance) for mode in MODES]


def _replay_mode(
    log: Sequence[Suggestion], store: ScratchStore, mode: Mode, similarity: float, advance: Callable[[], None]
) -> Outcome:
    users = dict.fromkeys(item.user_id for item in log)
    scratch_ids = {user: store.user_id(f"{mode}-{number}") for number, user in enumerate(users)}
    shown: list[Suggestion] = []
    withheld: list[Suggestion] = []
    for item in log:
        advance()
        if mode != "off":
            user_id = scratch_ids[item.user_id]
            recall = store.layer.recall(item.text, user_id=user_id)
            if _recalls_a_rejection(recall, similarity) or (mode == "rules" and _is_ruled_out(recall, item)):
                # Nobody sees it, so no verdict is learned.
                withheld.append(item)
                continue
            store.layer.feedback(item.text, user_id=user_id, category=item.category, accepted=item.accepted)
        shown.append(item)

    rejections = [(item.user_id, item.category) for item in shown if not item.accepted]
    return Outcome(
        mode=mode,
        suggestions=len(shown),
        accepted=len(shown) - len(rejections),
        repeated_rejections=len(rejections) - len(set(rejections)),
        suppressed=len(withheld),
        wrongly_suppressed_lines=[item.line for item in withheld if item.accepted],
        rules={user: store.layer.rules(user_id=scratch_ids[user]) for user in users if mode == "rules"},
    )


def _recalls_a_rejection(recall: Recall, similarity: float) -> bool:
    """Whether the closest verdict in the context is a rejection of much the same suggestion."""
    close = [item for item in recall.decisions if item.text is not None and item.score >= similarity]
    return bool(close) and not max(close, key=lambda item: item.score).memory.metadata[FEEDBACK_ACCEPTED]


def _is_ruled_out(recall: Recall, item: Suggestion) -> bool:
    return any(rule.category == item.category and rule.advice == "avoid" for rule in recall.rules)
