"""One HTTP request and its reply.

`http.client` writes the request and parses the reply, but only to and from memory. The bytes move
here, so one path serves a thread, which blocks, and an event loop, which waits for the socket.
"""

from __future__ import annotations

import asyncio
import ssl
import threading
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from http.client import HTTPException, HTTPMessage, HTTPResponse
from time import time
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from ..errors import A2AError, HTTPError, InvalidAgentResponse
from ..support.outbound import TLS, WebOrigin, cut
from ..support.threads import Pool
from ..support.waiting import Waits
from .failures import ConnectionLost
from .process import PerProcess
from .sockets import Connection, IdleConnections, connect
from .timing import Deadline

T = TypeVar("T")
_BLOCK = 1 << 16
_SAFE_IN_A_TARGET = "%/:=&?~+!$,;'@()*[]"


@dataclass
class Network:
    """What a client's exchanges share."""

    tls: TLS
    timeout: float | None
    connect_timeout: float
    max_reply: int
    idle: PerProcess[IdleConnections] = field(default_factory=partial(PerProcess, IdleConnections))
    threads: PerProcess[Pool] = field(default_factory=lambda: PerProcess(lambda: Pool("client")))

    def close(self) -> None:
        """Close the idle connections."""
        self.idle.get().close()


class RoundTrip:
    """One request and its reply. `close` ends its blocking steps from any thread."""

    status: int
    headers: HTTPMessage
    is_stream: bool  # whether the reply is a stream of events
    _response: HTTPResponse

    def __init__(self, network: Network, origin: WebOrigin, url: str, deadline: Deadline) -> None:
        self.url = url
        self.network = network
        self._origin = origin
        self._deadline = deadline
        self._busy = threading.Lock()  # while a step uses the socket, no other thread closes it
        self._closed = False
        self._connection: Connection | None = None

    async def open(
        self, waits: Waits, verb: str, headers: dict[str, str], body: bytes | None, repeatable: bool
    ) -> None:
        """Send the request, and read the reply's status and headers."""
        await self._step(waits, self._send(waits, verb, headers, body, repeatable))

    async def read_some(self, waits: Waits) -> bytes:
        """What has arrived, or nothing at the end."""
        return await self._step(waits, self._read_block(waits))

    async def read_all(self, waits: Waits) -> bytes:
        """The whole body."""
        return await self._step(waits, self._read_rest(waits, self.network.max_reply))

    async def finish(self, waits: Waits) -> None:
        """Keep the connection if the stream's end follows at once, as it should."""
        if self._connection:
            self._deadline = Deadline(0.05)
            with suppress(A2AError):
                await self._step(waits, self._read_rest(waits, _BLOCK))

    def close(self) -> None:
        """Drop the connection, unless the reply has been read to its end."""
        self._closed = True
        if connection := self._connection:
            cut(connection.socket)
            if self._busy.acquire(blocking=False):  # or else the step that is under way does this
                connection.close()
                self._busy.release()

    def describe(self, error: A2AError) -> A2AError:
        """Add to a refusal what the reply's status and headers say."""
        error.remote = True
        if "retry-after" in self.headers:
            error.retry_after = _seconds_until(self.headers["retry-after"])
        if self.status >= 300:
            error.status = self.status
        if isinstance(error, HTTPError):
            # Only these: a cookie, for one, is a credential.
            names = [name for name in ("retry-after", "www-authenticate") if name in self.headers]
            error.headers = {name: self.headers[name] for name in names}
        return error

    async def _step(self, waits: Waits, work: Coroutine[Any, Any, T]) -> T:
        try:
            while not self._busy.acquire(blocking=not waits.on_loop):  # a second reader
                await asyncio.sleep(0.005)
            try:
                if self._closed:
                    raise ConnectionAbortedError
                return await work
            finally:
                self._busy.release()
        except BaseException as error:
            work.close()
            self._closed = True
            if isinstance(error, OSError | HTTPException):
                raise self._lost(error) from error
            raise
        finally:
            if self._closed:
                self.close()

    def _lost(self, error: Exception) -> A2AError:
        if not isinstance(error, TimeoutError):
            cause = getattr(error, "strerror", None) or type(error).__name__
            broken = f"The connection to {self._origin} broke ({cause})"
            return ConnectionLost(f"{broken}; the request may have arrived")
        if self._deadline.seconds is not None:
            return self._deadline.error()
        silence = f"{self._origin} was silent for {self.network.timeout} s"
        return ConnectionLost(f"{silence}; it may still be working on the request")

    async def _send(
        self, waits: Waits, verb: str, headers: dict[str, str], body: bytes | None, repeatable: bool
    ) -> None:
        idle = self.network.idle.get().take(self._origin)
        try:
            await self._send_on(waits, idle or await self._connect(waits), verb, headers, body)
        except ConnectionError:
            if not (idle and repeatable) or self._closed:
                raise
            idle.close()  # the server closed it just as it was taken up again
            await self._send_on(waits, await self._connect(waits), verb, headers, body)

    async def _connect(self, waits: Waits) -> Connection:
        timeout = self.network.connect_timeout
        left = self._deadline.timeout(None)
        if left is not None:
            timeout = min(left, timeout or left)
        elif not waits.on_loop:
            return connect(self._origin, timeout, self.network.tls)
        # A name lookup blocks, and no timeout binds it.
        made = self.network.threads.get().future(connect, self._origin, timeout, self.network.tls)
        try:
            return await self._deadline.result(waits, made)
        except BaseException:
            made.add_done_callback(lambda _: None if made.exception() else made.result().close())
            raise

    async def _send_on(
        self,
        waits: Waits,
        connection: Connection,
        verb: str,
        headers: dict[str, str],
        body: bytes | None,
    ) -> None:
        self._connection = connection
        if self._closed:
            raise ConnectionAbortedError
        parts = urlsplit(self.url)
        target = quote(parts.path or "/", _SAFE_IN_A_TARGET)
        if parts.query:
            target += "?" + quote(parts.query, _SAFE_IN_A_TARGET)
        if connection.forwarder:
            target = f"http://{parts.netloc.encode('idna').decode()}{target}"
            headers = headers | connection.forwarder.headers
        connection.http.request(verb, target, body, headers)
        unsent = memoryview(connection.buffers.take_sent())
        # A refusal may have come before the body was out.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            while unsent:
                unsent = unsent[await connection.send(waits, unsent, self._timeout()) :]
        while not (response := connection.buffers.attempt(connection.http.getresponse)):
            await connection.receive(waits, self._timeout())
        self._response = response
        self.status = response.status
        self.headers = response.headers
        self.is_stream = (
            self.status == 200 and self.headers.get_content_type() == "text/event-stream"
        )

    def _timeout(self) -> float | None:
        return self._deadline.timeout(self.network.timeout)

    async def _read_block(self, waits: Waits) -> bytes:
        response = self._response
        connection = self._connection
        if connection is None:
            return b""
        chunk_left = response.chunk_left
        while (block := connection.buffers.attempt(response.read1, _BLOCK)) is None:
            response.chunk_left = chunk_left
            await connection.receive(waits, self._timeout())
        return block

    async def _read_rest(self, waits: Waits, limit: int) -> bytes:
        response = self._response
        body = bytearray()
        while True:
            if len(body) + (response.length or 0) > limit:
                raise InvalidAgentResponse(f"The reply is larger than {limit} bytes (max_reply)")
            block = await self._read_block(waits)
            if not block:
                break
            body += block
        if response.length:
            raise ConnectionResetError(0, "the reply is cut short")
        response.close()
        self._release()
        return bytes(body)

    def _release(self) -> None:
        connection = self._connection
        assert connection
        self._connection = None
        if self._closed or self._response.will_close or connection.buffers.has_unread:
            connection.close()
        else:
            self.network.idle.get().keep(connection)


def _seconds_until(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time(), 0)
    return None
