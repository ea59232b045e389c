"""Options and output that commands share."""

import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.text import Text

from memadapters.config import Config
from memadapters.layer import MemoryLayer

if TYPE_CHECKING:
    from rich.progress import Progress

DEFAULT_CONFIG = Path("memadapters.toml")
DEFAULT_USER = "default"
EXIT_ERROR = 2

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help=f"Config file. Default: {DEFAULT_CONFIG}, if it is here."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
UserOption = Annotated[str, typer.Option("--user", "--user-id", "-u", help="Whose memories.")]

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_TERMINAL_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def load_config(path: Path | None) -> Config:
    return Config.load(path or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None))


def open_layer(path: Path | None) -> MemoryLayer:
    return MemoryLayer(load_config(path))


def plain(text: str, style: str = "") -> Text:
    """Users' text for the terminal, with control characters spelled out."""
    return Text(_spell_out_controls(text), style)


def say(text: str) -> None:
    """Prints a line unwrapped, so that paths and commands can be copied."""
    out.print(plain(text), soft_wrap=True)


def print_json(data: Any) -> None:
    print(_spell_out_controls(json.dumps(to_jsonable_python(data), indent=2, ensure_ascii=False)))
    sys.stdout.flush()


def progress_bar() -> "Progress":
    """Draws on standard error, which leaves standard output to the result."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    description = TextColumn("{task.description}", markup=False)
    return Progress(description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=err)


def _spell_out_controls(text: str) -> str:
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
