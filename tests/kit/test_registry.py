import json

import pytest

from memadapters import ConfigError, MemoryLayer, PluginError
from memadapters.testing import WordEmbedder

HEADER = "from memadapters.plugin import *\n"


def registering(arguments, before=""):
    return f"{HEADER}{before}\n@hookimpl\ndef register_backends(register):\n    register({arguments})\n"


WORKING = registering("'working', 'memadapters.backends.json_store:JsonBackend'")
BROKEN = {
    "unimportable": ("import a_missing_driver", "No module named 'a_missing_driver'"),
    "unparsable": ("def (", "SyntaxError"),
    "exiting": ("raise SystemExit('no licence')", "no licence"),
    "unmarked": ("def register_backends(register): ...", "@memadapters.plugin.hookimpl"),
    "misspelt": (
        f"{HEADER}@hookimpl\ndef register_backend(register): ...",
        "unknown hook 'register_backend'",
    ),
    "swapped": (registering("Backend, 'swapped'"), "a name and then a class"),
    "lazy": (registering("'lazy', 'a_missing_driver:Backend'"), "No module named 'a_missing_driver'"),
    "quitting": (registering("'quitting', 'plugin_exiting:Backend'"), "sys.exit('no licence')"),
    "unrelated": (registering("'unrelated', dict"), "subclass of memadapters.plugin.Backend"),
    "partial": (
        registering("'partial', Partial", "class Partial(Backend):\n    get = put = scan = users = print"),
        "must implement: delete, read_manifest, write_manifest",
    ),
    "leaky": ("raise OSError('no route to postgresql://ann:hunter2@db')", "postgresql://***@db"),
}


@pytest.fixture
def installed(install):
    install("working", WORKING)
    install("impostor", registering("'json', dict"))
    for name, (source, _) in BROKEN.items():
        install(name, source)


def open_layer(name):
    return MemoryLayer({"backend": {"name": name}, "gate": {"name": "none"}}, embedder=WordEmbedder())


@pytest.mark.parametrize("name", ["json", "working"])
def test_broken_plugins_break_nothing_else(installed, name):
    with open_layer(name) as layer:
        assert [layer.add("Likes tea.", user_id="ann")] == layer.list(user_id="ann")


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_raises_when_chosen(installed, name):
    with pytest.raises(PluginError, match=f"plugin-{name}") as raised:
        open_layer(name)
    assert BROKEN[name][1] in str(raised.value)


def test_an_unknown_backend_lists_the_installed_ones(installed):
    with pytest.raises(
        ConfigError, match=r"Did you mean 'working'\? Installed: json, chroma, mem0.*working"
    ) as raised:
        open_layer("workign")
    assert "memadapters plugins" in str(raised.value)


def test_the_command_reports_each_problem(installed, cli):
    report = json.loads(cli("plugins", "--json").stdout)
    problems = {problem["package"]: problem["message"] for problem in report["problems"]}
    assert problems.pop("plugin-impostor") == "reuses the backend name 'json', which stays with memadapters"
    assert set(problems) == {f"plugin-{name}" for name in BROKEN}
    assert {"kind": "backend", "name": "working", "package": "plugin-working"} in report["plugins"]
    printed = cli("plugins").stdout
    for name, (_, cause) in BROKEN.items():
        assert cause in problems[f"plugin-{name}"]
        assert cause in printed
    assert "hunter2" not in printed
