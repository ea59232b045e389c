"""Asks a chat model many things at once, and pays for each only once."""

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from memadapters.endpoints import openai_client
from memadapters.errors import ConfigError, InputError, translated
from memadapters.files import make_private_folder, private_opener
from memadapters.messages import Turn
from memadapters.redaction import redact_text

Problem = Literal["rate_limited", "timeout", "connection", "http_error", "malformed", "empty", "cut_off"]

_MAX_DETAIL_CHARACTERS = 300
_MAX_UNREACHABLE_IN_A_ROW = 10
_FATAL_STATUS_CURES = {
    401: "Check the key in {key_env}.",
    403: "Check that the key in {key_env} may use this model.",
    404: "Check the model's name and the base URL, which usually ends in /v1.",
}


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    model: str
    base_url: str | None = field(default=None, repr=False)
    api_key_env: str = "OPENAI_API_KEY"
    timeout: float = 120
    retries: int = 4
    concurrency: int = 4

    @property
    def address(self) -> str:
        """The base URL, safe to show."""
        url = self.base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        return redact_text(url).rstrip("/")


@dataclass(frozen=True)
class Prompt:
    turns: tuple[Turn, ...]
    max_tokens: int = 512
    temperature: float = 0.0
    sample: int = 0
    """Tells apart draws of one prompt that must be independent. It is never sent."""


@dataclass(frozen=True)
class Reply:
    """With a `problem`, the reply is not measurable. A cut-off reply still has its `text`."""

    text: str = ""
    problem: Problem | None = None
    detail: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached: bool = False


