"""A cursor on a task's log, as the bytes of a stream."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic, time
from uuid import uuid4

from .. import sse
from ..dialects.base import Dialect, Frame
from ..dialects.fields import write_time
from ..errors import Unavailable
from ..jsonrpc import Call, public
from ..model import WAITING, Status
from ..model.events import Chunk, Event
from ..model.web import Response
from ..support.jsontext import quote
from ..support.waiting import Waits
from ..tasks.cursors import Cursor

Encode = Callable[[Frame, int | None], bytes]


def sse_frame(frame: Frame, seq: int | None) -> bytes:
    return sse.encode(frame[0], event=frame[1], id=seq)


class EventStream:
    def __init__(self, cursor: Cursor, dialect: Dialect, call: Call, heartbeat: float, bare: bool) -> None:
        self.encode: Encode = sse_frame
        self.heartbeat = heartbeat
        self.headers = dict(sse.HEADERS)
        self.history_length: int | None = None
        self._cursor, self._dialect, self._call, self._bare = cursor, dialect, call, bare
        self._first, self._over = True, False
        self._moulded: str | None = None  # the artifact that the mould is for
        self._mould = b""

    def response(self) -> Response:
        return Response(200, self.headers, stream=self)

    @property
    def idle(self) -> bool:
        """It has sent all there is, and the task waits for input."""
        cursor = self._cursor
        return not self._first and cursor.feed.state in WAITING and cursor.position >= len(cursor.feed.log)

    async def read(self, waits: Waits) -> bytes:
        if self._over:
            self.close()
            return b""
        try:
            if self._first:
                self._first = False
                if opening := self._opening():
                    return opening
            deadline = monotonic() + self.heartbeat
            while True:
                events = await self._cursor.read(waits, deadline - monotonic())
                if (frames := self._render(events)) or self._over:
                    return frames or await self.read(waits)
                # Some events have no frame in some dialects, and to the caller that is silence too.
                if not events or monotonic() >= deadline:
                    return _heartbeat()
        except Exception as error:
            self._over, self._cursor.on_abandon = True, None  # it is not the caller who leaves
            farewell = self._farewell() if isinstance(error, Unavailable) else None
            return farewell or self.encode(self._dialect.error_frame(self._call, public(error)), None)

    def close(self) -> None:
        self._over = True
        self._cursor.close()

    def _opening(self) -> bytes:
        cursor = self._cursor
        record, cursor.opening, self._over = cursor.opening, None, cursor.done
        frame = record and self._dialect.opening_frame(self._call, record, self.history_length, self._bare)
        if frame:
            return self.encode(frame, self._id(cursor.position))
        # A host sends its headers only with the first bytes.
        return _heartbeat() if cursor.position >= len(cursor.feed.log) else b""

    def _render(self, events: list[Event]) -> bytes:
        """All that there is to read, in one write."""
        cursor = self._cursor
        out = []
        for seq, event in enumerate(events, cursor.position - len(events) + 1):
            if seq in cursor.void:
                continue
            if type(event) is Chunk:
                if event.artifact_id != self._moulded:
                    self._make_mould(event.artifact_id, seq)
                out.append(self._mould % {b"text": quote(event.text).encode(), b"seq": seq})
            else:
                out.append(self._frames(event, seq, cursor.done and seq == cursor.position, seq))
        self._over |= cursor.done
        return b"".join(out)

    def _frames(self, event: Event, seq: int, last: bool, number: int | None) -> bytes:
        frames = self._dialect.event_frames(self._call, self._cursor.feed, event, seq, last, self._bare)
        # Only an event's last frame has its number, so that a stream never resumes in the middle of one.
        encoded = [self.encode(frame, None) for frame in frames[:-1]]
        encoded += [self.encode(frame, self._id(number)) for frame in frames[-1:]]
        return b"".join(encoded)

    def _make_mould(self, artifact_id: str, seq: int) -> None:
        """The chunks of an artifact differ only in their text and number, so their frames are written once."""
        mark = uuid4().int
        frames = self._frames(Chunk(artifact_id, str(mark)), seq, False, mark).replace(b"%", b"%%")
        self._mould = frames.replace(b'"%d"' % mark, b"%(text)b").replace(b"%d" % mark, b"%(seq)d")
        self._moulded = artifact_id

    def _farewell(self) -> bytes:
        """At shutdown, a task that waits for input is in its last state for now: say so, not an error."""
        feed = self._cursor.feed
        last = feed.log[-1]
        if type(last) is not Status or last.state not in WAITING:
            return b""
        return self._frames(last, len(feed.log), True, None)

    def _id(self, seq: int | None) -> int | None:
        return seq if self._dialect.numbers_frames and not self._bare else None


def _heartbeat() -> bytes:
    return sse.encode(comment=f"heartbeat {write_time(time())}")
