"""What skills, stores and callers share, free of any wire format."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from itertools import zip_longest
from operator import attrgetter
from typing import Any, TypeVar, cast, overload
from urllib.parse import unquote_to_bytes

from ..errors import InvalidAgentResponse, InvalidParams, TaskFailed
from ..support.jsontext import clone, from_base64
from ..support.lazy import optional_import
from .structured_input import request_in

T = TypeVar("T")
JSONObject = dict[str, Any]
COPY_MARK = "copy_of_data"
_THOUGHT_MARKS = (
    ("thought", True),
    ("adk_thought", True),  # Google's ADK
    ("adk_thought", "true"),
    ("kagent_thought", True),
    ("kagent.dev/a2a/thought", True),
    ("type", "thinking"),  # Pydantic AI
    ("agno_content_category", "reasoning"),
)


def new_id() -> str:
    """A UUID of version 4, with 120 random bits. With `uuid.uuid4`, a send would cost 4% more."""
    digits = os.urandom(15).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-a{digits[15:18]}-{digits[18:]}"


class TaskState(StrEnum):
    """Where a task stands. Each member equals its string."""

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
SUBMITTED = TaskState.SUBMITTED
WORKING = TaskState.WORKING
COMPLETED = TaskState.COMPLETED
ACTIVE = frozenset({SUBMITTED, WORKING})
WAITING = frozenset({TaskState.INPUT_REQUIRED, TaskState.AUTH_REQUIRED})
UNSUCCESSFUL = frozenset({TaskState.FAILED, TaskState.CANCELED, TaskState.REJECTED})
TERMINAL = UNSUCCESSFUL | {COMPLETED}
UNANSWERED = UNSUCCESSFUL | {UNKNOWN}


@dataclass(slots=True)
class Part:
    """One piece of content: text, data or a file. Give one of the first four arguments.

    Args:
        text: Plain text.
        data: Any JSON value.
        raw: A file's bytes.
        url: A file's address. It is never fetched.
        filename: A file's name.
        media_type: Such as "image/png".
        metadata: Any JSON object.
    """

    text: str | None = None
    data: Any = None
    raw: bytes | None = None
    url: str | None = None
    filename: str | None = None
    media_type: str | None = None
    metadata: JSONObject | None = None

    @classmethod
    def at(cls, url: str) -> Part:
        """The file for an http(s) `url`, which is not fetched, or for a `data:` one with its bytes.

        Raises:
            ValueError: It is neither.
        """
        if re.fullmatch(r"https?://\S+", url):
            return cls(url=url)
        inline = re.fullmatch(r"data:([^,]*?)(;base64)?,(.*)", url, re.DOTALL)
        if not inline:
            raise ValueError("not an http(s) or data: URL")
        media_type, is_base64, content = inline.groups()
        raw = from_base64(content) if is_base64 else unquote_to_bytes(content)
        return cls(raw=raw, media_type=media_type or None)

    @property
    def kind(self) -> str:
        """One of "text", "data" and "file"."""
        if self.text is not None:
            return "text"
        if self.raw is None and self.url is None:
            return "data"
        return "file"

    @property
    def is_thought(self) -> bool:
        """Whether a known framework has marked it as a model's reasoning. That is no answer."""
        return self.metadata is not None and marks_thought(self.metadata)

    @property
    def is_copy(self) -> bool:
        """Whether it repeats the data part before it, for callers who read only text."""
        return self.metadata is not None and self.metadata.get(COPY_MARK) is True


def marks_thought(metadata: JSONObject) -> bool:
    """Whether this metadata says that its content is a model's reasoning."""
    return any(metadata.get(key) == value for key, value in _THOUGHT_MARKS)


