"""When a turn that waits for a worker is handed to the user's queue, and when again.

Nothing tells a message that the broker has lost from one that waits in a backlog. So each hand-over
is recorded before it is made, and repeated after a pause that grows fourfold. One that the
broker or a worker refused is repeated sooner. A second delivery does no harm: only one can claim.
"""

from __future__ import annotations

from ..model.events import Ticket


def handed_over(ticket: Ticket, now: float, lease: float) -> Ticket:
    """The ticket after one more hand-over. `lease` is `Limits.lease`, the unit of the pauses."""
    pause = 2 * lease * 4 ** min(ticket.hand_overs, 20)
    return Ticket(now + pause, ticket.hand_overs + 1, ticket.failures)


def refused(ticket: Ticket, now: float, lease: float) -> Ticket:
    """The ticket after a hand-over has come to nothing, and so left nothing in the queue."""
    pause = lease * 2 ** min(ticket.failures - 3, 2)
    return Ticket(now + pause, max(ticket.hand_overs - 1, 0), ticket.failures + 1)
