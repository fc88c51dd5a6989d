"""The path of an HTTP request: find its route, pass it to a tenant, check it, and serve it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..jsonrpc import public
from ..model.identity import check_scopes, scope_choices
from ..model.web import ReadBody, Request, Response, check_length
from ..support.waiting import Waits
from . import checks, rpc, tenants
from .access import Access, Auth
from .exchange import Exchange, with_error_headers
from .operations import Operations
from .router import Router
from .transfers import Transfers


class Endpoint:
    """One agent over HTTP. `by_tenant` has the endpoints of the other agents that it serves."""

    def __init__(
        self, operations: Operations, access: Access, path: str, by_tenant: Mapping[str, Endpoint]
    ) -> None:
        self.operations = operations
        self.lifecycle = operations.lifecycle
        self.cards = operations.cards
        self.limits = operations.limits
        self.header_filter = access.header_filter
        self._access = access
        self._router = Router(path, operations.dialects)
        self._transfers = Transfers(self.limits)
        self._by_tenant = by_tenant
        paths = {name: tenant._router.path for name, tenant in by_tenant.items()}
        self._tenants = tenants.Tenants(path, paths, operations)

    async def handle(
        self, request: Request, waits: Waits, read_body: ReadBody | None = None
    ) -> Response:
        """Answer a request, whatever fails. With `read_body`, its body is read only if needed."""
        route, path_params = self._router.find(request)
        headers: dict[str, str] = {}  # they go on a refusal too
        try:
            if self._by_tenant:
                if read_body and route is rpc.ROUTE and not self._refuses_at_once(request):
                    request.body = await self._transfers.read_body(read_body, waits, None)
                    read_body = None  # it may name the tenant
                if found := self._tenants.find(request, route, path_params):
                    name, tenant_request = found
                    return await self._by_tenant[name].handle(tenant_request, waits, read_body)
            headers = self._access.cors_headers(request, route.public)
            serve = route.verbs.get(request.method)
            if serve is None:
                response = self._router.answer_other_verb(request, route)
            else:
                exchange = Exchange(
                    waits, request, operations=self.operations, path_params=path_params
                )
                self.lifecycle.start_on_request()
                if not route.public:
                    headers |= await self._admit(exchange, read_body)
                response = await serve(exchange)
                self._transfers.hold_reply(response, exchange.principal, exchange.task_ids)
        except Exception as failure:
            error = public(failure)
            response = with_error_headers(route.refuse(request, error), error)

        if self._access.origins:
            headers["vary"] = "Origin"
        response.headers |= headers
        if request.method == "HEAD":
            response.body = b""
        return response

    def owns(self, path: str) -> bool:
        """Whether a path is this agent's or a tenant's, and not a wrapped app's."""
        return bool(self._router.match(path) or self._tenants.mounted(path))

    def protect(self, auth: Auth) -> None:
        """Require `auth` here and at each tenant, except where an agent has its own."""
        if not self._access.checks:
            self._access = Access(auth, None, self._access.origins, self._access.readable_headers)
            schemes = self._access.schemes
            self.cards.profile = replace(self.cards.profile, schemes=schemes, security=())
        for tenant in self._by_tenant.values():
            tenant.protect(auth)

    def _refuses_at_once(self, request: Request) -> bool:
        """Whether this agent and all its tenants would refuse the caller, whatever the body."""
        others = self._by_tenant.values()
        if not self._access.refuses_at_once(request):
            return False
        return all(tenant._refuses_at_once(request) for tenant in others)

    async def _identify(self, exchange: Exchange) -> None:
        request = exchange.request
        if self._access.checks or request.principal is not None:
            await self._access.identify(exchange, request, self.lifecycle.engine.background)
            if exchange.identity:  # a plain name has no scopes to be asked for
                choices = scope_choices(self.cards.profile.security, exchange.scheme)
                check_scopes(exchange.identity.scopes, choices, "this agent")

    async def _admit(self, exchange: Exchange, read_body: ReadBody | None) -> dict[str, str]:
        """Identify the caller, and read and check the request. Returns headers for the reply."""
        request = exchange.request
        exchange.header_filter = self._access.header_filter
        if self._access.is_by_token:
            await self._identify(exchange)
        if read_body:
            owner = exchange.principal
            request.body = await self._transfers.read_body(read_body, exchange.waits, owner)
        check_length(len(request.body), self.limits)
        if not self._access.is_by_token:  # it may check a signature of the body
            await self._identify(exchange)
        checks.check_json(request)
        declared = self.cards.extensions()
        if not declared:
            return {}
        exchange.extensions = checks.active_extensions(request, declared)
        return checks.extension_headers(request, exchange.extensions)
