"""Reading other servers' tasks, messages and updates.

One reader takes the forms of both official versions, since servers mix them. It forgives what
leaves no doubt about the answer, and refuses the rest.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import InvalidParams, brief, invalid
from ...model import ACTIVE, UNKNOWN, Artifact, JSONObject, Message, Part, Status, Task, TaskState
from ...model.values import marks_thought
from ...protocol.fields import Shape, anything, camel, each, read_time, strings
from ...protocol.v03 import V03
from ...protocol.v1 import STATE_NUMBERS, V1
from .calls import Item, mention

_V03 = V03()
_V1 = V1()
_STATES = {state.name: state for state in TaskState} | {"CANCELLED": TaskState.CANCELED}
_ROLES = {"USER": "user", "1": "user", "AGENT": "agent", "2": "agent", "ASSISTANT": "agent"}
_WITHOUT_CONTENT = frozenset({"metadata", "mediaType", "filename"})
_PROGRESS_MARKS = ("progress", "percent")
_LABELS = frozenset({"kind", "type"})
_WRAPPERS = {
    "task": "task",
    "message": "message",
    "statusUpdate": "status-update",
    "status_update": "status-update",
    "artifactUpdate": "artifact-update",
    "artifact_update": "artifact-update",
}


def read_items(result: Any) -> list[Item]:
    """The result of a send, or one frame of a stream. Nothing, if it is of no known kind."""
    kind, body = _unwrap(result)
    if kind == "task":
        return [read_task(body)]
    if kind == "message":
        message = _read_message(body, "message")
        if not message.parts:
            raise invalid("message.parts", "is required")
        return [message]
    if kind == "status-update":
        fields = _STATUS_UPDATE.read(body, "statusUpdate")
        event = replace(fields["status"], metadata=fields.get("metadata"))
        _mark_progress(event)
    elif kind == "artifact-update":
        fields = _ARTIFACT_UPDATE.read(body, "artifactUpdate")
        event = fields["artifact"]
        event.last_chunk = fields.get("last_chunk", False)
        # Without an id it cannot say what it replaces, so it adds to the output.
        event.append = fields.get("append", False) or not event.artifact_id
        event.artifact_id = event.artifact_id or _artifact_id(0)
    else:
        return []
    return [mention(fields["task_id"], fields.get("context_id")), event]


def read_task(result: Any) -> Task:
    """A task, bare or in the wrapper of 1.0."""
    fields = _TASK.read(_unwrap(result)[1], "task")
    fields.setdefault("context_id", "")
    task = Task(**fields)
    for index, artifact in enumerate(task.artifacts):
        artifact.artifact_id = artifact.artifact_id or _artifact_id(index)
    if _is_langgraph_receipt(task):
        task.status.message = _last_reply(task.history)
    return task


def _is_langgraph_receipt(task: Task) -> bool:
    """LangGraph's server stores no artifact, and ends a task with a stock phrase or with none."""
    has_its_id = task.id.startswith(f"{task.context_id}:")
    is_silent = not task.artifacts and task.status.text in ("", "Task completed successfully")
    return has_its_id and is_silent and task.state is TaskState.COMPLETED


def _last_reply(history: list[Message]) -> Message | None:
    """What LangGraph gives a send. Before it come the model's asides and its tools' results."""
    for message in reversed(history):
        if message.role != "agent":
            break
        if not (isinstance(message.data, dict) and "tool_results" in message.data):
            return message
    return None


def _unwrap(result: JSONObject) -> tuple[str | None, JSONObject]:
    """The kind of a result, and its body."""
    if result.get("kind"):
        return result["kind"], result
    if "artifact" in result:
        return "artifact-update", result
    if "status" in result and "id" in result:
        return "task", result
    if "status" in result:
        return "status-update", result
    if "parts" in result or "role" in result:
        return "message", result
    for key, kind in _WRAPPERS.items():
        if result.get(key) is not None:
            return kind, result[key]
    return None, result


def _mark_progress(status: Status) -> None:
    """Give a running task's message the marks of progress that came beside it."""
    if status.message and status.metadata and (status.state in ACTIVE or status.state is UNKNOWN):
        marks = {key: status.metadata[key] for key in _PROGRESS_MARKS if key in status.metadata}
        if marks:
            status.message.metadata = marks | (status.message.metadata or {})


