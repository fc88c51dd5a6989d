"""A task's events, as the frames of a stream in one dialect."""

from __future__ import annotations

import os
from collections.abc import Callable

from .. import sse
from ..errors import A2AError, Unavailable
from ..jsonrpc import Call
from ..model import WAITING, Status
from ..model.events import Chunk, Event
from ..support.jsontext import dumps
from ..tasks.cursors import Cursor
from ..web.streams import TaskStream
from .dialect import Dialect, Frame

Encode = Callable[[Frame, int | None], bytes]


class EventStream(TaskStream):
    """Server-sent events, unless a host sets its own `encode` before the first read."""

    def __init__(
        self,
        cursor: Cursor,
        dialect: Dialect,
        call: Call,
        heartbeat: float,
        history_length: int | None = None,
    ) -> None:
        super().__init__(cursor, heartbeat)
        self.encode: Encode = _encode_sse
        self._dialect = dialect
        self._call = call
        call.params = None  # they have been read, and may be large
        self._history_length = history_length
        self._template = b""
        self._template_artifact_id: str | None = None

    def _write_opening(self) -> bytes:
        cursor = self._cursor
        snapshot = cursor.opening
        cursor.opening = None
        frame = snapshot and self._dialect.opening_frame(self._call, snapshot, self._history_length)
        return self.encode(frame, self._event_id(cursor.position)) if frame else b""

    def _write_events(self, events: list[Event]) -> bytes:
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
        return b"".join(rendered)

    def _write_error(self, error: A2AError) -> bytes:
        return self.encode(self._dialect.error_frame(self._call, error), None)

    def _write_instead_of(self, error: Exception) -> bytes:
        """At shutdown, the stream of a task that waits for input ends with that state."""
        if isinstance(error, Unavailable):
            log = self._cursor.feed.log
            event = log[-1]
            if type(event) is Status and event.state in WAITING:
                return self._frames(event, len(log), last=True, event_id=None)
        return b""

    def _frames(self, event: Event, seq: int, last: bool, event_id: int | None) -> bytes:
        feed = self._cursor.feed
        frames = self._dialect.event_frames(self._call, feed, event, seq, last)
        # Only an event's last frame has the id, so a stream never resumes in the middle of one.
        encoded = [self.encode(frame, None) for frame in frames[:-1]]
        encoded += [self.encode(frame, self._event_id(event_id)) for frame in frames[-1:]]
        return b"".join(encoded)

    def _make_template(self, artifact_id: str, seq: int) -> None:
        """Render one chunk with placeholders: an artifact's chunks differ only in text and id."""
        placeholder = int.from_bytes(os.urandom(16))
        chunk = Chunk(artifact_id, str(placeholder))
        template = self._frames(chunk, seq, last=False, event_id=placeholder)
        template = template.replace(b"%", b"%%")
        template = template.replace(b'"%d"' % placeholder, b"%(text)b")
        self._template = template.replace(b"%d" % placeholder, b"%(seq)d")
        self._template_artifact_id = artifact_id

    def _event_id(self, seq: int | None) -> int | None:
        return seq if self._dialect.numbers_frames and not self._cursor.feed.taskless else None


def _encode_sse(frame: Frame, event_id: int | None) -> bytes:
    return sse.encode(frame.data, event=frame.event, id=event_id)
