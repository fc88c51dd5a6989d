"""The JSON-RPC binding: single calls, notifications and batches."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from .. import jsonrpc, sse
from ..errors import A2AError, HTTPError, InvalidRequest, invalid
from ..jsonrpc import Call
from ..model.caller import Caller
from ..model.http import Request, Response, json_response
from ..model.limits import Limits
from ..service.service import disabled
from ..web.routes import Exchange, with_error_headers
from .dialect import Dialect, Operation
from .dialects import means_03
from .frames import EventStream
from .handlers import Handlers, SlowSend, requested_version

# Nobody would read a notification's stream, but its work and its checks still count.
_WITHOUT_STREAM: dict[Operation, Operation] = {"stream": "send", "subscribe": "get"}
_TURNED_AWAY = (403, 429, 503)


class ErrorReply:
    """An error, in the form that its dialect gives it."""

    def __init__(
        self, call: Call, error: Exception, dialect: Dialect, streaming: bool = False
    ) -> None:
        self.error = jsonrpc.public(error)
        self.status, self.text = dialect.refusal(call, self.error)
        self.as_event = streaming and dialect.streams_errors and self.status == 200

    def response(self) -> Response:
        """The error over HTTP."""
        if self.as_event:
            return Response(200, dict(sse.HEADERS), sse.encode(self.text))
        return with_error_headers(json_response(self.text, self.status), self.error)


class SlowReply:
    """The reply to a slow send: spaces that keep it alive, then its JSON and a line feed."""

    def __init__(self, call: Call, dialect: Dialect, send: SlowSend, exchange: Exchange) -> None:
        self._call = call
        self._dialect = dialect
        self._send = send
        self._exchange = exchange

    def response(self) -> Response:
        """The reply over HTTP."""
        close = self._send.watch.close
        return self._exchange.later("application/json", self._chunks(), self._refuse, close)

    async def _chunks(self) -> AsyncIterator[bytes]:
        record = None
        while record is None:
            yield b" "
            record = await self._send.watch.outcome(self._exchange.patience)
        yield self._dialect.success(self._call, self._send.result(record)).encode() + b"\n"

    def _refuse(self, error: A2AError) -> bytes:
        return ErrorReply(self._call, error, self._dialect).text.encode() + b"\n"


def parse(body: bytes, limits: Limits) -> Call | list[Call]:
    """A call or a batch, within an agent's limits."""
    return jsonrpc.parse(
        body, max_depth=limits.depth, max_batch=limits.batch, max_values=limits.values
    )


def refuse(request: Request, error: A2AError) -> Response:
    """The reply for an error that comes before any call is read."""
    flat = means_03(requested_version(request))
    return json_response(jsonrpc.failure(None, error, flat=flat), error.status)


def tenant_in_body(handlers: Handlers, request: Request) -> str | None:
    """The tenant that a call names, or all the calls of a batch."""
    calls = parse(request.body, handlers.service.limits)
    if not isinstance(calls, list):
        calls = [calls]
    names = {handlers.dialects.v1.tenant(call.params) for call in calls}
    if len(names) > 1:
        raise invalid("tenant", "must be the same in all the requests of a batch")
    return names.pop()


async def serve(handlers: Handlers, exchange: Exchange) -> Response:
    """Answer a call or a batch over HTTP."""
    request = exchange.request
    handlers.read_headers(exchange)
    if not request.body and "transfer-encoding" in request.headers:
        problem = "the chunked body is empty, or the server did not pass it on"
        raise HTTPError(411, f"Invalid request: {problem}; send Content-Length")
    version = requested_version(request)
    parsed = parse(exchange.take_body(), handlers.service.limits)
    if isinstance(parsed, list):
        return await _serve_batch(handlers, exchange, parsed, version)
    if handlers.service.profile.streams:  # or else the host buffers, and silence stays silence
        exchange.patience = handlers.service.limits.heartbeat
    reply = await answer(handlers, parsed, exchange, version)
    if not isinstance(reply, str):
        return reply.response()
    if parsed.id is None:
        return Response(204, {})
    return json_response(reply)


async def _serve_batch(
    handlers: Handlers, exchange: Exchange, calls: list[Call], version: str | None
) -> Response:
    text, error = await answer_batch(handlers, calls, exchange, version)
    if not handlers.service.enabled:
        error = disabled()
    if error is None:
        return json_response(text) if text else Response(204, {})
    if not text:
        return with_error_headers(refuse(exchange.request, error), error)
    return with_error_headers(json_response(text, error.status), error)


async def answer_batch(
    handlers: Handlers, calls: list[Call], caller: Caller, version: str | None
) -> tuple[str | None, A2AError | None]:
    """Answer the calls in order.

    Returns:
        The replies, or None if all were notifications; and, if every call was turned away in the
        same manner, one of those errors, whose HTTP status the batch takes.
    """
    replies: list[str] = []
    refusals: list[A2AError] = []
    size = 0
    for call in calls:
        if size > handlers.service.limits.output:
            call.error = InvalidRequest(
                "Invalid request: not run, as the batch's replies have passed Limits.output"
            )
        reply = await answer(handlers, call, caller, version, in_batch=True)
        assert isinstance(reply, str | ErrorReply)
        if isinstance(reply, ErrorReply) and reply.status in _TURNED_AWAY:
            refusals.append(reply.error)
        if call.id:
            replies.append(reply if isinstance(reply, str) else reply.text)
            size += len(replies[-1])
        if caller.waits.on_loop:
            await asyncio.sleep(0)  # other callers have their turn
    is_refused = len(refusals) == len(calls) and len({error.status for error in refusals}) == 1
    return jsonrpc.join(replies), refusals[-1] if is_refused else None


async def answer(
    handlers: Handlers, call: Call, caller: Caller, version: str | None, in_batch: bool = False
) -> str | ErrorReply | EventStream | SlowReply:
    """Answer one call with the text of a reply, a refusal or a stream."""
    dialects = handlers.dialects
    dialect = None
    streaming = False
    try:
        if call.error:
            raise call.error
        handlers.service.check(caller)
        dialects.check_version(version)
        dialect, operation = await dialects.choose(call, caller)
        if operation in _WITHOUT_STREAM:
            if in_batch:
                problem = f"{call.method} streams, so it cannot be in a batch"
                raise InvalidRequest(f"Invalid request: {problem}")
            streaming = call.id is not None
            if not streaming:
                operation = _WITHOUT_STREAM[operation]
        result = await handlers.perform(operation, dialect, call, caller)
        if type(result) is SlowSend and isinstance(caller, Exchange):
            return SlowReply(call, dialect, result, caller)
        return result if streaming else dialect.success(call, result)
    except Exception as error:
        dialect = dialect or dialects.for_refusal(call.method, version)
        refusal = ErrorReply(call, error, dialect, streaming)
        handlers.service.note_refusal(caller, refusal.error)
        return refusal
