"""OmniRoute's task routes and status."""

from __future__ import annotations

from typing import Any

from ..errors import A2AError, InvalidRequest
from ..jsonrpc import Call, failure, unknown_method
from ..model.http import Request, Response, json_response
from ..model.snapshots import Record
from ..protocol import rpc
from ..protocol.frames import EventStream
from ..service.service import Service
from ..stores.base import Query
from ..support.jsontext import dumps
from ..web.routes import Exchange, Route, Serve
from . import methods
from . import task_routes as wire

_DIALECT = wire.TaskRoutes()
_TASK = "/tasks/(?P<id>[^/]+)"


def routes(base: str) -> dict[str, Route]:
    """The routes for an agent at `base`, by the pattern of their paths."""
    api = f"/api{base or '/a2a'}"
    # The replies of these have a JSON-RPC envelope, and those under /api have none.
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
    operations = exchange.operations
    call = rpc.parse(exchange.take_body(), operations.limits)
    if isinstance(call, list):
        raise InvalidRequest("Invalid request: this route takes one call, not a batch")
    if call.error:  # a bad envelope is refused as at the JSON-RPC endpoint, with HTTP 200
        return rpc.ErrorReply(call, call.error, operations.dialects.v1).response()
    try:
        service = _admit(exchange)
        if not await operations.has_skill(call.method, exchange):
            raise unknown_method(call.method)
        send = operations.read_send(_DIALECT, call, exchange)
        send.wait = False
        send.needs_task = True
        record, _ = await service.send(exchange, send)
    except A2AError as error:
        operations.note_refusal(exchange, error)
        return rpc.ErrorReply(call, error, _DIALECT).response()
    return json_response(_DIALECT.accepted(call, record))


async def _report(exchange: Exchange) -> Response:
    return json_response(_DIALECT.report(await _get_task(exchange)))


async def _cancel(exchange: Exchange) -> Response:
    return json_response(_DIALECT.report(await _cancel_task(exchange)))


async def _stream(exchange: Exchange) -> Response:
    operations = exchange.operations
    operations.check_streaming()
    cursor = await _admit(exchange).replay(exchange, exchange.path_params["id"])
    return EventStream(cursor, _DIALECT, Call(""), operations.limits.heartbeat).response()


async def _api_status(exchange: Exchange) -> Response:
    operations = exchange.operations
    stats = await operations.service.stats(exchange.waits, exchange.principal)
    card = operations.cards.plain(exchange.request) if operations.enabled else None
    return _json(wire.write_status(stats, card))


async def _api_list(exchange: Exchange) -> Response:
    query = wire.read_list_query(exchange.query, exchange.principal)
    page = await _admit(exchange).list(exchange, query)
    return _page([methods.write_task(record) for record in page.records], page.total, query)


async def _api_history(exchange: Exchange) -> Response:
    query = wire.read_history_query(exchange.query, exchange.principal)
    page = await _admit(exchange).list(exchange, query, logs=False)
    entries = [wire.write_history_entry(record.head) for record in page.records]
    return _page(entries, page.total, query)


async def _api_get(exchange: Exchange) -> Response:
    return _json(_DIALECT.get_result(await _get_task(exchange), None))


async def _api_cancel(exchange: Exchange) -> Response:
    return _json(_DIALECT.cancel_result(await _cancel_task(exchange)))


async def _get_task(exchange: Exchange) -> Record:
    return await _admit(exchange).get(exchange, exchange.path_params["id"])


async def _cancel_task(exchange: Exchange) -> Record:
    task_id = exchange.path_params["id"]
    return await _admit(exchange).cancel(exchange.waits, task_id, exchange.principal)


def _admit(exchange: Exchange) -> Service:
    exchange.operations.check_enabled()
    exchange.operations.check_extensions(exchange)
    return exchange.operations.service


def _refuse(request: Request, error: A2AError) -> Response:
    return json_response(failure(None, error), error.status)


def _api_refuse(request: Request, error: A2AError) -> Response:
    return _json({"error": error.message}, error.status)


def _page(tasks: list[Any], total: int, query: Query) -> Response:
    return _json({"tasks": tasks, "total": total, "limit": query.limit, "offset": query.offset})


def _json(value: object, status: int = 200) -> Response:
    return json_response(dumps(value), status)
