"""What a route is, and what it is given."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl

from ..errors import A2AError, HTTPError, Unavailable
from ..model.http import Request, Response
from ..model.identity import Origin
from ..protocol.handlers import Operations
from ..skills.context import Caller
from ..support.waiting import Waits
from .transfers import Hold, Transfers


class Exchange(Caller):
    """A caller over HTTP, with what its route needs."""

    origin = Origin.NETWORK
    request: Request
    upload: Hold | None = None  # counts a body that came in pieces

    def __init__(
        self,
        waits: Waits,
        request: Request,
        operations: Operations,
        path_params: Mapping[str, str],
        transfers: Transfers,
    ) -> None:
        self.waits = waits
        self.request = request
        self.operations = operations
        self.path_params = path_params
        self._transfers = transfers

    def take_body(self) -> bytes:
        """The body, to parse. One that came in pieces is not kept, and counts no more."""
        body = self.request.body
        self.body_size = len(body)
        if self.upload:
            self.request.body = b""
            self.upload = None
        return body

    def await_message(self) -> None:
        self._transfers.check_room(self.principal)
        super().await_message()

    @property
    def query(self) -> dict[str, str]:
        """The parameters in the URL."""
        return dict(parse_qsl(self.request.query))


Serve = Callable[[Exchange], Awaitable[Response]]


@dataclass(frozen=True)
class Route:
    """What to do at one path."""

    verbs: Mapping[str, Serve]
    refuse: Callable[[Request, A2AError], Response]  # an error in this route's format
    public: bool = False  # it needs no credentials, and is open to every origin


def requested_version(request: Request) -> str | None:
    """`A2A-Version`, from the headers or else from the query."""
    version: str | None = request.headers.get("a2a-version")
    if not version and request.query:
        query = {name.lower(): value for name, value in parse_qsl(request.query)}
        return query.get("a2a-version")
    return version


def with_error_headers(response: Response, error: A2AError) -> Response:
    """`response` with the headers that `error` calls for."""
    if isinstance(error, Unavailable):
        response.headers["retry-after"] = str(max(math.ceil(error.retry_after or 1), 1))
    elif isinstance(error, HTTPError):
        response.headers |= error.headers
    return response
