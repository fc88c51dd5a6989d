"""OmniRoute's JSON-RPC calls, and the messages and tasks in them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Any

from ..errors import (
    A2AError,
    InternalError,
    InvalidParams,
    MethodNotFound,
    TaskNotCancelable,
    TaskNotFound,
    UnknownSkill,
    invalid,
)
from ..jsonrpc import Call, failure
from ..model import WAITING, Artifact, JSONObject, Message, Part, Status, Task, TaskState
from ..model.events import Chunk, Event, Head, Turn
from ..model.requests import Send, failure_of
from ..model.snapshots import Record, first_turn
from ..model.values import without_copied_data
from ..protocol.dialect import Dialect, Frame, Operation
from ..protocol.fields import MAX_ITEMS, Shape, anything, identifier, present
from ..protocol.v03 import write_file
from ..protocol.v1 import V1
from ..support.clocks import write_time
from ..support.jsontext import dumps, dumps_exact
from ..tasks.feeds import Feed

STATES = {
    **{state: state.value for state in TaskState},
    TaskState.CANCELED: "cancelled",
    TaskState.REJECTED: "failed",
}
_NEVER = 253_402_300_799  # the end of the year 9999; JavaScript would read a null date as 1970
_FAILED = (TaskState.FAILED, TaskState.REJECTED)
_ROLES = {"assistant": "agent", "ROLE_AGENT": "agent", "ROLE_USER": "user"}
_TASK_IDS = {"task_id": identifier, "context_id": identifier}
_SEND = Shape(skill=str, metadata=dict, **_TASK_IDS)
_DIRECT = Shape(metadata=dict, **_TASK_IDS)
_MESSAGE = Shape(role=str, content=anything, parts=list, metadata=dict, **_TASK_IDS)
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
    # Official messages and parts have at least one of these.
    marks = [message.get("messageId"), message.get("message_id"), message.get("kind")]
    if type(message.get("parts")) is list:
        marks += [part.get("kind") for part in message["parts"] if type(part) is dict]
    return all(mark is None for mark in marks)


def has_own_messages(params: Any) -> bool:
    """Whether a send gives its input in a form that only this dialect has."""
    if type(params) is not dict:
        return False
    message = params.get("message")
    if type(message) is dict:
        return "content" in message and "parts" not in message and "messageId" not in message
    return type(message) is list or params.get("messages") is not None


class Messages(Dialect):
    """OmniRoute's params and results, under the method names of 0.3."""

    name = "omniroute"
    methods = {
        "message/send": "send",
        "message/stream": "stream",
        "tasks/get": "get",
        "tasks/cancel": "cancel",
    }
    numbers_frames = False
    cancels_on_leave = True

    def read_send(self, call: Call) -> Send:
        params: Any = call.params
        fields = _SEND.read(params, "")
        for key in ("messages", "message"):
            messages = read_messages(params.get(key), key)
            if messages:
                others = {name: params[name] for name in params if name not in (key, "metadata")}
                return _send(Turn(messages, others or None), fields, fields.get("skill") or None)
        raise invalid("messages", "must hold a message with some text")

    def read_task_query(self, params: Any) -> tuple[str, int | None]:
        fields = _TASK_QUERY.read(params, "")
        if not fields:
            raise invalid("taskId", "is required")
        return fields.get("task_id") or fields["id"], None

    def send_result(self, record: Record, send: Send) -> JSONObject:
        task = _successful(record)
        summary = _summary(record.head, task.state)
        # OmniRoute always sends an artifact, so its callers may count on one.
        artifacts = write_artifacts(task) or [{"type": "text", "content": ""}]
        return {"task": summary, "artifacts": artifacts, "metadata": task.metadata}

    def get_result(self, record: Record, history_length: int | None) -> JSONObject:
        return {"task": write_task(record)}

    def cancel_result(self, record: Record) -> JSONObject:
        return {"task": _summary(record.head, TaskState.CANCELED)}

    def opening_frame(self, call: Call, record: Record, history_length: int | None) -> Frame:
        return _notification(record.head, TaskState.WORKING)

    def event_frames(
        self, call: Call, feed: Feed, event: Event, seq: int, last: bool
    ) -> list[Frame]:
        head = feed.head
        frames = [
            _notification(head, TaskState.WORKING, chunk={"type": "text", "content": content})
            for content in chunks(event)
        ]
        if last and type(event) is Status:
            metadata = feed.record(seq).view().metadata
            if event.state is not TaskState.COMPLETED and event.state not in WAITING:
                metadata["error"] = event.text
            frames.append(_notification(head, event.state, metadata=metadata))
        return frames

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        if call.method == "tasks/cancel" and isinstance(error, TaskNotFound):
            error = InternalError(f"Task {error.task_id} not found", task_id=error.task_id)
        elif isinstance(error, TaskNotCancelable) and error.state:
            state = STATES[TaskState(error.state)]
            error = InternalError(f"Invalid transition: {state} → cancelled", task_id=error.task_id)
        elif isinstance(error, TaskNotFound | UnknownSkill):
            error = MethodNotFound(error.message, field=error.field, task_id=error.task_id)
        status = 200 if isinstance(error, InvalidParams) else error.status
        return status, failure(call.id, error)


