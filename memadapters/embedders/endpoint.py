"""Any OpenAI-compatible embeddings endpoint."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from memadapters.embedders.base import Embedder, canonical_model_name
from memadapters.endpoints import openai_client
from memadapters.errors import EmbedderError

if TYPE_CHECKING:
    from openai import OpenAI

_DEFAULT_MODEL = "text-embedding-3-small"
_TEXTS_PER_REQUEST = 128


class OpenAIEmbedder(Embedder):
    @property
    def model(self) -> str:
        return canonical_model_name(self.setup.config.model or _DEFAULT_MODEL)

    @cached_property
    def dimension(self) -> int:
        return self.setup.config.dimension or int(self.embed(["dimension"]).shape[1])

    @cached_property
    def _client(self) -> "OpenAI":
        config = self.setup.config
        return openai_client(config.base_url, config.api_key_env, timeout=config.timeout, max_retries=2)

    def encode(self, texts: Sequence[str]) -> list[list[float]]:
        from openai import AuthenticationError

        try:
            return self._request(texts)
        except AuthenticationError:
            # The endpoint's own message may quote the key.
            variable = self.setup.config.api_key_env
            raise EmbedderError(f"The embeddings endpoint refused the key. Check {variable}.") from None

    def _request(self, texts: Sequence[str]) -> list[list[float]]:
        config = self.setup.config
        size: dict[str, Any] = {"dimensions": config.dimension} if config.dimension else {}
        vectors = []
        for start in range(0, len(texts), _TEXTS_PER_REQUEST):
            reply = self._client.embeddings.create(
                model=config.model or _DEFAULT_MODEL,
                input=list(texts[start : start + _TEXTS_PER_REQUEST]),
                encoding_format="float",
                **size,
            )
            vectors += [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        if config.dimension and any(len(vector) != config.dimension for vector in vectors):
            raise EmbedderError(
                f"The endpoint ignored embedder.dimension = {config.dimension}. Remove that setting."
            )
        return vectors

    def close(self) -> None:
        if "_client" in self.__dict__:
            self._client.close()
