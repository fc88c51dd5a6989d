"""The state table, and every edit of a task. An edit runs in a transaction, and refuses before it changes anything."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from ..errors import InvalidParams, InvalidTransition, TaskNotCancelable, Unavailable, UnsupportedOperation, not_found
from ..model import ACTIVE, TERMINAL, UNSUCCESSFUL, WAITING, WORKING, Message, Status, TaskState
from ..model.events import Event, Head, Turn, standing, weigh
from ..model.limits import Limits
from ..skills.outputs import as_part
from ..stores.base import Transaction
from .feed import Claim

TRANSITIONS = MappingProxyType(
    {
        TaskState.SUBMITTED: UNSUCCESSFUL | {TaskState.WORKING},
        TaskState.WORKING: TERMINAL | WAITING | {TaskState.WORKING},
        **dict.fromkeys(WAITING, frozenset({TaskState.WORKING, TaskState.FAILED, TaskState.CANCELED})),
        **dict.fromkeys(TERMINAL, frozenset[TaskState]()),
    }
)
# Of one run in one commit, so that a backlog never makes a transaction too long to succeed.
FLUSH_EVENTS, FLUSH_BYTES = 2000, 1 << 20
ANYONE: Any = object()  # in place of an owner: do not check


@dataclass(slots=True)
class Change:
    """What one edit did: `events` follow number `after` in the log."""

    head: Head
    after: int
    events: Sequence[Event] = ()
    entered: Sequence[TaskState] = ()
    size: int = 0


@dataclass(frozen=True)
class Rules:
    limits: Limits
    clock: Callable[[], float]
    leases: bool
    lapsed: Callable[[Head], bool]  # its lease has run out, and it is not this process that runs it

    def begin(self, head: Head, turn: Turn, claim: Claim | None, tx: Transaction) -> Change:
        if head.once_key and (first := tx.head_by_key(head.once_key)):
            return Change(first, first.seq)
        if tx.unfinished(head.owner) >= self.limits.unfinished:
            raise Unavailable(f"You have {self.limits.unfinished} unfinished tasks (Limits.unfinished)")
        return self._take_turn(tx, head, turn, claim)

    def resume(self, turn: Turn, claim: Claim, known: int, tx: Transaction) -> Change:
        """`known` is how much of the log the new run has seen."""
        head = stored_head(tx, claim.feed.head.id)
        if head.state not in WAITING or head.seq != known:
            raise refusal(head)
        return self._take_turn(tx, head, turn, claim)

    def restart(self, claim: Claim, known: int, tx: Transaction) -> Change:
        head = stored_head(tx, claim.feed.head.id)
        if not (head.doubted and self.lapsed(head)) or head.seq != known:
            raise refusal(head)
        event = status(TaskState.WORKING, "Starting again, because the worker stopped")
        event.restarted = True
        change = self._apply(tx, head, [event], 0)
        head.restarts += 1
        head.size = sum(map(weigh, standing([*claim.feed.log[:known], event])))  # void output does not count
        self._hand_over(head, claim)
        return saved(tx, change)

    def flush(self, claim: Claim, tx: Transaction) -> Change:
        head = stored_head(tx, claim.feed.head.id)
        if head.run != claim.run:
            return Change(head, head.seq)
        # The head says how much is stored, so a commit whose outcome was lost is never doubled.
        start = head.seq - claim.run
        events = claim.output[start : start + FLUSH_EVENTS]
        totals, end = claim.totals, start + len(events)
        if totals[end] - totals[start] > FLUSH_BYTES:
            end = bisect(totals, totals[start] + FLUSH_BYTES, start, end)
            del events[end - start :]
        try:
            change = self._apply(tx, head, events, totals[end] - totals[start])
        except Unavailable as full:
            return self._end(tx, head, TaskState.FAILED, full.message)
        if head.run:
            self._extend_lease(head, claim)
        return saved(tx, change)

    def surrender(self, claim: Claim, tx: Transaction) -> Change:
        head = stored_head(tx, claim.feed.head.id)
        if head.run == claim.run:
            head.lease, head.doubted = self.clock(), True
        return saved(tx, Change(head, head.seq))

    def cancel(self, task_id: str, tx: Transaction) -> Change:
        head = stored_head(tx, task_id)
        if head.state in TERMINAL:
            error = TaskNotCancelable(f"Task {task_id} cannot be canceled: it is already {head.state}", task_id=task_id)
            error.state = head.state
            raise error
        return self._end(tx, head, TaskState.CANCELED, "Cancelled by client")

    def amend(self, task_id: str, event: Event, tx: Transaction) -> Change:
        """An event from outside any run."""
        head = stored_head(tx, task_id)
        size = weigh(event)
        if type(event) is not Status and head.state in TERMINAL:
            raise InvalidTransition(f"Task {task_id} is already {head.state}", task_id=task_id)
        if type(event) is not Status or event.state not in TERMINAL:
            if head.run:
                raise refusal(head)
            check_size(head, size, self.limits)
        return saved(tx, self._apply(tx, head, [event], size))

    def expire(self, task_id: str, tx: Transaction) -> Change:
        head = stored_head(tx, task_id)
        if self.lapsed(head):
            if not head.doubted:
                # It may be the database that was away, not the worker. This write shows that it is back.
                head.lease, head.doubted = self.clock() + self.limits.lease / 3, True
                return saved(tx, Change(head, head.seq))
            reason = "The worker that ran this task stopped before it finished"
        elif head.state in TERMINAL or head.deadline > self.clock():
            return Change(head, head.seq)
        elif head.state in ACTIVE:
            reason = f"Task expired: no output for {head.ttl:g} s"
        else:
            reason = f"Task expired: no answer for {self.limits.input_ttl:g} s"
        return self._end(tx, head, TaskState.FAILED, reason)

    def _take_turn(self, tx: Transaction, head: Head, turn: Turn, claim: Claim | None) -> Change:
        size = weigh(turn)
        check_size(head, size, self.limits)
        for message in turn.messages:
            message.task_id, message.context_id = head.id, head.context_id
        change = self._apply(tx, head, [turn, Status(WORKING)] if claim else [turn], size)
        if claim:
            self._hand_over(head, claim)
        return saved(tx, change)

    def _end(self, tx: Transaction, head: Head, state: TaskState, reason: str) -> Change:
        return saved(tx, self._apply(tx, head, [status(state, reason)], 0))

    def _apply(self, tx: Transaction, head: Head, events: Sequence[Event], size: int) -> Change:
        now = self.clock()
        state, updated = head.state, head.updated
        entered = [] if head.seq else [state]
        for event in events:
            if type(event) is Status:
                if event.state not in TRANSITIONS[state]:
                    raise InvalidTransition(f"Invalid transition: {state} → {event.state}", task_id=head.id)
                if event.state is not state:
                    entered.append(state := event.state)
                event.timestamp = updated = now if now > updated else updated
                if event.message:
                    event.message.task_id, event.message.context_id = head.id, head.context_id
        # However full the store is, a task can be stopped.
        if size and state not in UNSUCCESSFUL:
            tx.reserve(size, not head.seq)
        change = Change(head, head.seq, events, entered, size)
        head.state, head.updated = state, updated
        head.seq += len(events)
        head.size += size
        if state not in ACTIVE:
            head.run, head.lease = 0, 0
        if events and state not in TERMINAL:
            head.deadline = now + (head.ttl if state in ACTIVE else self.limits.input_ttl)
        return change

    def _hand_over(self, head: Head, claim: Claim) -> None:
        head.run = claim.run = head.seq
        claim.totals[0] = head.size
        self._extend_lease(head, claim)

    def _extend_lease(self, head: Head, claim: Claim) -> None:
        if self.leases:
            claim.renewed = self.clock()
            head.lease, head.doubted = claim.renewed + self.limits.lease, False


def check_size(head: Head, growth: int, limits: Limits) -> None:
    if head.size + growth > limits.output:
        raise InvalidParams(f"Invalid params: the task would exceed {limits.output} bytes (Limits.output)")


def status(state: TaskState, text: str | None = None) -> Status:
    return Status(state, message=Message([as_part(text)], "agent") if text else None)


def refusal(head: Head) -> UnsupportedOperation:
    why = f"is already {head.state}" if head.state in TERMINAL else "is working on an earlier message"
    return UnsupportedOperation(f"Task {head.id} {why}", task_id=head.id)


def stored_head(tx: Transaction, task_id: str) -> Head:
    head = tx.head(task_id)
    if head is None:
        raise not_found(task_id)
    return head


def saved(tx: Transaction, change: Change) -> Change:
    tx.save(change.head, change.events)
    return change
