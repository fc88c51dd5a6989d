"""A caller's earlier turns in a context, for `ctx.conversation`."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nextafter

from ..errors import A2AError, invalid
from ..model import WAITING, WORKING, Message, Status, Task
from ..model.events import Event, Head, Turn
from ..model.snapshots import Record, fold, without_restarted_output
from ..stores.base import Query
from ..support.waiting import ON_THREAD, Waits, complete
from ..tasks.journal import Journal
from .run import Run

UNGUESSABLE = 32


class Conversations:
    """Reads a context's tasks with one query, and only as many as the limits admit."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def before(self, record: Record, run: Run) -> list[Message]:
        """What was said before the last message of `record`. Unless read ahead, it blocks."""
        journal = self._journal
        head = record.head
        _check_context(head)
        journal.store.remember(head)
        other_tasks = run.other_tasks
        if other_tasks is None:
            found = complete(journal.calls.read(ON_THREAD, journal.store.find, self._query(run)))
            other_tasks = self._messages(run, found)
        return [*other_tasks, *_dialogue(head, record.log)[:-1]][-journal.limits.conversation :]

    async def read_ahead(self, waits: Waits, runs: Sequence[Run]) -> None:
        """Fetch now what `before` could not without blocking a loop. This store never blocks."""

    def _query(self, run: Run) -> Query:
        """A first turn follows the tasks that were stored before its own, and an answer all."""
        limits = self._journal.limits
        head = run.feed.head
        before = None
        if run.is_first_turn and head.revision:
            before = (head.created, head.id)
        elif began := _first_run_began(run):
            before = (nextafter(began, inf), "")
        return Query(
            head.owner,
            head.context_id,
            order="created",
            before=before,
            limit=limits.conversation + 1,
            log_bytes=limits.output,
        )

    def _messages(self, run: Run, newest_first: list[Record | A2AError]) -> list[Message]:
        began = _first_run_began(run)
        messages: list[Message] = []
        for record in newest_first:
            if len(messages) >= self._journal.limits.conversation:
                break
            if isinstance(record, Record) and record.head.id != run.feed.head.id:
                log = _as_of(began, record.log) if began else record.log
                messages[:0] = _dialogue(record.head, log)
        return messages


def _first_run_began(run: Run) -> float | None:
    """For a replay, which is to see the other tasks as the turn's first run did."""
    earlier = run.feed.log[run.turn_at + 1 : run.lease.start - 1]
    return next((event.timestamp for event in earlier if type(event) is Status), None)


def _as_of(time: float, log: list[Event]) -> list[Event]:
    """Only a status has a time, so an unfinished log ends with the last that had come by then."""
    end = 1
    for length, event in enumerate(log, 1):
        if type(event) is Status and (event.timestamp or 0) <= time:
            end = length
    return log[:end]


def _check_context(head: Head) -> None:
    if head.owner is None and len(head.context_id) < UNGUESSABLE:
        raise invalid(
            "contextId",
            f"needs {UNGUESSABLE} characters or more: this skill reads the conversation, and "
            "without authentication anyone who guesses the id would share it. "
            "Leave it out to be given one",
        )


def _dialogue(head: Head, log: list[Event]) -> list[Message]:
    """Each turn's messages, then the agent's answer and question."""
    messages: list[Message] = []
    output: list[Event] = []
    for event in without_restarted_output(log):
        if type(event) is Turn:
            messages += _answer(head, output, len(messages))
            messages += event.messages
            output = []
        else:
            output.append(event)
    return messages + _answer(head, output, len(messages))


def _answer(head: Head, output: list[Event], place: int) -> list[Message]:
    task = Task(head.id, head.context_id, Status(WORKING))
    fold(task, output)
    parts = task.output_parts()
    if task.state in WAITING and task.status.message:
        parts += task.status.message.parts
    if not parts:
        return []
    message_id = f"{head.id}.{place}"  # the same in every run, so it may be a step's argument
    return [Message(parts, "agent", message_id, head.id, head.context_id)]
