"""What the endpoint asks of a dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from .. import jsonrpc
from ..errors import A2AError, HTTPError, Unavailable
from ..jsonrpc import Call
from ..model import JSONObject
from ..model.events import Event, Turn
from ..model.requests import Send
from ..model.snapshots import Record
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


class Frame(NamedTuple):
    """One message of a stream."""

    data: JSONText
    event: str | None = None  # its SSE event name


class Dialect(ABC):
    """One wire format: it reads a call's params, and writes results, frames and errors."""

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
        """The tenant that a call names, if this dialect has tenants."""
        return None

    @abstractmethod
    def read_send(self, call: Call) -> Send:
        """The message of a send or a stream, with its options."""

    @abstractmethod
    def read_task_query(self, params: Any) -> tuple[str, int | None]:
        """A task's id, and the length of history asked for."""

    @abstractmethod
    def send_result(self, record: Record, send: Send) -> JSONObject:
        """The result of a send."""

    @abstractmethod
    def get_result(self, record: Record, history_length: int | None) -> JSONObject:
        """The result of a get."""

    def cancel_result(self, record: Record) -> JSONObject:
        """The result of a cancel."""
        return self.get_result(record, None)

    @abstractmethod
    def opening_frame(self, call: Call, record: Record, history_length: int | None) -> Frame | None:
        """The first frame of a stream that begins with a snapshot."""

    @abstractmethod
    def event_frames(
        self, call: Call, feed: Feed, event: Event, seq: int, last: bool
    ) -> list[Frame]:
        """The frames for event number `seq`. `last` means that it ends the stream."""

    def error_frame(self, call: Call, error: A2AError) -> Frame:
        """The frame that ends a stream with an error."""
        _, body = self.refusal(call, error)
        return Frame(body)

    def success(self, call: Call, result: Any) -> str:
        """The body of a reply with this result."""
        return jsonrpc.success(call.id, result)

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        """An error's HTTP status and body."""
        body = jsonrpc.failure(call.id, error, flat=self.flat_errors)
        if isinstance(error, HTTPError | Unavailable):
            return error.status, body
        return 200, body  # with any other status, official clients lose the error's code
