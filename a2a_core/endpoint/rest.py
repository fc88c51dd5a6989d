"""The routes of the HTTP+JSON binding."""

from __future__ import annotations

from functools import partial

from ..dialects.base import Operation
from ..dialects.rest import PATHS, Rest, pattern, query_params
from ..errors import A2AError, invalid
from ..jsonrpc import Call
from ..model.web import Request, Response, json_response
from ..support.jsontext import loads
from .exchange import Exchange, Route, requested_version
from .streams import EventStream

_OWN_TYPE = "application/a2a+json"


def routes(base: str) -> dict[str, Route]:
    """By the pattern of their paths."""
    rest = Rest()
    refuse = partial(_refuse, rest)
    served = {
        pattern(path): Route({verb: partial(_serve, rest, operation) for verb, operation in verbs.items()}, refuse)
        for path, verbs in PATHS.items()
    }
    plain = {f"{base}/rest{path}/?": route for path, route in served.items()}
    tenanted = {f"{base}/rest/(?P<tenant>[^/]+){path}/?": route for path, route in served.items()}
    return plain | tenanted | {f"{base}/rest(/.*)?": Route({}, refuse)}


async def _serve(rest: Rest, operation: Operation, exchange: Exchange) -> Response:
    request, operations = exchange.request, exchange.operations
    exchange.check_enabled()
    operations.dialects.check_version(requested_version(request))
    params = loads(request.body, operations.limits.depth) if request.body else query_params(exchange.query)
    if type(params) is not dict:
        raise invalid("body", "must be a JSON object")
    for name, value in exchange.place.items():
        if params.get(name) not in (None, "", value):
            raise invalid(name, "is not the one in the path")
        params[name] = value
    call = Call(operation, params, "null")
    result = await operations.perform(operation, rest, call, exchange)
    if isinstance(result, EventStream):
        return result.response()
    return json_response(rest.success(call, result), media_type=_media_type(request))


def _refuse(rest: Rest, request: Request, error: A2AError) -> Response:
    status, text = rest.refusal(Call(""), error)
    return json_response(text, status, _media_type(request))


def _media_type(request: Request) -> str:
    """The protocol's own type for callers who name it, and plain JSON for the others."""
    named = request.headers.get("accept", "") + request.headers.get("content-type", "")
    return _OWN_TYPE if _OWN_TYPE in named.lower() else "application/json"
