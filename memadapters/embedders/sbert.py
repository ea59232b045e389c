"""Any model of the sentence-transformers library."""

import threading
from collections.abc import Sequence

import numpy as np

from memadapters.embedders.base import Vectors
from memadapters.embedders.local import Encode, LocalEmbedder
from memadapters.errors import import_extra


class SentenceTransformersEmbedder(LocalEmbedder):
    def load(self) -> Encode:
        library = import_extra("sentence_transformers", "sentence-transformers")
        import torch
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        if self.setup.config.threads:
            torch.set_num_threads(self.setup.config.threads)
        source = str(
            self.folder or (self.name if "/" in self.model else f"sentence-transformers/{self.model}")
        )
        try:
            model = library.SentenceTransformer(source, local_files_only=True)
        except (OSError, ValueError):
            model = library.SentenceTransformer(source)
        # The library reconfigures its tokenizer on each call, which two threads can't do at once.
        lock = threading.Lock()

        def encode(texts: Sequence[str]) -> Vectors:
            with lock:
                return np.asarray(model.encode(list(texts), show_progress_bar=False), np.float32)

        return encode
