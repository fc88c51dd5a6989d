"""JSON-RPC 2.0: bodies in, replies out, no I/O."""

from __future__ import annotations

import json
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .errors import A2AError, InternalError, InvalidRequest, MethodNotFound, brief, invalid
from .support.jsontext import JSONText, dumps, loads
from .support.logs import log_failure

_FLOAT = "<float>"  # stands in for an id until its spelling is known


@dataclass(slots=True)
class Call:
    """One request. `id` is JSON text, so that a reply repeats it exactly; a notification has None."""

    method: str
    params: dict[str, Any] | list[Any] | None = None
    id: str | None = None
    error: A2AError | None = None  # what is wrong with the envelope


def parse(body: bytes | str, *, max_depth: int = 100, max_batch: int = 100) -> Call | list[Call]:
    """Read a request or a batch. Whatever is wrong comes back in `Call.error`."""
    try:
        value = loads(body, max_depth)
    except A2AError as error:
        return Call("", id="null", error=error)
    if type(value) is not list:
        call = _read(value)
        return call if call.id is not _FLOAT else _with_spelled_ids([call], body)[0]
    if not 0 < len(value) <= max_batch:
        return _malformed("null", "batch", f"must hold 1 to {max_batch} requests, not {len(value)}")
    calls = list(map(_read, value))
    return _with_spelled_ids(calls, body) if any(call.id is _FLOAT for call in calls) else calls


def _read(item: Any) -> Call:
    if type(item) is not dict:
        return _malformed("null", "request", "must be a JSON object")
    value = item.get("id")
    if type(value) is int:
        request_id: str | None = str(value)
    elif type(value) is str or value is None:
        request_id = dumps(value) if "id" in item else None
    elif type(value) is float:
        request_id = _FLOAT
    else:
        return _malformed("null", "id", "must be a string, a number or null")
    if item.get("jsonrpc") != "2.0":
        return _malformed(request_id, "jsonrpc", 'must be "2.0"')
    method, params = item.get("method"), item.get("params")
    if type(method) is not str or not method:
        return _malformed(request_id, "method", "must be a non-empty string")
    if type(params) is not dict and type(params) is not list and params is not None:
        return Call(method, None, request_id, invalid("params", "must be an object or an array"))
    return Call(method, params, request_id)


def _with_spelled_ids(calls: list[Call], body: bytes | str) -> list[Call]:
    """A float may not hold every digit of an id, so take its spelling from the body."""
    spelled = json.loads(body, parse_float=str)
    for call, item in zip(calls, spelled if type(spelled) is list else [spelled], strict=True):
        if call.id is _FLOAT:
            call.id = item["id"]
    return calls


def _malformed(request_id: str | None, field: str, problem: str) -> Call:
    return Call("", None, request_id or "null", InvalidRequest(f"Invalid request: {field} {problem}", field=field))


def success(request_id: str | None, result: Any) -> str:
    return envelope(request_id, dumps(result))


def envelope(request_id: str | None, result: JSONText) -> str:
    return f'{{"jsonrpc":"2.0","id":{request_id or "null"},"result":{result}}}'


def failure(request_id: str | None, error: A2AError, *, flat: bool = False) -> str:
    """An error reply. With `flat`, its `data` is one object: clients of 0.3 cannot read an array."""
    data: Any = details(error)
    if flat:
        data = dict(ChainMap(*data))
    body = {"code": error.code, "message": error.message, "data": data}
    return f'{{"jsonrpc":"2.0","id":{request_id or "null"},"error":{dumps(body)}}}'


def join(replies: Iterable[str | None]) -> str | None:
    """The reply to a batch: None if it held only notifications."""
    joined = ",".join(filter(None, replies))
    return f"[{joined}]" if joined else None


def details(error: A2AError) -> list[dict[str, Any]]:
    """The error as the google.rpc detail objects that A2A asks for."""
    metadata = {"detail": error.message, **({"taskId": error.task_id} if error.task_id else {})}
    kind = "type.googleapis.com/google.rpc."
    found: list[dict[str, Any]] = [
        {"@type": kind + "ErrorInfo", "reason": error.reason, "domain": "a2a-protocol.org", "metadata": metadata}
    ]
    if error.field:
        violation = {"field": error.field, "description": error.message}
        found.append({"@type": kind + "BadRequest", "fieldViolations": [violation]})
    return found


def unknown_method(method: str) -> MethodNotFound:
    return MethodNotFound(f"Method not found: {brief(method)}", field="method")


def public(error: Exception) -> A2AError:
    """What a caller may see of `error`. An unexpected one is logged, and its text withheld."""
    if isinstance(error, A2AError):
        return error
    log_failure(error, "A request failed unexpectedly")
    return InternalError("Internal error: the request failed unexpectedly; the server's log has the cause")


def dispatch(body: bytes | str, methods: Mapping[str, Callable[[Any], Any]]) -> str | None:
    """Serve a request or a batch with functions from params to result. None means that no reply is due."""

    def answer(call: Call) -> str | None:
        try:
            if call.error or call.method not in methods:
                raise call.error or unknown_method(call.method)
            reply = success(call.id, methods[call.method](call.params))
        except Exception as error:
            reply = failure(call.id, public(error))
        return reply if call.id else None

    calls = parse(body)
    return join(map(answer, calls)) if isinstance(calls, list) else answer(calls)
