import stat
import threading
from pathlib import Path

import pytest
from chat_server import ChatServer, Response, prompt_text

from memadapters import MemAdaptersError
from memadapters.evaluation.chat import ChatModel, Endpoint, Prompt
from memadapters.messages import Turn

CACHE = Path("cache/replies.sqlite")


def prompt(text="Hello", **options):
    return Prompt((Turn("user", text),), **options)


def ask(server, *prompts, **options):
    endpoint = Endpoint(**{"model": "small", "base_url": server.url, "retries": 0, **options})
    with ChatModel(endpoint, CACHE) as model:
        replies = model.ask_many(prompts)
    return [replies[each] for each in prompts]


def in_turn(*responses):
    remaining = iter(responses)
    return lambda _: next(remaining)


def test_the_request_follows_the_protocol(monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-private")
    with ChatServer(lambda _: "Hi there") as server:
        [reply] = ask(server, prompt(max_tokens=7), api_key_env="MY_KEY")
    [request] = server.requests
    assert request["messages"] == [{"role": "user", "content": "Hello"}]
    assert (request["model"], request["max_tokens"], request["temperature"]) == ("small", 7, 0)
    assert request["headers"]["authorization"] == "Bearer sk-private"
    assert (reply.text, reply.problem, reply.completion_tokens) == ("Hi there", None, 2)


def test_identical_prompts_are_paid_for_once_across_runs():
    with ChatServer(prompt_text) as server:
        ask(server, prompt("a"), prompt("a"), prompt("b"))
        replies = ask(server, prompt("a"), prompt("a", sample=1))
        ask(server, prompt("a"), model="other")
    assert [(reply.text, reply.cached) for reply in replies] == [("a", True), ("a", False)]
    assert len(server.requests) == 4
    assert stat.S_IMODE(CACHE.stat().st_mode) == 0o600


def test_calls_overlap():
    together = threading.Barrier(3, timeout=20)
    with ChatServer(lambda _: str(together.wait())) as server:
        replies = ask(server, prompt("a"), prompt("b"), prompt("c"), concurrency=3)
    assert sorted(reply.text for reply in replies) == ["0", "1", "2"]


def test_a_retry_waits_as_long_as_the_rate_limit_asks():
    with ChatServer(in_turn(Response(status=429, headers={"Retry-After": "1"}), "fine")) as server:
        [reply] = ask(server, prompt(), retries=1)
    assert reply.text == "fine"
    assert server.requests[1]["time"] - server.requests[0]["time"] >= 0.95


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (Response(status=429), "rate_limited"),
        (Response(status=500), "http_error"),
        (Response(status=400), "http_error"),
        (Response("late", delay=30), "timeout"),
        (Response("half", hang_up=True), "connection"),
        (Response(body=b"<html>gateway</html>"), "malformed"),
        (Response(body={"choices": []}), "malformed"),
        (Response(body={"choices": [{"message": {"content": 7}}]}), "malformed"),
        (Response(body=b"[]"), "malformed"),
        (Response(None), "empty"),
    ],
)
def test_a_fault_is_not_measurable_and_is_tried_again_by_the_next_run(fault, problem):
    with ChatServer(in_turn(fault, "fine")) as server:
        [failed] = ask(server, prompt(), timeout=0.3 if fault.delay else 30)
        [second] = ask(server, prompt())
    assert (failed.problem, failed.text) == (problem, "")
    assert (second.problem, second.text) == (None, "fine")


def test_a_cut_off_reply_keeps_its_text():
    with ChatServer(lambda _: Response("It is", "length")) as server:
        [reply] = ask(server, prompt())
    assert (reply.problem, reply.text) == ("cut_off", "It is")


def test_a_refused_key_stops_the_run_and_is_not_shown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    with (
        ChatServer(lambda _: Response("Wrong key sk-private", status=401, delay=0.05)) as server,
        pytest.raises(MemAdaptersError, match="Check the key in OPENAI_API_KEY") as caught,
    ):
        ask(server, *(prompt(str(number)) for number in range(200)), concurrency=1)
    assert "sk-private" not in str(caught.value)
    assert len(server.requests) < 200


def test_a_stopped_server_is_an_error():
    with ChatServer() as server:
        pass
    with pytest.raises(MemAdaptersError, match="can't be reached"):
        ask(server, prompt())


def test_a_server_that_goes_away_ends_the_run_and_loses_no_reply():
    server = ChatServer()
    with ChatModel(Endpoint(model="small", base_url=server.url, retries=0), CACHE) as model:
        with server:
            model.ask(prompt())
        assert model.ask(prompt("next")).problem == "connection"
        with pytest.raises(MemAdaptersError, match="can't be reached"):
            model.ask_many(prompt(str(number)) for number in range(100))
        assert model.ask(prompt()).text == "OK"


def test_parameters_that_a_reasoning_model_refuses_are_replaced():
    def respond(request):
        for name in {"max_tokens", "temperature"} & request.keys():
            return Response(status=400, body={"error": {"param": name, "code": "unsupported_parameter"}})
        return f"limit {request['max_completion_tokens']}"

    with ChatServer(respond) as server:
        assert ask(server, prompt(max_tokens=9))[0].text == "limit 9"


def test_a_damaged_cache_is_named():
    CACHE.parent.mkdir()
    CACHE.write_text("not a database, " * 100)
    with ChatServer() as server, pytest.raises(MemAdaptersError, match=r"replies\.sqlite can't be used"):
        ask(server, prompt())
