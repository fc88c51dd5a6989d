"""Closing an agent when its server is told to stop."""

from __future__ import annotations

import _thread
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..support.background import threads_are_green
from ..support.threads import settle
from ..support.waiting import ON_THREAD, complete
from .engine import Lifecycle


class Shutdown:
    """Closes an agent at its server's own signal, whose handler still runs.

    Later would be too late: a server announces its shutdown only after the last stream has ended,
    and streams end when the agent closes.
    """

    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle
        self._handlers: dict[int, Callable[[int, Any], object]] = {}
        self._closing: Future[None] | None = None
        self._is_green = False

    def watch_signals(self) -> None:
        """Put this in front of the server's handlers for Ctrl-C and SIGTERM."""
        if threading.current_thread() is not threading.main_thread():
            return  # no other thread may set a handler
        self._is_green = threads_are_green()
        for number in (signal.SIGINT, signal.SIGTERM):
            handler = signal.getsignal(number)
            if callable(handler):
                self._handlers[number] = handler
                signal.signal(number, self._on_signal)

    def leave_signals(self) -> None:
        """Give the signals back, unless another handler has taken them since."""
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._on_signal:
                signal.signal(number, handler)

    def begin(self) -> Future[None]:
        """Close the agent with its own grace, on another thread, unless that has begun."""
        if self._closing is None:
            self._closing = Future()
            work = (self._closing, complete, self._lifecycle.close(ON_THREAD))
            # Not a daemon: a server with no open request would exit before the grace is over.
            threading.Thread(target=settle, args=work, name="a2a-close", daemon=False).start()
        return self._closing

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._is_green:  # gevent lets no handler wait, not even as `Thread.start` does
            _thread.start_new_thread(self.begin, ())
        else:
            self.begin()
        self._handlers[number](number, frame)
