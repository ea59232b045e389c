"""The calls to Hindsight. They run on an event loop of their own, so that any thread or loop can wait."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

from hindsight_client import Hindsight
from hindsight_client_api.exceptions import ApiException, NotFoundException, ServiceException

from memadapters import BackendError

T = TypeVar("T")
Metadata = Mapping[str, Any]

# Pages go by offset, and would skip rows while another process deletes, so a listing is one request.
_EVERYTHING = 2**31 - 1
_DOCUMENTS_PER_RETAIN = 50
# The server refuses a query of more than 500 tokens, and a token is at least a byte.
_QUERY_BYTES = 500
_RECALL_TOKENS = 1_000_000
_RETRY_PAUSES_SECONDS = (0.2, 1, 3)


class Server:
    """A bank that doesn't exist reads as an empty one."""

    def __init__(self, url: str, *, api_key: str | None, timeout: float) -> None:
        self._timeout = timeout
        self._client = Hindsight(url, api_key=api_key, timeout=timeout)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="hindsight", daemon=True)
        self._thread.start()

    def banks(self, prefix: str) -> list[str]:
        found = self._if_found(lambda: self._client.banks.list_banks(q=prefix, limit=_EVERYTHING))
        if found is None:
            raise BackendError("backend.url isn't a Hindsight API. Give its root, such as http://HOST:8888.")
        return [bank.bank_id for bank in found.banks if bank.bank_id.startswith(prefix)]

    def retain(self, bank: str, items: Sequence[dict[str, Any]]) -> None:
        # "chunks" keeps the text as it is, also on a server that has an LLM.
        settings: dict[str, Any] = {"retain_extraction_mode": "chunks", "enable_observations": False}
        self._wait(lambda: self._client.acreate_bank(bank, **settings))
        for start in range(0, len(items), _DOCUMENTS_PER_RETAIN):
            batch = list(items[start : start + _DOCUMENTS_PER_RETAIN])
            if not self._wait(partial(self._client.aretain_batch, bank, batch, retain_async=False)).success:
                raise BackendError("Hindsight didn't store the memories. See its log, and try again.")

    def recall(self, bank: str, query: str) -> list[Metadata]:
        text = query.encode()[:_QUERY_BYTES].decode(errors="ignore")
        found = self._if_found(
            lambda: self._client.arecall(bank, text, max_tokens=_RECALL_TOKENS, min_scores={"semantic": 0})
        )
        return [result.metadata or {} for result in found.results] if found else []

    def documents(
        self, bank: str, *, any_tag: Sequence[str] = (), limit: int = _EVERYTHING
    ) -> tuple[list[Metadata], int]:
        """Their metadata, and how many there are beyond the limit too."""
        found = self._if_found(
            lambda: self._client.documents.list_documents(
                bank, tags=list(any_tag) or None, tags_match="any_strict", limit=limit
            )
        )
        return ([item.document_metadata or {} for item in found.items], found.total) if found else ([], 0)

    def delete_document(self, bank: str, document: str) -> None:
        self._if_found(lambda: self._client.documents.delete_document(bank, document))

    def delete_bank(self, bank: str) -> None:
        self._if_found(lambda: self._client.banks.delete_bank(bank))

    def close(self) -> None:
        try:
            self._wait(self._client.aclose)
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _if_found(self, call: Callable[[], Awaitable[T]]) -> T | None:
        try:
            return self._wait(call)
        except NotFoundException:
            return None

    def _wait(self, call: Callable[[], Awaitable[T]]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(
                asyncio.wait_for(_retried(call), self._timeout), self._loop
            ).result()
        except TimeoutError:
            raise BackendError(
                f"Hindsight didn't answer within {self._timeout:g} s. Check that the server is running, or "
                "raise timeout in [backend.hindsight]. A write is safe to repeat."
            ) from None
        except ApiException as error:
            if error.status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise
            raise BackendError(
                "Hindsight refused the API key. Put a valid one in HINDSIGHT_API_KEY, or in the variable "
                "that backend.hindsight.api_key_env names."
            ) from None


async def _retried(call: Callable[[], Awaitable[T]]) -> T:
    """Every call is safe to repeat, and a delete can deadlock with the server's own background work."""
    for pause in _RETRY_PAUSES_SECONDS:
        try:
            return await call()
        except ServiceException:
            await asyncio.sleep(pause)
    return await call()
