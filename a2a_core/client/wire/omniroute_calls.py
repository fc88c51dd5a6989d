"""Calling in OmniRoute's dialect."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode, urlsplit

from ... import errors
from ...errors import A2AError
from ...model import (
    ACTIVE,
    UNSUCCESSFUL,
    WAITING,
    Artifact,
    JSONObject,
    Message,
    Part,
    Status,
    Task,
    TaskState,
    new_id,
)
from ...model.requests import Send
from ...omniroute import methods
from ...protocol.dialect import Operation
from ...protocol.fields import present
from ...stores.base import Query
from .calls import Item, TaskPage, Wire, WireRequest, mention

_LATER = "returnImmediately"  # OmniRoute has another route for that, not a parameter
_STATES = {name: state for state, name in methods.STATES.items() if state is not TaskState.REJECTED}
# Its errors share a few codes, so only the start of the text tells them apart.
_ERRORS = {
    "Task .*not found": errors.TaskNotFound,
    "Invalid transition": errors.TaskNotCancelable,
    "Unknown skill": errors.InvalidParams,
}


class OmniRouteWire(Wire):
    """OmniRoute's private dialect.

    It returns less than the others: there is one artifact, a file arrives as data, streamed data
    arrives as JSON text, and only a send gives a `context_id`.
    """

    name = "omniroute"
    methods = {operation: method for method, operation in methods.Messages.methods.items()}

    def request(self, operation: Operation, params: JSONObject) -> WireRequest:
        url = urlsplit(self.url)
        path = url.path.rstrip("/")
        if operation == "list":
            prefix, _, last = path.rpartition("/")
            query = "&".join(filter(None, (url.query, urlencode(params))))
            url = url._replace(path=f"{prefix}/api/{last or 'a2a'}/tasks", query=query)
            return WireRequest("GET", url.geturl())
        later = params.pop(_LATER, False)
        request = super().request(operation, params)
        if not (later and request.body):
            return request
        if "skill" not in params:
            raise self.lacks("send without waiting, unless it names a skill")
        body = request.body | {"method": params["skill"]}
        return request._replace(url=url._replace(path=f"{path}/tasks").geturl(), body=body)

    def result(self, reply: JSONObject) -> Any:
        return reply.get("result") or reply.get("params") or reply

    def error(self, reply: Any, status: int) -> A2AError | None:
        error = super().error(reply, status)
        for start, kind in _ERRORS.items():
            if error and re.match(start, error.message):
                return kind(error.message)
        return error

    def failed_task(self, error: A2AError) -> Task | None:
        reason = error.message.removeprefix("Skill execution failed: ")
        if reason == error.message:
            return None
        return Task(error.task_id or "", "", _status(TaskState.FAILED, reason))

    def task_params(self, task_id: str, history_length: int | None = None) -> JSONObject:
        return {"taskId": task_id}

    def send_params(self, send: Send) -> JSONObject:
        turn = send.turn
        message = turn.messages[-1]
        if send.webhook:
            raise self.lacks("push notifications")
        if any(part.text is None for part in message.parts):
            raise self.lacks("data or file parts")
        if not message.task_id:  # its replies name no context, so the caller must
            message.context_id = message.context_id or new_id()
        params = present(
            skill=send.skill,
            metadata=turn.metadata,
            taskId=message.task_id,
            contextId=message.context_id,
        )
        return {
            **(turn.params or {}),
            "messages": methods.write_messages([message]),
            **params,
            _LATER: not send.wait,
        }

    def list_params(
        self, query: Query, token: str | None, history_length: int | None, artifacts: bool
    ) -> JSONObject:
        if query.context_id or query.updated_since:
            raise self.lacks("filter by context or time")
        state = query.states and methods.STATES[next(iter(query.states))]
        return present(state=state, limit=query.limit, offset=token)

    def read_page(self, result: Any) -> TaskPage:
        tasks = [self.read_task({"task": task}) for task in result["tasks"]]
        end = result["offset"] + len(tasks)
        token = None
        if tasks and end < result["total"]:
            token = str(end)
        return TaskPage(tasks, result["total"], token)

    def read_items(self, result: Any) -> list[Item]:
        if "taskId" in result:
            return [Task(result["taskId"], "", Status(TaskState.SUBMITTED))]
        if "artifacts" in result:
            return [self.read_task({"task": {**result, **result["task"]}})]
        task = mention(result["task"]["id"], None)
        if "chunk" in result:
            text = str(result["chunk"]["content"])
            return [task, Artifact([Part(text)], "answer", append=True)]
        state = _STATES[result["task"]["state"]]
        metadata = dict(result.get("metadata") or {})
        reason = None
        if state in UNSUCCESSFUL:
            reason = metadata.pop("error", None)
        return [task, replace(_status(state, reason), metadata=metadata)]

    def read_task(self, result: Any) -> Task:
        body = result["task"]
        state = _STATES[body["state"]]
        entries = list(body.get("artifacts") or ())
        note = None
        if entries and (state in WAITING or entries[-1]["type"] == "error"):
            note = entries.pop()["content"]
        elif state not in ACTIVE and body.get("events"):
            note = body["events"][-1].get("message")
        task = Task(body["id"], "", _status(state, note))
        if task.status.message:  # `ctx.call` knows a question again by its id
            task.status.message.message_id = f"{task.id}.{len(body.get('events') or ())}"
        if entries:
            task.artifacts = [Artifact([_read_part(entry) for entry in entries], "answer")]
        messages = (body.get("input") or {}).get("messages")
        task.history = methods.read_messages(messages, "input.messages")
        task.metadata = dict(body.get("metadata") or {})
        return task


def _read_part(entry: JSONObject) -> Part:
    if entry["type"] == "json":
        return Part(data=json.loads(entry["content"]))
    return Part(str(entry["content"]))


def _status(state: TaskState, text: object) -> Status:
    if not text:
        return Status(state)
    return Status(state, message=Message([Part(str(text))], "agent"))