def essence(media_type: str) -> str:
    """A media type in lower case, without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def without_copied_data(parts: Sequence[Part]) -> list[Part]:
    """For a reader of text: the parts, less the data that the next one repeats as text."""
    pairs = zip_longest(parts, parts[1:])
    return [part for part, after in pairs if not (after and after.is_copy and part.kind == "data")]


class Readable:
    """What has `text` and `data` that can be read into a type."""

    __slots__ = ()

    @overload
    def parse(self, kind: type[T]) -> T: ...
    @overload
    def parse(self, kind: Any) -> Any: ...
    def parse(self: Any, kind: Any) -> Any:
        """The data as a value of a type. For `str`, the text.

        Args:
            kind: Any type that a skill may take. Fields that it does not have are passed over.

        Raises:
            InvalidAgentResponse: An agent's data does not fit.
            InvalidParams: A caller's data does not fit.
            TaskFailed: There will be no answer.
            TypeError: The type is not supported.
        """
        with optional_import():
            from ..typed.compiling import plan_for
            from ..typed.plans import Mismatch

        if kind is str:
            return self.text
        value = self.data
        if value is None:
            value = self.text or None
        try:
            return plan_for(kind).from_json(value, is_result=True)
        except Mismatch as error:
            problem = error.describe("the answer")
            if isinstance(self, Message) and self.role == "user":  # a skill reads its caller's
                raise InvalidParams(f"Invalid params: {problem}") from None
            raise InvalidAgentResponse(f"The answer is of another type: {problem}") from None


class Content(Readable):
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
    """What a caller or an agent said.

    Args:
        parts: Its content.
        role: "user" or "agent". OmniRoute's callers may use others, such as "system".
        message_id: By default, a new UUID.
        task_id, context_id: The task and the conversation that it belongs to.
        metadata: Any JSON object.
        extensions: The URIs of the extensions that it uses.
        reference_task_ids: Other tasks that it refers to.
    """

    parts: Sequence[Part]
    role: str = "user"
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
        progress = marks.get("progress")
        return "percent" in marks or (progress is not None and progress is not False)

    @property
    def _is_unfinished(self) -> bool:
        """Whether it is a mere note even as the last word. An answer may say that it is at 100%."""
        marks = self.metadata or {}
        progress = marks.get("progress")
        percent = marks.get("percent")
        if isinstance(progress, bool):
            return progress
        if isinstance(percent, int | float):
            return percent < 100
        return isinstance(progress, int | float) and progress < 100 and progress != 1


@dataclass(slots=True)
class Artifact(Content):
    """An output of a task.

    Args:
        parts: Its content.
        artifact_id: What identifies it in its task. A skill may leave it empty.
        name, description: For people.
        metadata: Any JSON object.
        extensions: The URIs of the extensions that it uses.
        append: Whether its parts are added to the artifact with this id, and do not replace it.
        last_chunk: Whether no more will be added.
    """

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


@dataclass(frozen=True, slots=True)
class Wait:
    """The checkpoint at which a run has ended: a question, or a wait for a signal."""

    name: str
    until: float = 0  # when the wait for a signal times out
    detail: str = ""  # the schema of that signal, or a digest of another agent's question


@dataclass(slots=True)
class Status:
    """A task's state, and what the agent said with it.

    Attributes:
        state: The `TaskState`.
        timestamp: When it was set, in seconds since 1970.
        message: A question, a progress note, an answer or the reason for a failure.
        metadata: What it merges into the task's metadata.
        error_code: The JSON-RPC code, for a bad request, a rate limit or an unexpected exception.
        restarted: Whether the turn's earlier output no longer counts, as a new run's differs.
        cause: Internal: the kind of failure, for the observer.
        wait: In the agent, the checkpoint at which the task waits. It has a `name`.
    """

    state: TaskState
    timestamp: float | None = None
    message: Message | None = None
    metadata: JSONObject | None = None
    error_code: int | None = None
    restarted: bool = False
    cause: str | None = field(default=None, compare=False)
    wait: Wait | None = field(default=None, compare=False, repr=False)

    @property
    def text(self) -> str:
        """The question, progress note or reason for failure."""
        return self.message.text if self.message else ""

    @property
    def content(self) -> Message | None:
        """Its message, if that is an answer, a question or a reason, and not empty or progress."""
        message = self.message
        if message is None or self.state in ACTIVE or message.is_empty or message.role == "user":
            return None
        if self.state is COMPLETED and message._is_unfinished:
            return None
        return message

    @property
    def is_waiting(self) -> bool:
        """Whether the task is `working`, and waits for a signal."""
        marks = self.message and self.message.metadata
        return bool(marks and marks.get("waiting") is True and self.state is WORKING)

    @property
    def percent(self) -> float | None:
        """How far the work has come, if the agent says."""
        if not (self.message and self.message.metadata):
            return None
        percent = self.message.metadata.get("percent")
        return percent if isinstance(percent, int | float) else None


class _Caused(Readable):
    """In process, a task that failed keeps the skill's exception. That is no part of its value."""

    __slots__ = ("_cause",)

    def _set_cause(self, cause: BaseException | None) -> None:
        self._cause = cause

    def __getstate__(self) -> tuple[None, JSONObject]:
        return None, {name: getattr(self, name) for name in self.__slots__}  # a subclass's own


