"""What the client asks of a dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from ... import errors
from ...errors import A2AError, UnsupportedOperation
from ...events import Event
from ...model import JSONObject, Message, Status, Task, TaskState
from ...service import Send
from ...stores.base import Query
from ..base import Operation

Item = Task | Message | Event


@dataclass(frozen=True)
class TaskPage:
    tasks: list[Task]
    total: int
    next_page_token: str | None


class Wire(ABC):
    """Readers may raise what a malformed value makes Python raise; the client reports it as a bad reply."""

    name: str
    headers: dict[str, str] = {}
    methods: dict[Operation, str]

    def __init__(self, url: str) -> None:
        self.url = url

    def request(self, operation: Operation, params: JSONObject) -> tuple[str, str, JSONObject | None]:
        """The verb, URL and body."""
        if operation not in self.methods:
            raise self.lacks(operation)
        return "POST", self.url, {"jsonrpc": "2.0", "id": 1, "method": self.methods[operation], "params": params}

    def result(self, reply: JSONObject) -> Any:
        return reply.get("result")

    def error(self, reply: Any, status: int) -> A2AError | None:
        """The error that a reply or an event holds, if any."""
        body = reply.get("error") if isinstance(reply, dict) else None
        if body is None:
            return None
        body = body if isinstance(body, dict) else {"message": body}
        details = body.get("data") or body.get("details")
        info = details[0] if isinstance(details, list) and details and isinstance(details[0], dict) else {}
        message = str(body.get("message"))
        kinds = [kind for kind in A2AError.__subclasses__() if kind.__module__ == errors.__name__]
        known = [kind for kind in kinds if kind.code == body.get("code") or kind.reason == info.get("reason")]
        if status in (401, 403, 413) or not known:
            error = errors.from_status(status, message)
            error.code = body["code"] if isinstance(body.get("code"), int) and body["code"] < 0 else error.code
            return error
        return known[0](message, task_id=(info.get("metadata") or {}).get("taskId"))

    def lacks(self, what: str) -> UnsupportedOperation:
        return UnsupportedOperation(f"The dialect {self.name} has no {what.replace('_', ' ')}")

    def task_params(self, task_id: str, history_length: int | None = None) -> JSONObject:
        return {"id": task_id, **({} if history_length is None else {"historyLength": history_length})}

    def list_params(self, query: Query, token: str | None, history_length: int | None, artifacts: bool) -> JSONObject:
        raise self.lacks("list")

    def read_page(self, result: Any) -> TaskPage:
        raise self.lacks("list")

    def failed_task(self, error: A2AError) -> Task | None:
        """The task, if this is how the dialect reports that one failed."""
        return None

    @abstractmethod
    def send_params(self, send: Send) -> JSONObject: ...

    @abstractmethod
    def read_items(self, result: Any) -> list[Item]:
        """The result of a send, or one frame of a stream."""

    @abstractmethod
    def read_task(self, result: Any) -> Task: ...


@dataclass(slots=True)
class Mention(Task):
    """A task that an update names, with nothing known of it but its ids."""


def mention(task_id: object, context_id: object) -> Mention:
    return Mention(str(task_id), str(context_id or ""), Status(TaskState.SUBMITTED))
