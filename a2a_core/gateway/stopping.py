"""Ending calls that are blocked on their sockets."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .. import Context
from ..support.outbound import cut
from .failures import Cause, Failure

CANCELED = "the task was stopped"


class Stop:
    """A signal that also cuts the sockets which it watches."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reason: str | None = None
        self._sockets: set[socket.socket] = set()

    def set(self, reason: str) -> None:
        """Stop every call. The first reason counts."""
        with self._lock:
            self._reason = self._reason or reason
            for sock in self._sockets:
                cut(sock)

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
def stop_on_cancel(ctx: Context) -> Iterator[Stop]:
    """A `Stop` that is set when the task is canceled."""
    stop, over = Stop(), threading.Event()

    def watch() -> None:
        while not over.is_set():
            # A cancel ends the wait at once. The limit only lets this thread go afterwards.
            if ctx.wait(0.25):
                stop.set(CANCELED)
                return

    threading.Thread(target=watch, name="gateway-cancel", daemon=True).start()
    try:
        yield stop
    finally:
        over.set()
