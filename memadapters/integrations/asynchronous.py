"""MemoryLayer for asyncio: each call runs the blocking one in a worker thread."""

import functools
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from memadapters.backends.base import Capabilities
from memadapters.config import Config, ConfigSource
from memadapters.embedders.base import Embedder
from memadapters.layer import MemoryLayer
from memadapters.recall.tokens import TokenCounter

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    method: Callable[Concatenate[MemoryLayer, P], T],
) -> Callable[Concatenate["AsyncMemoryLayer", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncMemoryLayer", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(lambda layer: method(layer, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class AsyncMemoryLayer:
    """`MemoryLayer`, with every method and property awaited. A cancelled write may still complete."""

    def __init__(
        self,
        config: ConfigSource | None = None,
        *,
        embedder: Embedder | None = None,
        token_counter: TokenCounter | None = None,
    ) -> None:
        # Building the layer imports its backend, which takes seconds, so that waits for a worker thread too.
        self._layer = functools.cache(
            functools.partial(
                MemoryLayer, Config.load(config), embedder=embedder, token_counter=token_counter
            )
        )
        self._building = threading.Lock()

    @classmethod
    def from_config(
        cls,
        config: ConfigSource,
        *,
        embedder: Embedder | None = None,
        token_counter: TokenCounter | None = None,
    ) -> Self:
        return cls(config, embedder=embedder, token_counter=token_counter)

    @property
    def capabilities(self) -> Awaitable[Capabilities]:
        return self._run(lambda layer: layer.capabilities)

    @property
    def gate_version(self) -> Awaitable[str | None]:
        return self._run(lambda layer: layer.gate_version)

    add = _awaitable(MemoryLayer.add)
    add_many = _awaitable(MemoryLayer.add_many)
    ingest = _awaitable(MemoryLayer.ingest)
    restore = _awaitable(MemoryLayer.restore)
    recall = _awaitable(MemoryLayer.recall)
    screen = _awaitable(MemoryLayer.screen)
    prepare = _awaitable(MemoryLayer.prepare)
    search = _awaitable(MemoryLayer.search)
    get = _awaitable(MemoryLayer.get)
    update = _awaitable(MemoryLayer.update)
    list = _awaitable(MemoryLayer.list)
    users = _awaitable(MemoryLayer.users)
    delete = _awaitable(MemoryLayer.delete)
    clear = _awaitable(MemoryLayer.clear)
    feedback = _awaitable(MemoryLayer.feedback)
    rules = _awaitable(MemoryLayer.rules)
    delete_rule = _awaitable(MemoryLayer.delete_rule)
    warmup = _awaitable(MemoryLayer.warmup)
    close = _awaitable(MemoryLayer.close)

    async def __aenter__(self) -> Self:
        return await self._run(lambda _: self)

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, call: Callable[[MemoryLayer], T]) -> T:
        import asyncio  # Not at the top, where it would slow the start of every command.

        def work() -> T:
            with self._building:
                layer = self._layer()
            return call(layer)

        return await asyncio.to_thread(work)
