import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters import InputError, textfiles
from memadapters.textfiles import read_csv, read_jsonl, write_csv

ROWS = [{"query": "Café, or tea?", "text": "Likes; tea"}, {"query": "Why?", "text": "Two\nlines"}]


@pytest.mark.parametrize(
    "content",
    [
        'query,text\n"Café, or tea?",Likes; tea\nWhy?,"Two\nlines"\n'.encode(),
        ' Query ;TEXT;\r\nCafé, or tea?;"Likes; tea";\r\n;;\r\n\r\nWhy?;"Two\nlines"'.encode("utf-8-sig"),
        'My cases\n\nquery\ttext\nCafé, or tea?\tLikes; tea\nWhy?\t"Two\nlines"\n'.encode("utf-16"),
        'sep=,\rquery, text\r"Café, or tea?", Likes; tea\rquery,text\rWhy?, "Two\nlines"\r'.encode(),
    ],
)
def test_csv_reads_alike_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "a.csv").write_bytes(content)
    assert [entry.fields for entry in read_csv(path, required=["query", "text"])] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'query,text\n"a\nb",c\nd,e,f\n', "line 4: 3 cells under 2 columns"),
        (b'query,text\na,b\n"c,d\ne,f\n', "line 3: not valid CSV"),
        (b"query,text\na,caf\xe9\n", "line 2: not UTF-8"),
        (b"query,text,Text\n", "line 1: two columns"),
        (b"a,b\n", "no header"),
    ],
)
def test_a_bad_csv_names_its_line(tmp_path, content, message):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_csv(path, required=["query", "text"]))


@pytest.mark.parametrize(
    "bad", ["{oops", "[1]", "7", '{"a":' + "[" * 100_000, '{"a": "' + "x" * 200_000 + '"}'], ids=len
)
def test_jsonl_streams_up_to_a_bad_line(tmp_path, monkeypatch, bad):
    monkeypatch.setattr(textfiles, "MAX_LINE_CHARACTERS", 150_000)
    (path := tmp_path / "a.jsonl").write_bytes(f'{{"a": "x\u2028y"}}\r\n\r\n{bad}'.encode("utf-8-sig"))
    entries = read_jsonl(path)
    assert next(entries).fields == {"a": "x\u2028y"}
    with pytest.raises(InputError, match=r"a\.jsonl, line 3"):
        next(entries)


@given(st.text("'=+-@\t\r\n\",;a é", max_size=8))
def test_cells_never_run_as_formulas_and_come_back_unchanged(tmp_path, text):
    write_csv(path := tmp_path / "a.csv", ["n", "text"], [{"n": -1, "text": text}])
    with path.open(encoding="utf-8-sig", newline="") as file:
        number, cell = list(csv.reader(file))[1]
    assert number == "-1"
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    (entry,) = read_csv(path, required=["text"])
    assert entry.fields["text"].lstrip(" ") == text.lstrip(" ")
