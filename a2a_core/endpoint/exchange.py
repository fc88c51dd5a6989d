"""What a route is, and what it is given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl

from ..errors import A2AError, Unavailable
from ..model.web import Request, Response
from ..skills.context import Caller
from .operations import Operations

DISABLED = "A2A endpoint is disabled"


@dataclass(slots=True)
class Exchange(Caller):
    """A caller over HTTP, with what its route needs."""

    request: Request
    operations: Operations
    enabled: bool
    place: Mapping[str, str]  # the named parts of the path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.request.query))

    def check_enabled(self) -> None:
        if not self.enabled:
            raise Unavailable(DISABLED)


Serve = Callable[[Exchange], Awaitable[Response]]


@dataclass(frozen=True)
class Route:
    verbs: Mapping[str, Serve]
    refuse: Callable[[Request, A2AError], Response]  # an error in this route's format
    public: bool = False


def requested_version(request: Request) -> str | None:
    """`A2A-Version`, from the headers or else from the query."""
    version: str | None = request.headers.lower("a2a-version")
    if not version and request.query:
        return {name.lower(): value for name, value in parse_qsl(request.query)}.get("a2a-version")
    return version


def refused(error: A2AError, response: Response) -> Response:
    """`response` with the headers that `error` calls for."""
    response.headers |= {"retry-after": "1"} if isinstance(error, Unavailable) else getattr(error, "headers", {})
    return response
