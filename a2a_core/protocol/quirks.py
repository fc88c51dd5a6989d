"""How known callers read an answer, and what each must be sent to read it whole and once.

No one ending of a stream suits them all: some keep only the last frame, and others join every
text that they see. What changes here is the reply to one caller, never the stored task.

Beside the copies of the answer:

- LiteLLM and CrewAI would take progress text for the answer, so they get it in the event's
  metadata.
- A typed result already comes with its JSON as text, so that text is not added again. Microsoft's
  framework turns data into text itself, so it gets only the data.
- If a question is data, every known caller but Microsoft's also gets it as text.
- Microsoft's framework and CrewAI show nothing for the state `auth-required`, so they get
  `input-required` instead.
- A 0.3 client that is taken for Strands can skip the message of the completed status, which is the
  copy.

Every caller gets what three SDKs need. Go's for 0.3 wants an error's `data` as an object, .NET's
sends chunked bodies, and Java's wants an extended card with only the keys of 1.0.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from typing import Literal, TypeVar

from ..model import (
    ACTIVE,
    COMPLETED,
    UNSUCCESSFUL,
    WAITING,
    WORKING,
    Artifact,
    Message,
    Part,
    Status,
    Task,
    TaskState,
)
from ..model.events import Event, Turn
from ..model.snapshots import Record, last_turn
from ..model.structured_input import is_for_programs
from ..model.values import without_copied_data
from ..support.jsontext import readable

C = TypeVar("C", Artifact, Message)


@dataclass(frozen=True)
class Needs:
    """What a caller needs beyond the task's own events."""

    stream_copy: Literal["status", "artifact", None] = None  # where a stream repeats the answer
    send_copy: Literal["status", "artifact", "history", None] = None  # the same for a send
    data_as_text: bool = False  # it joins the text of the chunks, and skips their data
    data_once: bool = False  # it shows data as text, and a copy of that beside it
    progress_as_metadata: bool = False  # it takes a progress note for part of the answer
    # In the result of a send it skips the status, and takes the last message for a missing output.
    reason_as_artifact: bool = False
    reason_as_chunk: bool = False  # in a stream it skips the last status
    knows_only_input_required: bool = False  # it shows nothing of a request to authorise


NOTHING = Needs()
_STRANDS = Needs(stream_copy="status")  # it reads only the last status
_MASTRA = Needs(data_as_text=True, reason_as_chunk=True)
_ADK = Needs(stream_copy="artifact", send_copy="artifact", reason_as_artifact=True)
_CREWAI = Needs(
    stream_copy="status",
    send_copy="history",
    progress_as_metadata=True,
    knows_only_input_required=True,
)
_MICROSOFT = Needs(data_once=True, reason_as_artifact=True, knows_only_input_required=True)
_BY_USER_AGENT = {
    "a2a-core": NOTHING,
    "agent-framework-python": _MICROSOFT,
    "litellm": Needs(send_copy="status", data_as_text=True, progress_as_metadata=True),
}


def identify(user_agent: str, turns: Iterable[Turn], dialect: str) -> Needs:
    """The needs of whoever sent these turns of a task, in an official dialect."""
    product = user_agent.partition("/")[0]
    if product in _BY_USER_AGENT:
        return _BY_USER_AGENT[product]
    for turn in turns:
        for part in turn.messages[-1].parts:
            if part.metadata and "is_user_input" in part.metadata:
                return _ADK
        if dialect == "0.3" and tuple(turn.output_modes) == ("application/json",):
            return _CREWAI
        if product == "node" and turn.lacks_configuration:  # the JavaScript SDK always sends one
            return _MASTRA
    # Strands cannot be told from other users of the official Python SDK.
    return _STRANDS if (product, dialect) == ("python-httpx", "0.3") else NOTHING


def adapt_event(needs: Needs, event: Event) -> Event:
    """An event of a stream, as this caller should see it."""
    if type(event) is Artifact:
        if needs.stream_copy == "artifact":  # it keeps each last chunk, and the copy is the last
            return replace(event, last_chunk=False)
        if needs.data_as_text:
            return _with_data_as_text(event)
        if needs.data_once:
            return _without_copies(event)
    if (
        needs.progress_as_metadata
        and type(event) is Status
        and event.state is WORKING
        and event.message
    ):
        note = {"text": event.text, "percent": event.percent}
        return replace(event, message=None, metadata={"progress": note})
    return event


