"""init, plugins and models."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Column, Table

from memadapters.cli.common import (
    DEFAULT_CONFIG,
    ConfigOption,
    JsonOption,
    load_config,
    out,
    plain,
    print_json,
    say,
)
from memadapters.embedders.local import LocalEmbedder
from memadapters.embedders.onnx import OnnxEmbedder
from memadapters.embedders.pool import EmbedderPool
from memadapters.errors import InputError, PluginError
from memadapters.registry import Problem, registry

commands = typer.Typer()
models = typer.Typer(help="Download the models ahead of first use.", no_args_is_help=True)
commands.add_typer(models, name="models")

_STARTER_CONFIG = """\
[backend]
name = {backend}  # json, chroma, mem0 or a plugin's name
path = "memories"  # relative to this file

[retrieval]
top_k = 20
# threshold = 0.2  # a cosine; unset means no cut

[gate]
name = "router"  # or none, drop-all, rewrite-all, caution
strictness = 0.5  # 0 delivers more, 1 withholds more
# language = "multilingual"
"""


@commands.command()
def init(
    backend: Annotated[str, typer.Option(help="The backend to start with.")] = "json",
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a config file to start from."""
    path = config or DEFAULT_CONFIG
    registry().load("backend", backend)
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Edit it, or pass --force to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_STARTER_CONFIG.format(backend=json.dumps(backend)), encoding="utf-8")
    if as_json:
        print_json({"config": path})
    else:
        say(f'Wrote {path}. Next: memadapters add "Allergic to shellfish."')


@commands.command()
def plugins(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """List the installed backends, embedders, gates and dataset readers, and any broken plugin."""
    working, problems = [], list(registry().problems)
    for item in sorted(registry().registrations.values(), key=lambda item: item.kind):
        try:
            item.load()
        except PluginError as error:
            problems.append(Problem(item.name, item.package, f"is unusable. {str(error).rstrip('.')}"))
        else:
            working.append({"kind": item.kind, "name": item.name, "package": item.package})
    if as_json:
        print_json({"plugins": working, "problems": [asdict(problem) for problem in problems]})
        return
    table = Table("kind", Column("name", overflow="fold"), Column("package", overflow="fold"), box=box.SIMPLE)
    for row in working:
        table.add_row(*map(plain, row.values()))
    out.print(table)
    for problem in problems:
        out.print(plain(f"{problem.package} {problem.message}.", "red"), soft_wrap=True)


@models.command()
def fetch(
    to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also copy the ONNX model here, for embedder.path.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Download the configured embedder and the gate's encoder. After this, they need no network."""
    pool = EmbedderPool(load_config(config))
    embedders = {
        embedder.model: embedder
        for embedder in (pool.for_retrieval(), pool.for_gate())
        if isinstance(embedder, LocalEmbedder)
    }
    for embedder in embedders.values():
        embedder.embed(["ready"])
    if to:
        source = next((item for item in embedders.values() if isinstance(item, OnnxEmbedder)), None)
        if source is None:
            raise InputError("--to copies an ONNX model, and this config uses none. Leave it out.")
        to.mkdir(parents=True, exist_ok=True)
        for file in source.files():
            shutil.copyfile(file, to / file.name)
    if as_json:
        print_json({"models": list(embedders), "folder": to})
    else:
        say(f"Ready: {', '.join(embedders)}." + (f" Copied to {to}." if to else ""))
