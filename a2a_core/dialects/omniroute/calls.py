"""OmniRoute's private dialect, which it also calls v0.3."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Any

from ...errors import (
    A2AError,
    InternalError,
    InvalidParams,
    MethodNotFound,
    TaskNotCancelable,
    TaskNotFound,
    UnknownSkill,
    invalid,
)
from ...jsonrpc import Call, failure
from ...model import WAITING, Artifact, JSONObject, Message, Part, Status, Task, TaskState
from ...model.events import Chunk, Event, Turn
from ...model.snapshots import Record
from ...service.requests import Send, failure_of
from ...support.jsontext import JSONText, dumps, dumps_exact
from ...tasks.feeds import Feed
from ..base import Dialect, Frame, Operation
from ..fields import MAX_ITEMS, Shape, anything, each, identifier, present, write_time
from ..v03 import write_file
from ..v1 import V1

STATES = {**{state: state.value for state in TaskState}, TaskState.CANCELED: "cancelled", TaskState.REJECTED: "failed"}
_FAILED = (TaskState.FAILED, TaskState.REJECTED)
_ROLES = {"assistant": "agent", "ROLE_AGENT": "agent", "ROLE_USER": "user"}
_PLACE = {"task_id": identifier, "context_id": identifier}
_SEND = Shape(skill=str, metadata=dict, **_PLACE)
_DIRECT = Shape(metadata=dict, **_PLACE)
_MESSAGE = Shape(role=str, content=anything, parts=list, metadata=dict, **_PLACE)
_TASK_QUERY = Shape(task_id=identifier, id=identifier)


def owns(operation: Operation, params: Any) -> bool:
    """Whether a request for a method that official 0.3 also has is in this dialect."""
    if type(params) is not dict:
        return False
    if operation in ("get", "cancel"):
        return params.get("taskId") is not None or params.get("task_id") is not None
    message = params.get("message")
    if params.get("messages") is not None or type(message) is list:
        return True
    if type(message) is not dict:
        return False
    parts = message.get("parts")
    marks = [message.get("messageId"), message.get("message_id"), message.get("kind")]
    marks += [part.get("kind") for part in parts if type(part) is dict] if type(parts) is list else []
    return all(mark is None for mark in marks)


def has_own_messages(params: Any) -> bool:
    """Whether a send gives its input in a form that only this dialect has."""
    if type(params) is not dict:
        return False
    message = params.get("message")
    if type(message) is dict:
        return "content" in message and "parts" not in message and "messageId" not in message
    return type(message) is list or params.get("messages") is not None


class OmniRoute(Dialect):
    name = "omniroute"
    methods = {"message/send": "send", "message/stream": "stream", "tasks/get": "get", "tasks/cancel": "cancel"}
    numbers_frames = False
    cancels_on_leave = True

    def read_send(self, call: Call) -> Send:
        params: Any = call.params
        fields = _SEND.read(params, "")
        for key in ("messages", "message"):
            if messages := read_messages(params.get(key), key):
                others = {name: value for name, value in params.items() if name not in (key, "metadata")}
                return _send(Turn(messages, others or None), fields, fields.get("skill") or None)
        raise invalid("messages", "must hold a message with some text")

    def read_task_query(self, params: Any) -> tuple[str, int | None]:
        fields = _TASK_QUERY.read(params, "")
        if not fields:
            raise invalid("taskId", "is required")
        return fields.get("task_id") or fields["id"], None

    def sent(self, record: Record, send: Send, bare: bool) -> JSONText:
        task = _successful(record, bare)
        brief = _brief(task.id, task.state)
        return dumps({"task": brief, "artifacts": write_artifacts(task), "metadata": task.metadata})

    def got(self, record: Record, history_length: int | None) -> JSONText:
        return dumps({"task": write_task(record)})

    def canceled(self, record: Record) -> JSONText:
        return dumps({"task": _brief(record.head.id, TaskState.CANCELED)})

    def opening_frame(self, call: Call, record: Record, history_length: int | None, bare: bool) -> Frame:
        return _notification(record.head.id, TaskState.WORKING)

    def event_frames(self, call: Call, feed: Feed, event: Event, seq: int, last: bool, bare: bool) -> list[Frame]:
        task_id = feed.head.id
        frames = [
            _notification(task_id, TaskState.WORKING, chunk={"type": "text", "content": content})
            for content in chunks(event)
        ]
        if last and type(event) is Status:
            metadata = feed.record(seq).task().metadata
            if event.state is not TaskState.COMPLETED and event.state not in WAITING:
                metadata["error"] = event.text
            frames.append(_notification(task_id, event.state, metadata=metadata))
        return frames

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        if call.method == "tasks/cancel" and isinstance(error, TaskNotFound):
            error = InternalError(f"Task {error.task_id} not found", task_id=error.task_id)
        elif isinstance(error, TaskNotCancelable) and error.state:
            state = STATES[TaskState(error.state)]
            error = InternalError(f"Invalid transition: {state} → cancelled", task_id=error.task_id)
        elif isinstance(error, TaskNotFound | UnknownSkill):
            error = MethodNotFound(error.message, field=error.field, task_id=error.task_id)
        return 200 if isinstance(error, InvalidParams) else error.status, failure(call.id, error)


class Aliased(OmniRoute):
    """OmniRoute's params under the method names of 1.0. A send gets a task in the form of 1.0."""

    methods = {"SendMessage": "send", "SendStreamingMessage": "stream"}

    def sent(self, record: Record, send: Send, bare: bool) -> JSONText:
        task = _successful(record, bare)
        text = "\n".join(artifact["content"] for artifact in write_artifacts(task))
        answer = {"role": "ROLE_AGENT", "parts": [{"text": text, "mediaType": "text/plain"}]}
        body = {
            "id": task.id,
            "contextId": task.context_id,
            "status": {"state": V1.states[task.state], "message": answer},
            "artifacts": [answer],
            **present(metadata=task.metadata),
        }
        return dumps({"task": body})


