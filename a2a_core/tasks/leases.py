"""A lease is one run's right to write to its task. The task's head names it.

Theory of operation: how a cancel reaches a skill. Nothing calls the run directly, since it may be
in another process.

1. `Edits.cancel` appends the status `canceled`, and takes the lease's id out of the head.
2. The journal commits that, and passes the new head to the task's feed. Another worker gets the
   head from its poll, or when the store refuses its next write.
3. `Feed.advance` sees that the head no longer names the lease it watches, and calls `Lease.lose`.
4. That calls `Run.stop`, which drops all later output, cancels the skill's asyncio task if it has
   one, and sets `ctx.canceled`. A thread cannot be interrupted: a plain skill has to look.

An expiry, and a restart by another worker, take the same path. In a shared store a lease also has
an end in time: workers/shared_edits.py has those rules.
"""

from __future__ import annotations

from typing import Protocol

from ..model import new_id
from ..model.events import Event, Head

# Of one run in one write, so that a backlog never makes a commit too long to succeed.
_BATCH_EVENTS = 2000
_BATCH_BYTES = 1 << 20
FORGIVEN = -1  # `Head.crashes` once a run has finished a step: its own death will not count


class Holder(Protocol):
    """What a lease needs of its run."""

    def stop(self) -> object:
        """End with no last event, as the task is no longer this run's."""


class Lease:
    """A run's right to write to its task, and the output that it has handed over."""

    __slots__ = (
        "_sizes",
        "active_at",
        "calls",
        "flushing_since",
        "holder",
        "id",
        "output",
        "size",
        "start",
    )

    def __init__(self, start: int) -> None:
        self.id = new_id()  # the fencing token
        self.start = start  # the length of the log when the run begins
        self.output: list[Event] = []
        self.size = 0  # the task's, with all the output
        self.flushing_since: float | None = None  # while a write of output is under way
        self.active_at = 0.0  # when the run began, or last heard that its output was stored
        self.calls: set[str] = set()  # the names of those to other agents that are under way
        self.holder: Holder | None = None  # the `Run`, until it ends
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


def is_leased(head: Head) -> bool:
    """Whether a run has the task, is to come for it, or had it and did not finish."""
    return bool(head.lease_id or head.lease_end or head.ticket or head.wait)
