"""Routes, and the checks that every request passes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace

from ..dialects import Dialects
from ..dialects.card import CARD_PATHS, EXTENSION_HEADERS
from ..errors import HTTPError, brief, invalid
from ..jsonrpc import public
from ..model.limits import Limits
from ..model.web import Request, Response, check_length
from ..service.operations import Service
from ..skills.context import Caller
from ..support.waiting import Waits
from . import cards, omniroute, rest, rpc
from .access import Access, Auth
from .exchange import Exchange, Route, refused
from .lifecycle import Lifecycle
from .operations import Operations

_READ_AS_JSON = (
    "application/json",
    "",
    "application/json-rpc",
    "application/x-www-form-urlencoded",
)
_TENANT_PATH = re.compile("(/tenants/([^/]+))(/.*)?")
Found = tuple[Route, Mapping[str, str]]


class Endpoint:
    def __init__(
        self,
        lifecycle: Lifecycle,
        dialects: Dialects,
        card: cards.Cards,
        access: Access,
        limits: Limits,
        path: str,
        tenants: Mapping[str, Endpoint],
    ) -> None:
        self.enabled = True
        self.cards, self.limits = card, limits
        self._dialects, self._access, self._path, self._tenants = dialects, access, path, tenants
        self.lifecycle = lifecycle
        self._operations = Operations(Service(lifecycle.engine), dialects, card)
        self._extensions = [extension.uri for extension in card.profile.extensions]
        card_route = Route({"GET": _serve_card, "HEAD": _serve_card}, rpc.refuse, public=True)
        routes = {path or "/": rpc.ROUTE, path + "/": rpc.ROUTE}
        for base in (
            "",
            path,
            f"{path}/rest",
        ):  # some callers look for the card under the URL that they call
            routes |= {base + card_path: card_route for card_path in CARD_PATHS}
        self._fixed: dict[str, Found] = {path: (route, {}) for path, route in routes.items()}
        self._patterns = rest.routes(re.escape(path)) if "1.0" in dialects.names else {}
        self._patterns |= omniroute.routes(re.escape(path)) if "omniroute" in dialects.names else {}

    @property
    def operations(self) -> Operations:
        """The operations of this process."""
        engine = self.lifecycle.engine
        if self._operations.service.engine is not engine:
            self._operations = Operations(Service(engine), self._dialects, self.cards)
        return self._operations

    def serving(self) -> Operations:
        """The operations, for a host's request. The first one starts the agent, if nothing has."""
        operations = self.operations
        engine = operations.service.engine
        if engine.is_serving:
            engine.note_host_loop()
        else:
            engine.start()
        return operations

    def protect(self, auth: Auth) -> None:
        """Require `auth` here and at each tenant, except where an agent has authentication of its own."""
        if not self._access.checks:
            self._access = Access(auth, None, self._access.origins)
            self.cards.profile = replace(
                self.cards.profile, schemes=self._access.schemes, security=()
            )
        for tenant in self._tenants.values():
            tenant.protect(auth)

    def owns(self, path: str) -> bool:
        mounted = _TENANT_PATH.fullmatch(path)
        return bool(self._find(path) or (mounted and mounted[2] in self._tenants))

    async def handle(
        self, request: Request, waits: Waits, unread: HTTPError | None = None
    ) -> Response:
        """`unread` is why the host could not read the body."""
        route, place = self._find(request.path) or (_fallback(request), {})
        headers: dict[str, str] = {}
        try:
            if self._tenants and (passed := self._for_tenant(request, route, place)):
                return await passed[0].handle(passed[1], waits, unread)
            headers = self._access.cors_headers(request, route.public)
            if serve := route.verbs.get(request.method):
                if unread:
                    raise unread
                check_length(len(request.body), self.limits)
                process = self.serving()
                exchange = Exchange(
                    waits, None, (), request, self._access.key_headers, process, self.enabled, place
                )
                if not route.public:
                    if self._access.checks or request.principal is not None:
                        exchange.principal = await self._access.principal(
                            request, waits, process.service.engine.background
                        )
                    _check_json(request)
                    if self._extensions:
                        headers |= self._activate_extensions(request, exchange)
                response = await serve(exchange)
            else:
                response = self._other_verb(request, route)
        except Exception as failure:
            error = public(failure)
            response = refused(error, route.refuse(request, error))
        if self._access.origins:
            headers["vary"] = "Origin"
        if headers:
            response.headers |= headers
        if request.method == "HEAD":
            response.body = b""
        return response

    def _find(self, path: str) -> Found | None:
        if path in self._fixed:
            return self._fixed[path]
        if path.startswith((self._path + "/", "/api/")):
            for pattern, route in self._patterns.items():
                if match := re.fullmatch(pattern, path, re.DOTALL):
                    return route, match.groupdict()
        return None

    def _for_tenant(
        self, request: Request, route: Route, place: Mapping[str, str]
    ) -> tuple[Endpoint, Request] | None:
        """The agent that a request is for, if that is another, and the request as that agent should see it."""
        passed = copy(request)
        if (mounted := _TENANT_PATH.fullmatch(request.path)) and mounted[2] in self._tenants:
            passed.path = mounted[3] or "/"
            name = mounted[2]
        else:
            name = place.get("tenant") or self._named_tenant(request, route) or ""
            if name in self._tenants:
                passed.path = (
                    self._tenants[name]._path + request.path.removeprefix(self._path) or "/"
                )
        if name not in self._tenants:
            return None
        passed.prefix = f"{request.prefix}/tenants/{name}"
        return self._tenants[name], passed

    def _named_tenant(self, request: Request, route: Route) -> str | None:
        if route is not rpc.ROUTE or len(request.body) > self.limits.body:
            return None
        calls = rpc.parse(request.body, self.limits)
        names = {
            self._dialects.v1.tenant(call.params)
            for call in (calls if isinstance(calls, list) else [calls])
        }
        if len(names) > 1:
            raise invalid("tenant", "must be the same in all the requests of a batch")
        return names.pop()

    def _activate_extensions(self, request: Request, caller: Caller) -> dict[str, str]:
        """Those that the agent declares and the caller asks for. The reply names them in the caller's own header."""
        names = [name for name in EXTENSION_HEADERS if name in request.headers]
        asked = {uri.strip() for name in names for uri in request.headers[name].split(",")}
        caller.extensions = tuple(uri for uri in self._extensions if uri in asked)
        return dict.fromkeys(names, ", ".join(caller.extensions)) if caller.extensions else {}

    def _other_verb(self, request: Request, route: Route) -> Response:
        if not route.verbs:
            where = f"JSON-RPC is at {self._path or '/'} and the card at {CARD_PATHS[0]}"
            raise HTTPError(404, f"Not found: {brief(request.path)}. {where}")
        allowed = ", ".join((*route.verbs, "OPTIONS"))
        if request.method != "OPTIONS":
            message = f"Invalid request: this path takes {allowed}, not {brief(request.method)}"
            raise HTTPError(405, message, {"allow": allowed})
        cors = {
            "access-control-allow-methods": allowed,
            "access-control-allow-headers": "Content-Type, Authorization",
        }
        return Response(204, {"allow": allowed, **cors})


def _fallback(request: Request) -> Route:
    """Some callers post to the base URL. A wrapped app keeps its own, since `owns` leaves it out."""
    if request.path in ("/", "") and request.method in ("POST", "OPTIONS"):
        return rpc.ROUTE
    return Route({}, rpc.refuse)


async def _serve_card(exchange: Exchange) -> Response:
    operations = exchange.operations
    return await operations.cards.response(
        exchange.request, exchange, operations.service.engine.background
    )


def _check_json(request: Request) -> None:
    media_type = request.headers.lower("content-type", "")
    if media_type not in _READ_AS_JSON and request.body:
        media_type = media_type.partition(";")[0].strip().lower()
        if media_type not in _READ_AS_JSON and not media_type.endswith("+json"):
            raise HTTPError(
                415, f"Invalid request: Content-Type is {brief(media_type)}; send application/json"
            )
    if (encoding := request.headers.lower("content-encoding", "identity")) != "identity":
        raise HTTPError(
            415, f"Invalid request: Content-Encoding is {brief(encoding)}; send the body as it is"
        )
