"""Noticing that the system's clock was set."""

import time
from collections.abc import Callable
from math import inf

_STEP = 1  # the seconds from which a jump counts
_SYSTEM_CLOCK = time.time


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