class Aliased(Messages):
    """OmniRoute's params under the method names of 1.0. A send's result is in the form of 1.0."""

    methods = {"SendMessage": "send", "SendStreamingMessage": "stream"}

    def send_result(self, record: Record, send: Send) -> JSONObject:
        task = _successful(record)
        text = "\n".join(artifact["content"] for artifact in write_artifacts(task))
        answer = {"role": "ROLE_AGENT", "parts": [{"text": text, "mediaType": "text/plain"}]}
        body = {
            "id": task.id,
            "contextId": task.context_id,
            "status": {"state": V1.states[task.state], "message": answer},
            "artifacts": [answer],
            **present(metadata=task.metadata),
        }
        return {"task": body}


class Direct(Messages):
    """A call whose method is a skill."""

    def read_send(self, call: Call) -> Send:
        params: Any = {} if call.params is None else call.params
        fields = _DIRECT.read(params, "")
        messages = read_messages(params.get("messages"), "messages")
        turn = Turn(messages or [Message([Part(data=params)])], params or None)
        send = _send(turn, fields, call.method)
        send.has_content = bool(messages)
        return send

    def send_result(self, record: Record, send: Send) -> JSONObject:
        task = _successful(record)
        result = write_output(task) | {"contextId": task.context_id}
        if task.state is not TaskState.COMPLETED:
            result |= {"taskId": task.id, "status": STATES[task.state]}
        return result


def read_messages(value: Any, where: str) -> list[Message]:
    """The messages that have text, in any of the forms that OmniRoute takes."""
    messages = []
    part_count = 0
    for path, item in _items_by_path(value, where).items():
        fields = _MESSAGE.read(item, path)
        parts = _pop_parts(fields, path)
        part_count += len(parts)
        if part_count > MAX_ITEMS:
            raise invalid(where, f"must have at most {MAX_ITEMS} parts in all")
        texts = [_part_text(part, path) for part in parts]
        text = "\n".join(filter(str.strip, texts))
        role = fields.pop("role", "").strip() or "user"
        if text:
            messages.append(Message([Part(text)], _ROLES.get(role, role), **fields))
    return messages


def write_messages(messages: Iterable[Message]) -> list[JSONObject]:
    """Each message as a role and a text."""
    written = []
    for message in messages:
        role = "assistant" if message.role == "agent" else message.role
        written.append({"role": role, "content": "\n".join(map(_content, message.parts))})
    return written


def write_artifacts(task: Task) -> list[JSONObject]:
    """An artifact for each part of the output, and then the task's question or error."""
    parts = [part for part in task.output_parts() if not part.is_copy]  # all content is text here
    if task.state in WAITING and task.status.message:
        parts += task.status.message.parts
    artifacts = []
    for part in parts:
        kind = "json" if part.text is None else "text"
        artifacts.append({"type": kind, "content": _content(part)})
    if task.state in _FAILED:
        artifacts.append({"type": "error", "content": task.status.text})
    return artifacts


