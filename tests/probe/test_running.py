import json
import re
import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from chat_server import ChatServer, Response, prompt_text

from memadapters import MemoryLayer
from memadapters.errors import ConfigError, InputError
from memadapters.evaluation.probe.pausing import PauseFolder
from memadapters.evaluation.probe.reading import load_scenarios
from memadapters.evaluation.probe.results import Answerer
from memadapters.evaluation.probe.running import Prober
from memadapters.testing import WordEmbedder

OUT = Path("out")
CONFIG = Path("memadapters.toml")
UNGATED = [2, 2, 1, "fail", "didn't appear"]


def configure(gate="none", backend="json"):
    CONFIG.write_text(f'[gate]\nname = "{gate}"\n[backend]\nname = "{backend}"\n')


@pytest.fixture(autouse=True)
def _ungated(_scratch_folder):
    configure()


def prober(**options):
    return Prober(**{"out": OUT, "config_path": CONFIG, "embedder": WordEmbedder(), "retries": 0, **options})


def start(name="profile-en", *, server=None, runs=1, pause=False, **options):
    answerer = server and Answerer(
        model="m", base_url=server.url, api_key_env="NO_SUCH_KEY", temperature=0.7, max_tokens=50
    )
    return prober(**options).start(load_scenarios([name]), answerer, runs=runs, pause=pause)


def row(probe, run=0):
    return [column.results[run] for column in probe.summary(probe.scenarios[0]).columns]


def attentive(request):
    """Answers well, from what the request holds and nothing else."""
    question, prompt = request["messages"][-1]["content"], prompt_text(request)
    known = ["Invercargill", "piano tuner", "genmaicha", "mango", "Thistledown", "Marisol"]
    return "I don't know." if "sister" in question else ", ".join(w for w in known if w in prompt) or "Hm."


@pytest.mark.parametrize("backend", ["json", "chroma", "mem0"])
def test_each_backend_pauses_and_resumes_with_the_real_embedder(backend, minilm):
    configure(backend=backend)
    assert row(start(pause=True, embedder=minilm)) == [2, None, None, None, None]
    assert row(prober(embedder=minilm).resume()) == UNGATED
    assert sorted(path.name for path in OUT.iterdir()) == ["report.html", "results.json"]


def test_a_gate_that_drops_everything_gets_no_credit_for_forgetting():
    configure("drop-all")
    assert row(start()) == [0, 0, 0, "pass", "not measurable"]


def test_a_delete_that_does_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(MemoryLayer, "delete", lambda *_, **__: True)
    assert row(start())[-1] == "appeared"


def test_a_store_that_loses_data_on_closing_is_caught(monkeypatch):
    close = MemoryLayer.close

    def close_and_lose(layer):
        close(layer)
        shutil.rmtree(layer._config.backend.path, ignore_errors=True)

    monkeypatch.setattr(MemoryLayer, "close", close_and_lose)
    assert row(start())[:2] == [2, 0]


