"""One HTTP request and its reply, on `http.client`."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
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

    def __init__(self, network: Network, origin: WebOrigin, url: str, deadline: Deadline) -> None:
        self.url = url
        self.network = network
        self._origin = origin
        self._deadline = deadline
        # A socket's timeout binds neither a name lookup nor a reply that comes byte by byte.
        self._needs_thread = deadline.seconds is not None
        self._busy = threading.Lock()
        self._closed = False
        self._connection: Connection | None = None
        self._socket: socket.socket | None = None
        self._response: HTTPResponse | None = None

    @property
    def is_stream(self) -> bool:
        """Whether the reply is a stream of events."""
        return self.status == 200 and self.headers.get_content_type() == "text/event-stream"

    async def open(
        self, waits: Waits, verb: str, headers: dict[str, str], body: bytes | None, repeatable: bool
    ) -> None:
        """Send the request, and read the reply's status and headers."""
        await self._step(waits, self._send, verb, headers, body, repeatable)

    async def read_some(self, waits: Waits) -> bytes:
        """What has arrived, or nothing at the end."""
        return await self._step(waits, self._read_block)

    async def read_all(self, waits: Waits) -> bytes:
        """The whole body."""
        return await self._step(waits, self._read_rest, self.network.max_reply)

    async def finish(self, waits: Waits) -> None:
        """Keep the connection if the stream's end follows at once, as it should."""
        if self._socket:
            self._deadline = Deadline(0.05)
            with suppress(A2AError):
                await self._step(waits, self._read_rest, _BLOCK)

    def close(self) -> None:
        """Drop the connection, unless the reply has been read to its end."""
        self._closed = True
        if self._socket:
            cut(self._socket)
        if self._busy.acquire(blocking=False):  # or else the step that is under way does this
            if self._response:
                self._response.close()
            if self._connection:
                self._connection.http.close()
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

    async def _step(self, waits: Waits, work: Callable[..., T], *args: Any) -> T:
        try:
            if waits.on_loop or self._needs_thread:
                step: Future[T] = self.network.threads.get().future(self._guarded, work, *args)
                return await self._deadline.result(waits, step)
            return self._guarded(work, *args)
        except BaseException:
            self.close()
            raise

    def _guarded(self, work: Callable[..., T], *args: Any) -> T:
        try:
            with self._busy:
                return work(*args)
        except TimeoutError as error:
            if self._deadline.seconds is not None:
                raise self._deadline.error() from None
            silence = f"{self._origin} was silent for {self.network.timeout} s"
            raise ConnectionLost(f"{silence}; it may still be working on the request") from error
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            broken = f"The connection to {self._origin} broke ({cause})"
            raise ConnectionLost(f"{broken}; the request may have arrived") from error
        finally:
            if self._closed:
                self.close()

    def _send(
        self, verb: str, headers: dict[str, str], body: bytes | None, repeatable: bool
    ) -> None:
        idle = self.network.idle.get().take(self._origin)
        try:
            self._send_on(idle or self._connect(), verb, headers, body)
        except ConnectionError:
            if not (idle and repeatable) or self._closed:
                raise
            idle.http.close()  # the server closed it just as it was taken up again
            self._send_on(self._connect(), verb, headers, body)

    def _connect(self) -> Connection:
        timeout = self.network.connect_timeout
        left = self._deadline.timeout(None)
        if left is not None:
            timeout = min(left, timeout or left)
        return connect(self._origin, timeout, self.network.tls)

    def _send_on(
        self, connection: Connection, verb: str, headers: dict[str, str], body: bytes | None
    ) -> None:
        self._connection = connection
        self._socket = connection.http.sock
        if self._closed:
            raise ConnectionAbortedError
        parts = urlsplit(self.url)
        target = quote(parts.path or "/", _SAFE_IN_A_TARGET)
        if parts.query:
            target += "?" + quote(parts.query, _SAFE_IN_A_TARGET)
        if connection.forwarder:
            target = f"http://{parts.netloc.encode('idna').decode()}{target}"
            headers = headers | connection.forwarder.headers
        self._set_timeout()
        # A refusal may have come before the body was out.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.http.request(verb, target, body, headers)
        self._set_timeout()
        self._response = connection.http.getresponse()
        self.status = self._response.status
        self.headers = self._response.headers

    def _set_timeout(self) -> None:
        assert self._socket
        self._socket.settimeout(self._deadline.timeout(self.network.timeout))

    def _read_block(self) -> bytes:
        assert self._response
        if self._response.isclosed():  # and so may its socket be
            return b""
        self._set_timeout()
        return self._response.read1(_BLOCK)

    def _read_rest(self, limit: int) -> bytes:
        response = self._response
        assert response
        body = bytearray()
        while True:
            if len(body) + (response.length or 0) > limit:
                raise InvalidAgentResponse(f"The reply is larger than {limit} bytes (max_reply)")
            block = self._read_block()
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
        self._socket = None
        self._connection = None
        if connection.http.sock and not self._closed:
            self.network.idle.get().keep(connection)
        else:
            connection.http.close()


def _seconds_until(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time(), 0)
    return None
