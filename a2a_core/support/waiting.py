"""The two forms of waiting: a thread blocks, a loop suspends.

Code that waits is written once, as a coroutine that takes a `Waits`. With `ON_THREAD` it never
suspends, so `complete` runs it like a plain function.
"""

from __future__ import annotations

import asyncio
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Wake = Callable[[], object]


class Signal(set[Wake]):
    """Those who wait for something to change. Any thread may notify them."""

    __slots__ = ()

    def notify(self) -> None:
        for wake in self.copy():
            self.discard(wake)
            wake()


class Job(Generic[T]):
    """The outcome of work that another thread does."""

    value: T
    error: BaseException | None = None
    done = False
    abandoned = False  # nobody waits any more, so work that has not begun should not

    def __init__(self) -> None:
        self.finished = Signal()

    def run(self, work: Callable[..., T], *args: Any) -> None:
        try:
            if not self.abandoned:
                self.value = work(*args)
        except BaseException as error:
            self.error = error
        self.finish()

    def finish(self) -> None:
        self.done = True
        self.finished.notify()


class Waits(ABC):
    on_loop: bool

    async def until(self, signal: Signal, ready: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until `ready()`, looking again at each signal. False means that the time ran out."""
        deadline = None if timeout is None else monotonic() + timeout
        while not ready():
            left = None if deadline is None else deadline - monotonic()
            if left is not None and left <= 0:
                return False
            wake, sleep = self._sleeper()
            signal.add(wake)
            try:
                # The change may have come before `wake` was in place.
                if not ready() and not await sleep(left):
                    return bool(ready())
            finally:
                signal.discard(wake)
        return True

    async def result(self, job: Job[T], timeout: float | None = None) -> T:
        if not await self.until(job.finished, lambda: job.done, timeout):
            job.abandoned = True
            raise TimeoutError
        if job.error:
            raise job.error
        return job.value

    @abstractmethod
    def _sleeper(self) -> tuple[Wake, Callable[[float | None], Awaitable[bool]]]:
        """A function that any thread may call, and a sleep that it ends. The sleep says whether it was woken."""


class _ThreadWaits(Waits):
    on_loop = False

    def _sleeper(self) -> tuple[Wake, Callable[[float | None], Awaitable[bool]]]:
        bell: queue.SimpleQueue[bool] = queue.SimpleQueue()

        async def sleep(seconds: float | None) -> bool:
            with suppress(queue.Empty):
                return bell.get(timeout=seconds and min(seconds, threading.TIMEOUT_MAX / 2))
            return False

        return partial(bell.put, True), sleep


class _LoopWaits(Waits):
    on_loop = True

    def _sleeper(self) -> tuple[Wake, Callable[[float | None], Awaitable[bool]]]:
        alarm = _Alarm()
        return alarm.wake, alarm.sleep


class _Alarm:
    __slots__ = ("_future", "_loop", "_thread")

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._future: asyncio.Future[bool] = self._loop.create_future()
        self._thread = threading.get_ident()

    def wake(self, by_signal: bool = True) -> None:
        if threading.get_ident() != self._thread:
            call_on(self._loop, self.wake)
        elif not self._future.done():
            self._future.set_result(by_signal)

    async def sleep(self, seconds: float | None) -> bool:
        timer = None if seconds is None else self._loop.call_later(seconds, self.wake, False)
        try:
            return await self._future
        finally:
            if timer:
                timer.cancel()


ON_THREAD: Waits = _ThreadWaits()
ON_LOOP: Waits = _LoopWaits()


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only through `ON_THREAD`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a coroutine suspended on a thread that has no event loop")


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> bool:
    """Schedule `callback` from any thread. False means that the loop is closed."""
    try:
        loop.call_soon_threadsafe(callback, *args)
    except RuntimeError:
        return False
    return True


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
