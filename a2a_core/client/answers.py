"""Finding the answer of an agent that puts it neither in an artifact nor in its last status."""

from __future__ import annotations

from dataclasses import replace

from ..errors import MethodNotFound, TaskNotFound, UnsupportedOperation
from ..model import ACTIVE, COMPLETED, UNKNOWN, WAITING, Message, Status, Task
from .session import Call

RUNNING = ACTIVE | {UNKNOWN}  # more may follow a state that says nothing


def may_be_answer(message: Message) -> bool:
    """Whether it is the agent's own, has content, and is not marked as progress."""
    return message.role == "agent" and not message.is_progress and not message.is_empty


def last_reply(history: list[Message]) -> Message | None:
    """The last thing that the agent said after the caller's last message."""
    for message in reversed(history):
        if message.role != "agent":
            break
        if may_be_answer(message):
            return message
    return None


def lacks_content(status: Status, has_output: bool) -> bool:
    """Whether a task in this status should have an answer or a question, and shows none."""
    if status.content:
        return False
    return not has_output and (status.state is COMPLETED or status.state in WAITING)


def has_output(task: Task) -> bool:
    """Whether any artifact has content."""
    return not all(artifact.is_empty for artifact in task.artifacts)


def with_answer(task: Task) -> Task:
    """The task, with an answer or question that is only in its history put in its status."""
    if lacks_content(task.status, has_output(task)):
        message = last_reply(task.history) or task.status.message
        task.status = replace(task.status, message=message)
    return task


async def stored_task(call: Call, task_id: str) -> Task | None:
    """The task as the agent keeps it, or None if the agent keeps none."""
    try:
        return await call.task("get", task_id)
    except (TaskNotFound, MethodNotFound, UnsupportedOperation):
        return None
