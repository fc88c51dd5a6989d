"""A caller's earlier turns in a context, for `ctx.conversation`."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import A2AError, invalid
from ..model import WAITING, WORKING, Message, Status, Task
from ..model.events import Event, Head, Turn
from ..model.snapshots import Record, fold, last_turn, without_restarted_output
from ..stores.base import Query
from ..support.waiting import ON_THREAD, Waits, complete
from ..tasks.journal import Journal
from .run import Run

UNGUESSABLE = 32


class Conversations:
    """Reads a context's tasks with one query, and only as many as the limits admit."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def before(self, record: Record, other_tasks: list[Message] | None) -> list[Message]:
        """What was said before the last message of `record`. Without `other_tasks`, it blocks."""
        journal = self._journal
        head = record.head
        _check_context(head)
        journal.store.remember(head)
        if other_tasks is None:
            query = self._query(head, is_first_turn=last_turn(record.log) == 0)
            found = complete(journal.calls.read(ON_THREAD, journal.store.find, query))
            other_tasks = self._messages(head, found)
        return [*other_tasks, *_dialogue(record)[:-1]][-journal.limits.conversation :]

    async def read_ahead(self, waits: Waits, runs: Sequence[Run]) -> None:
        """Fetch now what `before` could not without blocking a loop. This store never blocks."""

    def _query(self, head: Head, is_first_turn: bool) -> Query:
        """A first turn follows the tasks that were stored before its own, and an answer all."""
        limits = self._journal.limits
        return Query(
            head.owner,
            head.context_id,
            order="created",
            before=(head.created, head.id) if is_first_turn and head.revision else None,
            limit=limits.conversation + 1,
            log_bytes=limits.output,
        )

    def _messages(self, head: Head, newest_first: list[Record | A2AError]) -> list[Message]:
        messages: list[Message] = []
        for record in newest_first:
            if len(messages) >= self._journal.limits.conversation:
                break
            if isinstance(record, Record) and record.head.id != head.id:
                messages[:0] = _dialogue(record)
        return messages


def _check_context(head: Head) -> None:
    if head.owner is None and len(head.context_id) < UNGUESSABLE:
        raise invalid(
            "contextId",
            f"needs {UNGUESSABLE} characters or more: this skill reads the conversation, and "
            "without authentication anyone who guesses the id would share it. "
            "Leave it out to be given one",
        )


def _dialogue(record: Record) -> list[Message]:
    """Each turn's messages, then the agent's answer and question."""
    messages: list[Message] = []
    output: list[Event] = []
    for event in without_restarted_output(record.log):
        if type(event) is Turn:
            messages += _answer(record.head, output)
            messages += event.messages
            output = []
        else:
            output.append(event)
    return messages + _answer(record.head, output)


def _answer(head: Head, output: list[Event]) -> list[Message]:
    task = Task(head.id, head.context_id, Status(WORKING))
    fold(task, output)
    parts = task.output_parts()
    if task.state in WAITING and task.status.message:
        parts += task.status.message.parts
    if not parts:
        return []
    return [Message(parts, "agent", task_id=head.id, context_id=head.context_id)]
