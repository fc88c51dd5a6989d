"""Daemon threads that start on first use. `ThreadPoolExecutor` would keep the process from exiting.

The package writes `threading.Lock` and never imports `Lock` itself, and the same for `queue`:
under `gunicorn --preload`, gevent replaces those names after the package is loaded.
"""

from __future__ import annotations

import asyncio
import inspect
import queue
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from math import inf
from typing import Any, TypeVar

from ..errors import UnsupportedOperation
from .logs import log_failure
from .waiting import Job, Waits

T = TypeVar("T")
Work = Callable[[], object]


class Pool:
    """Threads that are reused while there is work, and end when there has been none for a while.

    While work waits, one more thread is always on its way, so nothing queues behind slow work. Only one is,
    so a burst of quick work is done by a thread or two, and not by many that fight over the GIL.
    """

    def __init__(self, name: str, limit: float = inf, idle_seconds: float = 5) -> None:
        self._name = f"a2a-{name}"
        self._limit = limit
        self._idle_seconds = idle_seconds
        self._lock = threading.Lock()
        self._threads = 0
        self._idle: list[queue.SimpleQueue[None]] = []  # last in, first out, so that spare threads time out
        self._waiting: deque[Work] = deque()
        self._one_is_coming = False

    def submit(self, work: Work) -> None:
        with self._lock:
            self._call_thread()
            self._waiting.append(work)

    def job(self, function: Callable[..., T], *args: Any) -> Job[T]:
        job: Job[T] = Job()
        self.submit(partial(copy_context().run, job.run, function, *args))
        return job

    def _call_thread(self) -> None:
        if self._one_is_coming:
            return
        if self._idle:
            self._idle.pop().put(None)
        elif self._threads < self._limit:
            threading.Thread(target=self._serve, name=self._name, daemon=True).start()
            self._threads += 1
        else:
            return
        self._one_is_coming = True

    def _serve(self) -> None:
        bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        called = True
        while True:
            with self._lock:
                self._one_is_coming &= not called
                work = self._waiting.popleft() if self._waiting else None
                if work is None:
                    self._idle.append(bell)
                elif self._waiting and not self._one_is_coming:
                    with suppress(RuntimeError):  # out of threads: the work waits for this one
                        self._call_thread()
            called = work is None
            try:
                if work:
                    work()
                elif not self._rest(bell):
                    return
            except BaseException as error:
                log_failure(error, "Background work failed")

    def _rest(self, bell: queue.SimpleQueue[None]) -> bool:
        """False means that the thread is needed no more."""
        with suppress(queue.Empty):
            bell.get(timeout=self._idle_seconds)
            return True
        with self._lock:
            if bell not in self._idle:  # it was called just now
                bell.get()
                return True
            self._idle.remove(bell)
            self._threads -= 1
            return False


class Ticker:
    """Calls a method at an interval, until it is stopped or the method's object is gone."""

    def __init__(self, name: str, method: Work, interval: float) -> None:
        self._name = f"a2a-{name}"
        self._method = weakref.WeakMethod(method)
        self._interval = interval
        self._lock = threading.Lock()
        self._stopped: threading.Event | None = None

    def start(self) -> None:
        if self._stopped is None:
            with self._lock:
                if self._stopped is None:
                    stopped = threading.Event()
                    threading.Thread(target=self._tick, args=(stopped,), name=self._name, daemon=True).start()
                    self._stopped = stopped

    def stop(self) -> None:
        with self._lock:
            if self._stopped:
                self._stopped.set()
            self._stopped = None

    def _tick(self, stopped: threading.Event) -> None:
        while not stopped.wait(self._interval) and (method := self._method()):
            try:
                method()
            except Exception as error:
                log_failure(error, "Background work failed")
            del method


class Background:
    """Where a program's code runs when the host's own thread or loop does not suit it."""

    def __init__(self) -> None:
        self._hooks = Pool("hook", limit=64)
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        """The one loop for async code under a sync host."""
        with self._lock:
            if self._loop is None:
                _check_real_threads()
                loop = asyncio.new_event_loop()
                threading.Thread(target=_run_loop, args=(loop,), name="a2a-loop", daemon=True).start()
                weakref.finalize(self, loop.call_soon_threadsafe, loop.stop).atexit = False
                self._loop = loop
            return self._loop

    def refuse_to_block_loop(self, current: asyncio.AbstractEventLoop | None) -> None:
        if current is not None and current is self._loop:
            raise RuntimeError("An async skill cannot wait for its own agent with a blocking call; use send_async")

    async def call(self, waits: Waits, hook: Callable[[Any], Any], argument: object) -> Any:
        """Call a sync or async `hook` without blocking the host's loop."""
        if waits.on_loop and not is_async(hook):
            result = await waits.result(self._hooks.job(hook, argument))
        else:
            result = hook(argument)
        if not inspect.isawaitable(result):
            return result
        if waits.on_loop:
            return await result
        return asyncio.run_coroutine_threadsafe(_awaited(result), self.loop()).result()


def is_async(function: object) -> bool:
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )


def _check_real_threads() -> None:
    """Green threads share one real thread, and asyncio takes them all for its own: it would hang."""
    ids = {threading.get_native_id()}
    probe = threading.Thread(target=lambda: ids.add(threading.get_native_id()), daemon=True)
    probe.start()
    probe.join()
    if len(ids) == 1:
        raise UnsupportedOperation(
            "Async skills and hooks cannot run under gevent or eventlet. Make them plain "
            "functions, or serve the agent with real threads (gunicorn --threads) or with ASGI"
        )


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()
