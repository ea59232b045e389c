"""Reading files of memories."""

import json
import os
import threading
from datetime import UTC, datetime

import pytest

from memadapters.errors import BackendError, EmbedderError, InputError
from memadapters.transfer import copying, formats, sources
from memadapters.transfer.progress import no_progress
from memadapters.transfer.rows import RowReader

NOON = datetime(2024, 1, 2, 12, tzinfo=UTC)


@pytest.fixture
def run(layer, tmp_path):
    def run(content, name="in.jsonl", *, user=None, chosen=None, encoding="utf-8"):
        path = tmp_path / name
        if isinstance(content, list):
            content = "".join(f"{json.dumps(row)}\n" for row in content)
        if content is not None:
            path.write_bytes(content.encode(encoding))
        reader = RowReader(user or "default", user_was_chosen=user is not None)
        with sources.checked_file(path, chosen, reader, no_progress) as source:
            return copying.copy(source, layer, no_progress)

    return run


def texts(layer, user_id="default"):
    return [memory.text for memory in layer.list(user_id=user_id)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\r\nLikes café, a lot \r\n\r\n[old] Runs"),
        ("a.csv", 'My memories\n\nMemory;\n"Likes café, a lot";\n;\n[old] Runs;\n'),
        ("a.tsv", "text\tnote\nLikes café, a lot\t\n[old] Runs\n"),
        ("a.json", '[\n "Likes café, a lot",\n {"content": "[old] Runs"}\n]'),
        ("a.json", '{"results": [{"memory": "Likes café, a lot"}, {"memory": "[old] Runs"}]}'),
        ("a.json", '{"text": "Likes café, a lot"}\r\n\r\n{"Text": "[old] Runs"}'),
        ("a.txt", '{\n "memories": [\n  "Likes café, a lot", "[old] Runs"]}'),
        ("backup", '{"text": "Likes café, a lot"}\n{"text": "[old] Runs"}\n'),
    ],
)
def test_each_format_reads_as_people_save_it(run, layer, name, content, encoding):
    run(content, name, encoding=encoding)
    assert texts(layer) == ["Likes café, a lot", "[old] Runs"]


def test_csv_columns_become_fields_and_metadata(run, layer):
    header = "ID,User,Text,Created At,Pinned,Source,metadata\n"
    run(header + '007,ann ,Tea,2024/1/2 12:00,YES,chat,"{""n"": 1}"\n', "a.csv")
    [memory] = layer.list(user_id="ann")
    assert (memory.id, memory.pinned, memory.metadata) == ("007", True, {"n": 1, "source": "chat"})
    assert memory.created_at == memory.updated_at == memory.stated_at == NOON


@pytest.mark.parametrize(
    "time",
    [
        "2024-01-02T04:00:00-08:00",
        "2024-01-02 12:00:00 UTC",
        "2 Jan 2024 12:00:00",
        "January 2, 2024 12:00",
        1704196800,
        1704196800.0,
        "1704196800000",
    ],
)
def test_unambiguous_times_are_read(run, layer, time):
    run([{"text": "Tea", "createdAt": time, "userId": 7.0}])
    assert layer.list(user_id="7")[0].stated_at == NOON


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"note": "x"}, "no text"),
        ({"text": " "}, "text is empty"),
        ({"text": "a\0"}, "NUL"),
        ({"text": "\ud800"}, "lone surrogate"),
        ({"text": ["a"]}, "must be a string"),
        ({"text": "a", "metadata": {"k": float("nan")}}, "NaN"),
        ({"text": "a", "metadata": "chat"}, "JSON object"),
        ({"text": "a", "metadata": {"k": 1}, "k": 2}, "Keep one"),
        ({"text": "a", "stated_at": "01/02/2024"}, "ISO 8601"),
        ({"text": "a", "stated_at": 45293}, "ISO 8601"),
        ({"text": "a", "pinned": "maybe"}, "true or false"),
        ({"text": "a", "id": "first"}, "earlier row has the id"),
        ({"text": "a", "user_id": "ann"}, "--user"),
        ({"memory": "a", "metadata": {"memadapters_row": "{"}, "user_id": "ann"}, "damaged"),
    ],
)
def test_a_bad_row_is_reported_by_line_before_any_write(run, folder, row, message):
    with pytest.raises(InputError, match=f"in.jsonl, line 2: .*{message}"):
        run([{"id": "first", "text": "Good"}, row])
    assert not folder.exists()


