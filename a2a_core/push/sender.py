"""Where a notification may go, and one attempt to take it there."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from threading import Timer
from urllib.parse import urlsplit

from ..errors import invalid
from ..support.outbound import USER_AGENT, WebOrigin, cut, http_over, lazy_tls, origin_of

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # older Pythons call most of it global


def _resolve(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class Push:
    """How an agent sends push notifications. By default, only by HTTPS to public addresses.

    Args:
        allow: Host names, addresses, networks or origins that may be called too.
        timeout: The seconds for connecting, and again for the request and its reply.
        attempts: How often to try one notification. The default lasts for a day.
        backoff: The seconds after the first failure. Later pauses grow.
        ssl_context: For receivers with certificates of their own.
        resolver: A function from a host name to its addresses.

    Raises:
        ValueError: An option is not valid.
    """

    def __init__(
        self,
        *,
        allow: Iterable[str] = (),
        timeout: float = 10,
        attempts: int = 160,
        backoff: float = 1,
        ssl_context: ssl.SSLContext | None = None,
        resolver: Callable[[str], Iterable[str]] = _resolve,
    ) -> None:
        if isinstance(allow, str) or not (timeout > 0 and attempts >= 1 and backoff > 0):
            raise ValueError(
                "allow must be a list, and timeout, attempts and backoff must be positive"
            )
        self.timeout = timeout
        self.attempts = attempts
        self.backoff = backoff
        self._tls = lazy_tls(ssl_context)
        self._resolver = resolver
        self._networks = []
        self._names: set[WebOrigin | str] = set()
        for entry in allow:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._names.add(_origin_or_host(entry))

    def _addresses(self, url: str) -> list[str]:
        """The addresses of a URL. It resolves the name, and so may block.

        Raises:
            InvalidParams: The URL may not be called.
        """
        try:
            origin = origin_of(url)
        except ValueError:
            raise invalid("url", "must be an http(s) URL without a user or password") from None
        try:
            found = [ip_address(address) for address in self._resolver(origin.host)]
        except (OSError, ValueError):
            found = []
        if not found or not all(self._allows(origin, address) for address in found):
            # One text for all causes, so that a caller cannot map the private network's names.
            problem = "must be HTTPS and resolve to public addresses, unless the agent allows it"
            raise invalid("url", problem)
        return list(dict.fromkeys(map(str, found)))

    def _post(self, url: str, headers: Mapping[str, str], body: bytes) -> int:
        """The receiver's status. It connects to an address that it has just checked."""
        origin = origin_of(url)
        target = urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl() or "/"
        with (
            _connect(self._addresses(url), origin.port, self.timeout) as plain,
            _time_limit(plain, self.timeout),
            closing(http_over(plain, origin, self._tls)) as connection,
        ):
            connection.request("POST", target, body, {"User-Agent": USER_AGENT, **headers})
            with connection.getresponse() as response:
                return response.status

    def _allows(self, origin: WebOrigin, address: IPv4Address | IPv6Address) -> bool:
        if origin in self._names or origin.host in self._names:
            return True
        if any(address in network for network in self._networks):
            return True
        return origin.scheme == "https" and _public(address)


def _origin_or_host(entry: str) -> WebOrigin | str:
    if "://" in entry:
        return origin_of(entry)
    if {":", "/", "*"} & set(entry):
        raise ValueError(
            f"Cannot allow {entry!r}: give a host name, an address, a network or an origin"
        ) from None
    return entry.lower()


def _public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        is_special = address.is_multicast or address in _PROTOCOL_ASSIGNMENTS
        return address.is_global and not is_special
    if address in _NAT64:
        return _public(IPv4Address(address.packed[-4:]))
    if embedded := address.ipv4_mapped or address.sixtofour:
        return _public(embedded)
    return address in _GLOBAL_UNICAST and address.is_global and not address.teredo


def _connect(addresses: list[str], port: int, timeout: float) -> socket.socket:
    """Try the first few addresses, which share the time."""
    tried = addresses[:4]
    share = timeout / len(tried)
    for address in tried[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), share)
    return socket.create_connection((tried[-1], port), share)


@contextmanager
def _time_limit(connection: socket.socket, seconds: float) -> Iterator[None]:
    """A socket's timeout is for each read, so a receiver that trickles needs one on the whole."""
    with connection.dup() as handle:  # TLS takes the original over
        timer = Timer(seconds, cut, [handle])
        timer.daemon = True
        timer.start()
        connection.settimeout(seconds)
        try:
            yield
        finally:
            timer.cancel()
