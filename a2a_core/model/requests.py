"""What a caller asks of an agent, and what they get back, free of any wire format."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack

from ..errors import A2AError, InternalError, InvalidParams, RateLimited, invalid
from . import COMPLETED, JSONObject, Message, Part, Status, Task, Webhook
from .content import as_object, as_part, checked_message
from .events import Turn, failure
from .identity import Name, Principal
from .snapshots import Record
from .structured_input import as_answer

Input = str | Message | dict[str, Any] | Part | None


class MessageOptions(TypedDict, total=False):
    """What a message takes beside its text."""

    skill: str | None
    data: Any
    files: Sequence[Part]
    task_id: str | None
    context_id: str | None
    metadata: Mapping[str, Any] | None
    params: Mapping[str, Any] | None


class LocalOptions(MessageOptions, total=False):
    """The options of `Agent.send`, `send_async` and `stream`."""

    principal: Principal | Name | None
    headers: Mapping[str, str] | None
    trusted: bool


@dataclass(slots=True)
class Send:
    """A message for a skill. `Send.of` makes one.

    Attributes:
        turn: The message, with its params and metadata.
        skill: The skill's name, if the request has one outside its metadata.
        wait: Whether the caller waits until the task ends or asks for input.
        history_length: The most messages that the caller wants in the task.
        needs_task: Whether to make a task even for a skill that has `task=False`.
        has_content: False if the message only stands in for a call's params.
        webhook: A push config for the task.
        question: The message id of the only question that it may answer.
    """

    turn: Turn
    skill: str | None = None
    wait: bool = True
    history_length: int | None = None
    needs_task: bool = False
    has_content: bool = True
    webhook: Webhook | None = None
    question: str | None = None

    @classmethod
    def of(cls, content: Input = None, **options: Unpack[MessageOptions]) -> Send:
        """A checked copy of a message. The arguments are those of `Agent.send`."""
        return cls(compose(content, options, MessageOptions), options.get("skill"))

    @classmethod
    def parsed(
        cls, message: Message, skill: str | None, metadata: JSONObject | None = None
    ) -> Send:
        """The send of a `message` and `metadata` to a `skill`, with no copy and no check.

        It is for values that were just read from a request's JSON, and that nothing else holds.
        """
        return cls(Turn([message], None, metadata or None), skill)

    @classmethod
    def answer(cls, task: Task, content: Input, by_person: bool = False) -> Send:
        """The answer, `content`, to the question that `task` shows. A later one refuses it.

        With `by_person`, it says that a person gave it.
        """
        sent = cls.of(content, task_id=task.id).message
        message = as_answer(sent, task.status, "person" if by_person else None)
        asked = task.status.message
        return cls(Turn([message]), question=asked.message_id if asked else None)

    @property
    def message(self) -> Message:
        """The message to answer."""
        return self.turn.messages[-1]

    def named_skill(self) -> str | None:
        """The skill that it names, also in its metadata. Raises `InvalidParams` for a bad name."""
        if self.skill is not None:
            return self.skill
        for metadata in (self.turn.metadata, self.message.metadata):
            if metadata and (name := _skill_in(metadata)):
                return name
        return None


@dataclass(slots=True)
class Page:
    """Some of the tasks that match a query.

    Attributes:
        records: Those on this page.
        total: The number on all pages.
        more: Whether another page follows.
    """

    records: list[Record]
    total: int
    more: bool


def as_message(task: Task) -> Message:
    """The answer of a skill that makes no task. Its failure becomes an error."""
    if task.state is not COMPLETED:
        raise failure_of(task.status, None)
    parts = task.output_parts() or [Part("")]
    return Message(parts, "agent", context_id=task.context_id, metadata=task.metadata or None)


def failure_of(status: Status, task_id: str | None) -> A2AError:
    """A task's failure, for a reply that can only be an error."""
    error: A2AError
    if status.error_code == InvalidParams.code:
        error = InvalidParams(status.text)
    elif status.error_code == RateLimited.code:
        error = RateLimited(status.text, retry_after=(status.metadata or {}).get("retryAfter"))
    else:
        error = InternalError(f"Skill execution failed: {status.text}")
    error.task_id = task_id
    error.is_outcome = True
    return error


def rate_limited(error: RateLimited) -> Status:
    """The end of a task whose skill asks the caller to try again later."""
    last = failure(type(error).__name__, error.message)
    last.error_code = RateLimited.code
    if error.retry_after is not None and 0 <= error.retry_after < math.inf:
        last.metadata = {"retryAfter": math.ceil(error.retry_after)}
    return last


def check_rate_limit(record: Record) -> None:
    """Raise a skill's `RateLimited`, since callers retry on an HTTP status and not on a task."""
    last = record.log[-1]
    if type(last) is Status and last.error_code == RateLimited.code:
        raise failure_of(last, None if record.taskless else record.head.id)


def compose(content: Input, options: Mapping[str, Any], known: type) -> Turn:
    """The turn for a program's arguments. `known` is the TypedDict of the allowed options."""
    unknown = options.keys() - known.__annotations__
    if unknown:
        names = ", ".join(known.__annotations__)
        raise TypeError(f"Unknown option {unknown.pop()!r}; there are {names}")
    message = _as_message(content)
    files = options.get("files", ())
    if not all(isinstance(file, Part) for file in files):
        raise TypeError(
            "files must be a list of parts, such as Part(raw=path.read_bytes(), filename=path.name)"
        )
    parts = list(message.parts)
    if options.get("data") is not None:
        parts.append(Part(data=options["data"]))
    parts += files
    message = replace(
        message,
        parts=parts or [Part("")],
        task_id=options.get("task_id") or message.task_id,
        context_id=options.get("context_id") or message.context_id,
    )
    params = as_object(options.get("params"))
    metadata = as_object(options.get("metadata"))
    return Turn([checked_message(message)], params, metadata)


def _as_message(content: Input) -> Message:
    if isinstance(content, Message):
        return content
    if content is None:
        return Message([])
    return Message([as_part(content)])


def _skill_in(metadata: JSONObject) -> str | None:
    for key in ("skill", "skillId", "skill_id"):
        name = metadata.get(key)
        if name is not None and not isinstance(name, str):
            raise invalid(f"metadata.{key}", "must be a string")
        if name:
            return name
    return None
