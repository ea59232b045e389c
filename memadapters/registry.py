"""Finds plugins. A broken one is recorded here, and raises only when it is chosen."""

import inspect
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Literal

import pluggy
from pydantic import BaseModel

from memadapters import builtin_plugins, hooks
from memadapters.config import PluggableSection, parse_options, unknown_key
from memadapters.errors import ConfigError, PluginError, suggestion, translated
from memadapters.redaction import redact_text

PluginKind = Literal["backend", "embedder", "gate", "dataset_reader"]

_BASE_CLASSES: dict[PluginKind, str] = {
    "backend": "memadapters.backends.base:Backend",
    "embedder": "memadapters.embedders.base:Embedder",
    "gate": "memadapters.gates.base:Gate",
    "dataset_reader": "memadapters.evaluation.readers.base:DatasetReader",
}


@dataclass(frozen=True)
class Registration:
    kind: PluginKind
    name: str
    package: str
    target: type | str

    def load(self) -> type[Any]:
        subject = f"The {self.kind} {self.name!r} from {self.package}"
        with translated(PluginError, f"{subject} failed to load", "Reinstall or update that package."):
            try:
                loaded = resolve_name(self.target) if isinstance(self.target, str) else self.target
            except SystemExit as error:
                raise ImportError(f"it called sys.exit({error.code!r})") from None
        base = resolve_name(_BASE_CLASSES[self.kind])
        if not (isinstance(loaded, type) and issubclass(loaded, base)):
            raise PluginError(f"{subject} must be a subclass of memadapters.plugin.{base.__name__}.")
        if inspect.isabstract(loaded):
            missing = ", ".join(sorted(getattr(loaded, "__abstractmethods__", ())))
            raise PluginError(f"{subject} must implement: {missing}.")
        return loaded


@dataclass(frozen=True)
class Problem:
    name: str
    package: str
    message: str


class Registry:
    def __init__(self) -> None:
        self.registrations: dict[tuple[PluginKind, str], Registration] = {}
        self.problems: list[Problem] = []

    def add_plugin(self, plugin: object, package: str) -> None:
        # A manager of its own keeps one plugin's failure from stopping the others' hooks.
        manager = pluggy.PluginManager("memadapters")
        manager.add_hookspecs(hooks)
        manager.register(plugin, package)
        manager.check_pending()
        callers = {kind: getattr(manager.hook, f"register_{kind}s") for kind in _BASE_CLASSES}
        if not any(caller.get_hookimpls() for caller in callers.values()):
            raise PluginError("it has no function marked with @memadapters.plugin.hookimpl")
        for kind, caller in callers.items():
            caller(register=partial(self._register, kind, package))

    def names(self, kind: PluginKind) -> list[str]:
        return [name for registered_kind, name in self.registrations if registered_kind == kind]

    def load(self, kind: PluginKind, name: str) -> type[Any]:
        if registration := self.registrations.get((kind, name)):
            return registration.load()
        for problem in self.problems:
            if problem.name == name:
                raise PluginError(f"The plugin {name!r} {problem.message}. Reinstall {problem.package}.")
        names = self.names(kind)
        broken = " Some plugins failed to load: see `memadapters plugins`." if self.problems else ""
        raise ConfigError(
            f"Unknown {kind} {name!r}.{suggestion(name, names)} Installed: {', '.join(names)}.{broken}"
        )

    def choose(self, kind: PluginKind, section: PluggableSection) -> tuple[type[Any], BaseModel]:
        """The class that a config section names, and its checked options."""
        known = [*self.names(kind), *type(section).model_fields]
        for table in section.plugin_tables:
            # A table for a plugin that isn't installed here is harmless, unless it is a misspelling.
            if table not in known and suggestion(table, known):
                raise ConfigError(unknown_key((kind, table), known))
        chosen = self.load(kind, section.name)
        options = section.plugin_tables.get(section.name, {})
        return chosen, parse_options(chosen.options_model, options, kind, section.name)

    def _register(self, kind: PluginKind, package: str, name: str, target: type | str) -> None:
        if not isinstance(name, str) or not name:
            raise PluginError(f"register takes a name and then a class, but the name was {name!r:.60}")
        if first := self.registrations.get((kind, name)):
            message = f"reuses the {kind} name {name!r}, which stays with {first.package}"
            self.problems.append(Problem(name, package, message))
        else:
            self.registrations[kind, name] = Registration(kind, name, package, target)


@cache
def registry() -> Registry:
    found = Registry()
    found.add_plugin(builtin_plugins, "memadapters")
    for entry in sorted(entry_points(group="memadapters"), key=lambda entry: (entry.name, entry.value)):
        package = entry.dist.name if entry.dist else entry.value
        try:
            found.add_plugin(entry.load(), package)
        except (Exception, SystemExit) as error:
            cause = redact_text(f"{type(error).__name__}: {error}")
            found.problems.append(Problem(entry.name, package, f"failed to load ({cause})"))
    return found
