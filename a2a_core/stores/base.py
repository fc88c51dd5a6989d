"""The interface of a store. It keeps heads and logs; the rules for changing them are `TaskManager`'s."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from ..model import TaskState
from ..model.events import Event, Head, Record
from ..model.limits import Limits


class UnusableStore(Exception):
    """The database is another program's or a newer release's. Callers see the text, so it names no path or host."""


@dataclass(frozen=True)
class Query:
    """Some of one owner's tasks, newest first: by `order`, then by id."""

    owner: str | None
    context_id: str | None = None
    skill: str | None = None
    states: Collection[TaskState] | None = None
    updated_since: float | None = None
    created: tuple[float, float] | None = None  # from the first, up to but without the second
    order: Literal["updated", "created"] = "updated"
    before: tuple[float, str] | None = None  # a place in the order; it does not narrow a census
    offset: int = 0
    limit: int = 50


@dataclass(frozen=True)
class Census:
    counts: dict[TaskState, int]
    last_update: float | None

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Transaction(Protocol):
    """Exclusive access to an agent's tasks. It sees its own saves."""

    def head(self, task_id: str) -> Head | None: ...

    def head_by_key(self, once_key: str) -> Head | None: ...

    def unfinished(self, owner: str | None) -> int: ...

    def reserve(self, size: int, new_task: bool) -> None:
        """Make room before a save, or raise `Unavailable`."""

    def save(self, head: Head, events: Sequence[Event]) -> None:
        """Keep `head`, and `events` as the last entries of its log."""


class Store(ABC):
    """Any method may be called from any thread. An exception means that the store is unavailable for now."""

    shared = False
    """True if calls block and other processes use the same tasks. It turns on group commit, leases and polling."""

    def __init__(self, retention: float | None) -> None:
        if retention is not None and not retention >= 0:
            raise ValueError(f"retention must be a number of seconds or None, not {retention!r}")
        self.retention = retention

    @abstractmethod
    def open(self, agent: str, limits: Limits) -> Store:
        """The store as one agent in this process uses it. It must not block or connect."""

    @abstractmethod
    def transaction(self, task_ids: Collection[str]) -> AbstractContextManager[Transaction]:
        """Leaving the block commits all its saves. `task_ids` are those that it is likely to read."""

    @abstractmethod
    def read(self, task_id: str, after: int = 0) -> Record | None:
        """A task's head and, in a new list, its events from number `after` + 1 to the head's `seq`."""

    @abstractmethod
    def find(self, query: Query) -> list[Head]: ...

    @abstractmethod
    def census(self, query: Query | None = None) -> Census:
        """Of the tasks that match, or of every owner's."""

    @abstractmethod
    def due(self, now: float) -> list[str]:
        """The ids of tasks whose `Head.due` has come."""

    @abstractmethod
    def purge(self, before: float) -> None:
        """Delete tasks that finished before that time and have nothing due."""

    def changes(self, since: int | None) -> tuple[int, dict[str, int]]:
        """Of a shared store: its version, and the `seq` of each task saved after version `since` (None: of none)."""
        return 0, {}

    def release(self, task_id: str) -> None:  # noqa: B027
        """A caller has this task's final result, so a full store may drop it early. It must not block."""

    def check(self) -> None:  # noqa: B027
        """Connect, and raise if the store cannot be used."""

    def close(self) -> None:  # noqa: B027
        """Give up connections. A later call may open new ones."""