class ReplyCache:
    """Replies on disk, by a hash of the request. Several processes may share the file."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._translated():
            make_private_folder(path.parent)
            os.close(private_opener(str(path), os.O_CREAT | os.O_RDWR))
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._database.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT)")

    def get(self, key: str) -> Reply | None:
        with self._lock, self._translated():
            row = self._database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
            return replace(Reply(*json.loads(row[0])), cached=True) if row else None

    def put(self, key: str, reply: Reply) -> None:
        with self._lock, self._translated():
            self._database.execute("REPLACE INTO replies VALUES (?, ?)", (key, json.dumps(astuple(reply))))

    def close(self) -> None:
        self._database.close()

    def _translated(self) -> AbstractContextManager[None]:
        return translated(InputError, f"The cache {self._path} can't be used", "Move it, or choose another.")


class ChatModel:
    """A call that fails gives a reply with a problem. Only an endpoint that is wrong or gone raises.

    The official client does the retrying: it backs off, and waits as long as Retry-After asks.
    """

    def __init__(self, endpoint: Endpoint, cache: Path | None = None) -> None:
        self.endpoint = endpoint
        self._cache = ReplyCache(cache) if cache else None
        self._client: Any = None
        self._lock = threading.Lock()
        self._has_answered = False
        self._unreachable_in_a_row = 0
        self._refused_parameters: set[str] = set()

    def ask(self, prompt: Prompt) -> Reply:
        if reply := self.cached(prompt):
            return reply
        reply = self._call(prompt)
        # Failures are left out, so that the next run tries them again.
        if self._cache and reply.problem in (None, "cut_off"):
            self._cache.put(self._key(prompt), reply)
        return reply

    def ask_many(
        self, prompts: Iterable[Prompt], on_reply: Callable[[], object] = lambda: None
    ) -> dict[Prompt, Reply]:
        """Asks each distinct prompt once, concurrently, starting them in the order given."""
        replies = {}
        pool = ThreadPoolExecutor(self.endpoint.concurrency)
        try:
            pending = {pool.submit(self.ask, prompt): prompt for prompt in dict.fromkeys(prompts)}
            for done in as_completed(pending):
                replies[pending[done]] = done.result()
                on_reply()
        finally:
            pool.shutdown(cancel_futures=True)
        return replies

    def cached(self, prompt: Prompt) -> Reply | None:
        return self._cache.get(self._key(prompt)) if self._cache else None

    def close(self) -> None:
        if self._client:
            self._client.close()
        if self._cache:
            self._cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _key(self, prompt: Prompt) -> str:
        request = [self.endpoint.address, self.endpoint.model, astuple(prompt)]
        return hashlib.sha256(json.dumps(request).encode()).hexdigest()

    def _call(self, prompt: Prompt) -> Reply:
        import openai

        parameters = self._parameters(prompt)
        try:
            response = self._connected().chat.completions.with_raw_response.create(**parameters)
        except openai.APITimeoutError:
            return Reply(problem="timeout", detail=f"No reply within {self.endpoint.timeout:g} s.")
        except openai.APIConnectionError as error:
            return self._connection_failure(error.__cause__ or error)
        except openai.APIStatusError as error:
            refused = error.param if error.code in ("unsupported_parameter", "unsupported_value") else None
            if refused in ("max_tokens", "temperature") and refused in parameters:
                self._refused_parameters.add(refused)
                return self._call(prompt)
            return self._status_failure(error.status_code, error.message)
        self._has_answered, self._unreachable_in_a_row = True, 0
        return _read_completion(response.content)

    def _parameters(self, prompt: Prompt) -> dict[str, Any]:
        """Reasoning models take no temperature, and know the limit by a name that local servers don't."""
        limit = "max_completion_tokens" if "max_tokens" in self._refused_parameters else "max_tokens"
        parameters = {
            "model": self.endpoint.model,
            "messages": [turn._asdict() for turn in prompt.turns],
            limit: prompt.max_tokens,
        }
        if "temperature" not in self._refused_parameters:
            parameters["temperature"] = prompt.temperature
        return parameters

    def _connected(self) -> Any:
        endpoint = self.endpoint
        with self._lock, translated(ConfigError, "The endpoint's client can't be made", "Check the URL."):
            self._client = self._client or openai_client(
                endpoint.base_url,
                endpoint.api_key_env,
                timeout=endpoint.timeout,
                max_retries=endpoint.retries,
            )
            return self._client

    def _connection_failure(self, cause: BaseException) -> Reply:
        detail = self._without_secrets(f"{type(cause).__name__}: {cause}")
        if type(cause).__name__ not in ("ConnectError", "UnsupportedProtocol"):
            return Reply(problem="connection", detail=detail)
        self._unreachable_in_a_row += 1
        if not self._has_answered or self._unreachable_in_a_row >= _MAX_UNREACHABLE_IN_A_ROW:
            raise ConfigError(
                f"{self.endpoint.address} can't be reached ({detail}). Start the server, or check the URL."
            ) from None
        return Reply(problem="connection", detail=detail)

    def _status_failure(self, status: int, message: str) -> Reply:
        detail = self._without_secrets(message)
        if not self._has_answered and status in _FATAL_STATUS_CURES:
            cure = _FATAL_STATUS_CURES[status].format(key_env=self.endpoint.api_key_env)
            raise ConfigError(
                f"{self.endpoint.address} refused model {self.endpoint.model!r} ({detail}). {cure}"
            ) from None
        return Reply(problem="rate_limited" if status == 429 else "http_error", detail=detail)

    def _without_secrets(self, text: str) -> str:
        key = os.environ.get(self.endpoint.api_key_env)
        return redact_text(text.replace(key, "***") if key else text)[:_MAX_DETAIL_CHARACTERS]


def _read_completion(body: bytes) -> Reply:
    try:
        completion = json.loads(body)
        choice = completion["choices"][0]
        text = (choice["message"].get("content") or "").encode(errors="replace").decode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Reply(problem="malformed", detail="The reply isn't a chat completion.")
    usage = completion.get("usage")
    reply = Reply(text, None, "", _count(usage, "prompt_tokens"), _count(usage, "completion_tokens"))
    if choice.get("finish_reason") in ("length", "content_filter"):
        return replace(reply, problem="cut_off", detail=f"The reply ended early: {choice['finish_reason']}.")
    return reply if text.strip() else replace(reply, problem="empty", detail="The reply has no text.")


def _count(usage: object, name: str) -> int:
    count = usage.get(name) if isinstance(usage, Mapping) else None
    return count if isinstance(count, int) else 0
