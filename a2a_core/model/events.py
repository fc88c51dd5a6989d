"""A task is an ordered log of events, and a snapshot is the fold of that log."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import inf
from typing import Any

from ..support.jsontext import footprint
from .values import SUBMITTED, TERMINAL, WAITING, Artifact, JSONObject, Message, Part, Status, Task, TaskState, Webhook

_OBJECT_BYTES = 120  # roughly what one small Python object costs
_NO_STATUS = Status(SUBMITTED)


@dataclass(slots=True)
class Turn:
    """What a caller sent. The last message is the one to answer; OmniRoute's callers send earlier ones too."""

    messages: Sequence[Message]
    params: JSONObject | None = None
    metadata: JSONObject | None = None
    output_modes: Sequence[str] = ()
    extensions: Sequence[str] = ()
    request_id: str | None = None  # as JSON text, where a later reply must repeat it


@dataclass(slots=True)
class Chunk:
    """Text appended to an artifact: the compact form of the commonest event."""

    artifact_id: str
    text: str

    def as_artifact(self) -> Artifact:
        return Artifact([Part(self.text)], self.artifact_id, append=True)


@dataclass(slots=True)
class SavedState:
    """`ctx.state` as JSON text. No snapshot or stream shows it."""

    text: str


Event = Turn | Status | Artifact | Chunk | SavedState


@dataclass(slots=True)
class Head:
    """What is known of a task without reading its log."""

    id: str
    context_id: str
    owner: str | None
    skill: str
    created: float
    ttl: float
    state: TaskState = TaskState.SUBMITTED
    updated: float = 0  # the time of the last status
    seq: int = 0  # the length of the log
    size: int = 0
    deadline: float = 0  # when an unfinished task expires
    run: int = 0  # the sequence number at which the current run began, or 0; it fences off stale writers
    lease: float = 0  # when the current run's worker counts as dead, or 0
    doubted: bool = False  # the lease ran out once, and its worker has had a last chance
    restarts: int = 0
    once_key: str | None = None
    webhooks: tuple[Webhook, ...] = ()

    @property
    def expiry(self) -> float:
        """When the task fails or restarts if nothing else happens."""
        return inf if self.state in TERMINAL else min(self.deadline, self.lease or inf)

    @property
    def due(self) -> float:
        """When the task next needs attention: its expiry, or a notification to send."""
        if not self.webhooks:
            return self.expiry
        return min([self.expiry, *(hook.delivery.not_before for hook in self.webhooks if hook.delivery.seq < self.seq)])


@dataclass(slots=True)
class Record:
    head: Head
    log: list[Event]

    def task(self, history_length: int | None = None) -> Task:
        head = self.head
        task = Task(head.id, head.context_id, _NO_STATUS, [], [], {})
        fold(task, standing(self.log) if head.restarts else self.log)
        if task.status is _NO_STATUS:
            task.status = Status(SUBMITTED, head.created)
        if history_length is not None:
            task.history = task.history[-history_length:] if history_length else []
        return task


def standing(log: Iterable[Event]) -> list[Event]:
    """`log` without the output that a restart made void."""
    events: list[Event] = []
    run_start = 0
    for event in log:
        if isinstance(event, Status) and event.restarted:
            del events[run_start:]
        events.append(event)
        if isinstance(event, Turn):
            run_start = -1
        elif run_start < 0 and isinstance(event, Status) and event.state is TaskState.WORKING:
            run_start = len(events)
    return events


def fold(task: Task, events: Iterable[Event]) -> None:
    """Bring `task` up to date with `events`."""
    pieces: dict[str, list[Any]] = {}
    for artifact in task.artifacts:
        pieces[artifact.artifact_id] = [artifact]
    for event in events:
        if type(event) is Chunk:
            pieces[event.artifact_id].append(event.text)
        elif type(event) is Status:
            if event.metadata:
                task.metadata.update(event.metadata)
                if not event.message and event.state is task.status.state:
                    event = replace(event, message=task.status.message)
            if event.message and event.state in WAITING and event.message not in task.history[-1:]:
                task.history.append(event.message)
            task.status = event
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


def _joined(pieces: list[Artifact | str]) -> Artifact:
    """One artifact from its pieces, with adjacent plain text in one part."""
    whole = Artifact([])
    items: list[Part | str] = []
    for piece in pieces:
        if isinstance(piece, str):
            items.append(piece)
            continue
        items += [part.text if part.text and part == Part(part.text) else part for part in piece.parts]
        whole.artifact_id = piece.artifact_id
        whole.name = piece.name or whole.name
        whole.description = piece.description or whole.description
        whole.extensions = piece.extensions or whole.extensions
        if piece.metadata:
            whole.metadata = whole.metadata or {}
            whole.metadata.update(piece.metadata)
    parts: list[Any] = []
    for kind, run in groupby(items, type):
        alike: list[Any] = list(run)
        parts += [Part("".join(alike))] if kind is str else alike
    whole.parts = parts
    return whole


def weigh(event: Event) -> int:
    """Roughly the bytes of memory that `event` holds."""
    if type(event) is Chunk or type(event) is SavedState:
        return _OBJECT_BYTES + _weigh_text(event.text)
    size = _OBJECT_BYTES
    if type(event) is Turn:
        size += len(event.request_id or "")
        for message in event.messages:
            size += _weigh_content(message)
        if event.params or event.metadata or event.output_modes:
            size += footprint((event.params, event.metadata, event.output_modes))
    elif type(event) is Artifact:
        size += _weigh_content(event)
        if event.name or event.description:
            size += footprint((event.name, event.description))
    elif type(event) is Status:
        size += _weigh_content(event.message) if event.message else 0
        size += footprint((event.metadata,)) if event.metadata else 0
    return size


def _weigh_content(content: Message | Artifact) -> int:
    size = 2 * _OBJECT_BYTES
    for part in content.parts:
        size += _OBJECT_BYTES + (_weigh_text(part.text) if part.text else len(part.raw or b""))
        if part.data or part.url or part.filename or part.media_type or part.metadata:
            size += footprint((part.data, part.url, part.filename, part.media_type, part.metadata))
    references = content.reference_task_ids if type(content) is Message else ()
    if content.metadata or content.extensions or references:
        size += footprint((content.metadata, content.extensions, references))
    return size


def _weigh_text(text: str) -> int:
    return len(text) if text.isascii() else text.__sizeof__()
