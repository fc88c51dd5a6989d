"""The routes of the HTTP+JSON binding."""

from __future__ import annotations

from functools import partial

from ..errors import A2AError, invalid
from ..jsonrpc import Call
from ..model import JSONObject
from ..model.http import Request, Response, json_response
from ..support.jsontext import loads
from ..web.routes import Exchange, Route, requested_version
from .dialect import Operation
from .frames import EventStream
from .v1 import PATHS, Rest, pattern, query_params

_REST = Rest()
_OWN_TYPE = "application/a2a+json"


def routes(base: str) -> dict[str, Route]:
    """The routes under `base`, by the pattern of their paths. The first that matches wins."""
    plain = {}
    for_tenant = {}
    for path, operations in PATHS.items():
        verbs = {verb: partial(_serve, operation) for verb, operation in operations.items()}
        route = Route(verbs, _refuse)
        plain[f"{base}/rest{pattern(path)}/?"] = route
        for_tenant[f"{base}/rest/(?P<tenant>[^/]+){pattern(path)}/?"] = route
    not_found = {f"{base}/rest(/.*)?": Route({}, _refuse)}
    return plain | for_tenant | not_found


async def _serve(operation: Operation, exchange: Exchange) -> Response:
    operations = exchange.operations
    operations.check_enabled()
    operations.dialects.check_version(requested_version(exchange.request))
    call = Call(operation, _params(exchange), "null")
    result = await operations.perform(operation, _REST, call, exchange)
    if isinstance(result, EventStream):
        return result.response()
    return json_response(_REST.success(call, result), media_type=_media_type(exchange.request))


def _params(exchange: Exchange) -> JSONObject:
    """The body or else the query, with the ids from the path."""
    if body := exchange.take_body():
        limits = exchange.operations.limits
        params = loads(body, limits.depth, limits.values)
    else:
        params = query_params(exchange.query)
    if type(params) is not dict:
        raise invalid("body", "must be a JSON object")
    for name, value in exchange.path_params.items():
        if params.get(name) not in (None, "", value):
            raise invalid(name, "is not the one in the path")
        params[name] = value
    return params


def _refuse(request: Request, error: A2AError) -> Response:
    status, text = _REST.refusal(Call(""), error)
    return json_response(text, status, _media_type(request))


def _media_type(request: Request) -> str:
    """The protocol's own type for callers who name it, and plain JSON for the others."""
    named = request.headers.get("accept", "") + request.headers.get("content-type", "")
    return _OWN_TYPE if _OWN_TYPE in named.lower() else "application/json"
