from memadapters.backends.chroma.backend import ChromaBackend

__all__ = ["ChromaBackend"]
