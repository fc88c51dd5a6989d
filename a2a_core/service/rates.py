"""`Limits.rate`: how many messages each principal may send in a minute."""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Callable

from ..errors import RateLimited

_MINUTE = 60


class Rates:
    """The times of each principal's sends in the last minute, in this process."""

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
        self._clock = clock
        self._lock = threading.Lock()
        self._sends: OrderedDict[str | None, deque[float]] = OrderedDict()  # the idlest first

    def count(self, principal: str | None) -> None:
        """Count one send, or raise `RateLimited`."""
        now = self._clock()
        with self._lock:
            while self._sends and next(iter(self._sends.values()))[-1] <= now - _MINUTE:
                self._sends.popitem(last=False)
            times = self._sends.setdefault(principal, deque())
            while times and times[0] <= now - _MINUTE:
                times.popleft()
            if len(times) >= self._limit:
                message = f"Too many requests: you may send {self._limit} a minute (Limits.rate)"
                raise RateLimited(message, retry_after=times[0] + _MINUTE - now)
            times.append(now)
            self._sends.move_to_end(principal)
