"""A caller's earlier turns in a context, for `ctx.conversation`."""

from __future__ import annotations

from ..errors import invalid
from ..model import WAITING, Message, Status, Task, TaskState
from ..model.events import Event, Head, Record, Turn, fold, standing
from ..model.limits import Limits
from ..stores.base import Query, Store

UNGUESSABLE = 32


def check_context(head: Head) -> None:
    if head.owner is None and len(head.context_id) < UNGUESSABLE:
        raise invalid(
            "contextId",
            f"needs {UNGUESSABLE} characters or more: this skill reads the conversation, and without "
            "authentication anyone who guesses the id would share it. Leave it out to be given one",
        )


def earlier_tasks(store: Store, head: Head, until: float, limits: Limits) -> list[Message]:
    """The messages of the context's other tasks, oldest first. It reads only as many as the limits admit."""
    messages: list[Message] = []
    size = 0
    query = Query(head.owner, head.context_id, order="created", before=(until, "z"), limit=limits.conversation + 1)
    for other in store.find(query):
        if other.id == head.id:
            continue
        size += other.size
        if len(messages) >= limits.conversation or size > limits.output:
            break
        if record := store.read(other.id):
            messages[:0] = exchange(record)
    return messages


def exchange(record: Record) -> list[Message]:
    """One task as a dialogue: each turn's messages, then the agent's answer and question."""
    messages: list[Message] = []
    output: list[Event] = []
    for event in standing(record.log):
        if type(event) is Turn:
            messages += [*_answer(record.head, output), *event.messages]
            output = []
        else:
            output.append(event)
    return messages + _answer(record.head, output)


def _answer(head: Head, output: list[Event]) -> list[Message]:
    task = Task(head.id, head.context_id, Status(TaskState.WORKING))
    fold(task, output)
    parts = task.output_parts()
    if task.state in WAITING and task.status.message:
        parts += task.status.message.parts
    return [Message(parts, "agent", task_id=head.id, context_id=head.context_id)] if parts else []
