"""The path of an HTTP request: find its route, pass it to a tenant, check it, and serve it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass

from ..errors import A2AError, HTTPError, brief
from ..jsonrpc import public
from ..model.caller import Caller
from ..model.http import ReadBody, Request, Response, check_length, json_response
from ..service.engine import Lifecycle
from ..service.service import Service
from ..support.waiting import Waits
from .auth import Auth, Gate
from .routes import Exchange, Mountable, Route, RouteTable, with_error_headers
from .transfers import Transfers, may_be_large

_TENANT_PREFIX = re.compile("/tenants/([^/]+)(/.*)?")


@dataclass(frozen=True)
class Home:
    """What the endpoint is told of the agent's main protocol."""

    path: str  # a tenant may have another
    directions: str  # for a caller who has lost their way
    refuse: Callable[[Request, A2AError], Response]


class Endpoint:
    """One agent over HTTP. `tenants` has the endpoints of the other agents that it serves."""

    def __init__(
        self,
        service: Service,
        lifecycle: Lifecycle,
        gate: Gate,
        home: Home,
        tenants: Mapping[str, Endpoint],
    ) -> None:
        self.lifecycle = lifecycle
        self.limits = service.limits
        self.gate = gate
        self._service = service
        self._home = home
        self._tenants = tenants
        self._transfers = Transfers(self.limits)
        self._mounted: dict[int, list[Route]] = {}
        self._routes = RouteTable([])
        self._not_found = Route("/", {}, home.refuse)

    def mount(self, protocol: Mountable) -> int:
        """Add a protocol's routes. Gives what `unmount` takes."""
        key = max(self._mounted, default=0) + 1
        self._serve({**self._mounted, key: list(protocol.routes(self._service))})
        return key

    def unmount(self, key: int) -> None:
        """Take a protocol's routes away."""
        self._serve({other: routes for other, routes in self._mounted.items() if other != key})

    def owns(self, path: str) -> bool:
        """Whether a path is this agent's or a tenant's, and not a wrapped app's."""
        return self._routes.owns(path) or self._tenant_by_prefix(path) is not None

    def protect(self, auth: Auth) -> None:
        """Require `auth` here and at each tenant, except where an agent has its own."""
        if not self.gate.checks:
            self.gate = Gate(auth, None, self.gate.origins, self.gate.readable_headers)
            changes = {"schemes": self.gate.schemes, "security": ()}
            self._service.profile = self._service.profile.changed(changes)
        for tenant in self._tenants.values():
            tenant.protect(auth)

    async def handle(
        self, request: Request, waits: Waits, read_body: ReadBody | None = None
    ) -> Response:
        """Answer a request, whatever fails. With `read_body`, its body is read only if needed."""
        found, path_params = self._routes.find(request)
        route = found or self._not_found
        headers: dict[str, str] = {}  # they go on a refusal too
        exchange = None
        try:
            if self._tenants:
                if read_body and route.tenant and not self._refuses_at_once(request):
                    await self._transfers.read_body(request, read_body, waits, _stranger(request))
                    read_body = None  # it may name the tenant
                if passed := self._for_tenant(request, route, path_params):
                    tenant, its_request = passed
                    return await tenant.handle(its_request, waits, read_body)
            if route.public or not self._routes.is_from_own_page(request):
                headers = self.gate.cors_headers(request, route.public)
            serve = route.verbs.get(request.method)
            if serve is None:
                response = self._answer_other_verb(request, route)
            else:
                service = self._service
                exchange = Exchange(waits, request, service, path_params, headers, self._transfers)
                engine = self.lifecycle.start_on_request()
                if not route.public:
                    if engine.lifespan:  # `auth` may use its resources too
                        await engine.prepare(waits)
                    await self._admit(exchange, read_body)
                del read_body  # free it, as `serve` may wait for long
                response = await serve(exchange)
                exchange._reply(response)
        except Exception as failure:
            error = public(failure)
            if exchange and not route.public:
                self._service.note_refusal(exchange, error)
            response = with_error_headers(route.refuse(request, error), error)

        if self.gate.origins:
            headers["vary"] = "Origin"
        response.headers |= headers
        if "access-control-allow-origin" in headers and "origin" in request.headers:
            shown = [name for name in response.headers if not name.startswith("access-control-")]
            response.headers["access-control-expose-headers"] = ", ".join(shown)
        if request.method == "HEAD":
            response.body = b""
        return response

    def _serve(self, mounted: dict[int, list[Route]]) -> None:
        self._routes = RouteTable(route for routes in mounted.values() for route in routes)
        self._mounted = mounted

    def _answer_other_verb(self, request: Request, route: Route) -> Response:
        """Answer OPTIONS, and refuse any other verb that a route lacks."""
        if not route.verbs:
            raise HTTPError(404, f"Not found: {brief(request.path)}. {self._home.directions}")
        allowed = ", ".join((*self._routes.verbs(request.path), "OPTIONS"))
        if request.method != "OPTIONS":
            message = f"Invalid request: this path takes {allowed}, not {brief(request.method)}"
            raise HTTPError(405, message, {"allow": allowed})
        headers = {
            "allow": allowed,
            "access-control-allow-methods": allowed,
            "access-control-allow-headers": "Content-Type, Authorization",
        }
        return Response(204, headers)

    # Authentication and the body

    async def let_in(self, caller: Caller, with_body: bool = True) -> None:
        """Identify a request's sender and admit them, unless `auth` needs the unread body."""
        request = caller.request
        assert request
        background = self.lifecycle.engine.background
        is_open = not self.gate.checks and request.principal is None
        if is_open or await self.gate.identify(caller, request, background, with_body):
            self._service.admit(caller)

    async def _admit(self, exchange: Exchange, read_body: ReadBody | None) -> None:
        """Identify the caller, before a large body is read if `auth` can do without it."""
        request = exchange.request
        gate = self.gate
        exchange.header_filter = gate.header_filter
        is_large = read_body is not None and may_be_large(request)
        if is_large or gate.is_by_token:
            await self.let_in(exchange, with_body=False)
        if read_body:
            # A small body usually comes at once, and then needs no timer.
            request.body, more = (b"", True) if is_large else await read_body()
            if more:
                owner = exchange.principal if exchange.is_admitted else _stranger(request)
                exchange._upload = await self._transfers.read_body(
                    request, read_body, exchange.waits, owner
                )
        check_length(len(request.body), self.limits)
        if not exchange.is_admitted:
            await self.let_in(exchange)

    # Tenants. A caller names one by the prefix /tenants/NAME, or in a way that its route knows.

    def _for_tenant(
        self, request: Request, route: Route, path_params: Mapping[str, str]
    ) -> tuple[Endpoint, Request] | None:
        """The tenant that a request is for, if any, and the request as that agent should see it."""
        if by_prefix := self._tenant_by_prefix(request.path):
            name, path = by_prefix
        else:
            name = path_params.get("tenant", "")
            if route.tenant and len(request.body) <= self.limits.body:
                name = route.tenant(request) or ""
            if name not in self._tenants:
                return None
            path = request.path
            if route.path.startswith(self._home.path):
                path = self._tenants[name]._home.path + path.removeprefix(self._home.path)
        passed = copy(request)
        passed.path = path or "/"
        passed.prefix = f"{request.prefix}/tenants/{name}"
        return self._tenants[name], passed

    def _tenant_by_prefix(self, path: str) -> tuple[str, str] | None:
        found = _TENANT_PREFIX.fullmatch(path)
        if found and found[1] in self._tenants:
            return found[1], found[2] or "/"
        return None

    def _refuses_at_once(self, request: Request) -> bool:
        """Whether this agent and all its tenants would refuse the caller, whatever the body."""
        if not self.gate.refuses_at_once(request):
            return False
        return all(tenant._refuses_at_once(request) for tenant in self._tenants.values())


class HealthCheck:
    """The route at which a probe learns whether the agent can take work."""

    def __init__(self, path: str) -> None:
        self._path = path

    def routes(self, service: Service) -> list[Route]:
        """The one route."""
        verbs = dict.fromkeys(["GET", "HEAD"], self._serve)
        return [Route(self._path, verbs, public=True, yields=True)]

    async def _serve(self, exchange: Exchange) -> Response:
        if await exchange.service.is_healthy(exchange):
            response = json_response('{"status":"Healthy"}')
        else:
            response = json_response('{"status":"Unhealthy"}', 503)
        response.headers["cache-control"] = "no-store"
        return response


def _stranger(request: Request) -> str:
    """Who to count an upload against while its sender is not known."""
    return f"stranger {hash(request.headers.get('authorization'))}"
