"""What skills, stores and callers share, free of any wire format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, cast
from uuid import UUID, uuid4

from ..errors import TaskFailed

JSONObject = dict[str, Any]


def new_id() -> str:
    """A random UUID of version 4."""
    return str(uuid4())


def principal_name(principal: object) -> str | None:
    # Anything else could give two callers one name, or one caller two.
    if not isinstance(principal, str | UUID | None) and type(principal) is not int:
        raise TypeError(f"A principal must be a str, an int or a UUID that names the caller, not {type(principal)}")
    return None if principal is None else str(principal)


class TaskState(StrEnum):
    SUBMITTED = "submitted"
    WORKING = "working"
    INPUT_REQUIRED = "input-required"
    AUTH_REQUIRED = "auth-required"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"
    REJECTED = "rejected"


class _ForeignState(StrEnum):
    UNKNOWN = "unknown"


# Other servers may report it. It is no member of TaskState, as no task of ours can have it.
UNKNOWN = cast(TaskState, _ForeignState.UNKNOWN)
# Every send needs these, and Python 3.11 is slow to look up an enum's member.
SUBMITTED, WORKING, COMPLETED = TaskState.SUBMITTED, TaskState.WORKING, TaskState.COMPLETED
ACTIVE = frozenset({SUBMITTED, WORKING})
WAITING = frozenset({TaskState.INPUT_REQUIRED, TaskState.AUTH_REQUIRED})
UNSUCCESSFUL = frozenset({TaskState.FAILED, TaskState.CANCELED, TaskState.REJECTED})
TERMINAL = UNSUCCESSFUL | {COMPLETED}
UNANSWERED = UNSUCCESSFUL | {UNKNOWN}


@dataclass(slots=True)
class Part:
    """One piece of content: `text`, a file (`raw` bytes or a `url`), or else JSON `data`."""

    text: str | None = None
    data: Any = None
    raw: bytes | None = None
    url: str | None = None
    filename: str | None = None
    media_type: str | None = None
    metadata: JSONObject | None = None

    @property
    def kind(self) -> str:
        if self.text is not None:
            return "text"
        return "data" if self.raw is None and self.url is None else "file"

    @property
    def is_thought(self) -> bool:
        """Whether it is a model's reasoning, as Google's ADK marks it. That is no answer."""
        return self.metadata is not None and self.metadata.get("adk_thought") is True


class Content:
    """The views that everything made of parts offers. They leave out reasoning."""

    __slots__ = ()
    parts: Sequence[Part]

    @property
    def data(self) -> Any:
        """The value of the first data part, or None."""
        values = (part.data for part in self.parts if part.kind == "data" and not part.is_thought)
        return next(values, None)

    @property
    def files(self) -> list[Part]:
        """The file parts."""
        return [part for part in self.parts if part.kind == "file" and not part.is_thought]

    @property
    def is_empty(self) -> bool:
        """Whether it has no text, data or file."""
        return all(part.text == "" or part.is_thought for part in self.parts)

    def _texts(self) -> list[str]:
        return [part.text for part in self.parts if part.text is not None and not part.is_thought]


@dataclass(slots=True)
class Message(Content):
    parts: Sequence[Part]
    role: str = "user"  # or "agent"; OmniRoute's callers may use others, such as "system"
    message_id: str = field(default_factory=new_id)
    task_id: str | None = None
    context_id: str | None = None
    metadata: JSONObject | None = None
    extensions: Sequence[str] = ()
    reference_task_ids: Sequence[str] = ()

    @property
    def text(self) -> str:
        """The text parts, joined by line feeds."""
        return "\n".join(self._texts())

    @property
    def state(self) -> TaskState:
        """Always `completed`, so that the result of a send has a state even if it is no task."""
        return COMPLETED

    @property
    def is_progress(self) -> bool:
        """Whether it is marked as a progress note, which is never the answer."""
        marks = self.metadata or {}
        return marks.get("progress") is True or "percent" in marks


@dataclass(slots=True)
class Artifact(Content):
    """An output of a task. In a stream, `append` adds these parts to the artifact with the same id."""

    parts: Sequence[Part]
    artifact_id: str = ""
    name: str | None = None
    description: str | None = None
    metadata: JSONObject | None = None
    extensions: Sequence[str] = ()
    append: bool = field(default=False, compare=False)
    last_chunk: bool = field(default=False, compare=False)

    @property
    def text(self) -> str:
        """The text parts, joined with nothing between."""
        return "".join(self._texts())


@dataclass(slots=True)
class Status:
    state: TaskState
    timestamp: float | None = None
    message: Message | None = None
    metadata: JSONObject | None = None  # merged into the task's
    error_code: int | None = None  # of a failure that was the request's fault
    restarted: bool = False  # the turn runs again, and its earlier output is void

    @property
    def text(self) -> str:
        """The question, progress note or reason for failure."""
        return self.message.text if self.message else ""

    @property
    def content(self) -> Message | None:
        """Its message, if that is an answer, a question or a reason, and not empty or progress."""
        if self.message is None or self.message.is_empty or self.state in ACTIVE:
            return None
        if self.state is COMPLETED and self.message.is_progress:
            return None
        return self.message

    @property
    def percent(self) -> float | None:
        percent = self.message.metadata.get("percent") if self.message and self.message.metadata else None
        return percent if isinstance(percent, int | float) else None


@dataclass(slots=True)
class Task:
    """A task as it was at one moment."""

    id: str
    context_id: str
    status: Status
    artifacts: list[Artifact] = field(default_factory=list)
    history: list[Message] = field(default_factory=list)
    metadata: JSONObject = field(default_factory=dict)

    @property
    def state(self) -> TaskState:
        return self.status.state

    @property
    def output(self) -> str:
        """The text of the artifacts so far, whatever the state."""
        return "\n".join(filter(None, (artifact.text for artifact in self.artifacts)))

    @property
    def text(self) -> str:
        """The answer, or the question of a task that waits. Raises `TaskFailed` if there will be no answer."""
        answer = self._answer()
        if self.state in WAITING and self.status.content:
            return self.status.text
        return self.output or answer.text

    @property
    def data(self) -> Any:
        return self._answer().data

    @property
    def files(self) -> list[Part]:
        return self._answer().files

    def output_parts(self) -> list[Part]:
        """The parts of all the artifacts, in a new list."""
        return [part for artifact in self.artifacts for part in artifact.parts]

    def _answer(self) -> Artifact:
        if self.state in UNANSWERED:
            raise TaskFailed(self)
        parts = self.output_parts()
        if message := self.status.content:
            parts += message.parts
        return Artifact(parts)


# What a send gives: a `Task`, or a `Message` from a skill that makes none. With `Any` in place of
# `Message`, a type checker allows `result.id` without a test for a case that few callers meet.
Result = Task | Any


@dataclass(frozen=True, slots=True)
class Delivery:
    """How far a webhook has been served."""

    seq: int = 0  # the last event that is dealt with
    failures: int = 0
    not_before: float = 0  # the end of the holder's lease, or of the pause after a failure
    holder: str | None = None


@dataclass(frozen=True, slots=True)
class Webhook:
    """A push config: where to post a task's events, and with what credentials."""

    url: str
    id: str = ""
    token: str | None = field(default=None, repr=False)
    schemes: Sequence[str] = ()
    credentials: str | None = field(default=None, repr=False)
    dialect: str = field(default="1.0", compare=False)
    delivery: Delivery = field(default=Delivery(), repr=False)
    unknown: JSONObject | None = field(default=None, repr=False)  # what a later release stored

    @property
    def size(self) -> int:
        return 500 + sum(len(text or "") for text in (self.url, self.id, self.token, self.credentials, *self.schemes))
