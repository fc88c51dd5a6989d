"""JSON-RPC 2.0: bodies in, replies out, no I/O."""

from __future__ import annotations

import json
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .errors import (
    A2AError,
    InternalError,
    InvalidRequest,
    MethodNotFound,
    Unavailable,
    brief,
    invalid,
)
from .support.jsontext import dumps, loads
from .support.logs import log_failure
from .support.waiting import complete

__all__ = ["Call", "dispatch", "dispatch_async", "failure", "join", "parse", "public", "success"]

_TYPES = "type.googleapis.com/google.rpc"
_FLOAT = "<float>"  # stands in for an id until its spelling is known


@dataclass(slots=True)
class Call:
    """One request.

    Attributes:
        method: The method's name.
        params: Its params, if it has any.
        id: JSON text, so that a reply repeats it exactly. A notification has None.
        error: What is wrong with the request, if anything is.
    """

    method: str
    params: dict[str, Any] | list[Any] | None = None
    id: str | None = None
    error: A2AError | None = None


def parse(
    body: bytes | str, *, max_depth: int = 100, max_batch: int = 100, max_values: int | None = None
) -> Call | list[Call]:
    """Read a request or a batch.

    Args:
        body: The JSON text.
        max_depth: The most levels of nesting.
        max_batch: The most requests in a batch.
        max_values: The most JSON values, or None for no limit.

    Returns:
        A `Call`, or for a batch a list of them. Whatever is wrong comes back in `Call.error`.
    """
    try:
        value = loads(body, max_depth, max_values)
    except A2AError as error:
        return Call("", id="null", error=error)
    if type(value) is not list:
        call = _read(value)
        if call.id is _FLOAT:
            _spell_float_ids([call], body)
        return call
    if not 0 < len(value) <= max_batch:
        return _malformed("null", "batch", f"must hold 1 to {max_batch} requests, not {len(value)}")
    calls = [_read(item) for item in value]
    if any(call.id is _FLOAT for call in calls):
        _spell_float_ids(calls, body)
    return calls


def _read(item: Any) -> Call:
    if type(item) is not dict:
        return _malformed("null", "request", "must be a JSON object")
    value = item.get("id")
    if "id" not in item:
        request_id = None
    elif type(value) is int:
        request_id = str(value)
    elif type(value) is str or value is None:
        request_id = dumps(value)
    elif type(value) is float:
        request_id = _FLOAT
    else:
        return _malformed("null", "id", "must be a string, a number or null")
    if item.get("jsonrpc") != "2.0":
        return _malformed(request_id, "jsonrpc", 'must be "2.0"')
    method = item.get("method")
    params = item.get("params")
    if type(method) is not str or not method:
        return _malformed(request_id, "method", "must be a non-empty string")
    if type(params) is not dict and type(params) is not list and params is not None:
        return Call(method, None, request_id, invalid("params", "must be an object or an array"))
    return Call(method, params, request_id)


def _spell_float_ids(calls: list[Call], body: bytes | str) -> None:
    """A float may not hold every digit of an id, so take its spelling from the body."""
    items = json.loads(body, parse_float=str)
    if type(items) is not list:
        items = [items]
    for call, item in zip(calls, items, strict=True):
        if call.id is _FLOAT:
            call.id = item["id"]


def _malformed(request_id: str | None, field: str, problem: str) -> Call:
    error = InvalidRequest(f"Invalid request: {field} {problem}", field=field)
    return Call("", None, request_id or "null", error)


def success(request_id: str | None, result: Any) -> str:
    """The reply that carries `result`. `request_id` is as in `Call.id`."""
    return _reply(request_id, "result", result)


def failure(request_id: str | None, error: A2AError, *, flat: bool = False) -> str:
    """The reply that carries an error.

    Args:
        request_id: As in `Call.id`.
        error: What went wrong.
        flat: Whether to make its `data` one object: 0.3 clients cannot read an array.
    """
    data: Any = details(error)
    if flat:
        data = dict(ChainMap(*data))
    return _reply(request_id, "error", {"code": error.code, "message": error.message, "data": data})


def _reply(request_id: str | None, name: str, value: Any) -> str:
    # The id is JSON text already. Parsing and dumping it again could change a number's spelling.
    return f'{{"jsonrpc":"2.0","id":{request_id or "null"},"{name}":{dumps(value)}}}'


def join(replies: Iterable[str | None]) -> str | None:
    """The `replies` as one batch, or None if all are None, as for notifications."""
    joined = ",".join(filter(None, replies))
    return f"[{joined}]" if joined else None


def details(error: A2AError) -> list[dict[str, Any]]:
    """The error as the google.rpc detail objects that A2A asks for."""
    metadata = {"detail": error.message}
    if error.task_id:
        metadata["taskId"] = error.task_id
    info = {
        "@type": f"{_TYPES}.ErrorInfo",
        "reason": error.reason,
        "domain": "a2a-protocol.org",
        "metadata": metadata,
    }
    found: list[dict[str, Any]] = [info]
    if violations := [(error.field, error.message)] if error.field else error.violations:
        listed = [{"field": field, "description": text} for field, text in violations]
        found.append({"@type": f"{_TYPES}.BadRequest", "fieldViolations": listed})
    if isinstance(error, Unavailable):  # a reply that has begun can have no Retry-After
        found.append({"@type": f"{_TYPES}.RetryInfo", "retryDelay": f"{error._retry_seconds}s"})
    return found


def unknown_method(method: str) -> MethodNotFound:
    """The error for a method that is not served."""
    return MethodNotFound(f"Method not found: {brief(method)}", field="method")


def public(error: Exception) -> A2AError:
    """The `error` as a caller may see it. An unexpected one is logged, and its text withheld."""
    if isinstance(error, A2AError):
        # Its frames hold the request and the reply, in a cycle that only a full collection frees.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return error
    log_failure(error, "A request failed unexpectedly")
    problem = "the request failed unexpectedly; the server's log has the cause"
    return InternalError(f"Internal error: {problem}")


def dispatch(body: bytes | str, methods: Mapping[str, Callable[[Any], Any]]) -> str | None:
    """Serve a request or a batch.

    Args:
        body: The request's JSON text.
        methods: For each method, a plain function from the params to the result.

    Returns:
        The reply, or None if none is due. An exception becomes an error reply.
    """
    return complete(_dispatch(body, methods, can_await=False))


async def dispatch_async(
    body: bytes | str, methods: Mapping[str, Callable[[Any], Any]]
) -> str | None:
    """The reply to `body`, as from `dispatch`. The functions in `methods` may be async."""
    return await _dispatch(body, methods, can_await=True)


async def _dispatch(
    body: bytes | str, methods: Mapping[str, Callable[[Any], Any]], can_await: bool
) -> str | None:
    async def answer(call: Call) -> str | None:
        try:
            if call.error:
                raise call.error
            if call.method not in methods:
                raise unknown_method(call.method)
            result = methods[call.method](call.params)
            if isinstance(result, Awaitable):
                if not can_await:
                    raise TypeError(f"{call.method} is async, so it needs dispatch_async")
                result = await result
            reply = success(call.id, result)
        except Exception as error:
            reply = failure(call.id, public(error))
        return reply if call.id else None

    calls = parse(body)
    if isinstance(calls, list):
        return join([await answer(call) for call in calls])
    return await answer(calls)
