"""A store's record of its format and embedder."""

import json

from pydantic import BaseModel, PositiveInt, ValidationError

from memadapters.embedders.base import Embedder
from memadapters.errors import BackendError, ConfigError

FORMAT_VERSION = 1
REEMBED_ADVICE = "To change the embedder, re-embed into a new store: memadapters migrate --to OTHER.toml"


class Manifest(BaseModel):
    format: PositiveInt
    model: str
    dimension: PositiveInt

    @classmethod
    def of(cls, embedder: Embedder) -> "Manifest":
        return cls(format=FORMAT_VERSION, model=embedder.model, dimension=embedder.dimension)

    @classmethod
    def parse(cls, text: str) -> "Manifest":
        try:
            version = json.loads(text)["format"]
            if version > FORMAT_VERSION:
                raise BackendError(
                    f"The store has format {version}, which is newer than this release reads "
                    f"({FORMAT_VERSION}). Upgrade memadapters."
                )
            return cls.model_validate_json(text)
        except (ValidationError, ValueError, KeyError, TypeError):
            raise BackendError(
                "The store's manifest is damaged, and was left as it is. Restore it, in this form: "
                f'{{"format": {FORMAT_VERSION}, "model": "NAME", "dimension": 384}}'
            ) from None

    def require(self, embedder: Embedder) -> None:
        if self.model != embedder.model:
            configured = embedder.model
        elif self.dimension != embedder.dimension:
            configured = f"{embedder.dimension} dimensions"
        else:
            return
        raise ConfigError(
            f"The store was embedded with {self.model} ({self.dimension} dimensions), but the config "
            f"asks for {configured}. Set [embedder] to the store's. {REEMBED_ADVICE}"
        )
