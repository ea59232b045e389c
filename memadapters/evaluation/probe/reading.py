"""Reads scenario files, shipped or the user's own."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from memadapters.config import unknown_key
from memadapters.errors import InputError, suggestion
from memadapters.evaluation.probe.scenario import Scenario, Step
from memadapters.textfiles import read_lines

MAX_SCENARIO_CHARACTERS = 1_000_000
DEFAULT_SCENARIOS = ("profile-en", "rule-en")

_HERE = Path(__file__).parent
_STEP_KEYS = {
    get_args(step.model_fields["do"].annotation)[0]: list(step.model_fields) for step in get_args(Step)
}


def shipped_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_HERE / "scenarios").glob("*.toml"))}


def load_scenarios(choices: Sequence[str]) -> list[Scenario]:
    """Each choice is the name of a shipped scenario, or a path."""
    shipped = shipped_scenarios()
    scenarios: dict[str, Scenario] = {}
    for choice in dict.fromkeys(choices or DEFAULT_SCENARIOS):
        path = shipped.get(choice) or Path(choice)
        if not path.exists():
            hint = suggestion(choice, shipped) or f" Give a TOML file, or one of {', '.join(shipped)}."
            raise InputError(f"{choice!r} is neither a file nor a shipped scenario.{hint}")
        scenario = read_scenario(path)
        if scenarios.setdefault(scenario.name, scenario) is not scenario:
            raise InputError(f"{path}: another scenario is called {scenario.name!r}. Set `name` in the file.")
    return list(scenarios.values())


def read_scenario(path: Path) -> Scenario:
    fields = _read_table(path)
    language = str(fields.get("language", "en")).partition("-")[0].lower()
    wording = _read_table(_HERE / "wording.toml").get(language, {})
    try:
        return Scenario.model_validate({"name": path.stem, **wording, **fields})
    except ValidationError as error:
        # A misspelt key also shows as a missing one, which says less.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_describe(problem)}") from None


def _read_table(path: Path) -> dict[str, Any]:
    lines, size = [], 0
    for line in read_lines(path):
        lines.append(line)
        if (size := size + len(line)) > MAX_SCENARIO_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_SCENARIO_CHARACTERS:,} characters. Split it.")
    try:
        return tomllib.loads("".join(lines))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} isn't valid TOML: {error}. Correct it there.") from None


def _describe(problem: Mapping[str, Any]) -> str:
    location, place, keys = problem["loc"], "", list(Scenario.model_fields)
    if len(location) > 1 and location[0] == "step":
        place, keys = f"step {location[1] + 1}: ", _STEP_KEYS[location[2]] if len(location) > 2 else []
        location = location[3:]
    if problem["type"].startswith("union_tag"):
        return f"{place}`do` must be one of {', '.join(_STEP_KEYS)}."
    if problem["type"] == "extra_forbidden":
        return place + unknown_key(location, keys)
    if location[:1] == ("turns",) and len(location) > 1 and problem["type"] != "value_error":
        return f'{place}turn {location[1] + 1} must be a pair: ["the user\'s words", "the reply"].'
    if location == ("language",):
        return f'`language` must be a code such as "en", "fa" or "pt-BR", not {problem["input"]!r:.60}.'
    if problem["type"] == "missing":
        return f"{place}`{location[0]}` is missing. Add it."
    key = f"`{location[0]}`: " if location else ""
    return f"{place}{key}{problem['msg'].removeprefix('Value error, ').rstrip('.')}."
