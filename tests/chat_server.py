"""An OpenAI-compatible chat endpoint on loopback, whose replies and faults a test scripts."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    """What `respond` returns when plain text won't do."""

    text: str | None = ""
    finish_reason: str = "stop"
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes | dict | None = None  # sent in place of a completion
    delay: float = 0
    hang_up: bool = False  # half-way through the body


class ChatServer:
    """`with ChatServer(lambda request: "text") as server`, then use `server.url`.

    `respond` gets the request's JSON. `requests` keeps each, with its "headers" and its arrival "time".
    """

    def __init__(self, respond=lambda request: "OK"):
        self.respond = respond
        self.requests = []
        self._closing = threading.Event()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):
                    server._handle(self)

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _handle(self, handler):
        request = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        request["headers"] = {name.lower(): value for name, value in handler.headers.items()}
        request["time"] = time.monotonic()
        self.requests.append(request)
        response = self.respond(request) if handler.path == "/v1/chat/completions" else Response(status=404)
        if isinstance(response, str):
            response = Response(response)
        self._closing.wait(response.delay)
        body = _default_body(request, response) if response.body is None else response.body
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        handler.send_response(response.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **response.headers}
        for name, value in headers.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(content[: len(content) // 2] if response.hang_up else content)


def prompt_text(request):
    return "\n".join(str(message.get("content")) for message in request["messages"])


def _default_body(request, response):
    if response.status != 200:
        return {"error": {"message": response.text or "scripted failure"}}
    read, written = len(prompt_text(request).split()), len((response.text or "").split())
    message = {"role": "assistant", "content": response.text}
    return {
        "id": "chatcmpl-test",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": response.finish_reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }
