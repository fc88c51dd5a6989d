"""OmniRoute's task routes and status."""

from __future__ import annotations

from typing import Any

from ..dialects.omniroute import calls
from ..dialects.omniroute import routes as wire
from ..errors import A2AError, InvalidRequest
from ..jsonrpc import Call, failure, unknown_method
from ..model.web import Request, Response, json_response
from ..service.operations import Service
from ..stores.base import Query
from ..support.jsontext import dumps
from . import rpc
from .exchange import Exchange, Route, Serve
from .streams import EventStream

_TASK = "/tasks/(?P<id>[^/]+)"


def routes(base: str) -> dict[str, Route]:
    """By the pattern of their paths."""
    api = f"/api{base or '/a2a'}"
    enveloped: dict[str, dict[str, Serve]] = {
        "/tasks": {"POST": _create},
        _TASK: {"GET": _report},
        _TASK + "/stream": {"GET": _stream},
        _TASK + "/cancel": {"POST": _cancel},
    }
    plain: dict[str, dict[str, Serve]] = {
        "/status": {"GET": _api_status},
        "/tasks": {"GET": _api_list},
        "/tasks/history": {"GET": _api_history},
        _TASK: {"GET": _api_get},
        _TASK + "/cancel": {"POST": _api_cancel},
    }
    return {
        **{f"{base}{path}/?": Route(verbs, _refuse) for path, verbs in enveloped.items()},
        **{f"{api}{path}/?": Route(verbs, _api_refuse) for path, verbs in plain.items()},
    }


async def _create(exchange: Exchange) -> Response:
    operations, dialect = exchange.operations, wire.TaskRoutes()
    call = rpc.parse(exchange.request.body, operations.limits)
    if isinstance(call, list):
        raise InvalidRequest("Invalid request: this route takes one call, not a batch")
    try:
        if call.error:
            raise call.error
        _admit(exchange)
        if not operations.service.engine.chooser.skills.get(call.method):
            raise unknown_method(call.method)
        send = operations.read_send(dialect, call, exchange)
        send.wait, send.needs_task = False, True
        record, _ = await operations.service.send(exchange, send)
    except A2AError as error:
        # A bad envelope is refused as at the endpoint, with HTTP 200.
        return rpc.Refusal(
            call, error, operations.dialects.v1 if call.error else dialect
        ).response()
    return json_response(dialect.accepted(call, record))


async def _report(exchange: Exchange) -> Response:
    return json_response(
        wire.TaskRoutes().report(await _admit(exchange).get(exchange, exchange.place["id"]))
    )


async def _cancel(exchange: Exchange) -> Response:
    return json_response(
        wire.TaskRoutes().report(
            await _admit(exchange).cancel(exchange.waits, exchange.place["id"], exchange.principal)
        )
    )


async def _stream(exchange: Exchange) -> Response:
    exchange.operations.check_streaming()
    cursor = await _admit(exchange).replay(exchange, exchange.place["id"])
    return EventStream(
        cursor, wire.TaskRoutes(), Call(""), exchange.operations.limits.heartbeat, False
    ).response()


async def _api_status(exchange: Exchange) -> Response:
    stats = await exchange.operations.service.stats(exchange.waits, exchange.principal)
    return _json(
        wire.write_status(
            stats, exchange.operations.cards.plain(exchange.request) if exchange.enabled else None
        )
    )


async def _api_list(exchange: Exchange) -> Response:
    query = wire.read_list_query(exchange.query, exchange.principal)
    page = await _admit(exchange).list(exchange, query)
    return _page([calls.write_task(record) for record in page.records], page.total, query)


async def _api_history(exchange: Exchange) -> Response:
    query = wire.read_history_query(exchange.query, exchange.principal)
    page = await _admit(exchange).list(exchange, query, logs=False)
    return _page(
        [wire.write_history_entry(record.head) for record in page.records], page.total, query
    )


async def _api_get(exchange: Exchange) -> Response:
    record = await _admit(exchange).get(exchange, exchange.place["id"])
    return json_response(exchange.operations.dialects.omniroute.got(record, None))


async def _api_cancel(exchange: Exchange) -> Response:
    record = await _admit(exchange).cancel(exchange.waits, exchange.place["id"], exchange.principal)
    return json_response(exchange.operations.dialects.omniroute.canceled(record))


def _admit(exchange: Exchange) -> Service:
    exchange.check_enabled()
    exchange.operations.check_extensions(exchange)
    return exchange.operations.service


def _refuse(request: Request, error: A2AError) -> Response:
    return json_response(failure(None, error), error.status)


def _api_refuse(request: Request, error: A2AError) -> Response:
    return json_response(dumps({"error": error.message}), error.status)


def _page(tasks: list[Any], total: int, query: Query) -> Response:
    return _json({"tasks": tasks, "total": total, "limit": query.limit, "offset": query.offset})


def _json(value: object) -> Response:
    return json_response(dumps(value))
