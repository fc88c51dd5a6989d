"""The seam for protocols: what a route is, what it is given, and how a request finds one."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl

from .. import sse
from ..errors import A2AError
from ..model.caller import Caller
from ..model.http import Request, Response
from ..service.service import Service
from ..support.jsontext import loads
from ..support.waiting import Waits
from ..tasks.cursors import Cursor
from .streams import LateBody, TaskStream, UpdateStream
from .transfers import Hold, Transfers

if TYPE_CHECKING:
    from ..model.updates import Update

_NAME = re.compile(r"{(\w+)")


class Exchange(Caller):
    """One HTTP request and its sender. Pass it to the service as the caller.

    Attributes:
        service: The agent's `Service`.
        request: The `Request`.
        principal: The caller's name, or None.
        origin: How the request came, as in `ctx.origin`.
        path_params: The named parts of the route's path.
        reply_headers: Headers to add to the response, also if that is a refusal.
    """

    request: Request
    _upload: Hold | None = None  # counts a body that came in pieces
    _is_taskless = False  # the reply has an answer that no task keeps

    def __init__(
        self,
        waits: Waits,
        request: Request,
        service: Service,
        path_params: Mapping[str, str],
        reply_headers: dict[str, str],
        transfers: Transfers,
    ) -> None:
        self.waits = waits
        self.request = request
        self.origin = request.origin
        self.service = service
        self.path_params = path_params
        self.reply_headers = reply_headers
        self._transfers = transfers
        self._on_reply: list[Callable[[], object]] = []

    @property
    def query(self) -> dict[str, str]:
        """The parameters in the URL."""
        return dict(parse_qsl(self.request.query))

    def take_body(self) -> bytes:
        """The body, to parse. One that came in pieces is not kept, and counts no more."""
        body = self.request.body
        self.body_size = len(body)
        if self._upload:
            self.request.body = b""
            self._upload = None
        return body

    def take_json(self) -> Any:
        """The body as JSON, within the agent's limits. If it is none, that raises `ParseError`."""
        limits = self.service.limits
        return loads(self.take_body(), limits.depth, limits.values)

    def stream(self, cursor: Cursor, write: Callable[[Update], Any]) -> Response:
        """A response with a server-sent event for each update of a task, and with heartbeats.

        Args:
            cursor: From the service.
            write: Gives the JSON value for an `Update`, or None to leave it out.
        """
        return UpdateStream(cursor, self.service.limits.heartbeat, write).response()

    def later(
        self,
        media_type: str,
        chunks: AsyncIterator[bytes],
        refuse: Callable[[A2AError], bytes],
        on_close: Callable[[], object],
    ) -> Response:
        """A response that begins now, and whose body comes as it is ready.

        Args:
            media_type: The body's.
            chunks: An async generator that, like a route, awaits only the service. It should
                yield at least once in each `Limits.heartbeat`, and never empty bytes.
            refuse: Gives the last bytes for an error that comes instead.
            on_close: Called when the body has ended or the caller has left, perhaps twice.
        """
        headers = {**sse.HEADERS, "content-type": media_type}
        return Response(200, headers, stream=LateBody(self, chunks, refuse, on_close))

    def _expect_taskless(self) -> None:
        self._transfers.check_room(self.principal)
        self._is_taskless = True

    def _when_replied(self, action: Callable[[], object]) -> None:
        self._on_reply.append(action)  # a large reply may yet be refused

    def _reply(self, response: Response) -> None:
        stream = response.stream
        self._transfers.hold_reply(response, self, must_pass=self._is_taskless)
        self._replied()
        if self.span and isinstance(stream, TaskStream | LateBody):
            stream.hold_span(self.span)
        elif self.span:
            self.span._end()

    def _replied(self) -> None:
        while self._on_reply:
            self._on_reply.pop()()


Serve = Callable[[Exchange], Awaitable[Response]]


def refuse_plainly(request: Request, error: A2AError) -> Response:
    """An error's own HTTP status, with its message as JSON."""
    return Response.of({"error": error.message}, error.status)