def adapt_ending(needs: Needs, record: Record, last: Status) -> list[Event]:
    """The events that end this caller's stream, in place of the `last` one of `record`."""
    if last.state in WAITING:
        last = _adapt_question(needs, last)
    if needs.stream_copy == "status" and last.state is COMPLETED:
        return [replace(last, message=last.message or _answer_message(record.view()))]
    if needs.stream_copy == "artifact" and (last.state is COMPLETED or last.state in WAITING):
        turn = Record(record.head, record.log[last_turn(record.log) :])
        return [*_as_one_artifact(turn.view()), last]
    if needs.reason_as_chunk and last.state in UNSUCCESSFUL:
        return [_reason(last), last]
    return [last]


def adapt_task(needs: Needs, task: Task) -> Task:
    """The result of a send, as this caller should see it."""
    if needs is NOTHING or task.state in ACTIVE:
        return task
    if needs.data_once:
        task = replace(task, artifacts=list(map(_without_copies, task.artifacts)))
    if needs.data_as_text and not needs.send_copy:
        task = replace(task, artifacts=list(map(_with_data_as_text, task.artifacts)))
    if task.state in WAITING:
        task = replace(task, status=_adapt_question(needs, task.status))
        if needs.send_copy == "artifact":  # it would read them in place of the question
            task.artifacts = []
        elif needs.send_copy == "history" and task.status.message:
            task.history = [*task.history[:-1], task.status.message]
        return task
    if needs.reason_as_artifact:
        task = replace(task, history=[])
        if task.status.message:
            task.artifacts = [*task.artifacts, _reason(task.status)]
    place = needs.send_copy
    if needs is _STRANDS and not task.output:  # data alone: there is no text to double
        place = "status"
    if place == "artifact":
        return replace(task, artifacts=_as_one_artifact(task))
    if place is None:
        return task
    message = task.status.message or _answer_message(task)
    if message is None:
        return task
    if place == "status":
        return replace(task, status=replace(task.status, message=message))
    return replace(task, history=[*task.history, message])


def adapt_message(needs: Needs, message: Message) -> Message:
    """A question, or the answer of a skill that makes no task, as this caller should see it."""
    if needs.data_once:
        return _without_copies(message)
    if not (needs.stream_copy or needs.data_as_text):
        return message
    if needs is _STRANDS and message.text:  # the SDK's other users read the data as well
        return message
    return _with_data_as_text(message)


def _adapt_question(needs: Needs, status: Status) -> Status:
    if status.message:
        status = replace(status, message=adapt_message(needs, status.message))
    if needs.knows_only_input_required:
        status = replace(status, state=TaskState.INPUT_REQUIRED)
    return status


def _reason(status: Status) -> Artifact:
    """Why a task ended, for a caller who looks only at artifacts."""
    parts = status.message.parts if status.message else [Part(f"The task was {status.state}")]
    return Artifact(parts, "reason")


def _answer_text(task: Task) -> str:
    """All of a task's text and data, with each artifact and each value on lines of its own."""
    lines: list[str] = []
    for artifact in task.artifacts:
        shown = without_copied_data(artifact.parts)
        for is_text, parts in groupby(shown, lambda part: part.kind == "text"):
            if is_text:
                lines.append("".join(part.text or "" for part in parts))
            else:
                lines += [readable(part.data) for part in parts if part.kind == "data"]
    return "\n".join(filter(None, lines))


def _answer_message(task: Task) -> Message | None:
    text = _answer_text(task)
    if not text:
        return None
    return Message([Part(text)], "agent", f"{task.id}-answer", task.id, task.context_id)


def _as_one_artifact(task: Task) -> list[Artifact]:
    """The whole output under the first artifact's id, or nothing if there is none."""
    if not task.artifacts:
        return []
    parts = [part for part in task.output_parts() if part.kind != "text"]
    if text := _answer_text(task):
        parts.insert(0, Part(text))
    first = task.artifacts[0]
    return [replace(first, parts=parts or first.parts, append=False, last_chunk=True)]


def _with_data_as_text(content: C) -> C:
    shown = []
    for part, after in zip_longest(content.parts, content.parts[1:]):
        shown.append(part)
        if part.kind == "data" and not (is_for_programs(part) or (after and after.is_copy)):
            shown.append(Part(readable(part.data)))
    return replace(content, parts=shown)


def _without_copies(content: C) -> C:
    return replace(content, parts=[part for part in content.parts if not part.is_copy])