def _read_content(shape: Shape, value: Any, where: str) -> dict[str, Any]:
    """The fields of a message or an artifact. If it is marked as reasoning, so is each part."""
    fields = _read_with_parts(shape, value, where)
    if "metadata" in fields and marks_thought(fields["metadata"]):
        for part in fields["parts"]:
            part.metadata = (part.metadata or {}) | {"thought": True}
    return fields


def _read_with_parts(shape: Shape, value: Any, where: str) -> dict[str, Any]:
    """The fields, with `parts`. Content that is not in `parts` is never dropped."""
    fields = shape.read(value, where)
    if fields.get("parts"):
        return fields
    content = value.get("content") or value.get("text")
    if type(content) is str:
        return fields | {"parts": [Part(content)]}
    if content:  # 0.3 has this name for the parts over HTTP+JSON
        return fields | {"parts": each(_read_part)(content, f"{where}.content")}
    if "parts" not in fields:
        known = _LABELS.union(fields, map(camel, fields))
        for key, item in value.items():
            if key not in known and item and isinstance(item, str | list | dict):
                raise invalid(where, f"has {brief(key)} in place of parts")
    return fields | {"parts": []}


def _artifact_id(index: int) -> str:
    return f"artifact-{index}"


def _read_part(value: Any, where: str) -> Part:
    if type(value) is not dict:
        raise invalid(where, "must be an object")
    if value.keys() <= _WITHOUT_CONTENT:  # some writers leave out an empty text
        return _V1.read_part(value | {"text": ""}, where)
    is_tagged_object = value.get("kind") == "data" and type(value.get("data")) is dict
    if is_tagged_object or value.get("file") is not None:
        return _V03.read_part(value, where)
    return _V1.read_part(value, where)


def _read_state(value: Any, where: str) -> TaskState:
    if type(value) is int:
        return STATE_NUMBERS.get(value, UNKNOWN)
    if type(value) is not str:
        raise invalid(where, f"must be a task state, not {brief(value)}")
    name = value.upper().removeprefix("TASK_STATE_").replace("-", "_")
    return _STATES.get(name, UNKNOWN)


def _read_time(value: Any, where: str) -> float | None:
    try:
        return read_time(value, where)
    except InvalidParams:
        return None  # no answer depends on it


def _read_message(value: Any, where: str, default_role: str = "agent") -> Message:
    fields = _read_content(_MESSAGE, value, where)
    role = str(fields.pop("role", "")).upper().removeprefix("ROLE_")
    given = {name: item for name, item in fields.items() if item != ""}
    return Message(role=_ROLES.get(role, default_role), **given)


def _read_artifact(value: Any, where: str) -> Artifact:
    return Artifact(**_read_content(_ARTIFACT, value, where))


def _read_status(value: Any, where: str) -> Status:
    fields = _STATUS.read(value, where)
    fields.setdefault("state", UNKNOWN)  # protobuf's JSON leaves out an unspecified one
    return Status(**fields)


_CONTENT: dict[str, Any] = {"parts": each(_read_part), "metadata": dict, "extensions": strings}
_MESSAGE = Shape(
    message_id=str,
    role=anything,
    task_id=str,
    context_id=str,
    reference_task_ids=strings,
    **_CONTENT,
)
_ARTIFACT = Shape(artifact_id=str, name=str, description=str, **_CONTENT)
_STATUS = Shape(state=_read_state, message=_read_message, timestamp=_read_time)
_TASK = Shape(
    "id",
    "status",
    id=str,
    context_id=str,
    status=_read_status,
    artifacts=each(_read_artifact),
    # A message of unknown origin may be the caller's own, and must not pass for the answer.
    history=each(partial(_read_message, default_role="user")),
    metadata=dict,
)
_STATUS_UPDATE = Shape(
    "task_id", "status", task_id=str, context_id=str, status=_read_status, metadata=dict
)
_ARTIFACT_UPDATE = Shape(
    "task_id",
    "artifact",
    task_id=str,
    context_id=str,
    artifact=_read_artifact,
    append=bool,
    last_chunk=bool,
)
