"""Renders reports: single files with no scripts, in which all text is escaped."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_jsonable_python

from memadapters.errors import InputError


def render(template: str, **values: Any) -> str:
    """`template` is a path under `memadapters/evaluation`. Pages extend "report/base.html"."""
    return _environment().get_template(template).render(**values)


def prepare_folder(folder: Path) -> None:
    """Call it before a long run, so that a bad `--out` costs nothing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} can't be the output folder: {error.strerror}. Change --out.") from None


def write_page(path: Path, template: str, **values: Any) -> None:
    path.write_text(render(template, **values), encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, data: Any) -> None:
    text = json.dumps(to_jsonable_python(data), indent=1, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.0%}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("memadapters", "evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment
