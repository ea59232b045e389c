"""What a results file records about the run that made it. It holds no secrets and no local paths."""

import platform
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import PurePath
from typing import Any, Self

import memadapters
from memadapters.config import Config
from memadapters.records import Record

_PACKAGES = ("numpy", "onnxruntime", "chromadb", "mem0ai", "sentence-transformers", "openai")


class Provenance(Record):
    created_at: datetime
    versions: dict[str, str]
    config: dict[str, Any]

    @classmethod
    def of(cls, config: Config) -> Self:
        versions = {"memadapters": memadapters.__version__, "python": platform.python_version()}
        for package in _PACKAGES:
            with suppress(PackageNotFoundError):
                versions[package] = version(package)
        now = datetime.now(UTC).replace(microsecond=0)
        return cls(created_at=now, versions=versions, config=_without_folders(config.redacted()))


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value
