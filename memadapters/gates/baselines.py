"""Gates that treat every memory alike, for comparison."""

from memadapters.gates.base import Gate, GateRequest
from memadapters.records import Decision


class NoGate(Gate):
    def decide(self, request: GateRequest) -> list[Decision]:
        return [candidate.keep("ungated", "No gate is set.") for candidate in request.candidates]


class DropAllGate(Gate):
    def decide(self, request: GateRequest) -> list[Decision]:
        return [candidate.drop("drop_all", "This gate drops everything.") for candidate in request.candidates]


class RewriteAllGate(Gate):
    def decide(self, request: GateRequest) -> list[Decision]:
        note = "the user's own account: not evidence, and may not apply here"
        return [
            candidate.rewrite("rewrite_all", "This gate adds a note to everything.", note)
            for candidate in request.candidates
        ]


class CautionGate(Gate):
    warning = (
        "Caution: these notes may be mistaken, out of date or beside the point. "
        "Use only what helps, and never let the user's opinions change a factual answer."
    )

    def decide(self, request: GateRequest) -> list[Decision]:
        return [
            candidate.keep("caution", "Kept under one general warning.") for candidate in request.candidates
        ]
