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
from concurrent.futures import Future
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop


class Signal(set[Callable[[], object]]):
    """Those who wait for something to change. Any thread may notify them."""

    __slots__ = ()

    def notify(self) -> None:
        """Wake all who wait now, once."""
        for wake in self.copy():
            self.discard(wake)
            wake()


class Sleeper(ABC):
    """One wait for a signal. It listens from its making on, until its `with` block ends.

    Look for the change inside that block and then sleep, so that no signal can come in between.
    """

    __slots__ = ("_signal",)

    def __init__(self, signal: Signal) -> None:
        self._signal = signal
        signal.add(self.wake)

    def __enter__(self) -> Sleeper:
        return self

    def __exit__(self, *error: object) -> None:
        self._signal.discard(self.wake)

    @abstractmethod
    def wake(self) -> None:
        """End the sleep, even before it begins. Any thread may call it."""

    @abstractmethod
    def sleep(self, seconds: float | None) -> Awaitable[bool]:
        """False means that time ran out."""


class _ThreadSleeper(Sleeper):
    __slots__ = ("_wakes",)

    def __init__(self, signal: Signal) -> None:
        self._wakes: queue.SimpleQueue[bool] = queue.SimpleQueue()
        super().__init__(signal)

    def wake(self) -> None:
        self._wakes.put(True)

    async def sleep(self, seconds: float | None) -> bool:
        if seconds is not None:
            seconds = min(seconds, threading.TIMEOUT_MAX / 2)
        try:
            return self._wakes.get(timeout=seconds)
        except queue.Empty:
            return False


class _LoopSleeper(Sleeper):
    __slots__ = ("_loop", "_thread", "_woken")

    def __init__(self, signal: Signal) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken: asyncio.Future[bool] = self._loop.create_future()
        self._thread = threading.get_ident()
        super().__init__(signal)

    def wake(self) -> None:
        # Both are needed: a loop can move to another thread, and greenlets share a running loop.
        if threading.get_ident() == self._thread and running_loop() is self._loop:
            self._end(True)
        else:
            call_on(self._loop, self._end, True)

    def _end(self, by_signal: bool) -> None:
        if not self._woken.done():
            self._woken.set_result(by_signal)

    def sleep(self, seconds: float | None) -> Awaitable[bool]:
        return self._woken if seconds is None else self._sleep_at_most(seconds)

    async def _sleep_at_most(self, seconds: float) -> bool:
        timer = self._loop.call_later(seconds, self._end, False)
        try:
            return await self._woken
        finally:
            timer.cancel()


@dataclass(frozen=True)
class Waits:
    """A way to wait: `ON_THREAD` or `ON_LOOP`."""

    on_loop: bool
    sleeper: type[Sleeper]

    async def until(
        self, signal: Signal, ready: Callable[[], object], timeout: float | None = None
    ) -> bool:
        """Wait until `ready()`, looking again at each signal. False means that time ran out."""
        started = monotonic()
        left = timeout
        while not ready():
            if timeout is not None:
                left = timeout - (monotonic() - started)
                if left <= 0:
                    return False
            with self.sleeper(signal) as sleeper:
                if not ready() and not await sleeper.sleep(left):
                    return bool(ready())
        return True

    async def done(self, future: Future[Any], timeout: float | None = None) -> bool:
        """Wait for another thread's work. False means that time ran out."""
        finished = Signal()
        future.add_done_callback(lambda _: finished.notify())
        return await self.until(finished, future.done, timeout)

    async def result(self, future: Future[T]) -> T:
        """What another thread's work returns or raises."""
        await self.done(future)
        return future.result()


ON_THREAD = Waits(False, _ThreadSleeper)
ON_LOOP = Waits(True, _LoopSleeper)


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only through `ON_THREAD`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a coroutine suspended on a thread that has no event loop")


def call_on(loop: Loop, callback: Callable[..., object], *args: Any) -> bool:
    """Schedule `callback` from any thread. False means that the loop is closed."""
    try:
        loop.call_soon_threadsafe(callback, *args)
    except RuntimeError:
        return False
    return True


def running_loop() -> Loop | None:
    """This thread's event loop, if it is running one."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
