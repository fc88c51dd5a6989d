"""HTTP requests that follow redirects, and keep credentials with the origins that are trusted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin

from ..errors import InvalidAgentResponse
from ..support.outbound import USER_AGENT, WebOrigin, origin_of, shown
from ..support.waiting import Waits
from .credentials import merge_headers
from .failures import UntrustedOrigin, parsing
from .round_trip import Network, RoundTrip
from .timing import Deadline

_MAX_REDIRECTS = 5
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_REDIRECTS_THAT_KEEP_THE_VERB = frozenset({307, 308})


@dataclass(frozen=True)
class Outgoing:
    """A request to make."""

    verb: str
    url: str = field(repr=False)
    headers: Mapping[str, str]
    credentials: Mapping[str, str] = field(repr=False)
    body: bytes | None = None
    repeatable: bool = False  # it is harmless if it arrives twice
    public: bool = False  # it may go on without its credentials


class Transport:
    """Requests for one agent. `home` is the origin that the user named."""

    def __init__(self, network: Network, home: WebOrigin, trusted: Iterable[WebOrigin]) -> None:
        self.network = network
        self._home = home
        self._trusted = {home, *trusted}

    async def request(self, waits: Waits, request: Outgoing, deadline: Deadline) -> RoundTrip:
        """Send it, and return once the reply's headers are in."""
        for _ in range(_MAX_REDIRECTS + 1):
            origin = self._origin(request)
            headers = merge_headers({"User-Agent": USER_AGENT}, request.headers)
            if origin in self._trusted:
                headers = merge_headers(headers, request.credentials)
            exchange = RoundTrip(self.network, origin, request.url, deadline)
            await exchange.open(waits, request.verb, headers, request.body, request.repeatable)
            location = exchange.headers.get("location")
            followed = _REDIRECTS if request.verb == "GET" else _REDIRECTS_THAT_KEEP_THE_VERB
            if not location or exchange.status not in followed:
                return exchange
            exchange.close()
            with parsing("The agent redirects to a malformed URL"):
                request = replace(request, url=urljoin(request.url, location))
        raise InvalidAgentResponse(f"Too many redirects, the last to {shown(request.url)}")

    def _origin(self, request: Outgoing) -> WebOrigin:
        """The request's origin, if it may go there."""
        try:
            origin = origin_of(request.url)
        except ValueError as error:
            problem = f"The agent names an address that cannot be called: {error}"
            raise InvalidAgentResponse(problem) from None
        if origin in self._trusted:
            return origin
        if request.credentials and not request.public:
            what = "your credentials"
        elif origin.scheme == "http" and self._home.scheme == "https":
            what = "your request without TLS"
        else:
            return origin
        raise UntrustedOrigin(
            f"Will not send {what} to {origin}, which is not {self._home}. "
            f'To allow it, pass trusted_origins=["{origin}"] (on the command line: '
            f"--trust {origin}). If the card names a wrong address, pass endpoint= (--endpoint)"
        )
