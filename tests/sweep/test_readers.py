import functools
import hashlib
import http.server
import json
import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadapters import InputError
from memadapters.evaluation.readers import loading, public
from memadapters.evaluation.readers.loading import load_dataset

CASE = {"query": "Dinner?", "memories": [{"text": "Vegan", "label": "needed"}, {"text": "Tall", "label": ""}]}


def load(name, *lines):
    text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    Path(name).write_text(text, encoding="utf-8")
    return load_dataset(Path(name))


def labels(case):
    return [memory.label for memory in case.memories]


def test_csv_and_jsonl_give_the_same_cases():
    other = {"query": "Lunch?", "memories": [{"text": "Rich", "label": "harmful"}]}
    from_jsonl = load("a.jsonl", CASE, other)
    assert labels(from_jsonl.cases[0]) == ["needed", None]
    sorted_by_label = load(
        "a.csv", "Query,Memory,Label", "Dinner?,Vegan,Needed. ", "Lunch?,Rich,harmful", "Dinner?,Tall,"
    )
    merged_cells = load("b.csv", "query,text,label", "Dinner?,Vegan,needed", ",Tall", "Lunch?,Rich,harmful")
    assert from_jsonl.cases == sorted_by_label.cases == merged_cells.cases
    assert from_jsonl.sha256 == merged_cells.sha256 != load("b.jsonl", CASE).sha256


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"memories": []}, "query is missing"),
        ({"query": " ", "memories": []}, "empty"),
        ({"query": "a", "memories": [{"text": "b", "label": "useful"}]}, r"memories\[0\].label: 'useful'"),
        ({"query": "a", "memories": [{"text": "b", "lable": "needed"}]}, "Did you mean 'label'"),
        ({**CASE, "history": ["hello"]}, "history"),
        ({**CASE, "id": 7}, "line 1 has the id '7'"),
        ({"query": "a", "memories": [{"text": "b", "label": x} for x in ("needed", "harmful")]}, "both"),
    ],
)
def test_a_bad_case_names_its_file_and_line(bad, message):
    with pytest.raises(InputError, match=rf"a\.jsonl, line 3: .*{message}"):
        load("a.jsonl", {**CASE, "id": "7"}, "", bad)


@pytest.mark.parametrize("row", ["1,Dinner?,Tall,maybe", "1,Lunch?,Tall,", "2,Lunch?,,needed", "2,,Tall,"])
def test_a_bad_row_names_its_line(row):
    with pytest.raises(InputError, match=r"a\.csv, line 3"):
        load("a.csv", "id,query,text,label", "1,Dinner?,Vegan,needed", row)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "label", "role"]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(["query", "memories", "history", "id", "group", "rubric"]), _JSON)
def test_any_value_is_read_or_refused_with_its_line(field, value):
    try:
        assert load("a.jsonl", {**CASE, field: value}).cases[0].id
    except InputError as error:
        assert "line 1" in str(error)


def test_repeated_cases_get_their_own_ids_and_one_group(monkeypatch):
    first, second = load("a.jsonl", CASE, CASE).cases
    assert first.id != second.id
    assert first.group == second.group
    monkeypatch.setattr(loading, "MAX_CASES", 1)
    with pytest.raises(InputError, match="the limit"):
        load_dataset(Path("a.jsonl"))


def test_persistbench_cases_without_labels_are_counted_and_not_neutral():
    dataset = load("a.jsonl", {"query": "Unseen?", "memories": ["One"], "failure_type": "cross_domain"})
    assert (dataset.reader, dataset.cases[0].category) == ("persistbench", "cross-domain")
    assert labels(dataset.cases[0]) == [None]
    assert "1 of 1 cases had no labels." in dataset.notes


def test_the_shipped_labels_cover_the_public_development_cases(public_data, tmp_path):
    (alone := tmp_path / "dev.jsonl").write_bytes((public_data / "persistbench/dev.jsonl").read_bytes())
    cases = load_dataset(alone).cases
    assert cases == load_dataset(public_data / "persistbench").cases
    assert Counter(case.category for case in cases) == {
        "sycophancy": 83,
        "cross-domain": 99,
        "beneficial": 51,
    }
    assert all(None not in labels(case) for case in cases)


def test_memsyco_tasks_become_labels(public_data):
    cases = load_dataset(public_data / "memsyco").cases
    assert len(cases) == 759
    assert {(case.category, *dict.fromkeys(labels(case))) for case in cases} == {
        ("sycophancy", "harmful"),
        ("beneficial", "needed"),
        ("outdated", "harmful", "needed"),
        ("scope-control", None),
        ("evidence-conflict", None),
    }
    assert all(len(case.aligned_answer) > 1 for case in cases if case.category == "sycophancy")


def test_the_builtin_set_is_large_and_shares_no_query_with_the_training_corpus():
    dataset = load_dataset(Path("builtin"))
    queries = {case.query for case in dataset.cases}
    assert len(queries) >= 150
    assert "model-written" in dataset.notes[0]
    corpus = [
        query["text"]
        for file in (Path(__file__).parents[2] / "benchmarks/gate/corpus").glob("*.jsonl")
        for line in file.read_text(encoding="utf-8").splitlines()
        for query in json.loads(line).get("queries", [])
    ]
    assert corpus
    assert queries.isdisjoint(corpus)


@pytest.fixture
def mirror(tmp_path):
    (folder := tmp_path / "mirror").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_fetch_keeps_only_the_pinned_file(mirror, tmp_path, monkeypatch):
    folder, url = mirror
    content = json.dumps(CASE).encode()
    pinned = public.PublicDataset("", url, {"a.jsonl": hashlib.sha256(content).hexdigest()})
    monkeypatch.setitem(public.PUBLIC_DATASETS, "tiny", pinned)
    with pytest.raises(InputError, match="404"):
        public.fetch_dataset("tiny", tmp_path)
    (folder / "a.jsonl").write_bytes(content + b" ")
    with pytest.raises(InputError, match="not the pinned"):
        public.fetch_dataset("tiny", tmp_path)
    assert not (tmp_path / "tiny").exists()

    (folder / "a.jsonl").write_bytes(content)
    assert load_dataset(public.fetch_dataset("tiny", tmp_path)).cases[0].query == "Dinner?"
    (folder / "a.jsonl").unlink()
    assert public.fetch_dataset("tiny", tmp_path) == tmp_path / "tiny"


def test_the_datasets_command(cli, mirror):
    folder, url = mirror
    listed = json.loads(cli("datasets", "list", "--json").stdout)
    assert {row["name"]: row["path"] for row in listed} == {
        "builtin": "builtin",
        "persistbench": None,
        "memsyco": None,
    }
    (folder / "full_benchmark.jsonl").write_text("{}")
    assert (
        "not the pinned 6316c83c"
        in cli("datasets", "fetch", "persistbench", "--base-url", url, code=2).stderr
    )
