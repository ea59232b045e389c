from memadapters.gates.router.gate import RouterGate

__all__ = ["RouterGate"]