def test_the_first_ten_bad_rows_are_reported_together(run):
    with pytest.raises(InputError) as caught:
        run([{"text": ""}] * 50)
    assert str(caught.value).count("has no text") == 10


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{\n "results": [\n  oops', "line 3: not valid JSON"),
        ("a.json", '[{"text": "a"}, {}]', "item 2"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", "a,b\n1,2\n", "no header"),
        ("table", "text\tuser\n", "--format"),
        ("absent.jsonl", None, "can't be read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_names_the_cause(run, name, content, message):
    with pytest.raises(InputError, match=message):
        run(content, name)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(formats, "MAX_FILE_BYTES"), (formats, "MAX_DOCUMENT_CHARACTERS"), (sources, "MAX_ROWS")],
)
def test_size_limits(run, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="limit"):
        run('["a", "b", "c"]', "a.json")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this platform has no named pipes")
def test_a_pipe_is_read_once(run, layer, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(InputError, match="--format"):
        run(None, "pipe")
    threading.Thread(target=pipe.write_text, args=("Tea\nRuns\n",), daemon=True).start()
    run(None, "pipe", chosen=formats.Format.LINES)
    assert texts(layer) == ["Tea", "Runs"]


def test_user_applies_only_to_rows_that_name_none(run, layer):
    run([{"text": "Tea", "user_id": "ann"}, {"text": "Runs"}], user="bob")
    assert (texts(layer, "ann"), texts(layer, "bob")) == (["Tea"], ["Runs"])


def test_repeated_lines_stay_and_a_rerun_adds_nothing(run, layer, words):
    assert run("Leeds\nYork\nLeeds\n", "a.txt").added == 3
    before = layer.list(user_id="default")
    words.seen.clear()
    counts = run("Leeds\nYork\nLeeds\nHull\n", "renamed.txt")
    assert (counts.added, counts.unchanged, counts.verified, words.seen) == (1, 3, 4, ["Hull"])
    assert layer.list(user_id="default")[:3] == before
    assert texts(layer) == ["Leeds", "York", "Leeds", "Hull"]


def test_ids_for_rows_without_one_never_change(run, layer):
    run("Allergic to shellfish.\n", "a.txt")
    assert layer.list(user_id="default")[0].id == "310b488a-8b20-5b6c-a247-c5459a039aaa"


@pytest.mark.parametrize("row", [{"text": "Tea"}, {"id": "a", "text": "Tea", "created_at": "2024-01-02"}])
def test_a_rerun_keeps_an_edit_made_since(run, layer, row):
    run([row])
    layer.update(layer.list(user_id="default")[0].id, user_id="default", text="Coffee")
    assert run([row]).newer_in_store == 1
    assert texts(layer) == ["Coffee"]


def test_a_corrected_row_replaces_its_memory_in_place(run, layer):
    run([{"id": "a", "text": "Tae"}, {"id": "b", "text": "Runs"}])
    assert run([{"id": "a", "text": "Tea"}] * 2).replaced == 1
    assert texts(layer) == ["Tea", "Runs"]


def test_an_interrupted_import_resumes_in_order(run, layer, words, monkeypatch):
    rows = [{"user_id": f"u{n % 2}", "text": f"note {n}", "stated_at": "2024-01-02"} for n in range(10)]
    monkeypatch.setattr(copying, "ROWS_PER_BATCH", 3)
    with monkeypatch.context() as failing, pytest.raises(EmbedderError):
        encode = words.encode
        failing.setattr(words, "encode", lambda texts: encode(texts) if len(words.seen) < 6 else 1 / 0)
        run(rows)
    counts = run(rows)
    assert (counts.unchanged, counts.added, len(words.seen)) == (6, 4, 10)
    assert texts(layer, "u1") == [f"note {n}" for n in (1, 3, 5, 7, 9)]


def test_the_final_comparison_catches_a_store_that_drops_rows(run, layer, monkeypatch):
    restore = layer.restore
    monkeypatch.setattr(layer, "restore", lambda memories: restore(memories[:-1]))
    with pytest.raises(BackendError, match=r"only 1 of the 2 .* 'b'"):
        run([{"id": "a", "text": "Tea"}, {"id": "b", "text": "Runs"}])


def test_owners_named_only_in_metadata_are_not_merged(run, layer):
    run([{"text": "Tea", "metadata": {"user_id": "ann"}}, {"text": "Bees", "metadata": {"userId": "bob"}}])
    run([{"text": "Chess", "user_id": "cy", "metadata": {"user_id": "ann"}}])
    stored = {user: texts(layer, user) for user in layer.users()}
    assert stored == {"ann": ["Tea"], "bob": ["Bees"], "cy": ["Chess"]}
