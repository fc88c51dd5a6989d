"""What a route is, and what it is given."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from ..errors import A2AError, HTTPError, Unavailable
from ..model.web import Request, Response
from ..skills.context import Caller
from .operations import Operations


@dataclass(slots=True, kw_only=True)
class Exchange(Caller):
    """A caller over HTTP, with what its route needs."""

    request: Request = field(kw_only=False)
    operations: Operations
    path_params: Mapping[str, str]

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
