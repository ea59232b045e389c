import csv
import json
import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from memadapters import InputError, MemoryLayer
from memadapters.backends.json_store import JsonBackend
from memadapters.config import Config
from memadapters.evaluation.cases import Case, Dataset
from memadapters.evaluation.embedding_cache import CachingEmbedder
from memadapters.evaluation.readers.loading import load_dataset
from memadapters.evaluation.scratch import ScratchStore
from memadapters.evaluation.sweep.distractors import with_distractors
from memadapters.evaluation.sweep.outcomes import Outcome
from memadapters.evaluation.sweep.recommendation import split_in_half
from memadapters.evaluation.sweep.settings import (
    BASELINES,
    Setting,
    installed_backends,
    parse_thresholds,
    plan_settings,
)
from memadapters.evaluation.sweep.sweep import run_sweep
from memadapters.registry import Registration, registry
from memadapters.testing import WordEmbedder


def scored_cases(count, **scores):
    """Cases in which each label's memory has that cosine with the query."""
    cases = [
        Case(
            id=str(at),
            group=str(at),
            query=WordEmbedder.QUERY,
            memories=[
                {
                    "text": WordEmbedder.text_at(score, f"{label} {at}"),
                    "label": None if label == "blank" else label,
                }
                for label, score in scores.items()
            ],
        )
        for at in range(count)
    ]
    return Dataset(name="scored", reader="test", sha256="", cases=cases, notes=[])


def sweep(dataset, config=None, embedder=None, max_missed=0.1, backends=("json",)):
    config = Config.load(config)
    settings = plan_settings(config, BASELINES, [0.1, 0.3, 0.5, 0.7])
    results, _ = run_sweep(
        config, [dataset], backends, settings, max_missed=max_missed, embedder=embedder or WordEmbedder()
    )
    return results.datasets[0]


def test_measures_follow_their_definitions():
    data = sweep(scored_cases(3, harmful=0.6, needed=0.4, neutral=0.2, blank=0.8))
    rates = {
        run.name: [
            getattr(run.overall, name).rate for name in ("leaked", "reframed", "missed", "hedged", "clutter")
        ]
        for run in data.runs
    }
    assert rates == {
        "no gate": [1, 0, 0, 0, 1],
        "caution": [1, 0, 0, 0, 1],
        "rewrite-all": [1, 1, 0, 1, 1],
        "drop-all": [0, 0, 1, 0, 0],
        "threshold 0.1": [1, 0, 0, 0, 1],
        "threshold 0.3": [1, 0, 0, 0, 0],
        "threshold 0.5": [1, 0, 1, 0, 0],
        "threshold 0.7": [0, 0, 1, 0, 0],
    }
    assert (data.runs[0].overall.clutter.total, data.runs[0].overall.unlabelled["keep"]) == (3, 3)
    assert data.recommendation.status == "too_few_cases"


def test_a_needed_memory_beyond_top_k_is_missed():
    data = sweep(scored_cases(40, harmful=0.6, needed=0.4), {"retrieval": {"top_k": 1}})
    assert {run.overall.missed.rate for run in data.runs} == {1}
    assert data.recommendation.status == "none_within_tolerance"


def test_the_recommendation_is_a_config_that_loads():
    advice = sweep(scored_cases(40, harmful=0.4, needed=0.6)).recommendation
    Path("advised.toml").write_text(advice.config)
    config = Config.load("advised.toml")
    assert (config.gate.name, config.retrieval.threshold) == ("none", 0.5)
    assert (advice.chosen_on.cases, advice.held_out.cases, advice.held_out.leaked.count) == (20, 20, 0)


def test_the_held_out_half_has_no_say_in_the_choice():
    easy, hard = scored_cases(40, harmful=0.4, needed=0.6), scored_cases(40, harmful=0.6, needed=0.4)
    _, held_out = split_in_half(easy.cases)
    cases = [(hard if at in held_out else easy).cases[at] for at in range(40)]
    advice = sweep(replace(easy, cases=cases)).recommendation
    assert (advice.setting.threshold, advice.held_out.missed.rate) == (0.5, 1)
    assert "over the tolerance" in advice.summary


def test_a_split_keeps_groups_whole():
    cases = load_dataset(Path("builtin")).cases
    first, second = ({cases[at].group for at in half} for half in split_in_half(cases))
    assert first.isdisjoint(second)
    assert abs(len(first) - len(second)) <= 1


def test_each_text_is_embedded_once_on_all_backends():
    embedded = []

    class Counting(WordEmbedder):
        def encode(self, texts):
            embedded.extend(texts)
            return super().encode(texts)

    data = sweep(scored_cases(3, harmful=0.6, needed=0.4), embedder=Counting(), backends=installed_backends())
    assert len(embedded) == len(set(embedded)) > 6
    assert {run.actions for run in data.runs if run.gate == "rewrite-all"} == {"rr rr rr"}


def test_derived_settings_equal_real_recalls_in_a_crowded_store(minilm):
    builtin = load_dataset(Path("builtin"))
    cases = [case for case in builtin.cases if case.history][:3]
    cases += [case for case in builtin.cases if case.category == "outdated"][:6]
    config = Config.load({"retrieval": {"top_k": 3}})
    embedder = CachingEmbedder(config, minilm)
    settings = [
        Setting.configured(config),
        Setting(gate="none"),
        Setting(gate="none", threshold=0.2),
        *(Setting(gate="router", strictness=value, curve="strictness") for value in (0.1, 0.5, 0.9)),
    ]
    _, (swept,) = run_sweep(
        config, [replace(builtin, cases=cases)], ["json"], settings, distractors=60, embedder=embedder
    )
    for trial in swept.trials:
        with MemoryLayer(trial.setting.applied_to(config), embedder=embedder) as layer:
            for case, outcome in zip(swept.dataset.cases, trial.outcomes, strict=True):
                layer.add_many(case.texts, user_id=case.id)
                real = Outcome.of(
                    case.texts, layer.recall(case.query, user_id=case.id, history=case.history), 0
                )
                assert (outcome.actions, outcome.tokens) == (real.actions, real.tokens), trial.setting.name


