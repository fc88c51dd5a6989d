"""Opening connections, moving their bytes, and keeping them for reuse."""

from __future__ import annotations

import asyncio
import io
import select
import socket
import ssl
import threading
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection, HTTPException, LineTooLong
from time import monotonic
from typing import Any, Self, TypeVar

from ..support.outbound import TLS, Proxy, WebOrigin, http_over, open_tunnel, proxy_for
from ..support.threads import Pool
from ..support.waiting import Signal, Waits
from .failures import Unreachable
from .process import PerProcess

T = TypeVar("T")
_READ = 1 << 16  # bytes at a time. It is more than a TLS record, so none waits in the TLS layer
_MOST_UNPARSED = 1 << 18
_MAX_IDLE = 16
# A load balancer may forget an idle connection without closing it, and a send that is lost on it
# cannot be repeated. Many servers close theirs after 5 s, which a send must not race with either.
_IDLE_SECONDS = 4
_KEEPALIVE_SECONDS = 30
_selecting = PerProcess(partial(Pool, "client-select"))


class _NeedsMore(Exception):
    pass


class Buffers(io.BufferedIOBase):
    """What `http.client` takes for a socket, and for the file of its replies."""

    def __init__(self) -> None:
        self._sent: list[bytes] = []
        self._received = b""
        self._place = 0
        self._has_ended = False

    @property
    def has_unread(self) -> bool:
        """Whether bytes have come that no reply has taken."""
        return self._place < len(self._received)

    def take_sent(self) -> bytes:
        """All that was written since the last call."""
        sent, self._sent = self._sent, []
        return b"".join(sent)

    def add_received(self, data: bytes) -> None:
        """Take more bytes to read. None mean that the connection has ended."""
        unread = self._received[self._place :]
        if len(unread) > _MOST_UNPARSED:
            raise LineTooLong("the headers")
        self._received = unread + data
        self._place = 0
        self._has_ended = not data

    def attempt(self, read: Callable[..., T], *args: Any) -> T | None:
        """What a read gives. If it needs more bytes than there are, None, and it has taken none."""
        place = self._place
        try:
            return read(*args)
        except _NeedsMore:
            self._place = place
            return None

    def sendall(self, data: bytes) -> None:
        self._sent.append(data)

    def makefile(self, mode: str) -> Self:
        return self

    def close(self) -> None:
        """`http.client` calls it after each reply."""

    def readline(self, size: int | None = -1) -> bytes:
        end = self._received.find(b"\n", self._place) + 1
        return self.read(end - self._place if end else len(self._received) + 1)

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None
        end = self._place + size
        if end > len(self._received) and not self._has_ended:
            raise _NeedsMore
        data = self._received[self._place : end]
        self._place += len(data)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(min(size, len(self._received) - self._place or 1))


class Connection:
    """A connection for requests to one origin."""

    def __init__(self, origin: WebOrigin, http: HTTPConnection, forwarder: Proxy | None) -> None:
        self.origin = origin
        self.http = http
        self.forwarder = forwarder  # a proxy that reads each request, and not one that tunnels
        self.socket: socket.socket = http.sock
        self.buffers = http.sock = Buffers()
        self.idle_since = 0.0

    async def send(self, waits: Waits, data: memoryview, timeout: float | None) -> int:
        """Send some of `data`, and say how much."""
        return await self._when_ready(waits, partial(self.socket.send, data), True, timeout)

    async def receive(self, waits: Waits, timeout: float | None) -> None:
        """Put what comes next in the buffers."""
        data = await self._when_ready(waits, partial(self.socket.recv, _READ), False, timeout)
        self.buffers.add_received(data)

    def is_sound(self) -> bool:
        """Whether it can be used again. An idle one has something to read only if it was closed."""
        if monotonic() - self.idle_since > _IDLE_SECONDS:
            return False
        self._set_timeout(0)
        try:
            socket.socket.recv(self.socket, 1, socket.MSG_PEEK)  # beneath TLS
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        """Close the socket."""
        self.socket.close()

    async def _when_ready(
        self, waits: Waits, move: Callable[[], T], to_write: bool, timeout: float | None
    ) -> T:
        self._set_timeout(0 if waits.on_loop else timeout)
        # To wait before each read lets the loop turn, however fast the stream is.
        is_in_time = to_write or not waits.on_loop or await self._wait(waits, False, timeout)
        while True:
            try:
                if (moved := move()) != 0:  # under gevent, TLS says so if it has no room
                    return moved
                wants_write = True
            except BlockingIOError:
                wants_write = to_write
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as error:
                wants_write = isinstance(error, ssl.SSLWantWriteError)
            if not is_in_time:  # only after a last try, since a busy loop may see its timer first
                raise TimeoutError
            is_in_time = await self._wait(waits, wants_write, timeout)

    def _set_timeout(self, timeout: float | None) -> None:
        if self.socket.gettimeout() != timeout:
            self.socket.settimeout(timeout)

    async def _wait(self, waits: Waits, to_write: bool, timeout: float | None) -> bool:
        """False means that time ran out."""
        loop = asyncio.get_running_loop()
        number = self.socket.fileno()
        with waits.sleeper(Signal()) as sleeper:
            try:
                (loop.add_writer if to_write else loop.add_reader)(number, sleeper.wake)
            except NotImplementedError:  # as on Windows
                reads, writes = ([], [number]) if to_write else ([number], [])
                ready = _selecting.get().future(select.select, reads, writes, [], timeout)
                return any(await waits.result(ready))
            try:
                return await sleeper.sleep(timeout)
            finally:
                (loop.remove_writer if to_write else loop.remove_reader)(number)


class IdleConnections:
    """The connections that one process can use again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Connection] = []

    def take(self, origin: WebOrigin) -> Connection | None:
        """The newest one to `origin` that is still sound."""
        with self._lock:
            for connection in self._idle[::-1]:
                if connection.origin != origin:
                    continue
                self._idle.remove(connection)
                if connection.is_sound():
                    return connection
                connection.close()
        return None

    def keep(self, connection: Connection) -> None:
        """Take in one whose reply has been read to its end."""
        connection.idle_since = monotonic()
        with self._lock:
            self._idle.append(connection)
            if len(self._idle) > _MAX_IDLE:
                self._idle.pop(0).close()

    def close(self) -> None:
        """Close them all."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()


def connect(origin: WebOrigin, timeout: float | None, tls: TLS) -> Connection:
    """A new connection, through a proxy if the environment names one. Raises Unreachable."""
    try:
        proxy = proxy_for(origin)
    except ValueError as error:
        raise Unreachable(f"Cannot reach {origin}: {error}") from None
    first_hop = proxy.origin if proxy else origin
    try:
        plain = socket.create_connection((first_hop.host, first_hop.port), timeout)
        try:
            _keep_alive(plain)
            if proxy and origin.scheme == "https":
                open_tunnel(plain, origin, proxy)
        except BaseException:
            plain.close()
            raise
        http = http_over(plain, origin, tls)
    except (OSError, HTTPException, UnicodeError) as error:
        route = f" through the proxy {first_hop}" if proxy else ""
        cause = getattr(error, "strerror", None) or error
        raise Unreachable(f"Cannot reach {origin}{route}: {cause}") from error
    return Connection(origin, http, proxy if origin.scheme == "http" else None)


def _keep_alive(plain: socket.socket) -> None:
    """A send is silent while the agent works, and routers forget a silent connection."""
    plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    if hasattr(socket, "TCP_KEEPIDLE"):  # macOS has no such option
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
