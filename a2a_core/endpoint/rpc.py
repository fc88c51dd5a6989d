"""The JSON-RPC binding: single calls, notifications and batches."""

from __future__ import annotations

import asyncio

from .. import jsonrpc, sse
from ..dialects import means_03
from ..dialects.base import Dialect
from ..errors import A2AError, HTTPError, InvalidRequest, Unavailable
from ..jsonrpc import Call
from ..model.limits import Limits
from ..model.web import Request, Response, json_response
from ..skills.context import Caller
from .exchange import DISABLED, Exchange, Route, refused, requested_version
from .operations import STREAMING, Operations
from .streams import EventStream, sse_frame


class Refusal:
    """An error, in the form that its dialect gives it."""

    def __init__(
        self, call: Call, error: Exception, dialect: Dialect, streaming: bool = False
    ) -> None:
        self.error = jsonrpc.public(error)
        self.status, self.text = dialect.refusal(call, self.error)
        self.as_event = streaming and dialect.streams_errors and self.status == 200

    def response(self) -> Response:
        if self.as_event:
            return Response(200, dict(sse.HEADERS), sse_frame((self.text, None), None))
        return refused(self.error, json_response(self.text, self.status))


def parse(body: bytes, limits: Limits) -> Call | list[Call]:
    return jsonrpc.parse(body, max_depth=limits.depth, max_batch=limits.batch)


def refuse(request: Request, error: A2AError) -> Response:
    """For an error that comes before any call is read."""
    flat = means_03(requested_version(request))
    return json_response(jsonrpc.failure(None, error, flat=flat), error.status)


async def _serve(exchange: Exchange) -> Response:
    operations = exchange.operations
    enabled = exchange.enabled
    version = requested_version(exchange.request)
    if not exchange.request.body and "transfer-encoding" in exchange.request.headers:
        problem = "the chunked body is empty, or the server did not pass it on"
        raise HTTPError(411, f"Invalid request: {problem}; send Content-Length")
    calls = parse(exchange.request.body, operations.limits)
    if isinstance(calls, list):
        text = await batch(operations, calls, exchange, version, enabled)
        if not enabled:
            error = Unavailable(DISABLED)
            if not text:
                raise error
            return refused(error, json_response(text, error.status))
        return json_response(text) if text else Response(204, {})
    reply = await answer(operations, calls, exchange, version, enabled)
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
            call.error = InvalidRequest(
                "Invalid request: not run, as the batch's replies have passed Limits.output"
            )
        reply = await answer(operations, call, caller, version, enabled, in_batch=True)
        assert not isinstance(reply, EventStream)
        if call.id:
            replies.append(reply if isinstance(reply, str) else reply.text)
            size += len(replies[-1])
        if caller.waits.on_loop:
            await asyncio.sleep(0)  # other callers have their turn
    return jsonrpc.join(replies)


async def answer(
    operations: Operations,
    call: Call,
    caller: Caller,
    version: str | None,
    enabled: bool,
    in_batch: bool = False,
) -> str | Refusal | EventStream:
    dialect, streaming = None, False
    try:
        if call.error:
            raise call.error
        if not enabled:
            raise Unavailable(DISABLED)
        operations.dialects.check_version(version)
        dialect, operation = operations.dialects.choose(
            call.method, call.params, operations.service.engine.chooser.skills
        )
        if operation in STREAMING:
            if in_batch:
                raise InvalidRequest(
                    f"Invalid request: {call.method} streams, so it cannot be in a batch"
                )
            streaming = call.id is not None
            if (
                not streaming
            ):  # nobody would read the stream, but the work and the checks still count
                operation = "send" if operation == "stream" else "get"
        result = await operations.perform(operation, dialect, call, caller)
        return result if streaming else dialect.success(call, result)
    except Exception as error:
        dialect = dialect or operations.dialects.presume(call.method, version)
        return Refusal(call, error, dialect, streaming)
