"""One process's connections to a database."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any

_READERS = 4
_WAIT = 5.0


class Connections:
    """A few for reading and one for writing, made when needed and dropped at the first error."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._idle: list[Any] = []
        self._readers, self._writer = threading.Semaphore(_READERS), threading.Semaphore(1)
        self._process = os.getpid()
        self._watching_forks = threading.Lock()
        self._held_for_fork: list[threading.Semaphore] = []

    @contextmanager
    def use(self, first: Callable[[Any], Any], writing: bool = False) -> Iterator[tuple[Any, Any]]:
        """A connection, and what `first` made of it. If an idle one has gone stale, `first` runs again."""
        places = self._writer if writing else self._readers
        if not places.acquire(timeout=_WAIT):
            raise TimeoutError("every connection to the database is busy")
        connection = None
        try:
            with suppress(IndexError):
                connection = self._idle.pop()
            if connection:
                started = monotonic()
                try:
                    result = first(connection)
                except Exception:
                    if monotonic() - started > 1:  # a time-out, not a stale connection
                        raise
                    connection = self._discard(connection)
            if not connection:
                connection = self._new()
                result = first(connection)
            yield connection, result
            self._idle.append(connection)
        except BaseException:
            self._discard(connection)  # closing it also rolls back
            raise
        finally:
            places.release()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._discard(self._idle.pop())

    def _discard(self, connection: Any) -> Any:
        if connection:
            with suppress(Exception):
                connection.close()

    def _new(self) -> Any:
        if hasattr(os, "register_at_fork") and self._watching_forks.acquire(blocking=False):
            hook = partial(_at_fork, weakref.ref(self))
            os.register_at_fork(before=partial(hook, True), after_in_parent=partial(hook, False))
        return self._connect()

    def _pause(self) -> None:
        """No connection may cross a fork: a child's copy would corrupt SQLite's locks or end the parent's session."""
        deadline = monotonic() + _WAIT
        for places in (self._writer, *[self._readers] * _READERS):
            if places.acquire(timeout=max(0, deadline - monotonic())):
                self._held_for_fork.append(places)
        self.close()

    def _resume(self) -> None:
        while self._held_for_fork:
            self._held_for_fork.pop().release()


def _at_fork(reference: weakref.ref[Connections], before: bool) -> None:
    if (connections := reference()) and connections._process == os.getpid():
        connections._pause() if before else connections._resume()
