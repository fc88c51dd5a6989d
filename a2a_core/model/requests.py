"""What the layers above ask of the service, and what they get back, free of any wire format."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..errors import A2AError, InternalError, InvalidParams, RateLimited
from ..tasks import edits
from . import COMPLETED, Message, Part, Status, Task, Webhook
from .events import Turn
from .snapshots import Record


@dataclass(slots=True)
class Send:
    """A message for a skill."""

    turn: Turn
    skill: str | None = None
    wait: bool = True
    history_length: int | None = None
    needs_task: bool = False  # the reply cannot be a bare message
    has_content: bool = True  # False if the message only stands in for a call's params
    webhook: Webhook | None = None


@dataclass(slots=True)
class Page:
    """Some of the tasks that match a query."""

    records: list[Record]
    total: int
    more: bool


def as_message(task: Task) -> Message:
    """The answer of a skill that makes no task. Its failure becomes an error."""
    if task.state is not COMPLETED:
        raise failure_of(task.status, None)
    parts = task.output_parts() or [Part("")]
    return Message(parts, "agent", context_id=task.context_id, metadata=task.metadata or None)


def failure_of(status: Status, task_id: str | None) -> A2AError:
    """A task's failure, for a reply that can only be an error."""
    error: A2AError
    if status.error_code == InvalidParams.code:
        error = InvalidParams(status.text)
    elif status.error_code == RateLimited.code:
        error = RateLimited(status.text, retry_after=(status.metadata or {}).get("retryAfter"))
    else:
        error = InternalError(f"Skill execution failed: {status.text}")
    error.task_id = task_id
    error.is_outcome = True
    return error


def rate_limited(error: RateLimited) -> Status:
    """The end of a task whose skill asks the caller to try again later."""
    failure = edits.failure(type(error).__name__, error.message)
    failure.error_code = RateLimited.code
    if error.retry_after is not None and 0 <= error.retry_after < math.inf:
        failure.metadata = {"retryAfter": math.ceil(error.retry_after)}
    return failure


def check_rate_limit(record: Record, bare: bool) -> None:
    """Raise a skill's `RateLimited`, since callers retry on an HTTP status and not on a task."""
    last = record.log[-1]
    if type(last) is Status and last.error_code == RateLimited.code:
        raise failure_of(last, None if bare else record.head.id)
