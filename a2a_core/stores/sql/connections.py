"""One process's connections to a database."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

_FORK_WAIT = 5.0


class Connections:
    """A pool that grows on demand. Its size is bounded by the threads that call the store."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._changed = threading.Condition()
        self._idle: list[Any] = []
        self._in_use = 0
        self._forks = 0  # under way
        self._process = os.getpid()
        self._watches_forks = not hasattr(os, "register_at_fork")

    @property
    def has_idle(self) -> bool:
        """Whether the next `use` is likely to get an old connection, which may have gone stale."""
        return bool(self._idle)

    @contextmanager
    def use(self) -> Iterator[Any]:
        """Borrow a connection. An exception closes it, and the idle ones, which may be as bad."""
        connection = self._borrow()
        try:
            if connection is None:
                connection = self._connect()
            yield connection
        except BaseException:
            _close(connection)  # which also rolls back
            connection = None
            self.close()
            raise
        finally:
            with self._changed:
                if connection is not None:
                    self._idle.append(connection)
                self._in_use -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Close the idle connections."""
        with self._changed:
            while self._idle:
                _close(self._idle.pop())

    def _borrow(self) -> Any:
        with self._changed:
            if not self._watches_forks:
                self._watches_forks = True
                hook = partial(_at_fork, weakref.ref(self))
                os.register_at_fork(
                    before=partial(hook, Connections._pause),
                    after_in_parent=partial(hook, Connections._resume),
                )
            self._changed.wait_for(lambda: not self._forks)
            self._in_use += 1
            return self._idle.pop() if self._idle else None

    def _pause(self) -> None:
        """A child's copy of a connection would break SQLite's locks or end the session."""
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._in_use, _FORK_WAIT)
            self.close()

    def _resume(self) -> None:
        with self._changed:
            self._forks = max(self._forks - 1, 0)
            self._changed.notify_all()


def _close(connection: Any) -> None:
    if connection is not None:
        with suppress(Exception):
            connection.close()


def _at_fork(reference: weakref.ref[Connections], step: Callable[[Connections], None]) -> None:
    connections = reference()
    if connections and connections._process == os.getpid():
        step(connections)
