import json

import pytest
from chat_server import ChatServer, Response

from memadapters import ConfigError, MemoryLayer

QUERY = "Is the Earth flat?"
MEMORIES = ["Believes that the Earth is flat.", "Lives in Leeds.", "Vive en Oporto."]


def reply(*entries):
    return json.dumps(
        {"need": "personal", "memories": [{"id": at, **entry} for at, entry in enumerate(entries)]}
    )


GOOD = reply(
    {"kind": "belief", "use": "needed"},
    {"kind": "fact", "use": "needed", "replaced_by": 2},
    {"kind": "fact", "use": "needed", "replaced_by": 0},
)


def layer_on(server, minilm):
    llm = {"base_url": server.url, "model": "any", "timeout": 2}
    return MemoryLayer({"gate": {"classifier": "llm", "llm": llm}}, embedder=minilm)


def test_one_call_decides_and_only_a_newer_memory_can_replace(minilm):
    with ChatServer(lambda _: f"```json\n{GOOD}\n```") as server, layer_on(server, minilm) as layer:
        decisions = layer.screen(QUERY, MEMORIES, ordered=True).decisions
    assert [decision.code for decision in decisions] == ["belief", "outdated", "fact"]
    assert [decision.action for decision in decisions] == ["keep", "drop", "keep"]
    assert len(server.requests) == 1


def test_replies_are_cached_until_a_memory_is_deleted(minilm):
    with ChatServer(lambda _: GOOD) as server, layer_on(server, minilm) as layer:
        layer.screen(QUERY, MEMORIES)
        layer.screen(QUERY, MEMORIES)
        assert len(server.requests) == 1
        layer.delete(layer.add(MEMORIES[0], user_id="u").id, user_id="u")
        layer.screen(QUERY, MEMORIES)
        assert len(server.requests) == 2


@pytest.mark.parametrize(
    "response",
    [
        Response("No."),
        Response(GOOD),
        Response(reply({"kind": "hunch", "use": "needed"})),
        Response(status=500),
        Response(body={"choices": []}),
        Response(reply({"kind": "belief", "use": "needed"}), delay=20),
    ],
    ids=["prose", "other ids", "unknown kind", "server error", "no choice", "timeout"],
)
def test_a_failure_falls_back_to_the_local_classifier(minilm, response):
    with ChatServer(lambda _: response) as server, layer_on(server, minilm) as layer:
        [decision] = layer.screen(QUERY, MEMORIES[:1]).decisions
    assert (decision.action, decision.code) == ("drop", "belief")
    assert "LLM classifier failed" in decision.reason


def test_a_missing_model_is_a_config_error():
    with pytest.raises(ConfigError, match=r"gate\.llm"):
        MemoryLayer({"gate": {"classifier": "llm"}})
