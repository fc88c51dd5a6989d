"""What the endpoint asks of a dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from .. import jsonrpc
from ..errors import A2AError, HTTPError, Unavailable
from ..jsonrpc import Call
from ..model.events import Event, Turn
from ..model.snapshots import Record
from ..service.requests import Send
from ..support.jsontext import JSONText
from ..tasks.feeds import Feed

Operation = Literal[
    "send",
    "stream",
    "get",
    "cancel",
    "subscribe",
    "list",
    "set_webhook",
    "get_webhook",
    "list_webhooks",
    "delete_webhook",
    "extended_card",
]
Frame = tuple[JSONText, str | None]  # the data, and the event's name if it has one


class Dialect(ABC):
    name: str
    methods: Mapping[str, Operation]
    numbers_frames = True  # with SSE ids, from which a stream can resume
    cancels_on_leave = False
    follows_across_turns = False  # a subscription stays open when the task asks for input
    streams_errors = False  # a streaming call gets its refusal as an event
    flat_errors = False  # an error's `data` is one object, not an array

    def for_caller(self, user_agent: str, turns: Iterable[Turn]) -> Dialect:
        """This dialect as the sender of `turns` needs it."""
        return self

    def tenant(self, params: Any) -> str | None:
        return None

    @abstractmethod
    def read_send(self, call: Call) -> Send: ...

    @abstractmethod
    def read_task_query(self, params: Any) -> tuple[str, int | None]:
        """A task's id, and the length of history asked for."""

    @abstractmethod
    def sent(self, record: Record, send: Send, bare: bool) -> JSONText:
        """The result of a send. `bare` means that the skill answers with a message."""

    @abstractmethod
    def got(self, record: Record, history_length: int | None) -> JSONText: ...

    def canceled(self, record: Record) -> JSONText:
        return self.got(record, None)

    @abstractmethod
    def opening_frame(self, call: Call, record: Record, history_length: int | None, bare: bool) -> Frame | None: ...

    @abstractmethod
    def event_frames(self, call: Call, feed: Feed, event: Event, seq: int, last: bool, bare: bool) -> list[Frame]: ...

    def error_frame(self, call: Call, error: A2AError) -> Frame:
        return self.refusal(call, error)[1], None

    def success(self, call: Call, result: JSONText) -> str:
        return jsonrpc.envelope(call.id, result)

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        """An error's HTTP status and body."""
        body = jsonrpc.failure(call.id, error, flat=self.flat_errors)
        if isinstance(error, HTTPError | Unavailable):
            return error.status, body
        return 200, body  # with any other status, official clients lose the error's code
