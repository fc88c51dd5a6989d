"""HTTP as plain values, between a host and the endpoint."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote

from ..errors import HTTPError
from ..support.jsontext import dumps
from ..support.waiting import ON_LOOP, ON_THREAD, Waits, complete
from .identity import Origin, Principal
from .limits import Limits

_HOST = re.compile(r"([\w.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(:\d{1,5})?", re.ASCII)
PIECE = 128 * 1024  # a larger body or reply moves in pieces, and counts against a limit
# Gives the next block of a request's body, and whether more may follow. It raises `HTTPError`.
ReadBody = Callable[[], Awaitable[tuple[bytes, bool]]]


class Headers(dict[str, str]):
    """Names are kept in lower case, and may be looked up in any."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return dict.get(self, name.lower(), default)

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> Headers:
        """A repeated header becomes one list, as HTTP defines it."""
        joined: dict[str, str] = {}
        for name, value in pairs:
            name = name.lower()
            if name not in joined:
                joined[name] = value
            elif name == "cookie":  # HTTP/2 may split it (RFC 9113, section 8.2.3)
                joined[name] += f"; {value}"
            else:
                joined[name] += f", {value}"
        return cls(joined)


class Request:
    """An HTTP request, as a host hands it to `Agent.handle`.

    Args:
        method: The HTTP verb.
        path: Percent-decoded, and relative to `prefix`.
        headers: A mapping or pairs. Names may be in any case, and may repeat.
        body: The whole body.
        query: The query string as it was sent, without the question mark.
        scheme: "http" or "https", for the address in the card.
        prefix: Where the host has mounted the agent.
        principal: The caller, if the host has authenticated them. Then `auth` is not asked.
        origin: How it came. With "stdio" or "process", its principal is trusted.
    """

    __slots__ = (
        *("method", "path", "headers", "body", "query"),
        *("scheme", "prefix", "principal", "origin"),
    )

    def __init__(
        self,
        method: str = "POST",
        path: str = "/a2a",
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        body: bytes = b"",
        *,
        query: str = "",
        scheme: str = "http",
        prefix: str = "",
        principal: Principal | str | None = None,
        origin: str = Origin.NETWORK,
    ) -> None:
        if type(headers) is not Headers:
            headers = Headers.of(headers.items() if hasattr(headers, "items") else headers)
        self.method = method.upper()
        self.path = path
        self.headers: Headers = headers
        self.body = body
        self.query = query
        self.scheme = scheme
        self.prefix = prefix
        self.principal = principal
        self.origin = origin if type(origin) is Origin else Origin(origin)

    @property
    def base_url(self) -> str:
        """The address of `prefix`, as the caller has it. Raises `HTTPError` for a bad `Host`."""
        host = self.headers.get("host", "localhost")
        if not _HOST.fullmatch(host):
            raise HTTPError(400, "Invalid request: the Host header is not a host name or address")
        scheme = "https" if self.scheme == "https" else "http"
        return f"{scheme}://{host}{quote(self.prefix.rstrip('/'), errors='replace')}"


class Stream(Protocol):
    """A body that is written as it comes."""

    async def read(self, waits: Waits) -> bytes:
        """The next bytes to write, or none at the end."""

    def close(self) -> None:
        """Give up the rest."""


@dataclass(slots=True)
class Response:
    """An HTTP response, with a `body` or a `stream`.

    Iterating it, with `for` or `async for`, gives the bytes of either.

    Attributes:
        status: The HTTP status.
        headers: The headers, with names in lower case.
        body: The whole body, unless there is a stream.
        stream: None, unless the body is written as it comes.
        hold: Internal: counts a large body against a limit while it is unread.
    """

    status: int
    headers: dict[str, str]
    body: bytes = b""
    stream: Stream | None = None
    hold: object = None

    @staticmethod
    def of(value: Any, status: int = 200) -> Response:
        """A response with that `status`, whose body is a JSON `value`."""
        return json_response(dumps(value), status)

    # Neither closes in a `finally`: the garbage collector could run that while a lock is held.

    def __iter__(self) -> Iterator[bytes]:
        yield from self._pieces()
        while self.stream and (chunk := complete(self.stream.read(ON_THREAD))):
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces():
            yield piece
        while self.stream and (chunk := await self.stream.read(ON_LOOP)):
            yield chunk

    def close(self) -> None:
        """Call it when the caller has left before the stream's end."""
        self.hold = None
        if self.stream:
            self.stream.close()

    def _pieces(self) -> Iterator[bytes]:
        if not self.stream:
            for start in range(0, len(self.body) or 1, PIECE):
                yield self.body[start : start + PIECE]
            self.hold = None


def json_response(text: str, status: int = 200, media_type: str = "application/json") -> Response:
    """A response whose body is this JSON text."""
    body = text.encode()
    return Response(status, {"content-type": media_type, "content-length": f"{len(body)}"}, body)


def check_length(length: int, limits: Limits) -> None:
    """Refuse a body of `length` bytes if that is too large."""
    if length > limits.body:
        problem = f"the body is larger than {limits.body} bytes (Limits.body)"
        raise HTTPError(413, f"Invalid request: {problem}")
