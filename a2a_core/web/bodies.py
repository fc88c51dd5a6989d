"""Reading a request's body from a connection, block by block. Each `read` is a `ReadBody`."""

from __future__ import annotations

import re
from typing import Protocol

from ..errors import HTTPError
from ..model.http import PIECE, Headers, ReadBody, check_length
from ..model.limits import Limits

MAX_LINE = 4096
_MAX_TRAILERS = 100
_SIZE_LINE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(;.*)?")
# The key in a WSGI environ or an ASGI scope for a caller whom the host has authenticated.
PRINCIPAL = "a2a.principal"


class Source(Protocol):
    """The part of `asyncio.StreamReader` that reading needs."""

    async def readline(self) -> bytes:
        """The next line, with its line break."""

    async def read(self, size: int, /) -> bytes:
        """At most `size` bytes, and none only at the end."""


def body_reader(source: Source, length: str, encoding: str, limits: Limits) -> ReadBody:
    """The `read_body` for `Agent.handle_async`, on a connection whose head has been read.

    Args:
        source: It has the async `read` and `readline` of an `asyncio.StreamReader`.
        length, encoding: The request's Content-Length and Transfer-Encoding, or "".
        limits: The agent's.
    """
    if encoding:
        return _Chunked(source, encoding, limits).read
    return _Counted(source, length or "0", limits).read


class _Counted:
    def __init__(self, source: Source, length: str, limits: Limits) -> None:
        self._source = source
        self._length = length
        self._limits = limits
        self._received = 0

    async def read(self) -> tuple[bytes, bool]:
        left = declared_length(self._length, self._limits) - self._received
        block = await _read_some(self._source, left) if left else b""
        self._received += len(block)
        return block, len(block) < left


class _Chunked:
    """RFC 9112, section 7.1."""

    def __init__(self, source: Source, encoding: str, limits: Limits) -> None:
        self._source = source
        self._encoding = encoding
        self._limits = limits
        self._announced = 0  # the sum of the chunks' sizes so far
        self._left = 0  # of the present chunk

    async def read(self) -> tuple[bytes, bool]:
        if self._encoding.strip().lower() != "chunked":
            raise HTTPError(501, "Invalid request: the only Transfer-Encoding served is chunked")
        if not self._left:
            self._left = _chunk_size(await self._read_line())
            if not self._left:
                await self._skip_trailers()
                return b"", False
            self._announced += self._left
            check_length(self._announced, self._limits)
        block = await _read_some(self._source, self._left)
        self._left -= len(block)
        if not self._left and await self._read_line():
            raise _malformed("a chunk is longer than its size")
        return block, True

    async def _skip_trailers(self) -> None:
        for _ in range(_MAX_TRAILERS):
            if not await self._read_line():
                return
        raise _malformed("there are too many trailers")

    async def _read_line(self) -> bytes:
        try:
            line = await self._source.readline()
        except ValueError:  # how asyncio reports a line past its own limit
            raise _malformed("a line is too long") from None
        if len(line) >= MAX_LINE:
            raise _malformed("a line is too long")
        if not line.endswith(b"\n"):
            raise truncated()
        return line.rstrip(b"\r\n")


async def _read_some(source: Source, most: int) -> bytes:
    block = await source.read(min(most, PIECE))
    if not block:
        raise truncated()
    return block


def _chunk_size(line: bytes) -> int:
    match = _SIZE_LINE.fullmatch(line)
    if not match:
        raise _malformed("a chunk's size is not a hexadecimal number")
    return int(match[1], 16)


def _malformed(problem: str) -> HTTPError:
    return HTTPError(400, f"Invalid request: the chunked body is malformed: {problem}")


def declared_length(text: str, limits: Limits) -> int:
    """The value of Content-Length, refused before the body is read if it is too large."""
    if not (text.isascii() and text.isdigit()):
        raise HTTPError(400, "Invalid request: Content-Length is not a number")
    length = int(text.lstrip("0")[:20] or 0)  # `int` refuses very long numbers
    check_length(length, limits)
    return length


def check_not_dropped(headers: Headers) -> None:
    """For a request that came with no body: refuse it if its server dropped one at an `Upgrade`."""
    had_body = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
    if had_body and "upgrade" in headers:
        raise HTTPError(
            400,
            "Invalid request: the server dropped the body because of the Upgrade header, as in an "
            "offer of h2c. Set the client to HTTP/1.1, or run uvicorn with --http h11",
        )


def truncated() -> HTTPError:
    """The error for a body that stops early."""
    problem = "the body is truncated; it ended before its declared length"
    return HTTPError(400, f"Invalid request: {problem}")
