"""Every change to a task, as a function from its head to a write.

An edit changes nothing itself. If the head has gone stale, the edit is called again with the new
one. It returns None if there is nothing to do, and raises if the change is not allowed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

from ..errors import (
    InvalidParams,
    InvalidTransition,
    TaskNotCancelable,
    UnsupportedOperation,
    invalid,
)
from ..model import (
    ACTIVE,
    SUBMITTED,
    TERMINAL,
    UNSUCCESSFUL,
    WAITING,
    WORKING,
    Message,
    Part,
    Status,
    TaskState,
    Webhook,
)
from ..model.events import Event, Head, Step, Ticket, Turn, estimate_size
from ..model.limits import Limits
from ..stores.base import Write
from ..support.clocks import ClockSteps
from ..workers import tickets
from .leases import FORGIVEN, Lease, LeaseRules, crashes, has_lapsed, is_abandoned, is_leased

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


@dataclass(frozen=True)
class Edits:
    """The edits of one agent's tasks. With all but the head bound, a method is an `Edit`."""

    limits: Limits
    clock: Callable[[], float]
    leases: LeaseRules
    clock_steps: ClockSteps

    def take_turn(self, turn: Turn, lease: Lease | None, base: Head) -> Write:
        """Begin a task, or go on with one that asked a question. Without a lease, none runs it."""
        if lease is None:
            return self._append(base, [turn], self._check_turn(turn, 0, base))
        size = self._check_turn(turn, lease.start - TURN_EVENTS, base)
        write = self._append(base, [turn, Status(WORKING)], size, lease)
        write.head.crashes = 0
        return write

    def queue_turn(self, turn: Turn, known: int, base: Head) -> Write:
        """The same for a turn that a worker is to claim. It follows the first `known` events."""
        size = self._check_turn(turn, known, base)
        write = self._append(base, [turn, Status(WORKING)] if known else [turn], size)
        write.head.crashes = 0
        self._queue(write.head)
        return write

    def restart(self, lease: Lease | None, size: int, seq: int, base: Head) -> Write:
        """Give an abandoned task a new run, or without a lease put it back in its queue.

        `size` is that of its first `seq` events, without the void output.
        """
        if not is_abandoned(base, self.clock()) or base.seq != seq:
            raise busy(base)
        event = status(WORKING, "Starting again, because the worker stopped")
        event.restarted = True
        write = self._append(base, [event], size - base.size, lease)
        write.head.restarts += 1
        write.head.crashes = crashes(base)
        if lease is None:
            self.leases.end(write.head)
            self._queue(write.head)
        return write

    def claim(self, lease: Lease, base: Head) -> Write:
        """Give a queued turn its run."""
        if base.ticket is None or base.seq + 1 != lease.start:
            raise busy(base)
        write = self._append(base, [Status(WORKING)], 0, lease)
        write.head.ticket = None
        return write

    def hand_over_again(self, ticket: Ticket, base: Head) -> Write:
        """Record one more hand-over, unless another worker has since `ticket`."""
        if base.ticket != ticket:
            raise busy(base)
        head = _revised(base)
        head.ticket = tickets.handed_over(ticket, self.clock(), self.limits.lease)
        return Write(base, head)

    def note_refusal(self, seq: int, base: Head) -> Write | None:
        """Record that a broker or a worker has refused the turn that was queued at event `seq`."""
        if base.ticket is None or base.seq != seq:
            return None
        head = _revised(base)
        head.ticket = tickets.refused(base.ticket, self.clock(), self.limits.lease)
        return Write(base, head)

    def add_output(self, lease: Lease, base: Head) -> Write | None:
        """Store the next batch of a run's output, which also renews its lease."""
        if not lease.has_more_than(base):
            return None
        events, size = lease.next_batch(base)
        write = self._append(base, events, size, lease)
        if write.head.state in ACTIVE:
            write.head.revision = base.revision  # so a stream cannot starve a write `at_end`
        if Step in map(type, events):
            write.head.crashes = FORGIVEN
        return write

    def cancel(self, base: Head) -> Write:
        """Cancel a task, whatever its run is writing."""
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
        self._check_size(base, size)
        return self._append(base, [event], size)

    def fail_run(self, lease: Lease, reason: str, base: Head) -> Write | None:
        """Fail a task at once, and drop the output that is not stored yet."""
        return self._fail(base, "store", reason) if base.lease_id == lease.id else None

    def expire(self, lease: Lease | None, base: Head) -> Write | None:
        """Fail a task that has been silent for too long. `lease` is this process's, if any."""
        if base.state in TERMINAL or base.deadline > self.clock():
            return None
        if base.state in WAITING:
            waited = self.limits.input_ttl
            return self._fail(base, "input-ttl", f"Task expired: no answer for {waited:g} s")
        if base.ticket:
            waited = self.limits.queue_ttl
            return self._fail(
                base, "queue-ttl", f"Task expired: no worker took it for {waited:g} s"
            )
        if self.clock_steps.within(base.ttl):  # it may have given output a moment ago
            return None
        if lease and lease.id == base.lease_id:
            # Time that the run has spent waiting for the store is no silence of the skill's.
            if lease.has_more_than(base) or lease.active_at + base.ttl > self.clock():
                return None
        elif base.lease_end:  # only the run's own worker can tell those apart
            return None
        return self._fail(base, "ttl", f"Task expired: no output for {base.ttl:g} s")

    def begin_grace(self, base: Head) -> Write | None:
        """Give the worker of a lapsed lease its last chance."""
        now = self.clock()
        if base.in_grace_period or not has_lapsed(base, now):
            return None
        head = _revised(base)
        self.leases.begin_grace(head, now)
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
        head = _revised(base)
        self.leases.give_up(head, self.clock())
        head.crashes += not is_hand_over
        return Write(base, head, at_end=True)

    def put_webhook(self, webhook: Webhook, base: Head) -> Write:
        """Add a webhook, which hears of what happens from now on, or replace one with its id."""
        old = find_webhook(base, webhook.id)
        if old:
            return self.replace_webhook(old, replace(webhook, delivery=old.delivery), base)
        if len(base.webhooks) >= self.limits.webhooks:
            problem = f"is new, and the task has {self.limits.webhooks} push configs already"
            raise invalid("id", f"{problem} (Limits.webhooks)")
        new = replace(webhook, delivery=replace(webhook.delivery, seq=base.seq))
        return self.replace_webhook(None, new, base)

    def remove_webhook(self, webhook_id: str, base: Head) -> Write | None:
        """Remove a webhook, if the task has it."""
        old = find_webhook(base, webhook_id)
        return self.replace_webhook(old, None, base) if old else None

    def replace_webhook(self, old: Webhook | None, new: Webhook | None, base: Head) -> Write:
        """Put `new` in the place of one of the webhooks of `base`. Either may be None."""
        growth = (new.size if new else 0) - (old.size if old else 0)
        if growth > 0:
            self._check_size(base, growth)
        webhooks = [new if webhook is old else webhook for webhook in base.webhooks]
        if old is None:
            webhooks.append(new)
        head = _revised(base)
        head.webhooks = tuple(filter(None, webhooks))
        head.size += growth
        return Write(base, head, at_end=True)

    def _check_turn(self, turn: Turn, known: int, base: Head) -> int:
        """Refuse a turn that does not answer the last question or does not fit. Gives its size."""
        if base.revision and (base.state not in WAITING or base.seq != known):
            raise busy(base)
        size = estimate_size(turn)
        self._check_size(base, size)
        for message in turn.messages:
            message.task_id = base.id
            message.context_id = base.context_id
        return size

    def _queue(self, head: Head) -> None:
        now = self.clock()
        head.ticket = tickets.handed_over(Ticket(), now, self.limits.lease)
        head.deadline = now + self.limits.queue_ttl

    def _append(
        self, base: Head, events: Sequence[Event], size: int, lease: Lease | None = None
    ) -> Write:
        now = self.clock()
        head = after_events(base, events, size, now, self.limits.input_ttl)
        head.revision += 1
        if head.state not in ACTIVE:
            self.leases.end(head)
        elif lease:
            self.leases.renew(head, lease, now)
        return Write(base, head, events)

    def _fail(self, base: Head, cause: str, reason: str) -> Write:
        return self._append(base, [failure(cause, reason)], 0)

    def _check_size(self, head: Head, growth: int) -> None:
        limit = self.limits.output
        if head.size + growth > limit:
            raise InvalidParams(
                f"Invalid params: the task would exceed {limit} bytes (Limits.output)"
            )


def busy(head: Head) -> UnsupportedOperation:
    """The error for a task that takes no message now."""
    if head.state in TERMINAL:
        return UnsupportedOperation(f"Task {head.id} is already {head.state}", task_id=head.id)
    return UnsupportedOperation(f"Task {head.id} is working on an earlier message", task_id=head.id)


def find_webhook(head: Head, webhook_id: str) -> Webhook | None:
    """The task's webhook with this id."""
    return next((webhook for webhook in head.webhooks if webhook.id == webhook_id), None)


def _revised(base: Head) -> Head:
    head = base.copy()
    head.revision += 1
    return head


def status(state: TaskState, text: str | None = None) -> Status:
    """A status whose message, if any, is the agent's `text`."""
    return Status(state, message=Message([Part(text)], "agent") if text else None)


def failure(cause: str, text: str, state: TaskState = TaskState.FAILED) -> Status:
    """A status that ends a task without success. `cause` is the `Notice.error` for it."""
    return Status(state, message=Message([Part(text)], "agent"), cause=cause)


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
    if head.state in ACTIVE:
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
    event.timestamp = head.updated
    if event.message:
        event.message.task_id = head.id
        event.message.context_id = head.context_id
