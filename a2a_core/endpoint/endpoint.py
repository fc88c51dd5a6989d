"""The path of an HTTP request: find its route, pass it to a tenant, check it, and serve it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..errors import HTTPError
from ..jsonrpc import public
from ..model.web import Request, Response, check_length
from ..support.waiting import Waits
from . import checks, tenants
from .access import Access, Auth
from .exchange import Exchange, with_error_headers
from .operations import Operations
from .router import Router


class Endpoint:
    """One agent over HTTP. `by_tenant` has the endpoints of the other agents that it serves."""

    def __init__(
        self, operations: Operations, access: Access, path: str, by_tenant: Mapping[str, Endpoint]
    ) -> None:
        self.operations = operations
        self.lifecycle = operations.lifecycle
        self.cards = operations.cards
        self.limits = operations.limits
        self._access = access
        self._router = Router(path, operations.dialects)
        self._by_tenant = by_tenant
        paths = {name: tenant._router.path for name, tenant in by_tenant.items()}
        self._tenants = tenants.Tenants(path, paths, operations)

    async def handle(
        self, request: Request, waits: Waits, body_error: HTTPError | None = None
    ) -> Response:
        """Answer a request, whatever fails. `body_error` is why the host could not read it all."""
        route, path_params = self._router.find(request)
        headers: dict[str, str] = {}  # they go on a refusal too
        try:
            if self._by_tenant and (found := self._tenants.find(request, route, path_params)):
                name, tenant_request = found
                return await self._by_tenant[name].handle(tenant_request, waits, body_error)
            headers = self._access.cors_headers(request, route.public)
            serve = route.verbs.get(request.method)
            if serve is None:
                response = self._router.answer_other_verb(request, route)
            else:
                exchange = self._begin(request, waits, path_params, body_error)
                if not route.public:
                    headers |= await self._admit(exchange)
                response = await serve(exchange)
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
            self._access = Access(auth, None, self._access.origins)
            schemes = self._access.schemes
            self.cards.profile = replace(self.cards.profile, schemes=schemes, security=())
        for tenant in self._by_tenant.values():
            tenant.protect(auth)

    def _begin(
        self,
        request: Request,
        waits: Waits,
        path_params: Mapping[str, str],
        body_error: HTTPError | None,
    ) -> Exchange:
        """Take a request whose body has arrived. Its caller is not known yet."""
        if body_error:
            raise body_error
        check_length(len(request.body), self.limits)
        self.lifecycle.start_on_request()
        key_headers = self._access.key_headers
        return Exchange(waits, None, (), request, key_headers, self.operations, path_params)

    async def _admit(self, exchange: Exchange) -> dict[str, str]:
        """Identify the caller, and check the request. Returns headers for the reply."""
        request = exchange.request
        if self._access.checks or request.principal is not None:
            background = self.lifecycle.engine.background
            exchange.principal = await self._access.principal(request, exchange.waits, background)
        checks.check_json(request)
        declared = self.cards.profile.extensions
        if not declared:
            return {}
        exchange.extensions = checks.active_extensions(request, declared)
        return checks.extension_headers(request, exchange.extensions)
