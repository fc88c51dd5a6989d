"""What the parts that call other servers share: the client, push delivery and the gateway."""

from __future__ import annotations

import base64
import re
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPConnection, HTTPResponse
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from ..errors import brief
from .version import __version__

USER_AGENT = f"a2a-core/{__version__}"
TLS = Callable[[], ssl.SSLContext]
_DEFAULT_PORTS = {"http": 80, "https": 443}


class WebOrigin(NamedTuple):
    """A server's scheme, host and port."""

    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def origin_of(url: str) -> WebOrigin:
    """A URL's origin. Raises ValueError for a URL that cannot be called."""
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("A URL cannot hold a user or password; pass a token or a header")
    host = parts.hostname or ""
    if parts.scheme not in _DEFAULT_PORTS or not re.fullmatch(r"[\w.:%-]+", host):
        raise ValueError(f"{shown(url)!r} is not a URL that begins with http:// or https://")
    return WebOrigin(parts.scheme, host, parts.port or _DEFAULT_PORTS[parts.scheme])


def shown(url: str) -> str:
    """A URL for an error message: without its query, which may hold a key."""
    return brief(url.partition("?")[0])


def lazy_tls(context: ssl.SSLContext | None = None) -> TLS:
    """`context`, or else the default one, which is slow to make and often not needed."""
    return cache(lambda: context or ssl.create_default_context())


def http_over(plain: socket.socket, origin: WebOrigin, tls: TLS) -> HTTPConnection:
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


@dataclass(frozen=True)
class Proxy:
    """An HTTP proxy. `headers` hold its password, and are for it alone."""

    origin: WebOrigin
    headers: dict[str, str] = field(repr=False)


def proxy_for(origin: WebOrigin) -> Proxy | None:
    """None means a direct connection. To a proxy, loopback would mean its own machine.

    The variables are read as urllib reads them: a proxy is `http://host:port`, perhaps with
    `user:password@`, and `NO_PROXY` takes hosts and domains, not networks. HTTPS is tunnelled.

    Raises:
        ValueError: The variable names no HTTP proxy.
    """
    if _is_loopback(origin.host):
        return None
    url = getproxies().get(origin.scheme)
    if not url or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    try:
        return _parse(url)
    except ValueError:
        # Neither the value nor the parser's error is shown: they may hold a password.
        variable = f"{origin.scheme.upper()}_PROXY"
        raise ValueError(
            f"{variable} must look like http://host:port. "
            "To go without the proxy, add the host to NO_PROXY"
        ) from None


def open_tunnel(plain: socket.socket, origin: WebOrigin, proxy: Proxy) -> None:
    """Have the proxy on `plain` connect it to `origin`. Raises OSError or HTTPException."""
    authority = str(origin).partition("://")[2].encode("idna").decode()
    headers = {"Host": authority, "User-Agent": USER_AGENT, **proxy.headers}
    lines = [f"CONNECT {authority} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    plain.sendall("\r\n".join([*lines, "", ""]).encode())
    with HTTPResponse(plain, method="CONNECT") as response:
        response.begin()
        if response.status // 100 != 2:
            raise ConnectionRefusedError(f"it answered HTTP {response.status}")


def _parse(url: str) -> Proxy:
    if "://" not in url:
        url = f"http://{url}"
    parts = urlsplit(url)
    if parts.scheme != "http" or not parts.hostname:
        raise ValueError("not an HTTP proxy")
    headers = {}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    return Proxy(WebOrigin("http", parts.hostname, parts.port or 80), headers)


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
