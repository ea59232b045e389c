from memadapters.backends.json_store.backend import JsonBackend

__all__ = ["JsonBackend"]
