"""What the parts that call other servers share: the client, push delivery and the gateway."""

from __future__ import annotations

import re
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from ..errors import brief
from .version import __version__

USER_AGENT = f"a2a-core/{__version__}"
TLS = Callable[[], ssl.SSLContext]
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    """A server's scheme, host and port."""

    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def origin_of(url: str) -> Origin:
    """A URL's origin. Raises ValueError for a URL that cannot be called."""
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("A URL cannot hold a user or password; pass a token or a header")
    host = parts.hostname or ""
    if parts.scheme not in _DEFAULT_PORTS or not re.fullmatch(r"[\w.:%-]+", host):
        raise ValueError(f"{shown(url)!r} is not a URL that begins with http:// or https://")
    return Origin(parts.scheme, host, parts.port or _DEFAULT_PORTS[parts.scheme])


def shown(url: str) -> str:
    """A URL for an error message: without its query, which may hold a key."""
    return brief(url.partition("?")[0])


def lazy_tls(context: ssl.SSLContext | None = None) -> TLS:
    """`context`, or else the default one, which is slow to make and often not needed."""
    return cache(lambda: context or ssl.create_default_context())


def http_over(plain: socket.socket, origin: Origin, tls: TLS) -> HTTPConnection:
    """HTTP on a connected socket. It follows no redirect, so credentials go to `origin` alone."""
    try:
        connection = HTTPConnection(origin.host, origin.port)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection.sock = plain
        if origin.scheme == "https":
            connection.sock = tls().wrap_socket(plain, server_hostname=origin.host)
    except BaseException:
        plain.close()
        raise
    connection.auto_open = False  # it would reconnect without TLS
    connection.default_port = _DEFAULT_PORTS[origin.scheme]  # which the Host header leaves out
    return connection


def cut(connection: socket.socket) -> None:
    """Wake whichever thread is blocked on it. It works beneath TLS."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
