"""The interface of a store. It keeps heads and logs; the rules for changing them are in tasks/."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from math import inf
from typing import Literal

from ..errors import A2AError
from ..model import TaskState
from ..model.events import Event, Head
from ..model.limits import Limits
from ..model.snapshots import Record

HEAD_ONLY = 2**62  # as the number of events to skip: all of them
# These mean a mistake in a program, which no retry mends.
BUGS = (TypeError, AttributeError, NameError, LookupError, AssertionError, NotImplementedError)
TICK = 1e-4  # the seconds by which a task is made to follow the one before it in its context


@dataclass(slots=True)
class Write:
    """A change to one task, which holds only if the task is still as `base` has it.

    A `base` with revision 0 makes a new task. A write that is `at_end` also holds if the task has
    had more output since: its events then follow that output.

    A head has two counters. `seq` is the length of the log, and `revision` counts every write
    except a run's output. A write is stale if either of them, or the lease, differs from those of
    `base`. `at_end`, as for a cancel, leaves out `seq`. Otherwise a skill that never stops
    streaming could keep the write stale for ever.

    Attributes:
        head: The task's head after the change.
        events: What it adds to the log.
        repeated: Whether an earlier attempt may have been kept, so that no limit may refuse it.
    """

    base: Head
    head: Head
    events: Sequence[Event] = ()
    at_end: bool = False
    repeated: bool = False

    def applied_to(self, stored: Head | None) -> Head | None:
        """The head to keep in place of `stored`, or None if this write is stale."""
        base = self.base
        if stored is None:
            return None if base.revision else self.head
        # A database that went back in time can reach the same revision with another run.
        if stored.revision != base.revision or stored.lease_id != base.lease_id:
            return None
        if not self.at_end:
            return self.head if stored.seq == base.seq else None
        head = self.head.copy()
        head.seq += stored.seq - base.seq
        head.size += stored.size - base.size
        if head.lease_id:  # the run goes on, and may have renewed its lease
            head.lease_end = stored.lease_end
            head.in_grace_period = stored.in_grace_period
        return head


class Refusal(Enum):
    """Why a store did not keep a write: it is `STALE`, there are `TOO_MANY`, or it is `FULL`."""

    STALE = "The task has changed or is gone, or its id or once key is taken"
    TOO_MANY = "The owner of a new task has Limits.unfinished of them"
    FULL = "The store has no room"


@dataclass(frozen=True)
class Query:
    """Some of one owner's tasks, newest first: by `order`, then by id.

    Attributes:
        owner: The principal's name, or None for the tasks of callers who have none.
        context_id, skill, states, once_key: What a task must have, unless it is None.
        updated_since: The earliest time of a task's last status.
        created: Times of creation: from the first, up to but without the second.
        before: A time and an id, as a place in the order. It does not narrow a census.
        offset, limit: Which of the tasks to give.
        log_bytes: Logs come with the first task, and with the next ones while their sizes add up
            to this. With 0 there are none.
    """

    owner: str | None
    context_id: str | None = None
    skill: str | None = None
    states: Collection[TaskState] | None = None
    updated_since: float | None = None
    created: tuple[float, float] | None = None
    once_key: str | None = None
    order: Literal["updated", "created"] = "updated"
    before: tuple[float, str] | None = None
    offset: int = 0
    limit: int = 50
    log_bytes: int = 0


@dataclass(frozen=True)
class Census:
    """The `counts` of tasks by state, and the time of their `last_update`."""

    counts: dict[TaskState, int]
    last_update: float | None

    @property
    def total(self) -> int:
        """The number of tasks."""
        return sum(self.counts.values())


class Store(ABC):
    """Where tasks are kept. Any thread may call any method, and no call waits for another task.

    An exception means that the store is unavailable for now, unless it is a programming error such
    as `TypeError`. No call may wait for ever. An error in place of a record concerns that task
    alone: it is `TaskNotFound`, or says that the task cannot be read.

    The agent calls a `shared` store only on threads, and polls it for what others write. Any other
    store is called on the event loop, and serves one agent.

    `Write.applied_to` decides whether a write holds. A store need not look into events: save them
    with `write_events`, and a head with `write_head`. That leaves out the head's counters and
    lease, which you keep beside it, so that you can compare and change them.

    Args:
        retention: Seconds for which a finished task is kept, or None for good.

    Raises:
        ValueError: `retention` is negative.
    """

    shared = False
    """Whether calls block and other processes use the same tasks.

    It turns on group commit, leases and polling.
    """

    def __init__(self, retention: float | None) -> None:
        if retention is not None and not retention >= 0:
            raise ValueError(f"retention must be a number of seconds or None, not {retention!r}")
        self.retention = retention

    @abstractmethod
    def open(self, agent: str, limits: Limits) -> Store:
        """The store as one agent in this process uses it. It must not block or connect.

        Args:
            agent: The agent's name, which tells its tasks from others'.
            limits: Its `Limits`, of which a store enforces `unfinished`.
        """

    @abstractmethod
    def write(self, writes: Sequence[Write]) -> list[Head | Refusal]:
        """Commit those of the `writes` that are not stale. No two are to the same task.

        Clocks differ, so the store keeps a conversation in order: if a new task's `created` is not
        after that of its owner's last task in its context, it becomes that plus `TICK`.

        Returns:
            For each write, the task's new head or why it was refused.

        Raises:
            NotCommitted: None was kept. After any other exception, all may have been.
        """

    @abstractmethod
    def read(
        self, after: Mapping[str, int], news_only: bool = False
    ) -> dict[str, Record | A2AError]:
        """Read several tasks.

        Args:
            after: For each task's id, the number of events to skip.
            news_only: Whether to leave out the tasks that have just that many events.

        Returns:
            For each id, the head and a new list of the further events; or an error.
        """

    @abstractmethod
    def find(self, query: Query) -> list[Record | A2AError]:
        """The tasks that match `query`. Those past `query.log_bytes` have an empty log."""

    @abstractmethod
    def census(self, query: Query | None = None) -> Census:
        """The counts of the tasks that match `query`, or without one of every owner's."""

    @abstractmethod
    def due(self, kind: Literal["expiry", "push_due"], now: float) -> list[str]:
        """The ids of the tasks whose `Head` has the time `kind` at or before `now`, in order."""

    @abstractmethod
    def purge(self, before: float) -> None:
        """Delete tasks that finished `before` a time and have no notification to send."""

    def find_each(self, queries: Sequence[Query]) -> list[list[Record | A2AError]]:
        """The result of `find` for each of the `queries`. A distant store can save round trips."""
        return [self.find(query) for query in queries]

    def renew(self, leases: Mapping[str, str], until: float) -> None:
        """Extend each lease that its task still has, and end its grace. Only if `shared`.

        Args:
            leases: For each task's id, the id of the lease.
            until: When they now end.
        """
        raise NotImplementedError

    def probe(self, size: int) -> None:
        """Raise unless a write of `size` bytes would be taken now. The default only reads."""
        self.read({"": HEAD_ONLY})

    def release(self, task_id: str) -> None:  # noqa: B027
        """A hint, which must not block: a caller has the result of `task_id`, so it may go."""

    def kept_until(self, head: Head) -> float:
        """When the finished task `head` is to be deleted, or infinity. It must not block."""
        return inf if self.retention is None else head.updated + self.retention

    def remember(self, head: Head) -> None:  # noqa: B027
        """A hint, which must not block: a skill reads the conversation of `head`, so keep it."""

    def close(self) -> None:  # noqa: B027
        """Give up connections. A later call may open new ones."""