@dataclass(slots=True)
class Task(_Caused):
    """A task as it was at one moment.

    Attributes:
        id, context_id: Its own id, and its conversation's.
        status: Its state, and what the agent said with it.
        artifacts: Its output so far.
        history: Its messages, oldest first.
        metadata: What the skill has merged in with `Metadata`.
    """

    id: str
    context_id: str
    status: Status
    artifacts: list[Artifact] = field(default_factory=list)
    history: list[Message] = field(default_factory=list)
    metadata: JSONObject = field(default_factory=dict)

    @property
    def state(self) -> TaskState:
        """The state of its status."""
        return self.status.state

    @property
    def output(self) -> str:
        """The text of the artifacts so far, whatever the state."""
        return "\n".join(filter(None, (artifact.text for artifact in self.artifacts)))

    @property
    def text(self) -> str:
        """The answer, or the question of a task that waits.

        Raises `TaskFailed` if there will be no answer, as do `data` and `files`.
        """
        answer = self._answer()
        if self.state in WAITING and self.status.content:
            return self.status.text
        return self.output or answer.text

    @property
    def data(self) -> Any:
        """The value of the first data part, or None."""
        return self._answer().data

    @property
    def files(self) -> list[Part]:
        """The file parts."""
        return self._answer().files

    @property
    def schema(self) -> JSONObject | None:
        """The JSON Schema of the answer that a waiting task asks for, or None."""
        request = request_in(self.status)
        return request.schema if request and self.state in WAITING else None

    @property
    def needs_person(self) -> bool:
        """Whether it waits for an answer that no program may give."""
        request = request_in(self.status)
        return bool(request and request.answer_from and self.state in WAITING)

    def output_parts(self) -> list[Part]:
        """The parts of all the artifacts, in a new list."""
        return [part for artifact in self.artifacts for part in artifact.parts]

    def _answer(self) -> Artifact:
        if self.state in UNANSWERED:
            raise TaskFailed(self)
        parts = self.output_parts()
        message = self.status.content
        if message:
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
    """A push config: where to post a task's events, and with what credentials.

    Args:
        url: Where to post.
        id: What identifies it in its task. If it is empty, the agent chooses one.
        token: Sent in `X-A2A-Notification-Token`.
        schemes, credentials: Sent in `Authorization`, such as `["Bearer"]` and a secret.
        dialect, delivery, unknown: Internal: the version to post in, how far delivery has come,
            and what a later release has stored.
    """

    url: str
    id: str = ""
    token: str | None = field(default=None, repr=False)
    schemes: Sequence[str] = ()
    credentials: str | None = field(default=None, repr=False)
    dialect: str = field(default="1.0", compare=False)
    delivery: Delivery = field(default=Delivery(), repr=False)
    unknown: JSONObject | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes."""
        texts = (self.url, self.id, self.token, self.credentials, *self.schemes)
        return 500 + sum(len(text or "") for text in texts)


_FIELDS = {
    kind: attrgetter(*(one.name for one in fields(kind)))
    for kind in (Part, Message, Artifact, Status, Task)
}


def copied(value: T) -> T:
    """A private copy of a task, of anything in one, or of a list of those."""
    kind: Any = type(value)
    if kind is str or value is None:
        return value
    if kind in _FIELDS:
        copy: T = kind(*map(copied, _FIELDS[kind](value)))
    elif isinstance(value, list | tuple) and (not value or type(value[0]) in _FIELDS):
        copy = kind(map(copied, value))
    else:
        copy = clone(value) if kind is dict or kind is list else value
    return copy
