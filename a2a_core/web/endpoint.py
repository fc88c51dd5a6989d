"""The path of an HTTP request: find its route, pass it to a tenant, check it, and serve it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from ..jsonrpc import public
from ..model.http import ReadBody, Request, Response, check_length
from ..protocol import headers, rpc
from ..protocol.handlers import Operations
from ..support.waiting import Waits
from . import tenants
from .auth import Access, Auth
from .router import RouteTable
from .routes import Exchange, Route, with_error_headers
from .transfers import Transfers, may_be_large


class Pages(Protocol):
    """What the endpoint needs of the console."""

    paths: set[str]

    def route(self, request: Request) -> Route | None:
        """The console's route, if the request is for it."""

    def sent(self, request: Request) -> bool:
        """Whether the request comes from the console's own page."""


class Endpoint:
    """One agent over HTTP. `by_tenant` has the endpoints of the other agents that it serves."""

    def __init__(
        self,
        operations: Operations,
        access: Access,
        router: RouteTable,
        by_tenant: Mapping[str, Endpoint],
    ) -> None:
        self.operations = operations
        self.lifecycle = operations.lifecycle
        self.cards = operations.cards
        self.limits = operations.limits
        self.header_filter = access.header_filter
        self.path = router.path
        self.allowed_origins = access.origins
        self.console: Pages | None = None
        self._access = access
        self._router = router
        self._transfers = Transfers(self.limits)
        self._by_tenant = by_tenant
        paths = {name: tenant._router.path for name, tenant in by_tenant.items()}
        self._tenants = tenants.Tenants(router.path, paths, operations)

    async def handle(
        self, request: Request, waits: Waits, read_body: ReadBody | None = None
    ) -> Response:
        """Answer a request, whatever fails. With `read_body`, its body is read only if needed."""
        route, path_params = self._router.find(request)
        if self.console:
            route = self.console.route(request) or route
        headers: dict[str, str] = {}  # they go on a refusal too
        exchange = None
        try:
            if self._by_tenant:
                if read_body and route is rpc.ROUTE and not self._refuses_at_once(request):
                    await self._transfers.read_body(request, read_body, waits, _stranger(request))
                    read_body = None  # it may name the tenant
                if found := self._tenants.find(request, route, path_params):
                    name, tenant_request = found
                    return await self._by_tenant[name].handle(tenant_request, waits, read_body)
            if route.public or not (self.console and self.console.sent(request)):
                headers = self._access.cors_headers(request, route.public)
            serve = route.verbs.get(request.method)
            if serve is None:
                response = self._router.answer_other_verb(request, route)
            else:
                exchange = Exchange(waits, request, self.operations, path_params, self._transfers)
                engine = self.lifecycle.start_on_request()
                if not route.public:
                    if engine.lifespan:  # `auth` may use its resources too
                        await engine.prepare(waits)
                    headers |= await self._admit(exchange, read_body)
                del read_body  # free it, as `serve` may wait for long
                response = await serve(exchange)
                self._transfers.hold_reply(response, exchange)
                for task_id in exchange.results:
                    engine.journal.store.release(task_id)
        except Exception as failure:
            error = public(failure)
            if exchange and not route.public:
                self.operations.note_refusal(exchange, error)
            response = with_error_headers(route.refuse(request, error), error)

        if self._access.origins:
            headers["vary"] = "Origin"
        response.headers |= headers
        if request.method == "HEAD":
            response.body = b""
        return response

    def owns(self, path: str) -> bool:
        """Whether a path is this agent's or a tenant's, and not a wrapped app's."""
        is_console = self.console and path in self.console.paths
        return bool(self._router.match(path) or self._tenants.mounted(path) or is_console)

    def protect(self, auth: Auth) -> None:
        """Require `auth` here and at each tenant, except where an agent has its own."""
        if not self._access.checks:
            self._access = Access(auth, None, self._access.origins, self._access.readable_headers)
            schemes = self._access.schemes
            self.cards.profile = self.cards.profile.changed({"schemes": schemes, "security": ()})
        for tenant in self._by_tenant.values():
            tenant.protect(auth)

    def _refuses_at_once(self, request: Request) -> bool:
        """Whether this agent and all its tenants would refuse the caller, whatever the body."""
        others = self._by_tenant.values()
        if not self._access.refuses_at_once(request):
            return False
        return all(tenant._refuses_at_once(request) for tenant in others)

    async def _identify(self, exchange: Exchange, with_body: bool) -> bool:
        """False means that `auth` needs the body."""
        background = self.lifecycle.engine.background
        if not await self._access.identify(exchange, exchange.request, background, with_body):
            return False
        self._authorize(exchange)
        return True

    def _authorize(self, exchange: Exchange) -> None:
        exchange.authorize("this agent", self.cards.profile.options.get("security", ()))

    async def _admit(self, exchange: Exchange, read_body: ReadBody | None) -> dict[str, str]:
        """Identify the caller, and read and check the request. Returns headers for the reply."""
        request = exchange.request
        access = self._access
        exchange.header_filter = access.header_filter
        is_large = read_body is not None and may_be_large(request)
        is_settled = not access.checks and request.principal is None
        if is_settled:
            self._authorize(exchange)
        elif is_large or access.is_by_token:
            is_settled = await self._identify(exchange, with_body=False)
        if read_body:
            # A small body usually comes at once, and then needs no timer.
            request.body, more = (b"", True) if is_large else await read_body()
            if more:
                owner = exchange.principal if is_settled else _stranger(request)
                exchange.upload = await self._transfers.read_body(
                    request, read_body, exchange.waits, owner
                )
        check_length(len(request.body), self.limits)
        if not is_settled:
            await self._identify(exchange, with_body=True)
        headers.check_json(request)
        declared = self.cards.extensions()
        if not declared:
            return {}
        exchange.extensions = headers.active_extensions(request, declared)
        return headers.extension_headers(request, exchange.extensions)


def _stranger(request: Request) -> str:
    """Who to count an upload against while its sender is not known."""
    return f"stranger {hash(request.headers.get('authorization'))}"
