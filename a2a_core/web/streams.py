"""Bodies that are written as they come: a task's log as server-sent events, and a late reply."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from time import monotonic, time
from typing import TYPE_CHECKING, Any

from .. import sse
from ..errors import A2AError
from ..jsonrpc import public
from ..model import COMPLETED, WAITING, Status
from ..model.events import Event
from ..model.http import Response
from ..model.requests import failure_of
from ..model.spans import Span
from ..support.clocks import write_time
from ..support.jsontext import dumps
from ..support.waiting import Waits
from ..tasks.cursors import Cursor

if TYPE_CHECKING:
    from ..model.updates import Update
    from .routes import Exchange


class TaskStream(ABC):
    """It does the reading, the heartbeats and the closing. A subclass writes the frames."""

    def __init__(self, cursor: Cursor, heartbeat: float) -> None:
        self.heartbeat = heartbeat
        self.headers = dict(sse.HEADERS)
        self._cursor = cursor
        self._started = False
        self._ended = False
        self._span: Span | None = None

    @abstractmethod
    def _write_opening(self) -> bytes:
        """The frames for the cursor's snapshot, if it has one."""

    @abstractmethod
    def _write_events(self, events: list[Event]) -> bytes:
        """The frames for the events that the cursor has just passed."""

    @abstractmethod
    def _write_error(self, error: A2AError) -> bytes:
        """The frame that ends the stream with an error."""

    def _write_instead_of(self, error: Exception) -> bytes:
        """The frames that end the stream well in spite of an error, if there are any."""
        return b""

    def response(self) -> Response:
        """The stream over HTTP."""
        return Response(200, self.headers, stream=self)

    def hold_span(self, span: Span) -> None:
        """Take over the request's span, to end it with the stream."""
        head = self._cursor.feed.head
        span._note_outcome(None if self._cursor.feed.taskless else head.id, head.context_id)
        span._end_with(self)
        self._span = span

    @property
    def idle(self) -> bool:
        """Whether it has sent all there is, and the task waits for input."""
        return self._started and self._cursor.feed.state in WAITING and self._is_caught_up()

    async def read(self, waits: Waits) -> bytes:
        """The next frames or a heartbeat, and no bytes at the end. An error is the last frame."""
        if self._ended:
            self.close()
            return b""
        opening = b""
        try:
            if not self._started:
                self._started = True
                self._ended = self._cursor.done
                if waits.on_loop:  # what the skill gives at once can then share a write
                    await asyncio.sleep(0)
                opening = self._write_opening()
                if self._is_caught_up():  # a host sends its headers only with the first bytes
                    return opening or _heartbeat()
            deadline = monotonic() + self.heartbeat
            while True:
                events = await self._cursor.read(waits, deadline - monotonic())
                self._ended |= self._cursor.done
                if frames := opening + self._write_events(events):
                    return frames
                if self._ended:
                    self.close()
                    return b""
                # Some events have no frame in some dialects, and to the caller that is silence too.
                if not events or monotonic() >= deadline:
                    return _heartbeat()
        except Exception as error:
            ending = self._write_instead_of(error)
            self._end_early(None if ending else error)
            return opening + (ending or self._write_error(public(error)))

    def abort(self, error: A2AError) -> bytes:
        """The frame that ends the stream, in place of frames that were read and cannot be sent."""
        self._end_early(error)
        self._cursor.done = False  # the caller does not have the result
        error.task_id = None if self._cursor.feed.taskless else self._cursor.feed.head.id
        return self._write_error(error)

    def close(self) -> None:
        """Stop following the task."""
        self._ended = True
        self._cursor.close()
        if self._span:
            self._span._end(self._taskless_failure())

    def _end_early(self, error: Exception | None) -> None:
        if self._span:
            self._span._end(error)
        self._ended = True
        self._cursor.on_abandon = None  # it is not the caller who leaves

    def _taskless_failure(self) -> A2AError | None:
        """The error that the caller got, if a skill that makes no task has failed."""
        cursor = self._cursor
        if self._cursor.feed.taskless and cursor.done:
            last = cursor.feed.log[cursor.position - 1]
            if type(last) is Status and last.state is not COMPLETED:
                return failure_of(last, None)
        return None

    def _is_caught_up(self) -> bool:
        return self._cursor.position >= len(self._cursor.feed.log)


class UpdateStream(TaskStream):
    """The stream of `Exchange.stream`. An error is an event of the type `error`."""

    def __init__(self, cursor: Cursor, heartbeat: float, write: Callable[[Update], Any]) -> None:
        from ..model.updates import Follower  # the built-in protocols do without it

        super().__init__(cursor, heartbeat)
        self._follower = Follower()
        self._write = write

    def _write_opening(self) -> bytes:
        return self._write_events([])

    def _write_events(self, events: list[Event]) -> bytes:
        updates = filter(None, map(self._follower._take, self._cursor.visible(events)))
        values = map(self._write, updates)
        return b"".join(sse.encode(dumps(value)) for value in values if value is not None)

    def _write_error(self, error: A2AError) -> bytes:
        return sse.encode(dumps({"error": error.message}), event="error")


class LateBody:
    """The stream of `Exchange.later`."""

    def __init__(
        self,
        exchange: Exchange,
        chunks: AsyncIterator[bytes],
        refuse: Callable[[A2AError], bytes],
        on_close: Callable[[], object],
    ) -> None:
        self._exchange = exchange
        self._chunks = chunks
        self._refuse = refuse
        self._on_close = on_close
        self._ended = False

    async def read(self, waits: Waits) -> bytes:
        """The next bytes, and none at the end."""
        self._exchange.waits = waits
        try:
            if not self._ended:
                return await anext(self._chunks)
        except StopAsyncIteration:
            self._exchange._replied()
        except Exception as error:
            return self.abort(public(error))
        self.close()
        return b""

    def abort(self, error: A2AError) -> bytes:
        """The bytes that end the body with an error."""
        self._ended = True
        self._exchange.service.note_refusal(self._exchange, error)
        return self._refuse(error)

    def hold_span(self, span: Span) -> None:
        """End the request's span with the body, at the latest."""
        span._end_with(self)

    def close(self) -> None:
        """Give up the rest."""
        self._ended = True
        self._on_close()
        if span := self._exchange.span:
            span._end()


def _heartbeat() -> bytes:
    return sse.encode(comment=f"heartbeat {write_time(time())}")
