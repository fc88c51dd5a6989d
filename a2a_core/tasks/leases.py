"""Leases: which run may write to a task, and what happens when its worker goes quiet.

    none ──grant──▶ held ──time passes──▶ lapsed ──begin_grace──▶ grace ──time passes──▶ abandoned
                     ▲ │                     │                      │                        ▲
                     │ └─────────────────────┼──────── give_up ─────┼────────────────────────┘
                     └───────── renew ───────┴──────────────────────┘

A task that stops working has no lease. An abandoned task is failed, restarted under a new lease, or
queued again. The grace period is for a worker that was alive while the database was away: the write
that begins it shows that the database is back. In a private store, leases never lapse.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Protocol

from ..model import new_id
from ..model.events import Event, Head

# Of one run in one write, so that a backlog never makes a commit too long to succeed.
_BATCH_EVENTS = 2000
_BATCH_BYTES = 1 << 20
FORGIVEN = -1  # `Head.crashes` once a run has finished a step: its own death will not count
_numbers = count()  # for leases that no other process sees


class Holder(Protocol):
    """What a lease needs of its run."""

    def stop(self) -> object:
        """End with no last event, as the task is no longer this run's."""


class Lease:
    """A run's right to write to its task, and the output that it has handed over."""

    __slots__ = (
        "_sizes",
        "active_at",
        "flushing_since",
        "holder",
        "id",
        "output",
        "size",
        "start",
    )

    def __init__(self, start: int, shared: bool) -> None:
        self.id = new_id() if shared else str(next(_numbers))  # the fencing token
        self.start = start  # the length of the log when the run begins
        self.output: list[Event] = []
        self.size = 0  # the task's, with all the output
        self.flushing_since: float | None = None  # while a write of output is under way
        self.active_at = 0.0  # when the run began, or last heard that its output was stored
        self.holder: Holder | None = None  # while the run has not ended
        self._sizes: list[int] = []

    def add(self, event: Event, size: int) -> None:
        """Append to the output. One thread at a time may call it."""
        self.size += size
        self._sizes.append(size)
        self.output.append(event)

    def has_more_than(self, head: Head) -> bool:
        """Whether the lease holds, and some of its output is not in the store yet."""
        return head.lease_id == self.id and self.start + len(self.output) > head.seq

    def next_batch(self, head: Head) -> tuple[list[Event], int]:
        """The output to write after `head`, and its size."""
        # The head says how much is stored, so a write whose outcome was lost is never doubled.
        first = head.seq - self.start
        events = self.output[first : first + _BATCH_EVENTS]
        size = sum(self._sizes[first : first + len(events)])
        while size > _BATCH_BYTES and len(events) > 1:
            events.pop()
            size -= self._sizes[first + len(events)]
        return events, size

    def lose(self) -> None:
        """Tell the run that its task has ended, or is another run's."""
        holder = self.holder
        self.holder = None
        if holder:
            holder.stop()


@dataclass(frozen=True)
class LeaseRules:
    """The moves in the diagram. Each changes a head that an edit has just copied."""

    seconds: float  # 0 in a private store

    @property
    def renewal_interval(self) -> float:
        """Short enough that a renewal falls in every grace period."""
        return self.seconds / 8

    def renew(self, head: Head, lease: Lease, now: float) -> None:
        """Grant the lease, or extend it."""
        head.lease_id = lease.id
        head.in_grace_period = False
        if self.seconds:
            head.lease_end = now + self.seconds

    def begin_grace(self, head: Head, now: float) -> None:
        """Give the worker of a lapsed lease a last chance, with time for a connect to time out."""
        head.lease_end = now + self.seconds * 2 / 3
        head.in_grace_period = True

    @staticmethod
    def give_up(head: Head, now: float) -> None:
        """Abandon the task at once, so that another worker need not wait."""
        head.lease_id = None
        head.lease_end = now
        head.in_grace_period = True

    @staticmethod
    def end(head: Head) -> None:
        """For a task that works no more, and waits for no worker."""
        head.lease_id = None
        head.lease_end = 0
        head.in_grace_period = False
        head.ticket = None


def is_leased(head: Head) -> bool:
    """Whether a run has the task, is to come for it, or had it and did not finish."""
    return bool(head.lease_id or head.lease_end or head.ticket)


def crashes(head: Head) -> int:
    """The runs of an abandoned task that have died in a row. One that gave it up has not."""
    return max(head.crashes + (head.lease_id is not None), 0)


def has_lapsed(head: Head, now: float) -> bool:
    """Whether a lease, or its grace period, has run out."""
    return 0 < head.lease_end <= now


def is_abandoned(head: Head, now: float) -> bool:
    """Whether the task's worker counts as dead."""
    return head.in_grace_period and has_lapsed(head, now)
