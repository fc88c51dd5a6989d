"""How long a call may take, and how long to pause between its requests."""

from __future__ import annotations

from concurrent.futures import Future
from math import inf
from time import monotonic
from typing import TypeVar

from ..errors import A2AError, Unavailable
from ..support.waiting import Signal, Waits
from .failures import TimedOut, Unreachable

T = TypeVar("T")
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0


def check_seconds(name: str, seconds: object) -> None:
    """Raise ValueError unless `seconds` is a positive number or None."""
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < inf):
        raise ValueError(f"{name} must be a positive number of seconds or None, not {seconds!r}")


class Deadline:
    """The end of the time that one call may take. With None, there is no end."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._end = inf if seconds is None else monotonic() + seconds

    @property
    def left(self) -> float:
        """The seconds that remain."""
        return self._end - monotonic()

    def timeout(self, default: float | None) -> float | None:
        """How long the next step may block. Raises TimedOut if no time is left."""
        if self.seconds is None:
            return default
        left = self.left
        if left <= 0:
            raise self.error()
        return left

    async def result(self, waits: Waits, work: Future[T]) -> T:
        """The outcome of another thread's work. Raises TimedOut if it comes too late."""
        if not await waits.done(work, self.timeout(None)):
            raise self.error()
        return work.result()

    def error(self) -> TimedOut:
        """The error for a call that has run out of time."""
        return TimedOut(f"The call took over {self.seconds} s; the agent may still be working")


def is_transient(error: A2AError) -> bool:
    """Whether the same request may succeed later."""
    return isinstance(error, Unreachable | Unavailable) and not isinstance(error, TimedOut)


def is_refusal(error: A2AError) -> bool:
    """Whether the agent answered, and would answer the same again."""
    return not isinstance(error, Unreachable | Unavailable)


class Backoff:
    """Pauses that grow from 50 ms to a second, and retries for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._pause = _FIRST_PAUSE
        self._retry_after = 0.0
        self._failing_since: float | None = None

    async def pause(self, waits: Waits, at_most: float) -> None:
        """Sleep until the next request is due."""
        seconds = max(self._pause, self._retry_after)
        self._retry_after = 0
        self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
        await waits.until(Signal(), bool, min(seconds, at_most))

    def succeeded(self, news: bool) -> None:
        """Note that the agent answered. After news, more is likely to come soon."""
        self._failing_since = None
        if news:
            self._pause = _FIRST_PAUSE

    def failed(self, error: A2AError, task_id: str) -> None:
        """Raise `error`, unless it is worth another try."""
        if self._failing_since is None:
            self._failing_since = monotonic()
        self._retry_after = error.retry_after or 0
        next_try = monotonic() + self._retry_after
        if not is_transient(error) or next_try - self._failing_since >= self._patience:
            error.task_id = task_id
            raise error
