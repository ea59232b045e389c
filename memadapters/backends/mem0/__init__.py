from memadapters.backends.mem0.backend import Mem0Backend

__all__ = ["Mem0Backend"]
