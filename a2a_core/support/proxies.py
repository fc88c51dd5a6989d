"""The proxy that `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` name for an origin."""

from __future__ import annotations

import base64
import socket
from dataclasses import dataclass, field
from http.client import HTTPResponse
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from .outbound import USER_AGENT, Origin


@dataclass(frozen=True)
class Proxy:
    """An HTTP proxy. `headers` hold its password, and are for it alone."""

    origin: Origin
    headers: dict[str, str] = field(repr=False)


def proxy_for(origin: Origin) -> Proxy | None:
    """None means a direct connection. To a proxy, loopback would mean its own machine.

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


def open_tunnel(plain: socket.socket, origin: Origin, proxy: Proxy) -> None:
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
    return Proxy(Origin("http", parts.hostname, parts.port or 80), headers)


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
