"""The routes of the HTTP+JSON binding."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ..errors import A2AError, invalid
from ..jsonrpc import Call
from ..model import JSONObject
from ..model.http import Request, Response, json_response
from ..web.routes import Exchange, Route
from .dialect import Operation
from .frames import EventStream
from .handlers import Handlers, requested_version
from .v1 import PATHS, Rest

_REST = Rest()
_OWN_TYPE = "application/a2a+json"


def routes(handlers: Handlers, base: str) -> list[Route]:
    """The routes of an agent at `base`."""
    found = []
    for prefix in (f"{base}/rest", f"{base}/rest/{{tenant}}"):
        for path, operations in PATHS.items():
            verbs = {verb: partial(_serve, handlers, name) for verb, name in operations.items()}
            # A push config's id is the caller's choice, and may hold a slash.
            path = path.replace("Configs/{id}", "Configs/{id:path}")
            found.append(Route(prefix + path, verbs, _refuse))
    unknown = [f"{base}/rest", f"{base}/rest/{{unknown:path}}"]
    return [*found, *(Route(path, {}, _refuse) for path in unknown)]


async def _serve(handlers: Handlers, operation: Operation, exchange: Exchange) -> Response:
    handlers.read_headers(exchange)
    handlers.service.check(exchange)
    handlers.dialects.check_version(requested_version(exchange.request))
    call = Call(operation, _params(exchange), "null")
    result = await handlers.perform(operation, _REST, call, exchange)
    if isinstance(result, EventStream):
        return result.response()
    return json_response(_REST.success(call, result), media_type=_media_type(exchange.request))


def _params(exchange: Exchange) -> JSONObject:
    """The body or else the query, with the ids from the path."""
    params = exchange.take_json() if exchange.request.body else _query_params(exchange.query)
    if type(params) is not dict:
        raise invalid("body", "must be a JSON object")
    for name, value in exchange.path_params.items():
        if params.get(name) not in (None, "", value):
            raise invalid(name, "is not the one in the path")
        params[name] = value
    return params


def _query_params(query: dict[str, str]) -> dict[str, Any]:
    """A query has only text. Numbers may stay so, but flags must become JSON's."""
    flags = {"true": True, "false": False}
    params: dict[str, Any] = dict(query)
    for name, value in query.items():
        if re.fullmatch("include_?[aA]rtifacts", name):
            params[name] = flags.get(value.lower(), value)
    return params


def _refuse(request: Request, error: A2AError) -> Response:
    status, text = _REST.refusal(Call(""), error)
    return json_response(text, status, _media_type(request))


def _media_type(request: Request) -> str:
    """The protocol's own type for callers who name it, and plain JSON for the others."""
    named = request.headers.get("accept", "") + request.headers.get("content-type", "")
    return _OWN_TYPE if _OWN_TYPE in named.lower() else "application/json"
