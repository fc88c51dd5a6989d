"""One process's connections to a database. All the agents on a store share them."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from ...errors import NotCommitted
from ...support.threads import Pool

_FORK_WAIT = 5
_BORROW_WAIT = 8
_CONNECT_DEADLINE = 4  # then another attempt begins beside it
MOST_IDLE = 14  # as many as the threads that call a store


class Connections:
    """A pool that grows on demand.

    A caller who finds no idle connection has another thread open one, and takes whichever comes
    first: that, or one that is given back. So a database that takes no more connections is served
    by those that there are.

    Args:
        connect: Opens a connection. If that has `is_lent`, its owner gets it back soon.
        survives: Whether a connection is still good after an error.
    """

    def __init__(self, connect: Callable[[], Any], survives: Callable[[Exception], bool]) -> None:
        self.threads = Pool("database", limit=32)  # a call that hangs keeps its thread
        self._connect = connect
        self._survives = survives
        self._changed = threading.Condition()  # the pool's lock is taken inside it
        self._idle: list[Any] = []
        self._suspects: list[Any] = []
        self._in_use = 0
        self._attempt: Future[None] | None = None  # to connect, while it is under way
        self._attempted_at = -inf
        self._forks = 0  # under way
        self._process = os.getpid()
        self._watches_forks = not hasattr(os, "register_at_fork")

    @property
    def has_idle(self) -> bool:
        """Whether the next `use` is likely to get an old connection, which may have gone stale."""
        return bool(self._idle)

    @contextmanager
    def use(self) -> Iterator[Any]:
        """Borrow a connection. Raises `NotCommitted` if there is none to be had."""
        connection = self._borrow()
        try:
            yield connection
        except BaseException as error:
            if not (isinstance(error, Exception) and self._survives(error)):
                _close(connection)  # which also rolls back
                connection = None
            raise
        finally:
            with self._changed:
                self._in_use -= 1
                self._put(connection)

    def distrust(self) -> None:
        """One has gone bad, and the idle ones may have too. Replace them, if possible."""
        with self._changed:
            self._suspects += self._idle
            self._idle.clear()

    def close(self) -> None:
        """Close the idle connections."""
        with self._changed:
            self.distrust()
            self._close_suspects()

    def _borrow(self) -> Any:
        deadline = monotonic() + _BORROW_WAIT
        with self._changed:
            self._watch_forks()
            attempt = None
            while self._forks or not self._idle:
                refusal = attempt.exception() if attempt and attempt.done() else None
                if refusal and not self._in_use:
                    raise refusal
                if not (refusal or self._forks):
                    attempt = self._begin_attempt()
                if monotonic() > deadline:
                    raise NotCommitted("No connection to the database came in time") from refusal
                self._changed.wait(_CONNECT_DEADLINE / 8)
            self._in_use += 1
            return self._idle.pop()

    def _begin_attempt(self) -> Future[None]:
        if self._attempt is None or monotonic() - self._attempted_at > _CONNECT_DEADLINE:
            attempt: Future[None] = Future()
            try:
                self.threads.submit(partial(self._open, attempt))
            except RuntimeError as error:
                raise NotCommitted("No thread can start to connect to the database") from error
            self._attempt = attempt
            self._attempted_at = monotonic()
        return self._attempt

    def _open(self, attempt: Future[None]) -> None:
        connection = refusal = None
        try:
            connection = self._connect()
        except Exception as error:
            refusal = error
        with self._changed:
            if self._attempt is attempt:
                self._attempt = None
            if refusal:
                attempt.set_exception(refusal)
                self._idle += self._suspects
                self._suspects.clear()
            self._close_suspects()
            self._put(connection)

    def _put(self, connection: Any) -> None:
        most = 1 if getattr(connection, "is_lent", False) else MOST_IDLE
        if len(self._idle) >= most:
            _close(connection)
        elif connection is not None:
            self._idle.append(connection)
        self._changed.notify_all()

    def _close_suspects(self) -> None:
        while self._suspects:
            _close(self._suspects.pop())

    def _watch_forks(self) -> None:
        if not self._watches_forks:
            self._watches_forks = True
            hook = partial(_at_fork, weakref.ref(self))
            os.register_at_fork(
                before=partial(hook, Connections._pause),
                after_in_parent=partial(hook, Connections._resume),
            )

    def _pause(self) -> None:
        """A child's copy of a connection would break SQLite's locks or end the session."""
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not (self._in_use or self._attempt), _FORK_WAIT)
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
