"""Calling in OmniRoute's dialect."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode, urlsplit

from ... import errors
from ...dialects.base import Operation
from ...dialects.fields import present
from ...dialects.omniroute import calls
from ...errors import A2AError
from ...model import ACTIVE, UNSUCCESSFUL, WAITING, Artifact, JSONObject, Message, Part, Status, Task, TaskState, new_id
from ...service.requests import Send
from ...stores.base import Query
from .base import Item, TaskPage, Wire, WireRequest, mention

_LATER = "returnImmediately"  # OmniRoute has another route for that, not a parameter


class OmniRouteWire(Wire):
    """OmniRoute's private dialect."""

    name = "omniroute"
    methods = {operation: method for method, operation in calls.OmniRoute.methods.items()}
    _STATES = {name: state for state, name in calls.STATES.items() if state is not TaskState.REJECTED}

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
        meanings = {"Task .*not found": errors.TaskNotFound, "Invalid transition": errors.TaskNotCancelable}
        for start, kind in {**meanings, "Unknown skill": errors.InvalidParams}.items():
            if error and re.match(start, error.message):
                return kind(error.message)
        return error

    def failed_task(self, error: A2AError) -> Task | None:
        reason = error.message.removeprefix("Skill execution failed: ")
        return None if reason == error.message else Task(error.task_id or "", "", _status(TaskState.FAILED, reason))

    def task_params(self, task_id: str, history_length: int | None = None) -> JSONObject:
        return {"taskId": task_id}

    def send_params(self, send: Send) -> JSONObject:
        turn, message = send.turn, send.turn.messages[-1]
        if send.webhook or any(part.text is None for part in message.parts):
            raise self.lacks("push notifications" if send.webhook else "data or file parts")
        if not message.task_id:  # its replies name no context, so the caller must
            message.context_id = message.context_id or new_id()
        params = present(skill=send.skill, metadata=turn.metadata, taskId=message.task_id, contextId=message.context_id)
        return {**(turn.params or {}), "messages": calls.write_messages([message]), **params, _LATER: not send.wait}

    def list_params(self, query: Query, token: str | None, history_length: int | None, artifacts: bool) -> JSONObject:
        if query.context_id or query.updated_since:
            raise self.lacks("filter by context or time")
        state = query.states and calls.STATES[next(iter(query.states))]
        return present(state=state, limit=query.limit, offset=token)

    def read_page(self, result: Any) -> TaskPage:
        tasks, end = (
            [self.read_task({"task": task}) for task in result["tasks"]],
            result["offset"] + len(result["tasks"]),
        )
        return TaskPage(tasks, result["total"], str(end) if tasks and end < result["total"] else None)

    def read_items(self, result: Any) -> list[Item]:
        if "taskId" in result:
            return [Task(result["taskId"], "", Status(TaskState.SUBMITTED))]
        if "artifacts" in result:
            return [self.read_task({"task": {**result, **result["task"]}})]
        task, metadata = result["task"], dict(result.get("metadata") or {})
        if "chunk" in result:
            return [mention(task["id"], None), Artifact([Part(str(result["chunk"]["content"]))], "answer", append=True)]
        state = self._STATES[task["state"]]
        reason = metadata.pop("error", None) if state in UNSUCCESSFUL else None
        return [mention(task["id"], None), replace(_status(state, reason), metadata=metadata)]

    def read_task(self, result: Any) -> Task:
        body = result["task"]
        state, entries = self._STATES[body["state"]], list(body.get("artifacts") or ())
        note = (body.get("events") or [{}])[-1].get("message") if state not in ACTIVE else None
        if entries and (state in WAITING or entries[-1]["type"] == "error"):
            note = entries.pop()["content"]
        parts = [
            Part(data=json.loads(e["content"])) if e["type"] == "json" else Part(str(e["content"])) for e in entries
        ]
        history = calls.read_messages((body.get("input") or {}).get("messages"), "input.messages")
        artifacts = [Artifact(parts, "answer")] if parts else []
        return Task(body["id"], "", _status(state, note), artifacts, history, dict(body.get("metadata") or {}))


def _status(state: TaskState, text: object) -> Status:
    return Status(state, message=Message([Part(str(text))], "agent") if text else None)
