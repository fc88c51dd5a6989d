"""Finding the route for a path."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..errors import HTTPError, brief
from ..model.http import Request, Response, json_response
from ..omniroute import mount
from ..protocol import rest, rpc
from ..protocol.card import CARD_PATHS
from ..protocol.dialects import Dialects
from .routes import Exchange, Route

Match = tuple[Route, Mapping[str, str]]  # with the named parts of the path


async def _serve_card(exchange: Exchange) -> Response:
    operations = exchange.operations
    background = operations.lifecycle.engine.background
    return await operations.cards.response(exchange.request, exchange, background)


async def _serve_health(exchange: Exchange) -> Response:
    if await exchange.operations.is_healthy(exchange.waits):
        response = json_response('{"status":"Healthy"}')
    else:
        response = json_response('{"status":"Unhealthy"}', 503)
    response.headers["cache-control"] = "no-store"
    return response


_HEALTH = Route({"GET": _serve_health, "HEAD": _serve_health}, rpc.refuse, public=True)
_CARD = Route({"GET": _serve_card, "HEAD": _serve_card}, rpc.refuse, public=True)
_NOT_FOUND = Route({}, rpc.refuse)


class RouteTable:
    """The routes of an agent that serves JSON-RPC at `path`."""

    def __init__(self, path: str, dialects: Dialects, health_path: str | None) -> None:
        self.path = path
        self._health_path = health_path
        self._fixed = {path or "/": rpc.ROUTE, path + "/": rpc.ROUTE}
        # Some callers look for the card under the URL that they call.
        for base in ("", path, f"{path}/rest"):
            for card_path in CARD_PATHS:
                self._fixed[base + card_path] = _CARD
        self._patterns: dict[str, Route] = {}
        if "1.0" in dialects.names:
            self._patterns |= rest.routes(re.escape(path))
        if "omniroute" in dialects.names:
            self._patterns |= mount.routes(re.escape(path))
        if health_path and self.match(health_path):
            raise ValueError(f"health_path {health_path} is one of the protocol's own paths")

    def match(self, path: str) -> Match | None:
        """The route for one of the agent's own paths."""
        if path in self._fixed:
            return self._fixed[path], {}
        if path.startswith((self.path + "/", "/api/")):
            for pattern, route in self._patterns.items():
                if found := re.fullmatch(pattern, path, re.DOTALL):
                    return route, found.groupdict()
        return None

    def find(self, request: Request) -> Match:
        """The route for any request. That of an unknown path has no verbs."""
        if found := self.match(request.path):
            return found
        # `match` leaves out the rest, so that a wrapped app keeps its own.
        if request.path == self._health_path:
            return _HEALTH, {}
        # Some callers post to the base URL.
        if request.path in ("/", "") and request.method in ("POST", "OPTIONS"):
            return rpc.ROUTE, {}
        return _NOT_FOUND, {}

    def answer_other_verb(self, request: Request, route: Route) -> Response:
        """Answer OPTIONS, and refuse any other verb that a route lacks."""
        if not route.verbs:
            where = f"JSON-RPC is at {self.path or '/'} and the card at {CARD_PATHS[0]}"
            raise HTTPError(404, f"Not found: {brief(request.path)}. {where}")
        allowed = ", ".join((*route.verbs, "OPTIONS"))
        if request.method != "OPTIONS":
            message = f"Invalid request: this path takes {allowed}, not {brief(request.method)}"
            raise HTTPError(405, message, {"allow": allowed})
        headers = {
            "allow": allowed,
            "access-control-allow-methods": allowed,
            "access-control-allow-headers": "Content-Type, Authorization",
        }
        return Response(204, headers)
