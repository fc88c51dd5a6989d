"""Opening connections, and keeping them for reuse."""

from __future__ import annotations

import selectors
import socket
import threading
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from time import monotonic

from ..support.outbound import TLS, Proxy, WebOrigin, http_over, open_tunnel, proxy_for
from .failures import Unreachable

_MAX_IDLE = 16
# A load balancer may forget an idle connection without closing it, and a send that is lost on it
# cannot be repeated. Many servers close theirs after 5 s, which a send must not race with either.
_IDLE_SECONDS = 4
_KEEPALIVE_SECONDS = 30


@dataclass
class Connection:
    """A connection for requests to one origin."""

    origin: WebOrigin
    http: HTTPConnection
    forwarder: Proxy | None  # a proxy that reads each request; one that tunnels does not count
    idle_since: float = 0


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
                if _is_sound(connection):
                    return connection
                connection.http.close()
        return None

    def keep(self, connection: Connection) -> None:
        """Take in one whose reply has been read to its end."""
        connection.idle_since = monotonic()
        with self._lock:
            self._idle.append(connection)
            if len(self._idle) > _MAX_IDLE:
                self._idle.pop(0).http.close()

    def close(self) -> None:
        """Close them all."""
        with self._lock:
            while self._idle:
                self._idle.pop().http.close()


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


def _is_sound(connection: Connection) -> bool:
    if monotonic() - connection.idle_since > _IDLE_SECONDS:
        return False
    # An idle connection has something to read only if it was closed.
    with selectors.DefaultSelector() as selector:
        selector.register(connection.http.sock, selectors.EVENT_READ)
        return not selector.select(0)
