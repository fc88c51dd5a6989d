"""A task as a program follows it, in process or over the wire."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from ..errors import TaskFailed
from ..support.waiting import ON_LOOP, ON_THREAD, Waits, complete
from . import UNANSWERED, Artifact, Message, Result, Status, Task, TaskState
from .events import Chunk, Event
from .snapshots import fold


@dataclass(frozen=True, slots=True)
class Update:
    """One step of a stream.

    Attributes:
        task_id: The task's id, or None if the skill makes no task.
        state: The task's state after this step.
        text: What it adds to the answer. It is often empty. A line feed marks a move to another
            artifact, and text that is sent again unchanged is left out.
        artifact: The new output, if this step has any.
        status: The new status, with its progress note, question or reason.
        message: The whole answer of a skill that makes no task.
        replaces: Whether `text` starts its artifact over, or with no artifact the whole answer.
    """

    task_id: str | None
    state: TaskState
    text: str = ""
    artifact: Artifact | None = None
    status: Status | None = None  # with its progress note, question or reason
    message: Message | None = None  # the whole answer of a skill that makes no task
    replaces: bool = False  # `text` starts its artifact over, or with no artifact the whole answer


class Follower:
    """Turns the snapshots and events of one stream into updates."""

    def __init__(self) -> None:
        self._task: Task | None = None
        self._message: Message | None = None
        self._unfolded: list[Event] = []
        self._state = TaskState.SUBMITTED
        self._transcript = _Transcript()

    @property
    def result(self) -> Result:
        """All that has arrived so far: a task, a message, or None before the first update."""
        if self._task and self._unfolded:
            fold(self._task, self._unfolded)
            self._unfolded.clear()
        return self._task or self._message

    def _take(self, event: Task | Message | Event) -> Update | None:
        if isinstance(event, Message):
            self._message = event
            return Update(None, TaskState.COMPLETED, event.text, message=event)
        if isinstance(event, Task):
            self._task = event
            self._state = event.state
            return Update(event.id, event.state, status=event.status)
        task_id = self._task.id if self._task else None
        self._unfolded.append(event)
        if isinstance(event, Status):
            self._state = event.state
            if event.state is not TaskState.COMPLETED:
                return Update(task_id, event.state, status=event)
            text, replaces = self._transcript.finish(event)
            return Update(task_id, event.state, text, status=event, replaces=replaces)
        if isinstance(event, Chunk):
            event = event.as_artifact()
        if not isinstance(event, Artifact):
            return None
        text, replaces = self._transcript.add(event)
        return Update(task_id, self._state, text, event, replaces=replaces)


class Updates(Follower, ABC):
    """Iterate it with `for` or `async for`. A task that does not succeed raises `TaskFailed`."""

    @abstractmethod
    async def _next_event(self, waits: Waits) -> Task | Message | Event | None:
        """None at the end."""

    @abstractmethod
    def close(self) -> None:
        """Stop following. The task goes on."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Update:
        update = complete(self._next(ON_THREAD))
        if update is None:
            raise StopIteration
        return update

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        update = await self._next(ON_LOOP)
        if update is None:
            raise StopAsyncIteration
        return update

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def aclose(self) -> None:
        """`close`, for `contextlib.aclosing`."""
        self.close()

    async def _next(self, waits: Waits) -> Update | None:
        while event := await self._next_event(waits):
            update = self._take(event)
            if update:
                return update
        self.close()
        if self._state in UNANSWERED and self._task:
            raise TaskFailed(self.result)
        return None


class _Transcript:
    """The text that has been handed out, so that an artifact that is sent again is not repeated."""

    def __init__(self) -> None:
        self._latest: str | None = None  # the artifact that had text last
        self._shown: dict[str, list[str]] = {}
        # For an artifact that is sent again: its earlier text, and how much of that has come.
        self._repeats: dict[str, tuple[str, int]] = {}
        self._correction: str | None = None

    def add(self, artifact: Artifact) -> tuple[str, bool]:
        """The new text, and whether it takes the place of the artifact's earlier text."""
        if self._correction is not None:
            return "", False
        name = artifact.artifact_id
        text = artifact.text
        replaces = False
        shown = self._shown.setdefault(name, [])
        if shown and not artifact.append:
            self._repeats[name] = ("".join(shown), 0)
        if name in self._repeats:
            text, replaces = self._without_repeat(name, text)
        if not text:
            return "", False
        shown.append(text)
        if self._latest not in (None, name):
            text = "\n" + text
        self._latest = name
        return text, replaces

    def correct(self, answer: str) -> None:
        """Hand out no more text until `finish`, which then makes the whole of it `answer`."""
        self._correction = answer

    def finish(self, status: Status) -> tuple[str, bool]:
        """As `add`, for the status that completes the task."""
        texts = {name: "".join(pieces) for name, pieces in self._shown.items()}
        if self._correction is not None:
            answer = self._correction
            if not answer and status.content:
                answer = status.text
            shown = "\n".join(filter(None, texts.values()))
            if answer.startswith(shown):
                return answer.removeprefix(shown), False
            return answer, True
        if self._repeats:  # an artifact was sent again, and ended sooner than before
            texts |= {name: earlier[:place] for name, (earlier, place) in self._repeats.items()}
            return "\n".join(filter(None, texts.values())), True
        if self._latest is None and status.content:  # some agents answer in their last status
            return status.text, False
        return "", False

    def _without_repeat(self, name: str, text: str) -> tuple[str, bool]:
        earlier, place = self._repeats.pop(name)
        overlap = earlier[place : place + len(text)]
        if not text.startswith(overlap):
            self._shown[name].clear()
            return earlier[:place] + text, True
        place += len(overlap)
        if place < len(earlier):
            self._repeats[name] = (earlier, place)
        return text[len(overlap) :], False
