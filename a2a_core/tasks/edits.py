"""Every change to a task, as a function from its head to a write.

An edit changes nothing itself. If the head has gone stale, the edit is called again with the new
one. It returns None if there is nothing to do, and raises if the change is not allowed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import MappingProxyType

from ..errors import (
    InvalidParams,
    InvalidTransition,
    TaskNotCancelable,
    UnsupportedOperation,
)
from ..model import (
    ACTIVE,
    SUBMITTED,
    TERMINAL,
    UNSUCCESSFUL,
    WAITING,
    WORKING,
    JSONObject,
    Status,
    TaskState,
)
from ..model.events import Event, Head, Step, Ticket, Turn, estimate_size, failure, status
from ..model.limits import Limits
from ..stores.base import Write
from ..support.clocks import ClockSteps
from ..support.jsontext import footprint
from .leases import FORGIVEN, Lease, is_leased

Edit = Callable[[Head], Write | None]
TURN_EVENTS = 2  # the turn, and the status `working`
TRANSITIONS = MappingProxyType(
    {
        SUBMITTED: UNSUCCESSFUL | {WORKING},
        WORKING: TERMINAL | WAITING | {WORKING},
        **dict.fromkeys(WAITING, frozenset({WORKING, TaskState.FAILED, TaskState.CANCELED})),
        **dict.fromkeys(TERMINAL, frozenset[TaskState]()),
    }
)


class Edits:
    """The edits of one agent's tasks. With all but the head bound, a method is an `Edit`."""

    def __init__(self, limits: Limits, clock: Callable[[], float]) -> None:
        self.limits = limits
        self.clock = clock
        self.clock_steps = ClockSteps(clock)

    def take_turn(self, turn: Turn, lease: Lease | None, base: Head) -> Write:
        """Begin a task, or go on with one that asked a question. Without a lease, none runs it."""
        if lease is None:
            return self._append(base, [turn], self._check_turn(turn, 0, base))
        size = self._check_turn(turn, lease.start - TURN_EVENTS, base)
        write = self._append(base, [turn, Status(WORKING)], size, lease)
        write.head.crashes = 0
        return write

    def add_to_draft(self, pieces: JSONObject, base: Head) -> Write | None:
        """Keep pieces of an answer, while the task waits for one."""
        if base.state not in WAITING:
            return None
        size = footprint(pieces)
        self.check_size(base, size)
        head = revised(base)
        head.draft = (base.draft or {}) | pieces
        head.size += size
        return Write(base, head)

    def add_output(self, lease: Lease, base: Head) -> Write | None:
        """Store the next batch of a run's output, which also renews its lease."""
        if not lease.has_more_than(base):
            return None
        events, size = lease.next_batch(base)
        write = self._append(base, events, size, lease)
        head = write.head
        if Step in map(type, events):
            _note_finished(head, {event.name for event in events if type(event) is Step})
        if head.lease_id and head.signals == base.signals and head.calls == base.calls:
            head.revision = base.revision  # so a stream cannot starve a write `at_end`
        self.wake_if_signaled(head)
        return write

    def wake_if_signaled(self, head: Head) -> None:
        """For a copied head: if the signal that it waits for is there, any worker may go on."""
        if head.signals and head.wait in head.signals and head.state is WORKING:
            self._wake(head)

    def claim(self, lease: Lease, base: Head) -> Write:
        """Give a turn that has a ticket its run."""
        if base.ticket is None or base.seq + 1 != lease.start:
            raise busy(base)
        write = self._append(base, [Status(WORKING)], 0, lease)
        write.head.ticket = None
        return write

    def cancel(self, base: Head) -> Write:
        """Cancel a task, whatever its run is writing. That ends its lease: leases.py goes on."""
        if base.state in TERMINAL:
            message = f"Task {base.id} cannot be canceled: it is already {base.state}"
            error = TaskNotCancelable(message, task_id=base.id)
            error.state = base.state
            raise error
        return self.amend(status(TaskState.CANCELED, "Cancelled by client"), base)

    def amend(self, event: Event, base: Head) -> Write:
        """Add an event from outside any run. While one has the task, only its end is allowed."""
        size = estimate_size(event)
        if type(event) is Status and event.state in TERMINAL:
            return replace(self._append(base, [event], size), at_end=True)
        if type(event) is not Status and base.state in TERMINAL:
            raise InvalidTransition(f"Task {base.id} is already {base.state}", task_id=base.id)
        if is_leased(base):
            raise busy(base)
        self.check_size(base, size)
        return self._append(base, [event], size)

    def fail_run(self, lease: Lease, reason: str, base: Head) -> Write | None:
        """Fail a task at once, and drop the output that is not stored yet."""
        return self._fail(base, "store", reason) if base.lease_id == lease.id else None

    def expire(self, lease: Lease | None, base: Head) -> Write | None:
        """End a silence or a wait that is too long. `lease` is this process's, if any."""
        if base.state in TERMINAL or base.deadline > self.clock():
            return None
        if base.state in WAITING:
            waited = self.limits.input_ttl
            return self._fail(base, "input-ttl", f"Task expired: no answer for {waited:g} s")
        if base.wait:  # the skill is to hear of its timeout
            head = revised(base)
            self._wake(head)
            return Write(base, head)
        if base.ticket:
            waited = self.limits.queue_ttl
            return self._fail(
                base, "queue-ttl", f"Task expired: no worker took it for {waited:g} s"
            )
        if self.clock_steps.within(base.ttl):  # it may have given output a moment ago
            return None
        if lease and lease.id == base.lease_id:
            # Time that the run has spent waiting for the store or another agent is no silence.
            if (
                lease.has_more_than(base)
                or lease.calls
                or lease.active_at + base.ttl > self.clock()
            ):
                return None
        elif base.lease_end:  # only the run's own worker can tell those apart
            return None
        return self._fail(base, "ttl", f"Task expired: no output for {base.ttl:g} s")

    def _check_turn(self, turn: Turn, known: int, base: Head) -> int:
        """Refuse a turn that does not answer the last question or does not fit. Gives its size."""
        if base.revision and (base.state not in WAITING or base.seq != known):
            raise busy(base)
        size = estimate_size(turn)
        self.check_size(base, size)
        for message in [*turn.messages, turn.withheld] if turn.withheld else turn.messages:
            message.task_id = base.id
            message.context_id = base.context_id
        return size

    def _append(
        self, base: Head, events: Sequence[Event], size: int, lease: Lease | None = None
    ) -> Write:
        now = self.clock()
        head = after_events(base, events, size, now, self.limits.input_ttl)
        head.revision += 1
        if head.state not in ACTIVE or head.wait:
            end_lease(head)
        elif lease:
            self._grant(head, lease, now)
        return Write(base, head, events)

    def _grant(self, head: Head, lease: Lease, now: float) -> None:
        head.lease_id = lease.id

    def _wake(self, head: Head) -> None:
        now = self.clock()
        head.wait = None
        head.crashes = 0
        head.ticket = Ticket(due=now)
        head.deadline = now + self.limits.queue_ttl

    def _fail(self, base: Head, cause: str, reason: str) -> Write:
        return self._append(base, [failure(cause, reason)], 0)

    def check_size(self, head: Head, growth: int) -> None:
        """Refuse a change that would make a task too large."""
        limit = self.limits.output
        if head.size + growth > limit:
            raise InvalidParams(
                f"Invalid params: the task would exceed {limit} bytes (Limits.output)"
            )


