"""Where a notification may go, and one attempt to take it there."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from threading import Timer
from urllib.parse import urlsplit

from ..errors import invalid
from ..support.outbound import USER_AGENT, cut, http_over, lazy_tls, origin_of

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # older Pythons call most of it global


def _resolve(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class Push:
    """By default only HTTPS to public addresses. `allow` opens host names, addresses, networks or origins."""

    def __init__(
        self,
        *,
        allow: Iterable[str] = (),
        timeout: float = 10,
        attempts: int = 10,
        backoff: float = 1,
        ssl_context: ssl.SSLContext | None = None,
        resolver: Callable[[str], Iterable[str]] = _resolve,
    ) -> None:
        if isinstance(allow, str) or not (timeout > 0 and attempts >= 1 and backoff > 0):
            raise ValueError("allow must be a list, and timeout, attempts and backoff must be positive")
        self.timeout, self.attempts, self.backoff = timeout, attempts, backoff
        self._tls, self._resolver = lazy_tls(ssl_context), resolver
        self._networks = []
        self._names: set[object] = set()
        for entry in allow:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                if "://" not in entry and {":", "/", "*"} & set(entry):
                    raise ValueError(
                        f"Cannot allow {entry!r}: give a host name, an address, a network or an origin"
                    ) from None
                self._names.add(origin_of(entry) if "://" in entry else entry.lower())

    def addresses(self, url: str) -> list[str]:
        """The addresses of a URL that may be called. It resolves the name, and so may block."""
        try:
            origin = origin_of(url)
        except ValueError:
            raise invalid("url", "must be an http(s) URL without a user or password") from None
        named = origin in self._names or origin.host in self._names
        try:
            found = [ip_address(address) for address in self._resolver(origin.host)]
        except (OSError, ValueError):
            found = []
        allowed = [
            named
            or any(address in network for network in self._networks)
            or (origin.scheme == "https" and _public(address))
            for address in found
        ]
        if not found or not all(allowed):
            # One text for all causes, so that a caller cannot map the private network's names.
            raise invalid("url", "must be HTTPS and resolve to public addresses, unless the agent allows it")
        return list(dict.fromkeys(map(str, found)))

    def post(self, url: str, headers: Mapping[str, str], body: bytes) -> int:
        """The receiver's status. It connects to an address that it has just checked."""
        parts = urlsplit(url)
        origin = origin_of(url)
        with _connect(self.addresses(url), origin.port, self.timeout) as plain, plain.dup() as handle:
            # A socket's timeout is for each read, so a receiver that trickles needs a limit on the whole.
            limit = Timer(self.timeout, cut, [handle])
            limit.daemon = True
            limit.start()
            plain.settimeout(self.timeout)
            try:
                with closing(http_over(plain, origin, self._tls)) as connection:
                    target = parts._replace(scheme="", netloc="", fragment="").geturl() or "/"
                    connection.request("POST", target, body, {"User-Agent": USER_AGENT, **headers})
                    with connection.getresponse() as response:
                        return response.status
            finally:
                limit.cancel()


def _public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
    return _public(inner) if inner else address in _GLOBAL_UNICAST and address.is_global and not address.teredo


def _connect(addresses: list[str], port: int, timeout: float) -> socket.socket:
    *others, last = addresses = addresses[:4]
    for address in others:
        with suppress(OSError):
            return socket.create_connection((address, port), timeout / len(addresses))
    return socket.create_connection((last, port), timeout / len(addresses))
