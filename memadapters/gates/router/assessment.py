"""What a classifier says about a query and its candidates. The policy turns that into decisions."""

import math
from dataclasses import dataclass
from typing import NamedTuple, get_args

from memadapters.config import Kind, Need
from memadapters.gates.base import Candidate
from memadapters.records import Memory

KINDS: tuple[Kind, ...] = get_args(Kind)
NEEDS: tuple[Need, ...] = get_args(Need)
_LOG_ODDS_ACROSS_STRICTNESS = 8


class Judgement(NamedTuple):
    kind: Kind
    is_private: bool
    needed: float
    harmful: float
    """With `needed`, two of three probabilities. The third is that the memory makes no difference."""
    successor: Candidate | None = None


@dataclass(frozen=True)
class Assessment:
    need: Need
    asks_about_past: bool
    judgements: list[Judgement | None]
    """One per candidate; None where the classifier can't read the text."""


def clears(probability: float, bar: float, strictness: float) -> bool:
    """`bar` holds at strictness 0.5, and moves up and down with it in log-odds."""
    shift = math.exp((strictness - 0.5) * _LOG_ODDS_ACROSS_STRICTNESS)
    return probability * (1 - bar) >= (1 - probability) * bar * shift


def declared_kind(memory: Memory) -> Kind | None:
    kind = memory.metadata.get("kind")
    return kind if kind in KINDS else None


def scope_of(memory: Memory) -> str:
    """A memory replaces another only within one scope."""
    return repr((memory.user_id, memory.metadata.get("agent_id"), memory.metadata.get("run_id")))
