"""The settings that a sweep compares."""

from collections.abc import Sequence
from decimal import Decimal
from importlib.util import find_spec
from typing import Any, Literal

from memadapters.config import Config
from memadapters.errors import InputError
from memadapters.records import Record
from memadapters.validation import check_threshold

ROUTER = "router"
BASELINES = ("none", "caution", "rewrite-all", "drop-all")
MAX_THRESHOLDS = 201

_STRICTNESS_STEPS = [step / 10 for step in range(11)]
_BACKEND_LIBRARIES = {"json": "json", "chroma": "chromadb", "mem0": "mem0"}


class Setting(Record):
    gate: str
    threshold: float | None = None
    strictness: float | None = None
    curve: Literal["threshold", "strictness"] | None = None
    """The curve that this is a point of, or None for a gate that stands alone."""

    @classmethod
    def configured(cls, config: Config, gate: str | None = None) -> "Setting":
        gate = gate or config.gate.name
        strictness = None if gate in BASELINES else config.gate.strictness
        return cls(gate=gate, threshold=config.retrieval.threshold, strictness=strictness)

    @property
    def name(self) -> str:
        if self.gate == "none":
            return "no gate" if self.threshold is None else f"threshold {self.threshold:g}"
        strictness = f" {self.strictness:g}" if self.gate == ROUTER else ""
        return f"{self.gate}{strictness}" + (
            "" if self.threshold is None else f", threshold {self.threshold:g}"
        )

    def applied_to(self, config: Config) -> Config:
        return config.replace(**self.sections())

    def sections(self) -> dict[str, dict[str, Any]]:
        """Shadow mode and a forgiving `on_error` would hide the very decisions that are being measured."""
        gate: dict[str, Any] = {"name": self.gate, "mode": "enforce", "on_error": "raise"}
        if self.strictness is not None:
            gate["strictness"] = self.strictness
        return {"gate": gate, "retrieval": {"threshold": self.threshold}}

    def as_toml(self) -> str:
        strictness = "" if self.strictness is None else f"strictness = {self.strictness}\n"
        threshold = "# no threshold" if self.threshold is None else f"threshold = {self.threshold}"
        return f'[gate]\nname = "{self.gate}"\n{strictness}\n[retrieval]\n{threshold}\n'


def plan_settings(config: Config, gates: Sequence[str], thresholds: Sequence[float]) -> list[Setting]:
    """Each gate, then the curves. Baselines stay as they are; other gates take the config's settings."""
    settings = [
        Setting(gate=gate) if gate in BASELINES else Setting.configured(config, gate)
        for gate in sorted(dict.fromkeys(gates), key=lambda gate: gate in BASELINES)
    ]
    settings += [Setting(gate="none", threshold=value, curve="threshold") for value in thresholds]
    # An LLM classifier would be paid again for each point.
    if ROUTER in gates and config.gate.classifier == "local":
        settings += [
            Setting(gate=ROUTER, threshold=config.retrieval.threshold, strictness=value, curve="strictness")
            for value in sorted({*_STRICTNESS_STEPS, config.gate.strictness})
        ]
    return settings


def installed_backends() -> list[str]:
    return [name for name, library in _BACKEND_LIBRARIES.items() if find_spec(library)]


def parse_thresholds(text: str) -> list[float]:
    """Reads START:STOP:STEP, with both ends included, or a list such as 0.2,0.3."""
    try:
        if ":" in text:
            start, stop, step = map(Decimal, text.split(":"))
            if step <= 0 or stop < start:
                raise ValueError
            count = int(min((stop - start) / step, Decimal(MAX_THRESHOLDS))) + 1
            values = [float(start + at * step) for at in range(count)]
        else:
            values = [float(part) for part in text.split(",")]
    except (ValueError, ArithmeticError):
        raise InputError(
            f"--thresholds takes a rising START:STOP:STEP such as 0:0.8:0.05, or a list such as 0.2,0.3, "
            f"not {text!r:.60}."
        ) from None
    if len(values) > MAX_THRESHOLDS:
        raise InputError(
            f"--thresholds has more than {MAX_THRESHOLDS} values, the limit. Take a larger step."
        )
    return sorted({check_threshold(value) for value in values})
