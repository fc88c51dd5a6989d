"""Request bodies with `Transfer-Encoding: chunked` (RFC 9112, section 7.1)."""

from __future__ import annotations

import re
from typing import Protocol

from ..errors import HTTPError
from ..model.limits import Limits
from ..model.web import check_length
from . import truncated

MAX_LINE = 4096
_MAX_TRAILERS = 100
_SIZE_LINE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(;.*)?")


class Source(Protocol):
    """The part of `asyncio.StreamReader` that decoding needs."""

    async def readline(self) -> bytes:
        """The next line, with its line break."""

    async def readexactly(self, size: int, /) -> bytes:
        """The next `size` bytes. At the end of input it raises, or returns fewer."""


async def read_chunked(source: Source, encoding: str, limits: Limits) -> bytes:
    """Decode a body whose Transfer-Encoding is `encoding`. Raises `HTTPError`."""
    if encoding.strip().lower() != "chunked":
        raise HTTPError(501, "Invalid request: the only Transfer-Encoding served is chunked")
    body = bytearray()
    while size := _chunk_size(await _read_line(source)):
        check_length(len(body) + size, limits)
        body += await source.readexactly(size)
        if await _read_line(source):
            raise _malformed("a chunk is longer than its size")
    for _ in range(_MAX_TRAILERS):
        if not await _read_line(source):
            return bytes(body)
    raise _malformed("there are too many trailers")


async def _read_line(source: Source) -> bytes:
    line = await source.readline()
    if len(line) >= MAX_LINE:
        raise _malformed("a line is too long")
    if not line.endswith(b"\n"):
        raise truncated()
    return line.rstrip(b"\r\n")


def _chunk_size(line: bytes) -> int:
    match = _SIZE_LINE.fullmatch(line)
    if not match:
        raise _malformed("a chunk's size is not a hexadecimal number")
    return int(match[1], 16)


def _malformed(problem: str) -> HTTPError:
    return HTTPError(400, f"Invalid request: the chunked body is malformed: {problem}")
