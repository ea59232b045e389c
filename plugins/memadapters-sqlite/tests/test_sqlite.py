import pytest

from memadapters import BackendError, MemoryLayer
from memadapters.testing import BackendSuite, WordEmbedder

pytest.importorskip("memadapters_sqlite", reason="needs: pip install ./plugins/memadapters-sqlite")


class TestSqlite(BackendSuite):
    @pytest.fixture
    def backend_config(self, tmp_path):
        return {"name": "sqlite", "path": tmp_path / "memories.db"}


def add_one(path, name="sqlite"):
    config = {"backend": {"name": name, "path": path}, "gate": {"name": "none"}}
    with MemoryLayer(config, embedder=WordEmbedder()) as layer:
        layer.add(f"Kept in {name}.", user_id="ann")
        return [memory.text for memory in layer.list(user_id="ann")]


@pytest.mark.parametrize(
    ("path", "file"), [("new/mine.db", "new/mine.db"), ("memories", "memories/memories.sqlite3")]
)
def test_path_is_a_file_or_a_folder(tmp_path, path, file):
    add_one(tmp_path / path)
    assert (tmp_path / file).read_bytes().startswith(b"SQLite format 3")


def test_it_shares_a_folder_with_another_backend(tmp_path):
    folder = tmp_path / "memories.v2"
    assert add_one(folder, "json") == ["Kept in json."]
    assert add_one(folder) == ["Kept in sqlite."]
    assert add_one(folder, "json") == ["Kept in json."]


def test_another_kind_of_file_is_reported_and_left_alone(tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("Not a database. " * 20)
    with pytest.raises(BackendError, match="not a database"):
        add_one(file)
    assert file.read_text() == "Not a database. " * 20
