"""The values that a skill hands over, and the events that they become."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ..model import Artifact, JSONObject, Message, Part, Status, TaskState
from ..model.content import (
    are_parts,
    as_json,
    as_object,
    as_part,
    as_parts,
    checked_artifact,
)
from ..model.events import Chunk
from ..model.snapshots import Recap
from ..model.values import COPY_MARK
from ..support import jsontext

Content = str | dict[str, Any] | Part


@dataclass(frozen=True)
class Progress:
    """Yield it to say how far the work is. It is no part of the answer.

    It is sent as a `working` status, with `progress: true` and the `percent` in its message's
    metadata.

    Args:
        percent: From 0 to 100, or None if that is unknown.
        text: What is happening.

    Raises:
        ValueError: `percent` is not such a number.
    """

    percent: float | None = None
    text: str = ""

    def __post_init__(self) -> None:
        if self.percent is None:
            return
        if not (isinstance(self.percent, int | float) and 0 <= self.percent <= 100):
            raise ValueError(f"percent must be a number from 0 to 100, not {self.percent!r}")


class Metadata(dict[str, Any]):
    """Merged into the task's metadata: `Metadata(cost=0.1)` or `Metadata({"cost": 0.1})`."""


@dataclass(frozen=True)
class Question:
    """The end of a turn that asks the caller for something."""

    prompt: Content | Sequence[Content]
    state: ClassVar[TaskState]


class InputRequired(Question):
    """Ends this run with a question. The caller's answer calls the skill again.

    The question is sent after the skill has cleaned up, along with any async generator that it was
    iterating, such as a LangGraph stream.

    Args:
        prompt: The question: text, a dict, a `Part`, or a list of those.
    """

    state = TaskState.INPUT_REQUIRED


class AuthRequired(Question):
    """Ends this run with a request to authorise something. An answer calls the skill again.

    Args:
        prompt: What the caller should do: text, a dict, a `Part`, or a list of those.
    """

    state = TaskState.AUTH_REQUIRED


class Data:
    """JSON that is checked already. It goes out with a copy as text."""

    __slots__ = ("media_type", "value")

    def __init__(self, value: Any, media_type: str | None = None) -> None:
        self.value = value
        self.media_type = media_type

    def parts(self, last: bool) -> list[Part]:
        """The data, and its copy, which is a line of its own if more may follow."""
        text = self.value if type(self.value) is str else jsontext.readable(self.value)
        copy = Part(text if last else text + "\n", metadata={COPY_MARK: True})
        return [Part(data=self.value, media_type=self.media_type), copy]


Output = Artifact | Chunk | Status


def as_event(value: object, last: bool = False) -> Output | None:
    """The event for a value, or None for an empty one. `last` means that no more follow.

    It has no artifact id, unless the skill gave one. Then it appends if it is for the answer.
    """
    if type(value) is str:
        if not value:
            return None
        return _for_answer([Part(value)], last) if last else Chunk("", value)
    if value is None:
        return None
    if type(value) is Data:
        return _for_answer(value.parts(last), last)
    if isinstance(value, Metadata):
        return Status(TaskState.WORKING, metadata=as_json(value)) if value else None
    if isinstance(value, Progress):
        return Status(TaskState.WORKING, message=_progress_note(value))
    if isinstance(value, Question):
        return Status(value.state, message=Message(as_parts(value.prompt), "agent"))
    if isinstance(value, Artifact):
        artifact = checked_artifact(value)
        artifact.append &= bool(artifact.artifact_id)
        return artifact
    if are_parts(value):
        return _for_answer(as_parts(value), last)
    if isinstance(value, str | dict | list | Part):
        return _for_answer([as_part(value)], last)
    return _for_answer(Data(as_json(value)).parts(last), last)


def _for_answer(parts: list[Part], last: bool) -> Artifact:
    return Artifact(parts, append=True, last_chunk=last)


class Outputs:
    """Gives one run's events their artifacts. Bare values go to one, the turn's answer."""

    __slots__ = ("_answer_id", "_artifact_ids", "_first_id", "_unnamed")

    def __init__(self, earlier: Recap) -> None:
        self._unnamed = 0
        self._artifact_ids: set[str] = set()
        if earlier.task:
            self._artifact_ids.update(artifact.artifact_id for artifact in earlier.task.artifacts)
        # Every run of a turn uses the same ids, so that its artifacts match or replace the stored.
        self._first_id = f"answer-{earlier.turns + 1}" if earlier.turns else "answer"
        self._answer_id = self._first_id

    def place(self, event: Output) -> Output:
        """An event from `as_event`, as it is to be stored. It takes the event over."""
        if type(event) is Chunk:
            event.artifact_id = self._answer_id
            if self._answer_id in self._artifact_ids:
                return event
            event = event.as_artifact()
        if type(event) is Artifact:
            if not event.artifact_id:
                event.artifact_id = self._answer_id if event.append else self._next_id()
            # Official clients refuse an append to an artifact that they have not seen.
            event.append = event.append and event.artifact_id in self._artifact_ids
            self._artifact_ids.add(event.artifact_id)
        return event

    def end_answer(self) -> None:
        """Put further bare values in a new artifact, so that they follow another agent's."""
        self._answer_id = self._next_id()

    def _next_id(self) -> str:
        self._unnamed += 1
        return f"{self._first_id}.{self._unnamed}"


def _progress_note(progress: Progress) -> Message:
    # Some agents answer in a working status, so readers need to be told that this is no answer.
    metadata: JSONObject = {"progress": True}
    text = "Working"
    if progress.percent is not None:
        metadata["percent"] = progress.percent
        text = f"{progress.percent:g}%"
    return Message([as_part(progress.text or text)], "agent", metadata=as_object(metadata))
