"""What a client must not share with a process that is forked from its own."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes for itself.

    After a fork, a shared socket gives one process another's reply, and the threads that served
    a queue or held a lock are gone.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values = {os.getpid(): make()}

    def get(self) -> T:
        """This process's value."""
        pid = os.getpid()
        if pid not in self._values:
            self._values.setdefault(pid, self._make())
            # The parent's goes, as a later descendant may be given the parent's process id.
            self._values = {pid: self._values[pid]}
        return self._values[pid]
