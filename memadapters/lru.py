"""A bounded cache that threads can share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class LruCache(Generic[K, V]):
    """Evicts the least recently used entries past `capacity`, but never the newest."""

    def __init__(self, capacity: int, weigh: Callable[[V], int] = lambda _: 1) -> None:
        self._capacity = capacity
        self._weigh = weigh
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: K) -> V | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: K, value: V) -> None:
        """Put a value again after it grows, so that it is weighed again."""
        with self._lock:
            self.discard(key)
            weight = self._weigh(value)
            self._entries[key] = value, weight
            self._weight += weight
            while self._weight > self._capacity and len(self._entries) > 1:
                self.discard(next(iter(self._entries)))

    def discard(self, key: K) -> None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self._weight -= entry[1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._weight = 0
