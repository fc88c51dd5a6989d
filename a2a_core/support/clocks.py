"""Writing times, and noticing that the system's clock was set."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from math import inf

_STEP = 1  # the seconds from which a jump counts
_SYSTEM_CLOCK = time.time
_EPOCH = datetime(1970, 1, 1)


def write_time(seconds: float) -> str:
    """Seconds since the epoch as an ISO 8601 time in UTC, cut to milliseconds."""
    whole, milliseconds = divmod(round(seconds * 1e6) // 1000, 1000)
    return f"{_write_second(whole)}.{milliseconds:03}Z"


@lru_cache(2)  # most times are in this second, and it makes `write_time` three times as fast
def _write_second(whole: int) -> str:
    return (_EPOCH + timedelta(seconds=whole)).isoformat()


class ClockSteps:
    """The jumps of `clock`, if it is the system's. A test's own clock is meant to jump."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._is_watched = clock in (_SYSTEM_CLOCK, time.time)
        self._offset = time.time() - time.monotonic()
        self._last = -inf

    def look(self) -> None:
        """Note a jump, if there has been one since the last look."""
        offset = time.time() - time.monotonic()
        if self._is_watched and abs(offset - self._offset) > _STEP:
            self._offset = offset
            self._last = time.monotonic()

    def within(self, seconds: float) -> bool:
        """Whether there has been one in the last `seconds`."""
        self.look()
        return time.monotonic() - self._last < seconds