def write_task(record: Record) -> JSONObject:
    """A whole task. Its metadata is the request's, not the skill's."""
    head = record.head
    task = record.view()
    metadata = first_turn(record.log).metadata
    request = {"skill": head.skill, "messages": write_messages(task.history)}
    owner = head.owner and hashlib.sha256(dumps_exact(head.owner).encode()).hexdigest()[:32]
    return {
        **_summary(head, task.state),
        "skill": head.skill,
        "input": request | present(metadata=metadata),
        "artifacts": write_artifacts(task),
        "events": _state_changes(record),
        "metadata": metadata or {},
        "createdAt": write_time(head.created),
        "updatedAt": write_time(task.status.timestamp or head.created),
        "expiresAt": write_time(min(record.kept_until or head.deadline, _NEVER)),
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
    """The texts that an event adds to a stream. Frames have no other place for a question."""
    if type(event) is Chunk:
        return [event.text]
    if type(event) is Artifact:
        return [_content(part) for part in without_copied_data(event.parts)]
    if type(event) is Status and event.state in WAITING and event.message:
        return [_content(part) for part in event.message.parts]
    return []


def _state_changes(record: Record) -> list[JSONObject]:
    created = record.head.created
    changes = [{"timestamp": write_time(created), "state": "submitted"}]
    for event in record.log:
        if type(event) is Status and STATES[event.state] != changes[-1]["state"]:
            timestamp = write_time(event.timestamp or created)
            changes.append(
                present(timestamp=timestamp, state=STATES[event.state], message=event.text)
            )
    return changes


def _items_by_path(value: Any, where: str) -> dict[str, Any]:
    if value is None:
        return {}
    if type(value) is dict:
        return {where: value}
    if type(value) is not list:
        raise invalid(where, "must be a message such as {role, content}, or a list of them")
    if len(value) > MAX_ITEMS:
        raise invalid(where, f"must have at most {MAX_ITEMS} items")
    return {f"{where}[{index}]": item for index, item in enumerate(value)}


def _pop_parts(fields: JSONObject, where: str) -> list[Any]:
    """Take a message's `content` and `parts` out of its fields, as one list."""
    if "parts" in fields:
        fields.setdefault("content", [])
    content = fields.pop("content", None)
    if type(content) is str:
        content = [content]
    if type(content) is not list:
        raise invalid(f"{where}.content", "must be a string, unless the message has parts")
    return [*content, *fields.pop("parts", ())]


def _send(turn: Turn, fields: JSONObject, skill: str | None) -> Send:
    message = turn.messages[-1]
    message.task_id = message.task_id or fields.get("task_id")
    message.context_id = message.context_id or fields.get("context_id")
    turn.metadata = fields.get("metadata")
    return Send(turn, skill)


def _part_text(part: Any, where: str) -> str:
    text = part
    if type(part) is dict:
        text = part.get("content") or part.get("text", part.get("content"))
    if type(text) is not str:
        problem = "can hold only text in this dialect; send files and data in A2A 1.0 or 0.3"
        raise invalid(f"{where}.parts", problem)
    return text


def _value(part: Part) -> Any:
    return part.data if part.kind == "data" else write_file(part)


def _content(part: Part) -> str:
    return dumps(_value(part)) if part.text is None else part.text


def _summary(head: Head, state: TaskState) -> JSONObject:
    # OmniRoute has no `contextId` here. A caller needs it to continue the conversation.
    return {"id": head.id, "contextId": head.context_id, "state": STATES[state]}


def _notification(head: Head, state: TaskState, **params: Any) -> Frame:
    params = {"task": _summary(head, state), **params}
    return Frame(dumps({"jsonrpc": "2.0", "method": "message/stream", "params": params}))


def _successful(record: Record) -> Task:
    task = record.view()
    if task.state in _FAILED:
        raise failure_of(task.status, None if record.taskless else task.id)
    return task
