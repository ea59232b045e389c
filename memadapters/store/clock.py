"""Write order."""

import threading
import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_lock = threading.Lock()
_last_tick = 0


def tick() -> int:
    """Microseconds since 1970, and more than any earlier tick in this process."""
    global _last_tick
    with _lock:
        _last_tick = max(_last_tick + 1, time.time_ns() // 1000)
        return _last_tick


def time_of(moment: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment)