def end_lease(head: Head) -> None:
    """For a copied head whose task works no more, and waits for no worker."""
    head.lease_id = None
    head.lease_end = 0
    head.in_grace_period = False
    head.ticket = None


def _note_finished(head: Head, names: set[str]) -> None:
    """For a copied head whose log now has the results of these checkpoints."""
    head.crashes = FORGIVEN
    if head.signals:
        head.signals = {name: sent for name, sent in head.signals.items() if name not in names}
    if head.calls:
        head.calls = {task: call for task, call in head.calls.items() if call[0] not in names}


def busy(head: Head) -> UnsupportedOperation:
    """The error for a task that takes no message now."""
    if head.state in TERMINAL:
        return UnsupportedOperation(f"Task {head.id} is already {head.state}", task_id=head.id)
    return UnsupportedOperation(f"Task {head.id} is working on an earlier message", task_id=head.id)


def revised(base: Head) -> Head:
    """A copy of a head, for a write that adds no event."""
    head = base.copy()
    head.revision += 1
    return head


def after_events(
    base: Head, events: Sequence[Event], size: int, now: float, input_ttl: float
) -> Head:
    """The head that follows `base`. Each status gets its time, and its message the task's ids.

    Raises:
        InvalidTransition: The table does not allow one of the statuses.
    """
    head = base.copy()
    for event in events:
        if type(event) is Status:
            _enter(head, event, now)
    head.seq += len(events)
    head.size += size
    if head.wait and type(last := events[-1]) is Status and last.wait and last.wait.until:
        head.deadline = last.wait.until
    elif head.state in ACTIVE:
        head.deadline = now + head.ttl
    elif head.state in WAITING:
        head.deadline = now + input_ttl
    return head


def _enter(head: Head, event: Status, now: float) -> None:
    if event.state not in TRANSITIONS[head.state]:
        message = f"Invalid transition: {head.state} → {event.state}"
        raise InvalidTransition(message, task_id=head.id)
    if now > head.updated:  # another worker's clock may be ahead
        head.updated = now
    if event.state is not head.state:
        head.state = event.state
        head.entered = head.updated
    head.wait = event.wait.name if event.wait else None
    head.draft = None
    head.restarts += event.restarted
    event.timestamp = head.updated
    if event.message:
        event.message.task_id = head.id
        event.message.context_id = head.context_id
