"""Gathers the commands, and reports errors without tracebacks."""

import io
import sys
import warnings
from typing import Annotated

import typer

import memadapters
from memadapters.cli import assistant, evaluate, memories, probe, setup, sweep, traffic, transfer
from memadapters.cli.common import EXIT_ERROR, err, plain, print_json, say
from memadapters.errors import MemAdaptersError

app = typer.Typer(
    help="Store an assistant's memories, gate what reaches the model, and measure the trade-off.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for module in (setup, memories, transfer, sweep, evaluate, probe, traffic, assistant):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"memadapters {memadapters.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    err.print(plain(f"Warning: {message}", "yellow"), soft_wrap=True)


def main() -> None:
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' text may be in any script, whatever the locale. JSON is always UTF-8.
        sys.stdout.reconfigure(encoding="utf-8" if "--json" in sys.argv else None, errors="backslashreplace")
    try:
        app(prog_name="memadapters")
    except (MemAdaptersError, OSError) as error:
        if "--json" in sys.argv:
            print_json({"error": str(error), "type": type(error).__name__})
        err.print(plain(f"Error: {error}", "red"), soft_wrap=True)
        sys.exit(EXIT_ERROR)