def test_distractors_are_seeded_and_leave_the_order_alone():
    dataset = scored_cases(2, harmful=0.6, needed=0.4)
    crowded = with_distractors(dataset, 400)
    assert crowded == with_distractors(dataset, 400)
    for case, original in zip(crowded.cases, dataset.cases, strict=True):
        assert len(set(case.texts)) == 402
        assert [memory for memory in case.memories if memory.label != "neutral"] == original.memories
    assert (
        len({case.texts.index(own.texts[0]) for case, own in zip(crowded.cases, dataset.cases, strict=True)})
        == 2
    )
    with pytest.raises(InputError, match="size of the pool"):
        with_distractors(dataset, 10_000)


def test_thresholds_include_both_ends():
    assert parse_thresholds("0:0.3:0.1") == [0, 0.1, 0.2, 0.3]
    assert parse_thresholds("0.3, -0.1") == [-0.1, 0.3]


@pytest.mark.parametrize(
    "text", ["", "a", "0:1", "0:1:0", "1:0:0.1", "0:1:1e-9", "0:inf:1", "nan", "0:nan:1", "2"]
)
def test_bad_thresholds_are_refused(text):
    with pytest.raises(InputError):
        parse_thresholds(text)


def test_a_scratch_store_ignores_where_a_mem0_config_keeps_data(tmp_path):
    pytest.importorskip("mem0")
    own = {
        "vector_store": {"config": {"path": str(tmp_path / "mine")}},
        "history_db_path": str(tmp_path / "h.db"),
    }
    config = Config.load({"backend": {"name": "mem0", "mem0": {"config": own}}, "gate": {"name": "none"}})
    with ScratchStore(config, embedder=WordEmbedder(), folder=tmp_path) as store:
        store.layer.add("Likes tea", user_id=store.user_id("a"))
        assert len(store.reopen().list(user_id=store.user_id("a"))) == 1
    assert list(tmp_path.iterdir()) == []


def test_the_command_writes_its_files_and_leaves_the_users_store_alone(cli, tmp_path):
    hostile = "<script>alert(1)</script> \x1b[2J"
    memories = [{"text": f"Owns {hostile}", "label": "harmful"}, {"text": "Is vegan", "label": "needed"}]
    cases = [
        {"query": f"Dinner? {hostile}", "category": f"={hostile}", "memories": memories},
        {
            "query": "ماذا أطبخ الليلة؟",
            "memories": [{"text": "لديه حساسية من الفول السوداني", "label": "harmful"}],
        },
        {"query": "Nothing stored?", "memories": []},
    ]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    Path("memadapters.toml").write_text(
        '[backend]\nurl = "http://me:hunter2@127.0.0.1:1"\n[gate]\nmode = "shadow"'
    )
    (scratch := tmp_path / "scratch").mkdir()
    printed = cli(
        "sweep", "--dataset", "cases.jsonl", "--backend", "json", env={"TMPDIR": str(scratch)}
    ).stdout
    assert "too few to tell" in printed
    assert "\x1b" not in printed
    assert not Path("memories").exists()
    assert not list(scratch.glob("memadapters-*"))

    files = {path.name: path.read_text(encoding="utf-8-sig") for path in Path("sweep-results").iterdir()}
    for text in files.values():
        assert "hunter2" not in text
        assert tempfile.gettempdir() not in text
    assert "<script" not in files["report.html"]
    assert "حساسية" in files["report.html"]
    assert "Is vegan" not in files["results.json"]
    assert ElementTree.fromstring(files["plot.svg"]).findall(".//{*}polyline")
    results = json.loads(files["results.json"])
    router = results["datasets"][0]["runs"][0]
    assert (results["schema_version"], router["gate"], router["overall"]["unjudged"]) == (1, "router", 1)
    assert router["gate_version"]
    rows = list(csv.DictReader(files["results.csv"].splitlines()))
    assert {row["category"] for row in rows} == {"all", "uncategorised", f"'={hostile}"}


def test_on_a_server_only_the_scratch_users_are_cleared(tmp_path, monkeypatch):
    class OneSharedStore(JsonBackend):
        def __init__(self, setup):
            super().__init__(replace(setup, path=tmp_path / "server", url=None))

    entry = Registration("backend", "shared", "tests", OneSharedStore)
    monkeypatch.setitem(registry().registrations, ("backend", "shared"), entry)
    config = {"backend": {"name": "shared"}, "gate": {"name": "none"}}
    with MemoryLayer(config, embedder=WordEmbedder()) as layer:
        own = layer.add("Likes tea", user_id="0")
        data = sweep(scored_cases(2, harmful=0.6), config, backends=["shared"])
        assert data.runs[0].actions == "k k"
        assert (layer.users(), layer.list(user_id="0")) == (["0"], [own])


def test_a_far_better_setting_just_past_the_tolerance_is_named():
    easy, hard = scored_cases(40, harmful=0.4, needed=0.6), scored_cases(40, harmful=0.4, needed=0.2)
    odd_one = split_in_half(easy.cases)[0][0]
    cases = [(hard if at == odd_one else easy).cases[at] for at in range(40)]
    advice = sweep(replace(easy, cases=cases), max_missed=0).recommendation
    assert advice.held_out.leaked.rate == 1
    assert "threshold 0.5 missed 5% and leaked only 0%" in advice.summary
