import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters import BackendError, ConfigError, MemoryLayer
from memadapters.config import Config
from memadapters.errors import translated


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"retrieval": {"topk": 3}}, "Unknown key 'retrieval.topk'. Did you mean 'top_k'?"),
        ({"backnd": {}}, "Did you mean 'backend'?"),
        ({"gate": {"strictnes": 0.2}}, "Did you mean 'strictness'?"),
        ({"gate": {"tabel": {}}}, "Did you mean 'table'?"),
        ({"gate": {"llm": {"modle": "x"}}}, "Did you mean 'model'?"),
        ({"gate": {"strictness": 2}}, "gate.strictness"),
        ({"gate": {"table": {"belief": {"objective": "maybe"}}}}, "'keep-if-useful'"),
        ({"backend": {"name": "chorma"}}, "Did you mean 'chroma'? Installed: json, chroma, mem0"),
        ({"backend": {"json": {"indent": 2}}}, "Unknown key 'backend.json.indent'"),
        ({"backend": "json"}, "backend: must be a table"),
        ({"retrieval": {"threshold": float("nan")}}, "retrieval.threshold"),
        ("absent.toml", "memadapters init"),
        ("~nobody-here/m.toml", "memadapters init"),
    ],
)
def test_a_mistake_is_named(config, message):
    with pytest.raises(ConfigError) as raised:
        MemoryLayer.from_config(config)
    assert message in str(raised.value)


def test_a_file_saved_on_windows_is_read_and_anchors_its_paths(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "m.toml").write_bytes(b'\xef\xbb\xbf[backend]\r\n\r\npath = "kept"\r\n')
    assert Config.load("app/m.toml").backend.path == tmp_path / "app" / "kept"


def test_another_backends_options_are_ignored():
    with MemoryLayer({"backend": {"name": "json", "mem0": {"infer": True}}}) as layer:
        assert layer.list(user_id="u") == []


def test_secrets_stay_out_of_reports_and_errors():
    url = "postgresql://app:hunter2@localhost/db"
    config = Config.load({"backend": {"url": url, "mem0": {"config": {"llm": {"api_key": "hunter2"}}}}})
    assert "hunter2" not in str(config.redacted())
    with pytest.raises(BackendError) as raised, translated(BackendError, "Failed", "Retry."):
        raise OSError(f"can't reach {url}")
    assert "hunter2" not in str(raised.value)
    assert raised.value.__cause__ is None


KEYS = st.sampled_from(["backend", "gate", "embedder", "retrieval", "name", "path", "top_k", "table", "x"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)


@given(st.dictionaries(KEYS, SCALARS | st.dictionaries(KEYS, SCALARS | st.dictionaries(KEYS, SCALARS))))
def test_any_table_loads_or_is_a_config_error(data):
    try:
        config = Config.load(data)
    except ConfigError as error:
        assert any(key in str(error) for key in data)
    else:
        assert config.backend.path.is_absolute()
