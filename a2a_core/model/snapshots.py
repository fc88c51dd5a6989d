"""A snapshot of a task is the fold of its log."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from .events import Chunk, Event, Head, SavedState, Turn
from .values import SUBMITTED, WAITING, WORKING, Artifact, Part, Status, Task, copied


@dataclass(frozen=True, slots=True)
class Recap:
    """The fold of a task's finished turns, so that a later turn need not go through them again."""

    length: int = 0  # how many events it covers
    task: Task | None = None
    turns: int = 0
    saved_state: str = "{}"


START = Recap()


@dataclass(slots=True)
class Record:
    """A task's `head`, and its `log` of events or a part of that.

    Attributes:
        taskless: Whether it only stands in for the message of a skill with `task=False`. Then its
            id is of no use to the caller.
        kept_until: For a finished task from `get`, when it is to be deleted, or infinity.
        recap: Internal: its earlier turns, folded.
    """

    head: Head
    log: list[Event]
    recap: Recap = START
    taskless: bool = False
    kept_until: float | None = None

    def task(self, history_length: int | None = None) -> Task:
        """The `Task`, as the caller's own copy, with at most `history_length` messages."""
        return copied(self.view(history_length))

    def view(self, history_length: int | None = None) -> Task:
        """The `Task` with at most `history_length` messages, to read only: it is the store's."""
        head = self.head
        earlier = self.recap.task
        if earlier is None:
            task = Task(head.id, head.context_id, Status(SUBMITTED, head.created), [], [], {})
        else:
            task = replace(earlier, history=earlier.history[:], metadata=dict(earlier.metadata))
        fold(task, self._since_recap())
        if history_length == 0:
            task.history = []
        elif history_length is not None:
            task.history = task.history[-history_length:]
        return task

    def next_recap(self) -> Recap:
        """A recap at the end of the log, which must be the end of a turn."""
        turns = self.recap.turns
        saved_state = self.recap.saved_state
        for event in self._since_recap():
            if type(event) is Turn:
                turns += 1
            elif type(event) is SavedState:
                saved_state = event.text
        return Recap(len(self.log), self.view(), turns, saved_state)

    def _since_recap(self) -> list[Event]:
        events = self.log[self.recap.length :]
        return without_restarted_output(events) if self.head.restarts else events


def without_restarted_output(log: Sequence[Event]) -> list[Event]:
    """`log` without the output that a later run of the same turn has replaced."""
    kept: list[Event] = []
    is_void = False
    for event in reversed(log):
        if not (is_void and is_output(event)):
            kept.append(event)
        if type(event) is Status and event.restarted:
            is_void = True
        elif type(event) is Turn and not event.answers:
            is_void = False
    return kept[::-1]


def is_output(event: Event) -> bool:
    """Whether a skill has handed it over as it ran."""
    if type(event) is Status:
        return event.state is WORKING and bool(event.message or event.metadata) and not event.wait
    return type(event) in (Chunk, Artifact, SavedState)


def first_turn(log: Sequence[Event]) -> Turn:
    """The turn that began a task."""
    return next(event for event in log if type(event) is Turn)


def last_turn(log: Sequence[Event]) -> int:
    """The index of the last turn in `log`."""
    return next(index for index in reversed(range(len(log))) if type(log[index]) is Turn)


def leading_turn(log: Sequence[Event]) -> int:
    """The index of the turn that a run replays: the last that is no answer to a checkpoint."""
    places = reversed(range(len(log)))
    return next(at for at in places if type(turn := log[at]) is Turn and not turn.answers)


def fold(task: Task, events: Iterable[Event]) -> None:
    """Bring `task` up to date with `events`."""
    pieces: dict[str, list[Any]] = {}
    for artifact in task.artifacts:
        pieces[artifact.artifact_id] = [artifact]
    for event in events:
        if type(event) is Chunk:
            if event.artifact_id in pieces:
                pieces[event.artifact_id].append(event.text)
            else:  # the events are one turn's, and the artifact began before its question
                pieces[event.artifact_id] = [event.as_artifact()]
        elif type(event) is Status:
            _set_status(task, event)
        elif type(event) is Artifact:
            if event.append and event.artifact_id in pieces:
                pieces[event.artifact_id].append(event)
            else:
                pieces[event.artifact_id] = [event]
        elif type(event) is Turn:
            task.history += event.messages
    task.artifacts = []
    for group in pieces.values():
        task.artifacts.append(group[0] if len(group) == 1 else _joined(group))


def _set_status(task: Task, status: Status) -> None:
    if status.metadata:
        task.metadata.update(status.metadata)
        if not status.message and status.state is task.status.state:  # the last note still holds
            status = replace(status, message=task.status.message)
    if status.message and status.state in WAITING and status.message not in task.history[-1:]:
        task.history.append(status.message)
    task.status = status


def _joined(pieces: list[Artifact | str]) -> Artifact:
    """One artifact from its pieces, with adjacent plain text in one part."""
    whole = Artifact([])
    items: list[Any] = []  # plain text as str, and other parts as they are
    for piece in pieces:
        if isinstance(piece, str):
            items.append(piece)
            continue
        for part in piece.parts:
            is_plain = part.text and part == Part(part.text)
            items.append(part.text if is_plain else part)
        whole.artifact_id = piece.artifact_id
        whole.name = piece.name or whole.name
        whole.description = piece.description or whole.description
        whole.extensions = piece.extensions or whole.extensions
        if piece.metadata:
            whole.metadata = whole.metadata or {}
            whole.metadata.update(piece.metadata)
    parts: list[Part] = []
    for kind, alike in groupby(items, type):
        if kind is str:
            parts.append(Part("".join(alike)))
        else:
            parts += alike
    whole.parts = parts
    return whole
