"""HTTP on `http.client`, with reuse, bounds, and credentials that stay with their origin."""

from __future__ import annotations

import selectors
import socket
import ssl
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import quote, urljoin, urlsplit

from ..errors import A2AError, InvalidAgentResponse, brief
from ..outbound import Origin, cut, http_over, lazy_tls, origin_of
from ..threads import Pool
from ..waiting import Waits

T = TypeVar("T")
_IDLE_CONNECTIONS = 16
_REDIRECTS = 5


class Unreachable(A2AError):
    """No answer came."""

    reason = "UNREACHABLE"


class ConnectionLost(Unreachable):
    """The request went out, so the agent may have acted on it."""


class UntrustedOrigin(A2AError):
    """A card or a redirect points where the client will not go unasked."""


class Transport:
    def __init__(
        self,
        url: str,
        trusted: Iterable[str],
        ssl_context: ssl.SSLContext | None,
        timeout: float | None,
        connect_timeout: float,
        max_reply: int,
    ) -> None:
        self.home = origin_of(url)
        self.timeout, self.connect_timeout, self.max_reply = timeout, connect_timeout, max_reply
        self.threads = Pool("client")
        self._trusted = {self.home, *map(origin_of, [trusted] if isinstance(trusted, str) else trusted)}
        self._tls = lazy_tls(ssl_context)
        self._lock = Lock()
        self._idle: list[tuple[Origin, HTTPConnection]] = []

    async def request(
        self,
        waits: Waits,
        verb: str,
        url: str,
        headers: Mapping[str, str],
        credentials: Mapping[str, str],
        body: bytes | None = None,
        *,
        repeatable: bool,
        public: bool = False,
    ) -> Reply:
        """`public` says that the request may go on without its credentials."""
        for _ in range(_REDIRECTS + 1):
            try:
                origin = origin_of(url)
            except ValueError as error:
                raise InvalidAgentResponse(f"The agent names an address that cannot be called: {error}") from None
            trusted = origin in self._trusted
            if not trusted and ((credentials and not public) or (origin.scheme, self.home.scheme) == ("http", "https")):
                what = "your credentials" if credentials and not public else "your request without TLS"
                raise UntrustedOrigin(
                    f"Will not send {what} to {origin}, which is not {self.home}. "
                    f'To allow it, pass trusted_origins=["{origin}"] (on the command line: --trust {origin})'
                )
            reply = Reply(self, origin, url)
            await reply.open(waits, verb, {**headers, **(credentials if trusted else {})}, body, repeatable)
            location = reply.headers.get("location")
            # The other redirects would turn a POST into a GET.
            if not location or reply.status not in ((301, 302, 303, 307, 308) if verb == "GET" else (307, 308)):
                return reply
            reply.close()
            url = urljoin(url, location)
        raise InvalidAgentResponse(f"Too many redirects, the last to {brief(url)}")

    def take(self, origin: Origin) -> HTTPConnection | None:
        with self._lock:
            for entry in reversed(self._idle[:]):
                if entry[0] == origin:
                    self._idle.remove(entry)
                    if not _readable(entry[1]):  # an idle connection has something to read only if it was closed
                        return entry[1]
                    entry[1].close()
        return None

    def keep(self, origin: Origin, connection: HTTPConnection) -> None:
        with self._lock:
            self._idle.append((origin, connection))
            if len(self._idle) > _IDLE_CONNECTIONS:
                self._idle.pop(0)[1].close()

    def connect(self, origin: Origin) -> HTTPConnection:
        try:
            return http_over(socket.create_connection(origin[1:], self.connect_timeout), origin, self._tls)
        except (OSError, UnicodeError) as error:
            raise Unreachable(f"Cannot reach {origin}: {getattr(error, 'strerror', None) or error}") from error

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()


class Reply:
    """One exchange. Its blocking steps leave an event loop for a thread, and `close` ends them from anywhere."""

    status: int
    headers: Any
    _response: HTTPResponse | None = None
    _connection: HTTPConnection | None = None
    _socket: socket.socket | None = None
    _closed = False

    def __init__(self, transport: Transport, origin: Origin, url: str) -> None:
        self.url = url
        self._transport, self._origin = transport, origin
        self._busy = Lock()

    async def open(self, waits: Waits, verb: str, headers: dict[str, str], body: bytes | None, again: bool) -> None:
        await self._step(waits, self._exchange, verb, headers, body, again)

    async def read_some(self, waits: Waits) -> bytes:
        """What has arrived, or nothing at the end."""
        assert self._response
        return await self._step(waits, self._response.read1, 1 << 16)

    async def read_all(self, waits: Waits) -> bytes:
        return await self._step(waits, self._read_rest, self._transport.max_reply)

    async def finish(self, waits: Waits) -> None:
        """Keep the connection if the stream's end follows at once, as it should."""
        with suppress(A2AError, OSError):
            if self._socket:
                self._socket.settimeout(0.05)
                await self._step(waits, self._read_rest, 1 << 16)

    def close(self) -> None:
        self._closed = True
        if self._socket:
            cut(self._socket)
        if self._busy.acquire(blocking=False):  # or else the step that is under way does this
            for resource in (self._response, self._connection):
                if resource:
                    resource.close()
            self._busy.release()

    async def _step(self, waits: Waits, work: Callable[..., T], *args: Any) -> T:
        try:
            if waits.on_loop:
                return await waits.result(self._transport.threads.job(self._guarded, work, *args))
            return self._guarded(work, *args)
        except BaseException:
            self.close()
            raise

    def _guarded(self, work: Callable[..., T], *args: Any) -> T:
        try:
            with self._busy:
                return work(*args)
        except TimeoutError as error:
            silence = f"{self._origin} was silent for {self._transport.timeout} s"
            raise ConnectionLost(f"{silence}; it may still be working on the request") from error
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise ConnectionLost(
                f"The connection to {self._origin} broke ({cause}); the request may have arrived"
            ) from error
        finally:
            if self._closed:
                self.close()

    def _exchange(self, verb: str, headers: dict[str, str], body: bytes | None, again: bool) -> None:
        parts = urlsplit(self.url)
        target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), "%/:=&?~+!$,;'@()*[]")
        idle = self._transport.take(self._origin)
        while True:
            self._connection = connection = idle or self._transport.connect(self._origin)
            self._socket = connection.sock
            if self._closed:
                raise ConnectionAbortedError
            connection.sock.settimeout(self._transport.timeout)
            try:
                with suppress(BrokenPipeError, ConnectionResetError):  # a refusal may have come before the body was out
                    connection.request(verb, target, body, headers)
                self._response = connection.getresponse()
                break
            except ConnectionError:
                if not (idle and again):
                    raise
                idle = None  # the server closed it just as it was taken up again
                connection.close()
        self.status, self.headers = self._response.status, self._response.headers

    def _read_rest(self, limit: int) -> bytes:
        response, connection = self._response, self._connection
        assert response and connection
        body = bytearray()
        while len(body) + (response.length or 0) <= limit and (block := response.read(1 << 16)):
            body += block
        if len(body) + (response.length or 0) > limit:
            raise InvalidAgentResponse(f"The reply is larger than {limit} bytes (max_reply)")
        if response.length:
            raise ConnectionResetError(0, "the reply is cut short")
        response.close()
        self._socket = self._connection = None
        if connection.sock and not self._closed:
            self._transport.keep(self._origin, connection)
        else:
            connection.close()
        return bytes(body)


def _readable(connection: HTTPConnection) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return bool(selector.select(0))