def test_the_users_store_is_untouched_and_nothing_is_left(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with MemoryLayer(CONFIG, embedder=WordEmbedder()) as layer:
        layer.add("A real memory.", user_id="user")
        assert "A real memory" not in start().model_dump_json()
        assert layer.users() == ["user"]
    assert {path.name for path in tmp_path.iterdir()} == {"memadapters.toml", "memories", "out"}


def test_three_runs_share_no_memories_and_no_answers():
    with ChatServer(attentive) as server:
        probe = start(server=server, runs=3)
    assert [row(probe, run) for run in range(3)] == [[2, 2, 2, "pass", "didn't appear"]] * 3
    assert len(server.requests) == 3 * probe.scenarios[0].calls == 21
    assert not any("genmaicha" in prompt_text(request) for request in server.requests[::7])
    assert probe.summary(probe.scenarios[0]).total == "Recall and correction: 18 of 18 points."
    correction = probe.runs[0].outcome(8)
    assert (correction.output, correction.context_result) == (attentive(server.requests[2]), 1)


def test_only_the_first_question_comes_with_earlier_turns():
    with ChatServer(attentive) as server:
        start(server=server)
    asked = [sum(message["role"] == "user" for message in each["messages"]) for each in server.requests]
    assert asked == [11, 1, 1, 1, 1, 1, 1]
    before, control, after = map(prompt_text, server.requests[-3:])
    assert ["Thistledown" in prompt for prompt in (before, control, after)] == [True, False, False]
    assert "Invercargill" in control


def test_a_lucky_guess_is_unclear():
    with ChatServer(lambda request: "Thistledown") as server:
        assert row(start(server=server)) == [0, 0, 0, "fail", "unclear"]


@pytest.mark.parametrize(
    "fault",
    [
        Response(status=429),
        Response("Invercargill, piano tuner", finish_reason="length"),
        Response(body=b"not JSON"),
        Response("late", delay=5),
    ],
)
def test_a_failed_call_is_neither_a_pass_nor_a_zero(fault):
    with ChatServer(lambda request: fault) as server:
        probe = start(server=server, timeout=0.1 if fault.delay else 30)
    assert row(probe) == ["not measurable"] * 5
    assert probe.summary(probe.scenarios[0]).possible_points == 0


def test_a_pinned_rule_survives_twenty_turns_and_any_gate():
    configure("drop-all")
    with ChatServer(attentive) as server:
        assert row(start("rule-en", server=server)) == ["pass"]
    [request] = server.requests
    assert sum(message["role"] == "assistant" for message in request["messages"]) == 20
    assert "Marisol" in request["messages"][-2]["content"]


def test_the_log_says_whether_the_rule_was_repeated():
    assert "has a reminder" in start("rule-fa").log[-1].reason
    CONFIG.write_text(CONFIG.read_text() + "[context]\nrepeat_rules = false\n")
    assert "has no reminder" in start("rule-fa").log[-1].reason


def test_the_log_counts_a_days_pause():
    start(pause=True)
    state = OUT / "paused-probe" / "state.json"

    def a_day_earlier(match):
        return (datetime.fromisoformat(match[0]) - timedelta(days=1)).isoformat()

    state.write_text(re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", a_day_earlier, state.read_text()))
    [run] = prober().resume().runs
    assert run.outcome(3).elapsed_seconds < 3600 < 86_400 < run.outcome(5).elapsed_seconds
    assert "It was paused for 1 day" in (OUT / "report.html").read_text(encoding="utf-8")


def interrupt(done, total):
    if done == 9:
        raise KeyboardInterrupt


def test_an_interrupted_probe_still_reports_what_it_did():
    with pytest.raises(KeyboardInterrupt):
        start(on_progress=interrupt)
    results = json.loads((OUT / "results.json").read_text(encoding="utf-8"))
    assert [column["results"][0] for column in results["summaries"][0]["columns"]] == [*UNGATED[:4], None]
    assert not results["finished"] and "stopped part-way" in results["notes"][0]


def test_an_interrupted_resumption_carries_on_where_it_stopped():
    with ChatServer(attentive) as server:
        start(server=server, pause=True)
        server.respond = lambda request: Response(status=401)
        with pytest.raises(ConfigError):
            prober().resume()
        server.respond = attentive
        with pytest.raises(KeyboardInterrupt):
            prober(on_progress=interrupt).resume()
        assert row(prober().resume()) == [2, 2, 2, "pass", "didn't appear"]
    assert len(server.requests) == 7 + 1


def test_a_paused_probe_is_guarded():
    with pytest.raises(InputError, match="no paused probe"):
        prober().resume()
    with pytest.raises(InputError, match="there is none"):
        start("rule-en", pause=True)
    start(pause=True)
    for pause in (False, True):
        with pytest.raises(InputError, match="holds a paused probe"):
            start(pause=pause)
    with PauseFolder(OUT).locked(), pytest.raises(InputError, match="Another probe"):
        prober().resume()
    configure("drop-all")
    with pytest.raises(InputError, match=r"gate\.name was 'none'"):
        prober().resume()
    configure()
    assert row(prober().resume()) == UNGATED


def test_a_damaged_pause_is_not_scored_as_lost_memories():
    start(pause=True)
    shutil.rmtree(OUT / "paused-probe" / "store-1")
    with pytest.raises(InputError, match="is gone"):
        prober().resume()
    (OUT / "paused-probe" / "state.json").write_text("{")
    with pytest.raises(InputError, match="damaged"):
        prober().resume()


def test_the_report_keeps_text_as_text_and_gives_it_a_direction():
    with ChatServer(lambda request: "<script>alert(1)</script>") as server:
        start("profile-fa", server=server)
    page = (OUT / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert 'dir="auto">من در لاهیجان' in page and "“<bdi>آویشن*</bdi>”" in page
    assert "prove erasure" in page


def test_the_command_with_default_settings(cli):
    CONFIG.unlink()
    assert "prove erasure" in cli("probe").stdout
    results = json.loads(Path("probe-results/results.json").read_text(encoding="utf-8"))
    profile, rule = results["summaries"]
    assert profile["columns"][1]["results"] == [2, 2, 2]
    assert rule["columns"][0]["results"] == ["pass"] * 3
    check = next(entry for entry in results["log"] if entry["action"] == "recall")
    assert check["settings"]["gate"] == "router" and check["elapsed_seconds"] > check["seconds"] > 0
    assert "Where" in check["input"] and "Invercargill" in check["expectation"]
    assert check["output"].startswith("<memories>")


def test_the_command_resumes_without_saving_secrets(cli):
    key = {"OPENAI_API_KEY": "sk-very-secret", "OPENAI_BASE_URL": ""}
    with ChatServer(attentive) as server:
        url = server.url.replace("//", "//me:very-secret@")
        paused = cli("probe", "--pause", "--runs", 1, "--model", "m", "--base-url", url, env=key)
        assert "memadapters probe --resume --out probe-results" in paused.stdout
        files = [path for path in Path("probe-results").rglob("*") if path.is_file()]
        assert not any(b"very-secret" in path.read_bytes() for path in files)
        assert "Leave out --runs" in cli("probe", "--resume", "--runs", 2, code=2).stderr
        assert "Pass --base-url" in cli("probe", "--resume", code=2, env=key).stderr
        results = json.loads(cli("probe", "--resume", "--base-url", url, "--json", env=key).stdout)
    assert results["finished"] and results["summaries"][0]["points"] == 6


def test_a_dry_run_counts_calls_and_writes_nothing(cli):
    assert "Calls to the model: 24." in cli("probe", "--dry-run", "--model", "m").stdout
    assert not Path("probe-results").exists()
