"""Reading a reply, whole or frame by frame, into a result or an error."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from .. import sse
from ..errors import A2AError, InvalidAgentResponse, ParseError, brief
from ..model import Message, Task
from ..model.spans import Span
from ..support.jsontext import loads
from ..support.waiting import Waits
from .failures import parsing
from .round_trip import RoundTrip
from .wire.calls import Item, Wire
from .wire.refusals import error_type

T = TypeVar("T")
MAX_DEPTH = 200  # a server's own limit, and the reply around it


class Arrival(NamedTuple):
    """What one event of a stream holds, and its SSE id."""

    items: list[Item]
    id: str | None


class Reply:
    """The reply to one call. That to a streaming call may also be plain JSON."""

    def __init__(
        self, wire: Wire, exchange: RoundTrip, request_id: str | None, span: Span | None
    ) -> None:
        self.exchange = exchange
        self._span = span
        self._wire = wire
        self._request_id = request_id
        self._decoder = sse.Decoder(exchange.network.max_reply)
        self._events: deque[sse.Event] = deque()
        self._ended = False
        if span:
            span._end_with(self)

    def close(self, error: BaseException | None = None) -> None:
        """Give up the rest of the reply, if there is any, and end the request's span."""
        self.exchange.close()
        if self._span:
            self._span._end(error)

    async def whole(self, waits: Waits, read: Callable[[Any], T]) -> T:
        """The result of a plain reply, as `read` makes it."""
        if self.exchange.is_stream:
            self.exchange.close()
            raise InvalidAgentResponse("The agent answered a plain request with a stream")
        return self._result(await self.exchange.read_all(waits), read)

    async def note_refusal(self, waits: Waits) -> None:
        """Read a refusal that the call goes on without, since its span needs the reason."""
        if self._span:
            with suppress(A2AError):
                await self.whole(waits, bool)

    async def next_frame(self, waits: Waits) -> Arrival | None:
        """None at the end."""
        while not self._events:
            if self._ended:
                return None
            if not self.exchange.is_stream:
                self._ended = True
                return Arrival(await self.whole(waits, self._wire.read_items), None)
            chunk = await self.exchange.read_some(waits)
            self._ended = not chunk
            with parsing():
                self._events += filter(_has_result, self._decoder.feed(chunk))
        event = self._events.popleft()
        return Arrival(self._result(event.data, self._wire.read_items), event.id)

    def _result(self, body: bytes | str, read: Callable[[Any], T]) -> T:
        reply = self._parse(body)
        self._check_id(reply)
        with parsing():
            error = self._wire.error(reply, self.exchange.status)
            if error is None:
                result = read(self._wire.result(reply))
                if self._span:
                    self._note(self._span, result)
                return result
        if self._span:
            self._span._note_error(error_type(reply, self.exchange.status))
        raise self.exchange.describe(error)

    def _note(self, span: Span, result: Any) -> None:
        for item in result if isinstance(result, list) else [result]:
            if isinstance(item, Task):
                state = None if self.exchange.is_stream else item.state  # a stream has several
                span._note_outcome(item.id, item.context_id, state)
            elif isinstance(item, Message):
                span._note_outcome(item.task_id, item.context_id)

    def _parse(self, body: bytes | str) -> Any:
        try:
            return loads(body or b"{}", MAX_DEPTH)
        except ParseError as error:
            if self.exchange.status >= 300:  # such as a proxy's error page
                return None
            raise InvalidAgentResponse(f"The agent's reply is not JSON ({error})") from None

    def _check_id(self, reply: Any) -> None:
        # A gateway's error may have an id of its own, and cannot pass for an answer.
        if self._request_id is None or not isinstance(reply, dict) or self.exchange.status >= 300:
            return
        if reply.get("id") not in (None, self._request_id):
            self.exchange.network.close()  # this request's own reply may be the next to arrive
            raise InvalidAgentResponse(
                f"The reply is for another request: its id is {brief(reply['id'])!r}"
            )


def _has_result(event: sse.Event) -> bool:
    """Servers also send pings, and the end mark of OpenAI's streams."""
    return event.event not in ("ping", "heartbeat") and event.data.strip() not in ("", "[DONE]")
