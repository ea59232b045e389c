import json
import threading

import pytest
from chat_server import ChatServer, Response, prompt_text

from memadapters import MemAdaptersError

CHAT = [
    {"role": "user", "content": "I moved to Porto, and zanzibar is my password."},
    {"role": "assistant", "content": "Noted."},
]
FACTS = ["Lives in Porto", "Has moved recently", "Has a password"]


def extraction(request):
    return json.dumps({"memory": [{"text": text, "attributed_to": "user"} for text in FACTS]})


@pytest.fixture
def inferring(open_layer, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENROUTER_API_KEY"):
        monkeypatch.delenv(name, raising=False)

    def inferring(server, **options):
        llm = {"provider": "openai", "config": {"model": "small", "openai_base_url": server.url}}
        return open_layer(
            "mem0", infer=True, config={"llm": llm, "custom_instructions": "Be brief."}, **options
        )

    return inferring


def test_ingest_returns_mem0s_extraction(inferring):
    metadata = {"source": "chat", "agent_id": "my agent", "data": [1], "created_at": 5}
    with ChatServer(extraction) as server, inferring(server) as layer:
        tea = layer.add("likes tea", user_id="a b")
        assert server.requests == []
        made = layer.ingest(CHAT, user_id="a b", metadata=metadata)
        assert [(memory.text, memory.metadata) for memory in made] == [(text, metadata) for text in FACTS]
        assert layer.list(user_id="a b") == [tea, *made]
        assert server.requests[0]["model"] == "small" and "Be brief." in prompt_text(server.requests[0])
        assert layer.ingest(CHAT, user_id="a b", metadata=metadata) == []
    with inferring(server) as layer:
        assert layer.list(user_id="a b") == [tea, *made]


def test_raw_chat_stays_with_its_user_until_cleared(inferring, tmp_path):
    later = [{"role": "user", "content": "Hello."}]
    with ChatServer(extraction) as server, inferring(server) as layer:

        def is_remembered(user_id):
            layer.ingest(later, user_id=user_id, metadata={"run_id": "r&1"})
            return "zanzibar" in prompt_text(server.requests[-1])

        layer.ingest(CHAT, user_id="a=b", metadata={"run_id": "r&1"})
        assert not is_remembered("*") and "Porto" not in prompt_text(server.requests[-1])
        layer.clear(user_id="*")
        layer.clear(user_id="a")
        assert is_remembered("a=b")
        layer.clear(user_id="a=b")
        assert b"zanzibar" not in (tmp_path / "store" / "mem0" / "history.db").read_bytes()
        assert not is_remembered("a=b")


def test_a_search_does_not_wait_for_the_llm(inferring):
    answered = []

    def search_meanwhile(request):
        searching = threading.Thread(target=lambda: answered.extend(layer.search("tea", user_id="ann")))
        searching.start()
        searching.join(10)
        return extraction(request) if answered else Response(status=400)

    with ChatServer(search_meanwhile) as server, inferring(server) as layer:
        layer.add("likes tea", user_id="ann")
        layer.ingest(CHAT, user_id="ann")
        assert [memory.text for memory in layer.list(user_id="ann")] == ["likes tea", *FACTS]


@pytest.mark.parametrize("response", [Response(status=400), Response(delay=30)])
def test_a_failing_llm_is_an_error(inferring, response):
    with ChatServer(lambda _: response) as server, inferring(server, timeout=0.2) as layer:
        with pytest.raises(MemAdaptersError, match=r"couldn't extract.*config\.llm"):
            layer.ingest(CHAT, user_id="ann")
        assert layer.list(user_id="ann") == []


def test_infer_without_an_llm_says_what_to_set(inferring, open_layer):
    with open_layer("mem0", infer=True) as layer:
        assert layer.list(user_id="ann") == []
        with pytest.raises(MemAdaptersError, match="OPENAI_API_KEY"):
            layer.ingest(CHAT, user_id="ann")


def test_without_infer_the_turns_are_stored_as_they_are(open_layer):
    with open_layer("mem0") as layer:
        assert [memory.text for memory in layer.ingest(CHAT, user_id="ann")] == [CHAT[0]["content"]]
