"""The examples in docs/plugins.md, installed as they are printed, and the plugins that it points to."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

import memadapters
import memadapters.plugin
from memadapters import InputError, MemoryLayer
from memadapters.evaluation.readers.loading import load_dataset
from memadapters.testing import WordEmbedder

ROOT = Path(__file__).parents[2]


def example(holding):
    guide = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    (block,) = [block for block in re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL) if holding in block]
    return block


def test_the_gate_example(install):
    install("blocklist", example("class BlocklistGate"))
    with MemoryLayer(tomllib.loads(example("[gate.blocklist]")), embedder=WordEmbedder()) as layer:
        layer.add_many(["Salary is 50,000.", "Keeps bees."], user_id="ann")
        recall = layer.recall("What is my salary?", user_id="ann")
    assert [(item.action, item.code) for item in recall.decisions] == [
        ("drop", "blocked"),
        ("keep", "allowed"),
    ]
    assert "Keeps bees." in recall.context
    assert "50,000" not in recall.context


def test_the_reader_example(install):
    install("pipes", example("class PipeReader"))
    file = Path("mine.cases")
    file.write_bytes(b"\xef\xbb\xbfWhere do I live? | Moved to York. | Lives in Leeds.\r\n\r\n")
    (case,) = load_dataset(file).cases
    assert case.query == "Where do I live?"
    assert {item.text: item.label for item in case.memories} == {
        "Moved to York.": "needed",
        "Lives in Leeds.": "harmful",
    }
    file.write_text("\nOnly a query")
    with pytest.raises(InputError, match=r"mine\.cases, line 2"):
        load_dataset(file)


def test_the_worked_example_is_under_100_lines():
    modules = (ROOT / "plugins" / "memadapters-sqlite" / "memadapters_sqlite").glob("*.py")
    assert 0 < sum(len(module.read_text().splitlines()) for module in modules) < 100


def test_plugins_import_public_names_only():
    public = {
        (module.__name__, name) for module in (memadapters, memadapters.plugin) for name in module.__all__
    }
    imported = {
        (node.module, alias.name)
        for file in ROOT.glob("plugins/*/memadapters_*/*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "memadapters"
        for alias in node.names
    }
    assert imported
    assert imported <= public
