import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from memadapters import ConfigError, EmbedderError, MemoryLayer
from memadapters.config import EmbedderConfig
from memadapters.embedders.pool import create_embedder
from memadapters.errors import import_extra

TEXTS = ["Short.", "A much longer sentence about the garden. " * 80, "Allergic to shellfish."]


def test_a_vector_does_not_depend_on_its_batch(minilm):
    together = minilm.embed(TEXTS)
    assert np.allclose(together, [minilm.embed([text])[0] for text in TEXTS], atol=1e-5)
    assert np.allclose(np.linalg.norm(together, axis=1), 1)


def test_onnx_and_sentence_transformers_are_one_model(minilm):
    pytest.importorskip("sentence_transformers", reason="needs the sentence-transformers extra")
    other = create_embedder(
        EmbedderConfig(name="sentence-transformers", model=f"sentence-transformers/{minilm.model}")
    )
    assert other.model == minilm.model
    assert np.allclose(other.embed(TEXTS), minilm.embed(TEXTS), atol=1e-4)


def test_a_cached_model_needs_no_network(minilm, monkeypatch):
    minilm.embed(["fetch"])
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    with MemoryLayer() as layer:
        layer.add("Allergic to shellfish.", user_id="u")
        assert layer.recall("What should I cook?", user_id="u").context
    assert not attempts


def test_a_fetched_folder_serves_with_no_cache(cli, tmp_path):
    cli("models", "fetch", "--to", "model")
    (tmp_path / "memadapters.toml").write_text('[embedder]\npath = "model"\n')
    offline = {
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_CACHE": str(tmp_path / "empty"),
        "HF_HUB_OFFLINE": "1",
    }
    cli("add", "Allergic to shellfish.", env=offline)
    assert (
        "shellfish"
        in json.loads(cli("recall", "What should I cook?", "--json", env=offline).stdout)["context"]
    )
    (tmp_path / "memadapters.toml").unlink()
    assert "embedder.path" in cli("add", "Likes tea.", env=offline, code=2).stderr


def test_a_folder_that_holds_another_model_is_refused(minilm, tmp_path):
    model, tokenizer = minilm.files()
    shutil.copyfile(model, tmp_path / "model.onnx")
    cased = json.loads(tokenizer.read_text("utf-8"))
    cased["normalizer"]["lowercase"] = False
    (tmp_path / "tokenizer.json").write_text(json.dumps(cased))
    with pytest.raises(EmbedderError, match="doesn't hold all-MiniLM"):
        create_embedder(EmbedderConfig(path=tmp_path)).embed(["text"])


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ConfigError, match=r"pip install 'memadapters\[chroma\]'"):
        import_extra("not_installed_anywhere", "chroma")


@pytest.fixture
def endpoint():
    """Embeds a text as its counts of a and b, and answers in reverse order."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            data = [
                {"index": at, "embedding": [text.count("a"), text.count("b")]}
                for at, text in enumerate(texts)
            ]
            key = self.headers["Authorization"].removeprefix("Bearer ")
            self.send_response(200 if key == "right-key" else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            body = {"data": data[::-1]} if key == "right-key" else {"error": {"message": f"Bad key {key}"}}
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        yield {"embedder": {"name": "openai", "model": "letters", "base_url": url}, "gate": {"name": "none"}}
        server.shutdown()


def test_an_endpoint_embeds_in_order_across_requests(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "right-key")
    with MemoryLayer(endpoint) as layer:
        layer.add_many(["aaabbbb", *(f"b{number}" for number in range(200))], user_id="u")
        [hit] = layer.search("a", user_id="u", threshold=0.1)
    assert (hit.memory.text, hit.score) == ("aaabbbb", pytest.approx(0.6))


def test_a_refused_key_stays_out_of_the_error(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "wrong-key")
    with MemoryLayer(endpoint) as layer, pytest.raises(EmbedderError, match="OPENAI_API_KEY") as raised:
        layer.add("a", user_id="u")
    assert "wrong-key" not in str(raised.value)
    assert raised.value.__cause__ is None
