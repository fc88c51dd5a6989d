"""Daemon threads that start on first use. `ThreadPoolExecutor` would keep the process alive.

The package writes `threading.Lock` and never imports `Lock` itself, and the same for `queue`:
under `gunicorn --preload`, gevent replaces those names after the package is loaded.
"""

from __future__ import annotations

import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from math import inf
from time import monotonic
from typing import Any, TypeVar

from ..errors import A2AError
from .logs import log_failure

T = TypeVar("T")
Work = Callable[[], object]
PER_PROCESS = "_per_process_"  # what the attributes that `per_process` sets begin with
_IDLE_SECONDS = 5


class Pool:
    """Threads that are reused while there is work, and end when there has been none for a while.

    While work waits, one more thread is always on its way, so nothing queues behind slow work.
    Only one is, so a burst of quick work is not done by many threads that fight over the GIL.
    """

    def __init__(self, name: str, limit: float = inf) -> None:
        self.limit = limit
        self._name = f"a2a-{name}"
        self._lock = threading.Lock()
        self._threads = 0
        self._reserved = 0
        self._all_needed_at = -inf  # when every thread was last reserved
        self._idle: list[queue.SimpleQueue[None]] = []  # a stack, so that spare threads time out
        self._waiting: deque[Work] = deque()
        self._one_is_coming = False

    @property
    def has_backlog(self) -> bool:
        """Whether work waits for a thread."""
        return bool(self._waiting)

    def reserve(self) -> None:
        """Keep one more thread alive until `release`. Raises RuntimeError if none can start."""
        with self._lock:
            if self._threads <= self._reserved and self._threads < self.limit:
                wakes: queue.SimpleQueue[None] = queue.SimpleQueue()
                self._start_thread(wakes)
                self._idle.append(wakes)
            self._reserved += 1
            if self._reserved == self._threads:
                self._all_needed_at = monotonic()

    def release(self) -> None:
        """Undo one `reserve`."""
        with self._lock:
            self._reserved -= 1

    def submit(self, work: Work) -> None:
        """Have `work` done. Raises RuntimeError if there is no thread, and none can start."""
        with self._lock:
            self._wake_one()
            self._waiting.append(work)

    def future(self, function: Callable[..., T], *args: Any) -> Future[T]:
        """Call `function` on a thread, with the caller's context variables."""
        future: Future[T] = Future()
        self.submit(partial(copy_context().run, settle, future, function, *args))
        return future

    def _wake_one(self) -> None:
        if self._one_is_coming:
            return
        if self._idle:
            wakes = self._idle.pop()
        elif self._threads < self.limit:
            wakes = queue.SimpleQueue()
            try:
                self._start_thread(wakes)
            except RuntimeError:
                if self._threads:  # the work waits for one of those
                    return
                raise
        else:
            return
        wakes.put(None)
        self._one_is_coming = True

    def _start_thread(self, wakes: queue.SimpleQueue[None]) -> None:
        threading.Thread(target=self._serve, args=(wakes,), name=self._name, daemon=True).start()
        self._threads += 1

    def _serve(self, wakes: queue.SimpleQueue[None]) -> None:
        while self._sleep(wakes):
            work = self._take(wakes, just_woken=True)
            while work:
                try:
                    work()
                except BaseException as error:
                    log_failure(error, "Background work failed")
                work = self._take(wakes, just_woken=False)

    def _take(self, wakes: queue.SimpleQueue[None], just_woken: bool) -> Work | None:
        with self._lock:
            if just_woken:
                self._one_is_coming = False
            if not self._waiting:
                self._idle.append(wakes)
                return None
            work = self._waiting.popleft()
            if self._waiting:
                self._wake_one()
            return work

    def _sleep(self, wakes: queue.SimpleQueue[None]) -> bool:
        """False means that the thread is needed no more."""
        while True:
            with suppress(queue.Empty):
                wakes.get(timeout=_IDLE_SECONDS)
                return True
            with self._lock:
                # One that ended between two bursts would have to be started again for the next.
                is_quiet = monotonic() - self._all_needed_at > _IDLE_SECONDS
                if is_quiet and wakes in self._idle and self._threads > self._reserved:
                    self._idle.remove(wakes)
                    self._threads -= 1
                    return False


class Ticker:
    """One thread that calls methods in turn, each until it is removed or its object is gone."""

    def __init__(self, name: str, interval: float) -> None:
        self._name = f"a2a-{name}"
        self._interval = interval
        self._lock = threading.Lock()
        self._methods: set[weakref.WeakMethod[Work]] = set()
        self._stopped: threading.Event | None = None

    def add(self, method: Work) -> None:
        """Call `method` at each tick. Raises RuntimeError if no thread can start."""
        with self._lock:
            if self._stopped is None:
                stopped = threading.Event()
                tick = partial(self._tick, stopped)
                threading.Thread(target=tick, name=self._name, daemon=True).start()
                self._stopped = stopped
            self._methods.add(weakref.WeakMethod(method))

    def remove(self, method: Work) -> None:
        """Call it no more, after the call that may be under way."""
        self._discard(weakref.WeakMethod(method))

    def _discard(self, reference: weakref.WeakMethod[Work]) -> None:
        with self._lock:
            self._methods.discard(reference)
            if self._stopped and not self._methods:
                self._stopped.set()
                self._stopped = None

    def _tick(self, stopped: threading.Event) -> None:
        while not stopped.wait(self._interval):
            for reference in self._methods.copy():
                self._call(reference)

    def _call(self, reference: weakref.WeakMethod[Work]) -> None:
        method = reference()
        if method is None or reference not in self._methods:
            self._discard(reference)
            return
        try:
            method()
        except A2AError:
            pass  # the store's failure is logged already, and the next tick tries again
        except Exception as error:
            log_failure(error, "Background work failed")


class Threads:
    """The pools and tickers of one store in one process. All its agents share them."""

    def __init__(self) -> None:
        self._pools: dict[str, Pool] = {}
        self._tickers: dict[tuple[str, float], Ticker] = {}

    def pool(self, name: str, limit: float = inf) -> Pool:
        """The pool of that name."""
        return self._pools.setdefault(name, Pool(name, limit))

    def ticker(self, name: str, interval: float) -> Ticker:
        """The ticker of that name and interval."""
        return self._tickers.setdefault((name, interval), Ticker(name, interval))


def per_process(owner: object, name: str, make: Callable[[], T]) -> T:
    """A value that is kept with `owner`. A forked child gets its own, as it has no threads."""
    value: T = vars(owner).setdefault(f"{PER_PROCESS}{name}_{os.getpid()}", make())
    return value


def settle(future: Future[T], function: Callable[..., T], *args: Any) -> None:
    """Give `future` the outcome of a call, unless it was canceled first."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)
