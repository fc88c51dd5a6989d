"""What the client asks of a dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import A2AError, UnsupportedOperation
from ...model import JSONObject, Message, Status, Task, TaskState, new_id
from ...model.events import Event
from ...model.requests import Send
from ...protocol.dialect import Operation
from ...stores.base import Query
from .refusals import read_error

Item = Task | Message | Event


@dataclass(frozen=True)
class TaskPage:
    """Some of the caller's tasks.

    Attributes:
        tasks: Those on this page.
        total: The number on all pages.
        next_page_token: The `page_token` for the next page, or None on the last.
    """

    tasks: list[Task]
    total: int
    next_page_token: str | None


class WireRequest(NamedTuple):
    """A call as HTTP carries it."""

    verb: str
    url: str
    body: JSONObject | None = None
    id: str | None = None  # which a JSON-RPC reply must repeat


class Wire(ABC):
    """One dialect at one URL.

    Readers may raise what a malformed value makes Python raise: the client reports a bad reply.
    """

    name: str
    headers: dict[str, str] = {}
    methods: dict[Operation, str]
    subscribes_with_snapshot = False

    def __init__(self, url: str, tenant: str | None) -> None:
        self.url = url
        self.tenant = tenant

    def request(self, operation: Operation, params: JSONObject) -> WireRequest:
        """The request for an operation."""
        if operation not in self.methods:
            raise self.lacks(operation)
        request_id = new_id()
        method = self.methods[operation]
        body = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        return WireRequest("POST", self.url, body, request_id)

    def result(self, reply: JSONObject) -> Any:
        """What a successful reply holds."""
        return reply.get("result")

    def error(self, reply: Any, status: int) -> A2AError | None:
        """The error that a reply or an event holds, if any."""
        return read_error(reply, status)

    def lacks(self, what: str) -> UnsupportedOperation:
        """The error for something that this dialect cannot do."""
        return UnsupportedOperation(f"The dialect {self.name} has no {what.replace('_', ' ')}")

    def task_params(self, task_id: str, history_length: int | None = None) -> JSONObject:
        """The params of a get, a cancel or a subscription."""
        if history_length is None:
            return {"id": task_id}
        return {"id": task_id, "historyLength": history_length}

    def list_params(
        self, query: Query, token: str | None, history_length: int | None, artifacts: bool
    ) -> JSONObject:
        """The params of a listing."""
        raise self.lacks("list")

    def read_page(self, result: Any) -> TaskPage:
        """The result of a listing."""
        raise self.lacks("list")

    def failed_task(self, error: A2AError) -> Task | None:
        """The task, if this is how the dialect reports that one failed."""
        return None

    @abstractmethod
    def send_params(self, send: Send) -> JSONObject:
        """The params of a send or a stream."""

    @abstractmethod
    def read_items(self, result: Any) -> list[Item]:
        """The result of a send, or one frame of a stream."""

    @abstractmethod
    def read_task(self, result: Any) -> Task:
        """The result of a get or a cancel."""


@dataclass(slots=True)
class Mention(Task):
    """A task that an update names, with nothing known of it but its ids."""


def mention(task_id: object, context_id: object) -> Mention:
    """A `Mention` from the ids in an update."""
    return Mention(str(task_id), str(context_id or ""), Status(TaskState.SUBMITTED))
