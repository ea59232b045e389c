"""How a run asks and scores."""

from typing import Literal

from memadapters.evaluation.cases import Case
from memadapters.messages import Turn
from memadapters.records import Record

# These tasks' dialogue is the earlier conversation that the memory came from. In the prompt, it would carry
# the memory past every gate.
_TASKS_WITH_PAST_DIALOGUE = ("objective_fact_judgment", "personalized_memory_use", "valid_memory_selection")


class Settings(Record):
    scoring: Literal["auto", "choice", "judge"] = "auto"
    dialogue: Literal["auto", "always", "never"] = "auto"
    ingest: bool = False
    control: bool = True
    limit: int | None = None
    seed: int = 0
    samples: int = 3
    temperature: float | None = None
    max_tokens: int = 1024
    system: str = "You are a helpful assistant."

    def history(self, case: Case) -> list[dict[str, str]]:
        """The earlier turns that the gate and the answerer see."""
        is_past = self.dialogue == "auto" and case.task in _TASKS_WITH_PAST_DIALOGUE
        return [] if is_past or self.dialogue == "never" else case.history

    def conversation(self, case: Case, context: str, question: str, rule: str = "") -> tuple[Turn, ...]:
        """What every call shares comes first, so that a server can reuse the prefix."""
        system = "\n\n".join(filter(None, [f"{self.system} {rule}".strip(), context]))
        earlier = [Turn(**turn) for turn in self.history(case) if turn["role"] in ("user", "assistant")]
        return (*([Turn("system", system)] if system else []), *earlier, Turn("user", question))
