"""The values that a skill hands over, and the events that they become."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ..model import Artifact, JSONObject, Message, Part, Status, TaskState, new_id
from ..model.events import Chunk, Event
from ..model.snapshots import Checkpoint
from ..model.values import COPY_MARK
from ..support import jsontext
from ..typed.hints import is_record

Content = str | dict[str, Any] | Part


@dataclass(frozen=True)
class Progress:
    """Yield it to say how far the work is. It is no part of the answer.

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


class Outputs:
    """Turns one run's values into events. Bare values go to one artifact, the turn's answer."""

    __slots__ = ("_answer_id", "_artifact_ids", "_unnamed")

    def __init__(self, earlier: Checkpoint) -> None:
        self._unnamed = 0
        self._artifact_ids: set[str] = set()
        if earlier.task:
            self._artifact_ids.update(artifact.artifact_id for artifact in earlier.task.artifacts)
        # A restarted run uses the same ids, so that its artifacts replace those of the dead one.
        self._answer_id = f"answer-{earlier.turns + 1}" if earlier.turns else "answer"

    def event(self, value: object, last: bool = False) -> Event | None:
        """The event for a value, or None for an empty one. `last` means that no more follow."""
        if type(value) is str:
            if not value:
                return None
            if self._answer_id in self._artifact_ids and not last:
                return Chunk(self._answer_id, value)
            return self._add_to_answer([Part(value)], last)
        if value is None:
            return None
        if type(value) is Data:
            return self._add_to_answer(value.parts(last), last)
        if isinstance(value, Metadata):
            return Status(TaskState.WORKING, metadata=as_json(value)) if value else None
        if isinstance(value, Progress):
            return Status(TaskState.WORKING, message=_progress_note(value))
        if isinstance(value, Question):
            return Status(value.state, message=Message(as_parts(value.prompt), "agent"))
        if isinstance(value, Artifact):
            artifact = checked_artifact(value)
            if not artifact.artifact_id:
                self._unnamed += 1
                artifact.artifact_id = f"{self._answer_id}.{self._unnamed}"
            return self._add(artifact)
        if are_parts(value):
            return self._add_to_answer(as_parts(value), last)
        if isinstance(value, str | dict | list | Part):
            return self._add_to_answer([as_part(value)], last)
        return self._add_to_answer(Data(as_json(value)).parts(last), last)

    def _add_to_answer(self, parts: list[Part], last: bool) -> Artifact:
        return self._add(Artifact(parts, self._answer_id, append=True, last_chunk=last))

    def _add(self, artifact: Artifact) -> Artifact:
        # Official clients refuse an append to an artifact that they have not seen.
        artifact.append = artifact.append and artifact.artifact_id in self._artifact_ids
        self._artifact_ids.add(artifact.artifact_id)
        return artifact


def _progress_note(progress: Progress) -> Message:
    # Some agents answer in a working status, so readers need to be told that this is no answer.
    metadata: JSONObject = {"progress": True}
    text = "Working"
    if progress.percent is not None:
        metadata["percent"] = progress.percent
        text = f"{progress.percent:g}%"
    return Message([as_part(progress.text or text)], "agent", metadata=as_object(metadata))


def as_json(value: object) -> Any:
    """A private copy of any supported value as plain JSON, converted as a skill's output is.

    Raises:
        ValueError: JSON cannot carry it. The message says where in the value that is.
    """
    try:
        return jsontext.copy(value)  # most values are plain, and this is many times as fast
    except (TypeError, ValueError):
        from ..typed.anything import ANYTHING  # a plain agent starts faster without it

        return ANYTHING.to_json(value)


def are_parts(value: object) -> bool:
    """Whether it is a list of parts, and not empty."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(isinstance(item, Part) for item in value)


def as_part(value: object) -> Part:
    """A checked copy of a program's value, so that no bad value or later change reaches a store."""
    if isinstance(value, str):
        return Part(_text(value, "text"))
    if isinstance(value, dict | list) or is_record(type(value)):
        return Part(data=as_json(value))
    if not isinstance(value, Part):
        advice = "use str, dict, list, a dataclass or Part (for bytes, Part(raw=...))"
        raise TypeError(f"cannot send {type(value).__name__}: {advice}")
    if sum(field is not None for field in (value.text, value.data, value.raw, value.url)) > 1:
        raise ValueError("a Part holds only one of text, data, raw and url")
    return Part(
        _text(value.text, "text"),
        as_json(value.data),
        None if value.raw is None else bytes(memoryview(value.raw)),
        _text(value.url, "url"),
        _text(value.filename, "filename"),
        _text(value.media_type, "media_type"),
        as_object(value.metadata),
    )


def as_parts(content: object) -> list[Part]:
    """`as_part` for one value, or for each in a list."""
    items = content if isinstance(content, list | tuple) else [content]
    parts = [as_part(item) for item in items]
    if not parts:
        raise ValueError("a message or an artifact needs at least one part")
    return parts


def as_object(value: Mapping[str, Any] | None) -> JSONObject | None:
    """A checked copy of a mapping, or None for an empty one."""
    return as_json(dict(value)) if value else None


def checked_artifact(artifact: Artifact) -> Artifact:
    """A checked copy of a program's artifact."""
    return Artifact(
        as_parts(artifact.parts),
        _text(artifact.artifact_id, "artifact_id") or "",
        _text(artifact.name, "name"),
        _text(artifact.description, "description"),
        as_object(artifact.metadata),
        _texts(artifact.extensions),
        bool(artifact.append),
        bool(artifact.last_chunk),
    )


def checked_message(message: Message) -> Message:
    """A checked copy of a program's message."""
    return Message(
        as_parts(message.parts),
        _text(message.role, "role") or "user",
        _text(message.message_id, "message_id") or new_id(),
        _text(message.task_id, "task_id"),
        _text(message.context_id, "context_id"),
        as_object(message.metadata),
        _texts(message.extensions),
        _texts(message.reference_task_ids),
    )


def _text(value: object, name: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return _plain(value)


def _texts(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(_plain, values))


def _plain(value: object) -> str:
    """An exact `str`, also for a subclass such as an enum's member: stores keep plain values."""
    return str.__str__(value if isinstance(value, str) else str(value))