@dataclass(frozen=True, slots=True)
class Route:
    """What a protocol serves at one path.

    To mount a path and verb that the agent serves already is an error. Extensions are A2A's own, so
    a required one does not hold for another protocol.

    Args:
        path: Such as "/notes/{id}". A name matches one segment, or with `{name:path}` any number.
        verbs: For each HTTP verb, an async function from the `Exchange` to a `Response`.
        refuse: A function from the request and an `A2AError` to the response for that error.
        public: Whether it needs no credentials, and is open to every origin. Then it has no body,
            and the service does nothing for its caller.
        yields: Whether to leave the path to an app that the agent wraps.
        tenant: A function that finds a tenant's name in a request's body. A path can have
            `{tenant}` instead.
        sent: For a web page, a function that says whether a request to any route comes from it.
            Those need no entry in `allowed_origins`.
    """

    path: str
    verbs: Mapping[str, Serve]
    refuse: Callable[[Request, A2AError], Response] = refuse_plainly
    public: bool = False
    yields: bool = False
    tenant: Callable[[Request], str | None] | None = None
    sent: Callable[[Request], bool] | None = None


class Mountable(Protocol):
    """A protocol, for `Agent.mount`."""

    def routes(self, service: Service) -> Iterable[Route]:
        """Its routes. It is called once."""


class RouteTable:
    """A fixed path comes before those with names in them, and of these the first that matches.

    Raises:
        ValueError: A path is not valid, or two routes serve one verb at it.
    """

    def __init__(self, routes: Iterable[Route]) -> None:
        by_shape: dict[str, list[Route]] = {}  # a path without the names in it
        for route in routes:
            if not route.path.startswith("/"):
                raise ValueError(f"A route's path begins with a slash, unlike {route.path!r}")
            others = by_shape.setdefault(_NAME.sub("{", route.path.removesuffix("/")), [])
            if any(other.verbs.keys() & route.verbs for other in others):
                raise ValueError(f"The agent serves {route.path} already")
            others.append(route)
        named = [shape for shape in by_shape if "{" in shape]
        self._patterns = [(_pattern(shape), by_shape.pop(shape)) for shape in named]
        self._prefixes = tuple(shape.partition("{")[0] for shape in named)
        self._fixed = by_shape
        self._pages = [route.sent for group in by_shape.values() for route in group if route.sent]

    def owns(self, path: str) -> bool:
        """Whether the path is the agent's even where it wraps an app."""
        return not all(route.yields for route in self._match(path)[0])

    def find(self, request: Request) -> tuple[Route | None, Mapping[str, str]]:
        """The route for a request, which may lack its verb, and the named parts of the path."""
        routes, values = self._match(request.path)
        for route in routes:
            if request.method in route.verbs:
                names = _NAME.findall(route.path) if values else ()
                return route, dict(zip(names, values, strict=True))
        # Whoever gets the root has lost their way, and a 404 gives directions.
        own = (route for route in routes if not route.yields or route.path != "/")
        return next(iter(routes) if request.method == "OPTIONS" else own, None), {}

    def verbs(self, path: str) -> list[str]:
        """Those that are served at a path."""
        return [verb for route in self._match(path)[0] for verb in route.verbs]

    def is_from_own_page(self, request: Request) -> bool:
        """Whether a web page that the agent serves has sent the request."""
        return any(sent(request) for sent in self._pages)

    def _match(self, path: str) -> tuple[list[Route], tuple[str, ...]]:
        if routes := self._fixed.get(path.removesuffix("/")):
            return routes, ()
        if path.startswith(self._prefixes):
            for pattern, routes in self._patterns:
                if found := pattern.fullmatch(path):
                    return routes, found.groups()
        return [], ()


def _pattern(shape: str) -> re.Pattern[str]:
    text = re.escape(shape).replace(r"\{\}", "([^/]+)").replace(r"\{:path\}", "(.+)")
    return re.compile(text + "/?", re.DOTALL)


def with_error_headers(response: Response, error: A2AError) -> Response:
    """`response` with the headers that `error` calls for."""
    response.headers |= error.reply_headers
    return response
