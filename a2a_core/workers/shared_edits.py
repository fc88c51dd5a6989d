"""The edits for a worker that goes quiet, and for a turn that waits in a queue.

A lease in a shared store ends in time, unless it is renewed:

    none ──grant──▶ held ──time passes──▶ lapsed ──begin_grace──▶ grace ──time passes──▶ abandoned
                     ▲ │                     │                      │                        ▲
                     │ └─────────────────────┼──────── give_up ─────┼────────────────────────┘
                     └───────── renew ───────┴──────────────────────┘

A task that stops working has no lease. An abandoned task is failed, restarted under a new lease, or
queued again. The grace period is for a worker that was alive while the database was away: the write
that begins it shows that the database is back.

A queued turn has a ticket in place of a lease. Nothing tells a message that the broker has lost
from one that waits in a backlog. So each hand-over is recorded before it is made, and repeated
after a pause that grows fourfold. One that the broker or a worker refused is repeated sooner. A
second delivery does no harm: only one can claim.
"""

from __future__ import annotations

from ..model import WORKING, Status
from ..model.events import Head, Ticket, Turn
from ..stores.base import Write
from ..tasks.edits import Edits, busy, end_lease, revised
from ..tasks.leases import Lease


class SharedEdits(Edits):
    """The edits of a store that several workers share."""

    def queue_turn(self, turn: Turn, known: int, base: Head) -> Write:
        """The same for a turn that a worker is to claim. It follows the first `known` events."""
        size = self._check_turn(turn, known, base)
        write = self._append(base, [turn, Status(WORKING)] if known else [turn], size)
        write.head.crashes = 0
        self._queue(write.head)
        return write

    def restart(self, lease: Lease | None, seq: int, base: Head) -> Write:
        """Give a task that was abandoned at event `seq` a new run, or else queue it again."""
        if not is_abandoned(base, self.clock()) or base.seq != seq:
            raise busy(base)
        write = self._append(base, [Status(WORKING)], 0, lease)
        write.head.restarts += 1
        write.head.crashes = crashes(base)
        if lease is None:
            end_lease(write.head)
            self._queue(write.head)
        return write

    def hand_over_again(self, ticket: Ticket, base: Head) -> Write:
        """Record one more hand-over, unless another worker has since `ticket`."""
        if base.ticket != ticket:
            raise busy(base)
        head = revised(base)
        head.ticket = _handed_over(ticket, self.clock(), self.limits.lease)
        return Write(base, head)

    def note_refusal(self, seq: int, base: Head) -> Write | None:
        """Record that a broker or a worker has refused the turn that was queued at event `seq`."""
        if base.ticket is None or base.seq != seq:
            return None
        head = revised(base)
        head.ticket = _refused(base.ticket, self.clock(), self.limits.lease)
        return Write(base, head)

    def begin_grace(self, base: Head) -> Write | None:
        """Give the worker of a lapsed lease its last chance."""
        now = self.clock()
        if base.in_grace_period or not has_lapsed(base, now):
            return None
        head = revised(base)
        head.lease_end = now + self.limits.lease * 2 / 3  # time for a connect to time out
        head.in_grace_period = True
        return Write(base, head)

    def fail_abandoned(self, base: Head) -> Write | None:
        """Fail a task whose worker is dead."""
        if not is_abandoned(base, self.clock()):
            return None
        return self._fail(base, "crash", "The worker that ran this task stopped before it finished")

    def give_up(self, lease: Lease, is_hand_over: bool, base: Head) -> Write | None:
        """Leave a task for another worker to restart. Only a planned hand-over is no crash."""
        if base.lease_id != lease.id:
            return None
        head = revised(base)
        head.lease_id = None
        head.lease_end = self.clock()
        head.in_grace_period = True  # so it is abandoned at once
        head.crashes += not is_hand_over
        return Write(base, head, at_end=True)

    def _queue(self, head: Head) -> None:
        now = self.clock()
        head.ticket = _handed_over(Ticket(), now, self.limits.lease)
        head.deadline = now + self.limits.queue_ttl

    def _grant(self, head: Head, lease: Lease, now: float) -> None:
        super()._grant(head, lease, now)
        head.lease_end = now + self.limits.lease
        head.in_grace_period = False


def crashes(head: Head) -> int:
    """The runs of an abandoned task that have died in a row. One that gave it up has not."""
    return max(head.crashes + (head.lease_id is not None), 0)


def has_lapsed(head: Head, now: float) -> bool:
    """Whether a lease, or its grace period, has run out."""
    return 0 < head.lease_end <= now


def is_abandoned(head: Head, now: float) -> bool:
    """Whether the task's worker counts as dead."""
    return head.in_grace_period and has_lapsed(head, now)


def _handed_over(ticket: Ticket, now: float, lease: float) -> Ticket:
    """The ticket after one more hand-over. `lease` is `Limits.lease`, the unit of the pauses."""
    pause = 2 * lease * 4 ** min(ticket.hand_overs, 20)
    return Ticket(now + pause, ticket.hand_overs + 1, ticket.failures)


def _refused(ticket: Ticket, now: float, lease: float) -> Ticket:
    """The ticket after a hand-over has come to nothing, and so left nothing in the queue."""
    pause = lease * 2 ** min(ticket.failures - 3, 2)
    return Ticket(now + pause, max(ticket.hand_overs - 1, 0), ticket.failures + 1)
