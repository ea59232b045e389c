import json
from pathlib import Path

import pytest

from memadapters import InputError, MemoryLayer
from memadapters.config import Config
from memadapters.integrations.replay.log import Suggestion, read_log
from memadapters.integrations.replay.simulation import replay


def judge(layer, verdicts, category="docstring comments", user_id="u", **options):
    for verdict in verdicts:
        layer.feedback(
            "Add a docstring.", user_id=user_id, category=category, accepted=verdict == "+", **options
        )
    return layer.rules(user_id=user_id)[0]


@pytest.mark.parametrize("backend", ["json", "chroma", "mem0"])
def test_verdicts_add_up_on_every_backend_and_survive_a_move(make_layer, backend):
    layer = make_layer(backend={"name": backend})
    layer.add_many(["Likes tea.", "Likes green tea.", "Likes black tea."], user_id="u")
    rule = judge(layer, "-----")
    assert (rule.accepted, rule.rejected, rule.advice) == (0, 5, "avoid")
    context = layer.recall("tea", user_id="u", top_k=1).context
    assert context.index("docstring comments: rejected 5 of 5") < context.index("Likes")
    assert layer.recall("tea", user_id="other").context == ""

    moved = make_layer(backend={"path": "moved"})
    moved.restore(layer.list(user_id="u"))
    assert moved.rules(user_id="u") == [rule]

    assert layer.delete_rule(" Docstring  Comments", user_id="u") == 5
    assert "docstring" not in layer.recall("Add a docstring.", user_id="u").context
    assert len(layer.list(user_id="u")) == 3


def test_mixed_and_changed_verdicts_weaken_a_rule(layer):
    firm, lapse, mixed, changed = (
        judge(layer, log, user_id=log) for log in ("------", "-+----", "-+-+-+", "----++")
    )
    assert firm.strength > lapse.strength > mixed.strength
    assert (lapse.advice, mixed.advice, changed.advice) == ("avoid", "undecided", "undecided")
    assert "rejected 4 of 6, but accepted the last 2" in changed.text
    assert judge(layer, "+++++", user_id="----++").advice == "offer"


def test_one_verdict_is_visible_at_once_but_is_no_firm_rule(layer, make_layer):
    reader = make_layer()
    assert reader.recall("anything", user_id="u").rules == []
    assert judge(layer, "-").advice == "undecided"
    assert "rejected 1 of 1" in reader.recall("anything", user_id="u", threshold=0.99).context


def test_where_scopes_rules(layer):
    judge(layer, "--", metadata={"repo": "a"})
    judge(layer, "+++", metadata={"repo": "b"})
    assert layer.recall("x", user_id="u", where={"repo": "a"}).rules[0].advice == "avoid"
    assert layer.delete_rule("docstring comments", user_id="u", where={"repo": "a"}) == 2
    assert layer.rules(user_id="u")[0].accepted == 3


def test_only_the_strongest_rules_are_delivered(layer):
    for number in range(21):
        judge(layer, "-", category=f"a{number}")
    judge(layer, "--", category="z")
    recall = layer.recall("x", user_id="u")
    assert (recall.rules[0].category, len(recall.rules), len(recall.dropped_rules)) == ("z", 20, 2)


def test_the_rules_command(minilm, cli):
    with MemoryLayer({"gate": {"name": "none"}}, embedder=minilm) as layer:
        judge(layer, "--")
    assert "rejected 2 of 2" in cli("rules", "-u", "u").stdout
    assert "no rule" in cli("rules", "-u", "u", "--delete", "naming", code=2).stderr
    assert json.loads(cli("rules", "-u", "u", "--delete", "docstring comments", "--json").stdout) == {
        "deleted": 2
    }


def test_replay_counts_what_each_mode_saves_and_loses():
    rows = [
        ("a", "Add a docstring to load.", "docs", False),
        ("a", "Add a docstring to load.", "docs", False),
        ("a", "Explain the billing module.", "docs", False),
        ("a", "Describe which errors can be raised.", "docs", False),
        ("a", "Say that purging is permanent.", "docs", True),
        ("b", "Add a docstring to load.", "docs", True),
    ]
    log = [Suggestion(line, *row) for line, row in enumerate(rows, 1)]
    outcomes = replay(log, Config.load({"gate": {"name": "none"}}), 0.6)
    counts = [
        (o.suggestions, o.accepted, o.repeated_rejections, o.wrongly_suppressed_lines) for o in outcomes
    ]
    assert counts == [(6, 2, 3, []), (5, 2, 2, []), (3, 1, 1, [5])]
    assert not Path("memories").exists()


def test_replay_runs_the_built_in_log(cli):
    report = json.loads(cli("replay", "--gate", "none", "--json").stdout)
    off, recall, rules = report["modes"]
    assert "model-written" in report["log"] and off["suggestions"] == report["entries"]
    assert off["repeated_rejections"] > recall["repeated_rejections"] > rules["repeated_rejections"]
    assert rules["accepted"] + rules["wrongly_suppressed"] == off["accepted"]


def test_a_log_from_a_spreadsheet():
    Path("log.csv").write_bytes(
        "\ufeffSuggestion;Category;Verdict\r\n\r\nRename it.;Naming ;Rejected\r\n".encode()
    )
    assert read_log(Path("log.csv")) == [Suggestion(3, "default", "Rename it.", "naming", False)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no suggestions"),
        ('\n{"text": "a", "category": "c"}', "line 2: accepted is missing"),
        ('{"text": "a", "category": "c", "accepted": "maybe"}', "line 1: accepted must be true or false"),
    ],
)
def test_a_bad_log_is_reported_by_line(content, message):
    Path("log.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        read_log(Path("log.jsonl"))
