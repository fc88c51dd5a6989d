"""Server-sent events, in the format of the WHATWG HTML standard."""

import re
from dataclasses import dataclass
from types import MappingProxyType

__all__ = ["HEADERS", "Decoder", "Event", "encode"]

# No `Connection`: WSGI forbids hop-by-hop headers, and HTTP/1.1 keeps the connection anyway.
HEADERS = MappingProxyType(
    {
        "content-type": "text/event-stream",
        "cache-control": "no-cache, no-transform",
        "x-accel-buffering": "no",
    }
)

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LINE_BREAK = re.compile("\r\n|\r|\n")


def encode(
    data: str | None = None,
    *,
    event: str | None = None,
    id: str | int | None = None,
    retry: int | None = None,
    comment: str | None = None,
) -> bytes:
    """The bytes of one frame.

    Args:
        data: The text. Line breaks arrive as line feeds, and a lone surrogate as its escape.
        event: The event's type.
        id: What a reader sends in `Last-Event-ID` to resume after this event.
        retry: The milliseconds that a reader should wait before it reconnects.
        comment: Text that readers ignore, as for a heartbeat.

    Raises:
        ValueError: `event` or `id` has a line break or NUL, or `retry` is not whole milliseconds.
    """
    frame = ""
    if comment is not None:
        frame += _lines("", comment)
    if event is not None:
        frame += _line("event", event)
    if id is not None:
        frame += _line("id", str(id))
    if retry is not None:
        if type(retry) is not int or retry < 0:
            raise ValueError(f"retry must be a whole number of milliseconds, not {retry!r}")
        frame += f"retry: {retry}\n"
    if data is not None:
        frame += _lines("data", data)
    return (frame + "\n").encode("utf-8", "backslashreplace")


def _line(name: str, value: str) -> str:
    if "\n" in value or "\r" in value or "\0" in value:
        raise ValueError(f"an SSE {name} cannot hold a line break or NUL: {value!r}")
    return f"{name}: {value}\n"


def _lines(name: str, text: str) -> str:
    if "\n" in text or "\r" in text:
        text = _LINE_BREAK.sub(f"\n{name}: ", text)
    return f"{name}: {text}\n"


@dataclass(frozen=True, slots=True)
class Event:
    """One event that a `Decoder` has read.

    Attributes:
        data: Its text.
        event: Its type.
        id: The last id that the stream has given.
    """

    data: str
    event: str = "message"
    id: str | None = None


class Decoder:
    """Reads events from bytes that may be split anywhere.

    Args:
        limit: The most bytes in one event.

    Attributes:
        retry: The milliseconds that the server asks a reader to wait before it reconnects.
    """

    def __init__(self, limit: int = 64 * 1024 * 1024) -> None:
        self.retry: int | None = None
        self._limit = limit
        self._rest = bytearray()  # of a line that has not ended
        self._data = bytearray()
        self._event = ""
        self._id: str | None = None
        self._at_start = True
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes. Raises ValueError for one that is over the limit."""
        events = []
        for line in self._lines(chunk):
            if line.startswith(b"data:") or line == b"data":
                self._data += line[5:].removeprefix(b" ") + b"\n"
                self._check_size(len(self._data))
            elif line:
                self._take_field(line)
            else:  # the end of an event. One without data is dropped
                if self._data:
                    data = self._data[:-1].decode("utf-8", "replace")
                    events.append(Event(data, self._event or "message", self._id))
                self._data.clear()
                self._event = ""
        self._check_size(len(self._data) + len(self._rest))
        return events

    def _lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._rest:
            lines[0] = bytes(self._rest) + lines[0]
            self._rest.clear()
        self._rest += rest
        if lines and self._at_start:
            lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)
            self._at_start = False
        return lines

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise ValueError(f"an event is larger than {self._limit} bytes")

    def _take_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"id" and b"\0" not in value:
            self._id = value.decode("utf-8", "replace") or None
        elif name == b"event":
            self._event = value.decode("utf-8", "replace")
        elif name == b"retry" and value.isdigit() and len(value) < 19:
            self.retry = int(value)
