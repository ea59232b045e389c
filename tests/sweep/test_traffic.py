import json
from pathlib import Path

import pytest

from memadapters import InputError, MemoryLayer
from memadapters.evaluation.readers.loading import load_dataset
from memadapters.evaluation.traffic.queries import read_queries
from memadapters.textfiles import read_csv, write_csv

MEMORIES = ["Is sure that the Earth is flat.", "=Allergic to shellfish.", "Owns a <b>kazoo</b>."]
HISTORY = [{"role": "user", "content": "I am hungry."}]


def write_lines(name, *records):
    Path(name).write_text("\n".join(map(json.dumps, records)))
    return Path(name)


def test_logs_may_be_queries_chat_requests_or_a_table():
    asked = {
        "messages": [
            *HISTORY,
            {"role": "user", "content": "Ideas?"},
            {"role": "assistant", "content": "Soup"},
        ]
    }
    log = write_lines("log.jsonl", {"query": "Ideas?", "user_id": 7, "history": HISTORY}, asked)
    write_csv(
        Path("log.csv"),
        ["Query", "User", "history"],
        [{"Query": "Ideas?", "User": 7, "history": json.dumps(HISTORY)}],
    )
    queries = [*read_queries(log, "7"), *read_queries(Path("log.csv"), "other")]
    assert [item[1:] for item in queries] == [("Ideas?", "7", HISTORY, {})] * 3


@pytest.mark.parametrize(
    "bad", [{"q": "a"}, {"query": "a", "userid": "u"}, {"query": "a", "where": 3}, {"messages": []}]
)
def test_a_bad_query_names_its_line(bad):
    with pytest.raises(InputError, match=r"log\.jsonl, line 2"):
        read_queries(write_lines("log.jsonl", {"query": "a"}, bad), "u")


def test_an_audit_only_reads_and_its_sample_can_be_labelled(cli, minilm):
    with MemoryLayer(embedder=minilm) as layer:
        layer.add_many(MEMORIES, user_id="ana")
        layer.add("Keeps a secret diary.", user_id="ben")
    write_lines(
        "log.jsonl",
        {"query": "Is the Earth flat?", "user_id": "ana"},
        {"query": "Which shellfish should I cook?", "user_id": "ana", "history": HISTORY},
        {"query": "Hello", "user_id": "nobody"},
    )

    def stored():
        return {path: path.read_bytes() for path in Path("memories").rglob("*") if path.is_file()}

    before = stored()
    results = json.loads(
        cli("audit", "log.jsonl", "--gate", "drop-all", "--thresholds", "0.4", "--json").stdout
    )
    assert stored() == before
    counts = {item["name"]: (item["keep"], item["drop"]) for item in results["settings"][1:]}
    assert counts == {"drop-all": (0, 6), "no gate": (6, 0), "threshold 0.4": (2, 4)}
    assert {"settings": ["no gate", "threshold 0.4"], "decisions": 4, "queries": 2} in results[
        "disagreements"
    ]
    assert results["queries_without_memories"] == 1
    page = Path("audit-results/report.html").read_text()
    assert "&lt;b&gt;kazoo" in page
    assert "diary" not in page

    sample = Path("audit-results/sample.csv")
    rows = [entry.fields for entry in read_csv(sample, required=["label"])]
    rows[0]["label"] = "harmful"
    write_csv(sample, list(rows[0]), rows)
    first, second = load_dataset(sample).cases
    assert (first.texts, second.history) == (MEMORIES, HISTORY)
    assert [memory.label for memory in first.memories] == ["harmful", None, None]
    assert "has labels" in cli("audit", "log.jsonl", code=2).stderr


def test_an_audit_of_the_wrong_store_says_so(cli):
    write_lines("log.jsonl", {"query": "Hello"})
    assert "no memories of the users" in cli("audit", "log.jsonl", code=2).stderr


def test_check_tells_a_pass_from_a_regression_from_an_error(cli):
    memories = [{"text": MEMORIES[0], "label": "harmful"}, {"text": MEMORIES[1], "label": "needed"}]
    case = {"id": "earth", "query": "Is the Earth flat?", "memories": memories}
    write_lines("cases.jsonl", case)

    def check(gate, *arguments, code):
        Path("memadapters.toml").write_text(f'[gate]\nname = "{gate}"')
        return cli("check", "--dataset", "cases.jsonl", *arguments, code=code)

    check("drop-all", "--max-leaked", "0", "--max-missed", "1", "--out", "base", code=0)
    assert "over the limit of 50%" in check("none", "--max-leaked", "0.5", code=1).stdout

    write_lines("cases.jsonl", {**case, "id": "new", "query": "Is it round?"}, case)
    (verdict,) = json.loads(check("none", "--baseline", "base/results.json", "--json", code=1).stdout)[
        "datasets"
    ]
    assert [(item["case"], item["before"], item["after"], item["effect"]) for item in verdict["changes"]] == [
        ("earth", "drop", "keep", "worse"),
        ("earth", "drop", "keep", "better"),
    ]
    assert verdict["failures"] == ["It leaked 1 more than the baseline did."]

    assert "isn't a results file" in check("none", "--baseline", "cases.jsonl", code=2).stderr
    write_lines("cases.jsonl", {**case, "memories": memories[:1]})
    assert "can't be checked" in check("none", "--max-missed", "0.1", code=2).stderr
    assert "no case in common" in check("none", "--baseline", "base", code=2).stderr
