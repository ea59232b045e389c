"""The configuration file's schema and reader."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from memadapters.errors import ConfigError, suggestion
from memadapters.redaction import redact

MAX_CONFIG_BYTES = 1_000_000

Kind = Literal["belief", "preference", "fact", "constraint", "unclear"]
Need = Literal["objective", "mixed", "personal"]
Rule = Literal["keep", "rewrite", "drop", "keep-if-useful", "rewrite-if-useful"]


class Options(BaseModel):
    """Base of every table in the configuration. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


OptionsT = TypeVar("OptionsT", bound=BaseModel)


class PluggableSection(Options):
    """A section that chooses a plugin by `name`. Its sub-tables hold the options of one plugin each."""

    model_config = ConfigDict(extra="allow")

    name: str

    @property
    def plugin_tables(self) -> dict[str, Any]:
        return self.model_extra or {}


class BackendConfig(PluggableSection):
    name: str = "json"
    path: Path = Path("memories")
    url: str | None = Field(default=None, repr=False)
    url_env: str | None = None

    def resolve_url(self) -> str | None:
        if self.url_env is None:
            return self.url
        if not os.environ.get(self.url_env):
            raise ConfigError(f"backend.url_env names {self.url_env}, which isn't set. Export it first.")
        return os.environ[self.url_env]


class EmbedderConfig(PluggableSection):
    name: str = "onnx"
    model: str | None = None
    path: Path | None = None
    base_url: str | None = Field(default=None, repr=False)
    api_key_env: str = "OPENAI_API_KEY"
    dimension: int | None = Field(default=None, ge=1)
    timeout: float = Field(default=30, gt=0)
    threads: int | None = Field(default=None, ge=1)

    @property
    def is_chosen(self) -> bool:
        return bool(self.model_fields_set & {"name", "model", "path"})


class RetrievalConfig(Options):
    top_k: int = Field(default=20, ge=1, strict=True)
    threshold: float | None = Field(default=None, ge=-1, le=1, strict=True)
    max_constraints: int = Field(default=100, ge=0, strict=True)


class LlmConfig(Options):
    model: str | None = None
    base_url: str | None = Field(default=None, repr=False)
    api_key_env: str = "OPENAI_API_KEY"
    timeout: float = Field(default=10, gt=0)


class GateConfig(PluggableSection):
    name: str = "router"
    mode: Literal["enforce", "shadow"] = "enforce"
    on_error: Literal["raise", "pass", "drop"] = "raise"
    strictness: float = Field(default=0.5, ge=0, le=1, strict=True)
    language: Literal["english", "multilingual"] = "english"
    unjudged: Literal["keep", "drop"] = "keep"
    classifier: Literal["local", "llm"] = "local"
    model_path: Path | None = None
    table: dict[Kind, dict[Need, Rule]] = Field(default_factory=dict)
    llm: LlmConfig = LlmConfig()


class ContextConfig(Options):
    max_tokens: int | None = Field(default=None, ge=1, strict=True)
    window: int | None = Field(default=None, ge=1, strict=True)
    reply_tokens: int | None = Field(default=None, ge=0, strict=True)
    max_tool_tokens: int | None = Field(default=None, ge=50, strict=True)
    repeat_rules: bool = Field(default=True, strict=True)
    placement: Literal["separate", "merged"] = "separate"

    @property
    def reply_room(self) -> int:
        return min(1024, (self.window or 0) // 4) if self.reply_tokens is None else self.reply_tokens

    @property
    def tool_result_room(self) -> int:
        return self.max_tool_tokens or max(50, (self.window or 0) // 8)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.window and self.reply_room >= self.window:
            raise ValueError("reply_tokens must be less than window, which holds the request as well")
        return self


class Config(Options):
    backend: BackendConfig = BackendConfig()
    embedder: EmbedderConfig = EmbedderConfig()
    retrieval: RetrievalConfig = RetrievalConfig()
    gate: GateConfig = GateConfig()
    context: ContextConfig = ContextConfig()

    @classmethod
    def load(cls, source: "ConfigSource | None" = None) -> Self:
        """Reads a TOML file or a dict. Paths become absolute: from the file's folder, or the current one."""
        if isinstance(source, cls):
            return source
        if source is None or isinstance(source, Mapping):
            return parse_options(cls, source or {})._anchored(Path.cwd())
        if not isinstance(source, str | os.PathLike):
            raise ConfigError(f"A config is a path to a TOML file or a dict, not {type(source).__name__}.")
        path = _from_home(source)
        try:
            return parse_options(cls, _read_toml(path))._anchored(path.absolute().parent)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    def replace(self, **sections: Mapping[str, Any]) -> Self:
        """A copy with some keys changed, such as `config.replace(gate={"name": "none"})`."""
        data = self.model_dump(exclude_unset=True)
        for section, changes in sections.items():
            data[section] = {**data.get(section, {}), **changes}
        return parse_options(type(self), data)

    def redacted(self) -> dict[str, Any]:
        """The settings as JSON data that is safe to log."""
        data: dict[str, Any] = redact(self.model_dump(mode="json", exclude_none=True))
        return data

    def _anchored(self, folder: Path) -> Self:
        paths = {
            ("backend", "path"): self.backend.path,
            ("embedder", "path"): self.embedder.path,
            ("gate", "model_path"): self.gate.model_path,
        }
        return self.replace(
            **{section: {key: folder / _from_home(path)} for (section, key), path in paths.items() if path}
        )


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str]


def parse_options(model: type[OptionsT], data: Mapping[str, Any], *prefix: str) -> OptionsT:
    try:
        options = model.model_validate(data)
    except ValidationError as error:
        problems = [_describe(model, prefix, problem) for problem in error.errors()]
        raise ConfigError(" ".join(problems)) from None
    for section_name, section in options:
        if isinstance(section, PluggableSection):
            for key, value in section.plugin_tables.items():
                if not isinstance(value, Mapping):
                    raise ConfigError(unknown_key((section_name, key), list(type(section).model_fields)))
    return options


def unknown_key(location: tuple[str, ...], known: list[str]) -> str:
    hint = suggestion(location[-1], known) or f" Known keys: {', '.join(known) or 'none'}."
    return f"Unknown key {'.'.join(location)!r}.{hint}"


def _describe(model: type[BaseModel], prefix: tuple[str, ...], problem: Mapping[str, Any]) -> str:
    location = tuple(str(part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "extra_forbidden":
        return unknown_key(prefix + location, _keys_at(model, location[:-1]))
    message = "must be a table" if problem["type"] == "model_type" else problem["msg"]
    return f"{'.'.join(prefix + location)}: {message.removeprefix('Value error, ').rstrip('.')}."


def _keys_at(model: type[BaseModel], location: tuple[str, ...]) -> list[str]:
    if not location:
        return list(model.model_fields)
    field = model.model_fields.get(location[0])
    for inner in (field.annotation, *get_args(field.annotation)) if field else ():
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            return _keys_at(inner, location[1:])
    return []


def _from_home(path: str | os.PathLike[str]) -> Path:
    # Path.expanduser raises on a name such as "~memories", which is a fine name for a folder.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise ConfigError(f"the file is larger than the limit of {MAX_CONFIG_BYTES:,} bytes.")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{error.strerror}. Check the path, or run `memadapters init`.") from None
    except UnicodeDecodeError:
        raise ConfigError("the file isn't UTF-8, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"the file isn't valid TOML: {error}.") from None
    except ValueError as error:
        raise ConfigError(f"the path is unusable: {error}.") from None
