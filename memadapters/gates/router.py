from memadapters.gates.baselines import NoGate


class RouterGate(NoGate):
    pass
