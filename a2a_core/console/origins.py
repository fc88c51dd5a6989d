"""Which addresses are the agent's own.

A browser's `Origin` and `Host` also agree on a stranger's page whose name has been made to resolve
to this machine (DNS rebinding). So they count only for a name that no stranger can point here.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from urllib.parse import urlsplit

from ..model.http import Request
from ..support.addresses import as_address, is_loopback

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class OwnOrigins:
    """The origins at which the console is shown.

    Args:
        url: The agent's public URL, if its owner gave one.
        allowed: The agent's `allowed_origins`.
        local_only: Whether only loopback counts, and so not `url`, `allowed` or another address.
    """

    def __init__(self, url: str | None, allowed: Collection[str], local_only: bool) -> None:
        self._local_only = local_only
        self._public = _origin_of(url) if url and not local_only else None
        named = [] if local_only else [*allowed, self._public]
        self._named_hosts = {origin.rpartition("://")[2] for origin in named if origin}

    def shows_page(self, request: Request) -> bool:
        """Whether the request came to one of them. A proxy may have changed its scheme."""
        host = _host(request)
        return self._cannot_be_rebound(host) or bool({host, "*"} & self._named_hosts)

    def sent(self, request: Request) -> bool:
        """Whether a page at one of them sent the request. `allowed_origins` has its own check."""
        origin = request.headers.get("origin")
        if origin is None:
            return False
        host = _host(request)
        is_same = origin == f"{request.scheme}://{host}"
        return origin == self._public or (is_same and self._cannot_be_rebound(host))

    def _cannot_be_rebound(self, host: str) -> bool:
        found = _HOST.fullmatch(host)
        if not found:
            return False
        name = found[1] or found[2]
        return is_loopback(name) or (not self._local_only and as_address(name) is not None)


def _host(request: Request) -> str:
    return str(request.headers.get("host", "")).lower()


def _origin_of(url: str) -> str:
    """As a browser writes it."""
    parts = urlsplit(url.lower())
    host = parts.netloc.rpartition("@")[2].removesuffix(_DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}"
