"""The JSON-RPC binding: single calls, notifications and batches."""

from __future__ import annotations

import asyncio

from .. import jsonrpc, sse
from ..context import Caller
from ..dialects.base import Dialect, rpc_refusal
from ..errors import A2AError, InvalidRequest, Unavailable
from ..jsonrpc import Call
from ..limits import Limits
from ..web import Request, Response, json_response
from .exchange import DISABLED, Exchange, Route, refused
from .operations import STREAMING, Operations
from .streams import EventStream, sse_frame


class Refusal:
    """An error, in the form that its dialect gives it."""

    def __init__(self, call: Call, error: Exception, dialect: Dialect | None, streaming: bool = False) -> None:
        self.error = jsonrpc.public(error)
        self.status, self.text = (dialect.refusal if dialect else rpc_refusal)(call, self.error)
        self.as_event = streaming and dialect is not None and dialect.streams_errors and self.status == 200

    def response(self) -> Response:
        if self.as_event:
            return Response(200, dict(sse.HEADERS), sse_frame((self.text, None), None))
        return refused(self.error, json_response(self.text, self.status))


def parse(body: bytes, limits: Limits) -> Call | list[Call]:
    return jsonrpc.parse(body, max_depth=limits.depth, max_batch=limits.batch)


def refuse(request: Request, error: A2AError) -> Response:
    """For an error that comes before any call is read."""
    return json_response(jsonrpc.failure(None, error), error.status)


async def _serve(exchange: Exchange) -> Response:
    operations, enabled = exchange.operations, exchange.enabled
    calls = parse(exchange.request.body, operations.limits)
    if isinstance(calls, list):
        text = await batch(operations, calls, exchange, exchange.version(), enabled)
        if not enabled:
            error = Unavailable(DISABLED)
            return refused(error, json_response(text or jsonrpc.failure(None, error), error.status))
        return json_response(text) if text else Response(204, {})
    reply = await answer(operations, calls, exchange, exchange.version(), enabled)
    if isinstance(reply, str):
        return json_response(reply) if calls.id else Response(204, {})
    return reply.response()


ROUTE = Route({"POST": _serve}, refuse)


async def batch(
    operations: Operations, calls: list[Call], caller: Caller, version: str | None, enabled: bool
) -> str | None:
    replies: list[str] = []
    size = 0
    for call in calls:
        if size > operations.limits.output:
            call.error = InvalidRequest("Invalid request: not run, as the batch's replies have passed Limits.output")
        reply = await answer(operations, call, caller, version, enabled, in_batch=True)
        assert not isinstance(reply, EventStream)
        if call.id:
            replies.append(reply if isinstance(reply, str) else reply.text)
            size += len(replies[-1])
        if caller.waits.on_loop:
            await asyncio.sleep(0)  # other callers have their turn
    return jsonrpc.join(replies)


async def answer(
    operations: Operations, call: Call, caller: Caller, version: str | None, enabled: bool, in_batch: bool = False
) -> str | Refusal | EventStream:
    dialect, streaming = None, False
    try:
        if call.error:
            raise call.error
        if not enabled:
            raise Unavailable(DISABLED)
        operations.dialects.check_version(version)
        dialect, operation = operations.dialects.choose(call.method, call.params, operations.service.skills)
        if operation in STREAMING:
            if in_batch:
                raise InvalidRequest(f"Invalid request: {call.method} streams, so it cannot be in a batch")
            streaming = call.id is not None
            if not streaming:  # nobody would read the stream, but the work and the checks still count
                operation = "send" if operation == "stream" else "get"
        result = await operations.perform(operation, dialect, call, caller)
        return result if streaming else dialect.success(call, result)
    except Exception as error:
        return Refusal(call, error, dialect, streaming)
