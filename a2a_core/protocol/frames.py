"""A cursor on a task's log, as the bytes of a stream."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic, time
from uuid import uuid4

from .. import sse
from ..errors import A2AError, Unavailable
from ..jsonrpc import Call, public
from ..model import COMPLETED, WAITING, Status
from ..model.events import Chunk, Event
from ..model.http import Response
from ..model.requests import failure_of
from ..model.spans import Span
from ..support.jsontext import dumps
from ..support.waiting import Waits
from ..tasks.cursors import Cursor
from .dialect import Dialect, Frame
from .fields import write_time

Encode = Callable[[Frame, int | None], bytes]


class EventStream:
    """Server-sent events, unless a host sets its own `encode` before the first read."""

    def __init__(
        self,
        cursor: Cursor,
        dialect: Dialect,
        call: Call,
        heartbeat: float,
        bare: bool = False,
        history_length: int | None = None,
    ) -> None:
        self.encode: Encode = _encode_sse
        self.heartbeat = heartbeat
        self.headers = dict(sse.HEADERS)
        self._cursor = cursor
        self._dialect = dialect
        self._call = call
        call.params = None  # they have been read, and may be large
        self._bare = bare
        self._history_length = history_length
        self._started = False
        self._ended = False
        self._span: Span | None = None
        self._template = b""
        self._template_artifact_id: str | None = None

    def response(self) -> Response:
        """The stream over HTTP."""
        return Response(200, self.headers, stream=self)

    def hold_span(self, span: Span) -> None:
        """Take over the request's span, to end it with the stream."""
        head = self._cursor.feed.head
        span._note_outcome(None if self._bare else head.id, head.context_id)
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
        try:
            if not self._started:
                self._started = True
                if opening := self._opening():
                    return opening
            deadline = monotonic() + self.heartbeat
            while True:
                events = await self._cursor.read(waits, deadline - monotonic())
                if frames := self._render(events):
                    return frames
                if self._ended:
                    self.close()
                    return b""
                # Some events have no frame in some dialects, and to the caller that is silence too.
                if not events or monotonic() >= deadline:
                    return _heartbeat()
        except Exception as error:
            question = self._question_at_shutdown(error)
            self._end_early(None if question else error)
            if question:
                return question
            return self.encode(self._dialect.error_frame(self._call, public(error)), None)

    def abort(self, error: A2AError) -> bytes:
        """The frame that ends the stream, in place of frames that were read and cannot be sent."""
        self._end_early(error)
        self._cursor.done = False  # the caller does not have the result
        error.task_id = None if self._bare else self._cursor.feed.head.id
        return self.encode(self._dialect.error_frame(self._call, error), None)

    def _end_early(self, error: Exception | None) -> None:
        if self._span:
            self._span._end(error)
        self._ended = True
        self._cursor.on_abandon = None  # it is not the caller who leaves

    def close(self) -> None:
        """Stop following the task."""
        self._ended = True
        self._cursor.close()
        if self._span:
            self._span._end(self._bare_failure())

    def _bare_failure(self) -> A2AError | None:
        """The error that the caller got, if a skill that makes no task has failed."""
        cursor = self._cursor
        if self._bare and cursor.done:
            last = cursor.feed.log[cursor.position - 1]
            if type(last) is Status and last.state is not COMPLETED:
                return failure_of(last, None)
        return None

    def _opening(self) -> bytes:
        cursor = self._cursor
        snapshot = cursor.opening
        cursor.opening = None
        self._ended = cursor.done
        if snapshot:
            length = self._history_length
            frame = self._dialect.opening_frame(self._call, snapshot, length, self._bare)
            if frame:
                return self.encode(frame, self._event_id(cursor.position))
        # A host sends its headers only with the first bytes.
        return _heartbeat() if self._is_caught_up() else b""

    def _render(self, events: list[Event]) -> bytes:
        """All that there is to read, in one write."""
        cursor = self._cursor
        rendered = []
        for seq, event in enumerate(events, cursor.position - len(events) + 1):
            if seq in cursor.void:
                continue
            if type(event) is Chunk:
                if event.artifact_id != self._template_artifact_id:
                    self._make_template(event.artifact_id, seq)
                rendered.append(self._template % {b"text": dumps(event.text).encode(), b"seq": seq})
            else:
                last = cursor.done and seq == cursor.position
                rendered.append(self._frames(event, seq, last, event_id=seq))
        self._ended |= cursor.done
        return b"".join(rendered)

    def _frames(self, event: Event, seq: int, last: bool, event_id: int | None) -> bytes:
        feed = self._cursor.feed
        frames = self._dialect.event_frames(self._call, feed, event, seq, last, self._bare)
        # Only an event's last frame has the id, so a stream never resumes in the middle of one.
        encoded = [self.encode(frame, None) for frame in frames[:-1]]
        encoded += [self.encode(frame, self._event_id(event_id)) for frame in frames[-1:]]
        return b"".join(encoded)

    def _make_template(self, artifact_id: str, seq: int) -> None:
        """Render one chunk with placeholders: an artifact's chunks differ only in text and id."""
        placeholder = uuid4().int
        chunk = Chunk(artifact_id, str(placeholder))
        template = self._frames(chunk, seq, last=False, event_id=placeholder)
        template = template.replace(b"%", b"%%")
        template = template.replace(b'"%d"' % placeholder, b"%(text)b")
        self._template = template.replace(b"%d" % placeholder, b"%(seq)d")
        self._template_artifact_id = artifact_id

    def _question_at_shutdown(self, error: Exception) -> bytes:
        """At shutdown, the stream of a task that waits for input ends with that state."""
        if isinstance(error, Unavailable):
            log = self._cursor.feed.log
            event = log[-1]
            if type(event) is Status and event.state in WAITING:
                return self._frames(event, len(log), last=True, event_id=None)
        return b""

    def _is_caught_up(self) -> bool:
        return self._cursor.position >= len(self._cursor.feed.log)

    def _event_id(self, seq: int | None) -> int | None:
        return seq if self._dialect.numbers_frames and not self._bare else None


def _encode_sse(frame: Frame, event_id: int | None) -> bytes:
    return sse.encode(frame.data, event=frame.event, id=event_id)


def _heartbeat() -> bytes:
    return sse.encode(comment=f"heartbeat {write_time(time())}")
