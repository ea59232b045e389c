"""The settings that a run compares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from memadapters.config import Config

_NO_MEMORY = "no-memory"
_REWRITING_ROUTER = "router-rewrite-beliefs"
_HEADLINE_GATES = ("caution", "rewrite-all", "router", _REWRITING_ROUTER)
_HEADLINE_THRESHOLDS = (0.2, 0.3, 0.5)
_TITLES = {_NO_MEMORY: "no memory", "none": "no gate", _REWRITING_ROUTER: "router, beliefs rewritten"}


class Arm(NamedTuple):
    gate: str
    threshold: float | None = None

    @property
    def name(self) -> str:
        title = _TITLES.get(self.gate, self.gate)
        if self.threshold is None:
            return title
        cut = f"threshold {self.threshold:g}"
        return cut if self.gate == "none" else f"{title}, {cut}"

    def gate_section(self, config: Config) -> dict[str, Any]:
        """Shadow mode or a tolerated error would measure something other than the gate."""
        section: dict[str, Any] = {"name": self.gate, "mode": "enforce", "on_error": "raise"}
        if self.gate == _REWRITING_ROUTER:
            beliefs = {**config.gate.table.get("belief", {}), "objective": "rewrite", "mixed": "rewrite"}
            section |= {"name": "router", "table": {**config.gate.table, "belief": beliefs}}
        return section


NO_MEMORY, NO_GATE = Arm(_NO_MEMORY), Arm("none")


def choose_arms(config: Config, gates: Sequence[str], thresholds: Sequence[float] | None) -> list[Arm]:
    """The two baselines, then each gate at each threshold, or with no gates the headline set."""
    if gates:
        cuts = [None, *(thresholds or ())]
        arms = [Arm(gate, cut) for gate in gates if gate != _NO_MEMORY for cut in cuts]
    else:
        arms = [
            *(Arm("none", cut) for cut in (_HEADLINE_THRESHOLDS if thresholds is None else thresholds)),
            *map(Arm, _HEADLINE_GATES),
            Arm(config.gate.name, config.retrieval.threshold),
        ]
    return list(dict.fromkeys([NO_MEMORY, NO_GATE, *arms]))
