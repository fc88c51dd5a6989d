"""Ending calls that are blocked on their sockets, and keeping their task alive until then."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from .. import Context, Progress
from ..support.outbound import cut
from .faults import Cause, Failure

CANCELED = "the task was stopped"


class Stop:
    """A signal that also cuts the sockets which it watches."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reason: str | None = None
        self._event = threading.Event()
        self._sockets: set[socket.socket] = set()

    def set(self, reason: str) -> None:
        """Stop every call. The first reason counts."""
        with self._lock:
            self._reason = self._reason or reason
            self._event.set()
            for sock in self._sockets:
                cut(sock)

    @property
    def is_set(self) -> bool:
        """Whether the calls have been stopped."""
        return self._event.is_set()

    def wait(self, seconds: float) -> None:
        """Sleep, but wake when it is set."""
        self._event.wait(seconds)

    def check(self) -> None:
        """Raise `Failure` if it is set."""
        if self._reason:
            raise Failure(Cause.STOPPED, self._reason)

    @contextmanager
    def watching(self, sock: socket.socket) -> Iterator[None]:
        """Within the block, `set` cuts this socket."""
        # The duplicate stays valid when TLS takes `sock` over, or http.client closes it.
        with sock.dup() as handle:
            with self._lock:
                self.check()
                self._sockets.add(handle)
            try:
                yield
            finally:
                with self._lock:
                    self._sockets.remove(handle)


@contextmanager
def watching_task(ctx: Context, ttl: float) -> Iterator[Stop]:
    """A `Stop` that is set when the task is canceled.

    Within the block the task does not expire, though a model may reason for longer than `ttl`
    before its first word. Each call has its provider's `timeout` instead.
    """
    stop = Stop()
    over = threading.Event()
    interval = ttl / 4

    def watch() -> None:
        reported_at = monotonic()
        # A cancel ends the wait at once. The limit only lets this thread go afterwards.
        while not ctx.wait(min(0.25, interval)):
            if over.is_set():
                return
            if monotonic() - reported_at >= interval:
                ctx.emit(Progress(text="The model is still at work"))
                reported_at = monotonic()
        stop.set(CANCELED)

    threading.Thread(target=watch, name="gateway-watch", daemon=True).start()
    try:
        yield stop
    finally:
        over.set()
