"""What the layers above ask of the service, and what they get back, free of any wire format."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import A2AError, InternalError, InvalidParams
from ..model import COMPLETED, Message, Part, Status, Task, Webhook
from ..model.events import Turn
from ..model.snapshots import Record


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
    if status.error_code == InvalidParams.code:
        return InvalidParams(status.text, task_id=task_id)
    return InternalError(f"Skill execution failed: {status.text}", task_id=task_id)