class Direct(OmniRoute):
    """A call whose method is a skill."""

    def read_send(self, call: Call) -> Send:
        params: Any = {} if call.params is None else call.params
        fields = _DIRECT.read(params, "")
        messages = read_messages(params.get("messages"), "messages")
        send = _send(Turn(messages or [Message([Part(data=params)])], params or None), fields, call.method)
        send.has_content = bool(messages)
        return send

    def sent(self, record: Record, send: Send, bare: bool) -> JSONText:
        task = _successful(record, bare)
        unfinished = task.state is not TaskState.COMPLETED
        return dumps(write_output(task) | ({"taskId": task.id, "status": STATES[task.state]} if unfinished else {}))


def read_messages(value: Any, where: str) -> list[Message]:
    """The messages that have text, in any of the forms that OmniRoute takes."""
    if value is None:
        return []
    if type(value) not in (list, dict):
        raise invalid(where, "must be a message such as {role, content}, or a list of them")
    items = each(lambda *item: item, most=MAX_ITEMS)(value, where) if type(value) is list else [(value, where)]
    messages, total = [], 0
    for item, path in items:
        fields = _MESSAGE.read(item, path)
        content = fields.pop("content", [] if "parts" in fields else None)
        if type(content) not in (str, list):
            raise invalid(f"{path}.content", "must be a string, unless the message has parts")
        pieces = [*([content] if type(content) is str else content), *fields.pop("parts", ())]
        if (total := total + len(pieces)) > MAX_ITEMS:
            raise invalid(where, f"must have at most {MAX_ITEMS} parts in all")
        texts = [text for piece in pieces if (text := _part_text(piece, path)).strip()]
        role = fields.pop("role", "").strip() or "user"
        if texts:
            messages.append(Message([Part("\n".join(texts))], _ROLES.get(role, role), **fields))
    return messages


def write_messages(messages: Iterable[Message]) -> list[JSONObject]:
    return [
        {"role": "assistant" if m.role == "agent" else m.role, "content": "\n".join(map(_content, m.parts))}
        for m in messages
    ]


def write_artifacts(task: Task) -> list[JSONObject]:
    parts = task.output_parts()
    parts += task.status.message.parts if task.status.message and task.state in WAITING else ()
    artifacts = [{"type": "json" if part.text is None else "text", "content": _content(part)} for part in parts]
    return artifacts + ([{"type": "error", "content": task.status.text}] if task.state in _FAILED else [])


def write_task(record: Record) -> JSONObject:
    head, task = record.head, record.task()
    request = next(event for event in record.log if type(event) is Turn).metadata
    events = [{"timestamp": write_time(head.created), "state": "submitted"}]
    for event in record.log:
        if type(event) is Status and STATES[event.state] != events[-1]["state"]:
            entry = {"timestamp": write_time(event.timestamp or head.created), "state": STATES[event.state]}
            events.append(entry | present(message=event.text))
    owner = head.owner and hashlib.sha256(dumps_exact(head.owner).encode()).hexdigest()[:32]
    return {
        "id": head.id,
        "skill": head.skill,
        "state": STATES[task.state],
        "input": {"skill": head.skill, "messages": write_messages(task.history), **present(metadata=request)},
        "artifacts": write_artifacts(task),
        "events": events,
        "metadata": request or {},
        "createdAt": write_time(head.created),
        "updatedAt": write_time(task.status.timestamp or head.created),
        "expiresAt": write_time(head.deadline),
        **present(owner=owner),
    }


def write_output(task: Task) -> JSONObject:
    """The result of a direct call."""
    parts = task.output_parts()
    values = [_value(part) for part in parts if part.text is None]
    question = task.status.text if task.state in WAITING else ""
    output: JSONObject = {"completion": "\n".join(filter(None, (task.output, question)))}
    if values:
        output["data"] = values[0] if len(values) == 1 else values
    return output | present(metadata=task.metadata)


def chunks(event: Event) -> list[str]:
    """The text that an event adds to a stream. A question counts, since frames have no other place for it."""
    if type(event) is Chunk:
        return [event.text]
    if type(event) is Status and event.state in WAITING and event.message:
        return [_content(part) for part in event.message.parts]
    return [_content(part) for part in event.parts] if type(event) is Artifact else []


def _send(turn: Turn, fields: JSONObject, skill: str | None) -> Send:
    message = turn.messages[-1]
    message.task_id = message.task_id or fields.get("task_id")
    message.context_id = message.context_id or fields.get("context_id")
    turn.metadata = fields.get("metadata")
    return Send(turn, skill)


def _part_text(part: Any, where: str) -> str:
    text = part.get("content") or part.get("text", part.get("content")) if type(part) is dict else part
    if type(text) is not str:
        raise invalid(f"{where}.parts", "can hold only text in this dialect; send files and data in A2A 1.0 or 0.3")
    return text


def _value(part: Part) -> Any:
    return part.data if part.kind == "data" else write_file(part)


def _content(part: Part) -> str:
    return dumps(_value(part)) if part.text is None else part.text


def _brief(task_id: str, state: TaskState) -> JSONObject:
    return {"id": task_id, "state": STATES[state]}


def _notification(task_id: str, state: TaskState, **params: Any) -> Frame:
    params = {"task": _brief(task_id, state), **params}
    return dumps({"jsonrpc": "2.0", "method": "message/stream", "params": params}), None


def _successful(record: Record, bare: bool) -> Task:
    task = record.task()
    if task.state in _FAILED:
        raise failure_of(task.status, None if bare else task.id)
    return task
