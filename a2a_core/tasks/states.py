"""The state table, and what events do to a head."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType

from ..errors import InvalidTransition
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
)
from ..model.events import Event, Head

TRANSITIONS = MappingProxyType(
    {
        SUBMITTED: UNSUCCESSFUL | {WORKING},
        WORKING: TERMINAL | WAITING | {WORKING},
        **dict.fromkeys(WAITING, frozenset({WORKING, TaskState.FAILED, TaskState.CANCELED})),
        **dict.fromkeys(TERMINAL, frozenset[TaskState]()),
    }
)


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
