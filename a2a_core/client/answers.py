"""Finding the answer of a turn. It is the first of these that the turn has.

1. The artifacts. Those of the completed task win over what was streamed. If a stream completes
   with no text in any artifact, the task is fetched.
2. The message of the last status. After a question, a task may still hold artifacts of earlier
   turns. If the new turn adds no text to them, `text` is this message and `output` has them.
3. All that the agent said after the caller's message, in working statuses or in the history. It is
   joined into `status.message`. A separator may be guessed wrongly, but no text is dropped.

The caller's own words, reasoning and progress are never the answer. Progress has `progress` or
`percent` in the metadata of the message or of its status event. Only a stream sees the event's, so
a send takes a note that was marked only there for an answer. In the completed status, a mark counts
only if `progress` is true or the number is short of the end: 100, or 1 for `progress`.

With no answer to give, the client raises InvalidAgentResponse in two cases. The whole reply is one
message that is no answer. Or part of an answer was seen before a dropped connection or between
polls, and the task completed with none stored.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from ..errors import A2AError, InvalidAgentResponse
from ..model import (
    ACTIVE,
    COMPLETED,
    UNKNOWN,
    WAITING,
    Artifact,
    Content,
    Message,
    Part,
    Status,
    Task,
)
from .catching_up import new_output
from .session import RemoteCall
from .timing import is_refusal

RUNNING = ACTIVE | {UNKNOWN}  # more may follow a state that says nothing
_TYPE_KEYS = ("adk_type", "kagent_type", "kagent.dev/a2a/part-type")
_TOOL_TYPES = ("function_call", "function_response")
_LONGEST_TOKEN = 4  # for a text without spaces: one word, or Chinese


@dataclass
class ContinuedTask(Task):
    """A task that had artifacts before this turn. They must not hide the turn's own answer."""

    earlier: Sequence[Artifact] = field(default=(), repr=False)

    @property
    def text(self) -> str:
        """As for any task, but the last status wins if this turn added no text."""
        if is_answered_in_status(self):
            return self.status.text
        return super().text

    def _answer(self) -> Artifact:
        message = self.status.content
        if self.state is COMPLETED and message and not has_output(self):
            return Artifact([*message.parts, *self.output_parts()])
        return super()._answer()


def continued(task: Task, earlier: Sequence[Artifact]) -> Task:
    """The task, knowing which artifacts it had before this turn."""
    if not earlier:
        return task
    return ContinuedTask(
        task.id, task.context_id, task.status, task.artifacts, task.history, task.metadata, earlier
    )


def earlier_output(task: Task | str) -> Sequence[Artifact]:
    """The artifacts that are known to be of earlier turns."""
    return task.earlier if isinstance(task, ContinuedTask) else ()


def turn_output(task: Task) -> list[Artifact]:
    """What this turn added to the artifacts."""
    earlier = earlier_output(task)
    if not earlier:
        return task.artifacts
    return list(new_output(earlier, task.artifacts, may_lag=True))


def turn_text(task: Task) -> str:
    """The text that this turn added to the artifacts."""
    return "\n".join(filter(None, (artifact.text for artifact in turn_output(task))))


def has_output(task: Task) -> bool:
    """Whether this turn added content to the artifacts."""
    return not all(map(is_aside, turn_output(task)))


def is_answered_in_status(task: Task) -> bool:
    """Whether the turn's only text is that of the status that completed it."""
    status = task.status
    if status.state is not COMPLETED or status.content is None:
        return False
    return bool(status.text) and not turn_text(task)


def is_aside(content: Content) -> bool:
    """Whether it has nothing but reasoning, and the calls and results of tools."""
    return all(part.text == "" or part.is_thought or _is_tool_use(part) for part in content.parts)


def _is_tool_use(part: Part) -> bool:
    return any((part.metadata or {}).get(key) in _TOOL_TYPES for key in _TYPE_KEYS)


def may_be_answer(message: Message) -> bool:
    """Whether it is the agent's own, has content, and is not marked as progress."""
    return message.role == "agent" and not message.is_progress and not message.is_empty


def checked_answer(message: Message) -> Message:
    """A message that is all that the agent sent. Raises InvalidAgentResponse if it is no answer."""
    is_reasoning = message.is_empty and any(part.is_thought for part in message.parts)
    if message.role != "agent" or message._is_unfinished or is_reasoning:
        raise InvalidAgentResponse(
            "The agent sent no answer, only progress, reasoning or a message of the user's"
        )
    return message


def replies_in(history: Sequence[Message]) -> list[Message]:
    """What the agent said after the caller's last message."""
    replies: list[Message] = []
    for message in history:
        if message.role != "agent":
            replies.clear()
        elif may_be_answer(message):
            replies.append(message)
    return replies


def lacks_content(status: Status, task: Task) -> bool:
    """Whether `task`, in this status, should have an answer or a question, and shows none."""
    if status.state is COMPLETED:
        is_silent = status.content is None or is_aside(status.content)
    else:
        is_silent = status.state in WAITING and status.content is None
    return is_silent and not has_output(task)


def with_replies(status: Status, replies: Sequence[Message]) -> Status:
    """`status`, with what the agent said before it as its message."""
    if status.state is COMPLETED:
        said = [message for message in replies if not is_aside(message)]
        if said or status.content:
            replies = said
    if not replies:
        return status
    if len(replies) == 1:
        return replace(status, message=replies[0])
    parts = [part for message in replies for part in message.parts if part.kind != "text"]
    text = join_texts([message.text for message in replies])
    if text:
        parts.insert(0, Part(text))
    return replace(status, message=replace(replies[-1], parts=parts))


def with_answer(task: Task) -> Task:
    """The task, with an answer or question that is only in its history put in its status."""
    if lacks_content(task.status, task):
        task.status = with_replies(task.status, replies_in(task.history))
    return task


def not_stored(task_id: str) -> InvalidAgentResponse:
    """The error for an answer of which some was seen, and the rest cannot be had."""
    problem = "Part of the answer may be missing, and the agent has not stored it"
    return InvalidAgentResponse(problem, task_id=task_id)


async def before_turn(call: RemoteCall, task_id: str) -> Task | None:
    """The task that is about to be answered, or None if the agent does not show it."""
    try:
        return await call.task("get", task_id)
    except A2AError as error:
        if is_refusal(error):
            return None
        raise


def join_texts(texts: Sequence[str]) -> str:
    """Tokens with nothing between them, and whole messages on lines of their own."""
    pieces = list(filter(None, texts))
    if len(pieces) > 2 and pieces[-1] == "".join(pieces[:-1]):  # tokens, and then all of them
        return pieces[-1]
    are_tokens = _are_tokens(pieces)
    joined = pieces[:1]
    for before, after in pairwise(pieces):
        is_apart = before[-1].isspace() or after[0].isspace()
        if not is_apart and (not are_tokens or _ends_a_note(before, after)):
            joined.append("\n")
        joined.append(after)
    return "".join(joined)


def _are_tokens(pieces: list[str]) -> bool:
    for before, after in pairwise(pieces):
        if before.endswith(" ") or after.startswith(" ") or after in (".", ",", "!", "?"):
            return True
    return all(len(piece) <= _LONGEST_TOKEN for piece in pieces)


def _ends_a_note(before: str, after: str) -> bool:
    """A note may come before the tokens of the answer."""
    is_phrase = " " in before.strip() or before.endswith(("...", "…"))
    return is_phrase and after[0].isupper()
