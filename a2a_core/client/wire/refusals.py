"""Reading other servers' errors: JSON-RPC's, Google's status objects and RFC 9457's problems."""

from __future__ import annotations

import re
from typing import Any

from ... import errors
from ...errors import A2AError, from_status
from ...model import JSONObject

_KINDS = [kind for kind in A2AError.__subclasses__() if kind.__module__ == errors.__name__]
_BY_CODE = {kind.code: kind for kind in _KINDS}
_BY_REASON = {kind.reason: kind for kind in _KINDS}
_BELOW_THE_PROTOCOL = frozenset({401, 403, 413, 429})
_STATUS_OF_CODE = {-31401: 401, -31403: 403}  # the Go SDK sends these with HTTP 200


def read_error(reply: Any, status: int) -> A2AError | None:
    """The error that a reply or an event holds. With an HTTP status of 300 or more there is one."""
    body = _error_body(reply, status)
    if body is None:
        return None
    code = body.get("code")
    if not isinstance(code, int):
        code = 0
    if status < 300 and code >= 400:  # in a REST stream, only the event has the status
        status = code
    status = _STATUS_OF_CODE.get(code, status)
    message = str(body.get("message") or f"The agent answered HTTP {status} with no reason")
    info = _error_info(body)
    if info.get("reason") == errors.RateLimited.reason:  # in a reply that had begun as a 200
        status = 429
    kind = _BY_CODE.get(code) or _BY_REASON.get(info.get("reason", ""))
    if kind and status not in _BELOW_THE_PROTOCOL:
        error = kind(message)
    else:
        error = from_status(status, message)
        if code < 0:
            error.code = code
    if isinstance(info.get("metadata"), dict):
        error.task_id = info["metadata"].get("taskId")
    error.violations = _violations(body)
    for detail in _details(body):
        if delay := re.fullmatch(r"(\d{1,9}(\.\d+)?)s", str(detail.get("retryDelay"))):
            error.retry_after = float(delay[1])
    return error


def error_type(reply: Any, status: int) -> str:
    """A span's `error.type`: A2A's reason if the reply gives one, and never one that is guessed."""
    body = _error_body(reply, status) or {}
    info = _error_info(body)
    if info.get("domain") == "a2a-protocol.org" and info["reason"]:
        return str(info["reason"])
    if isinstance(body.get("code"), int):
        return str(body["code"])
    return str(status) if status >= 300 else "_OTHER"


def _error_body(reply: Any, status: int) -> JSONObject | None:
    if not isinstance(reply, dict):
        reply = {}
    error = reply.get("error")
    if isinstance(error, dict):
        return error
    if error is not None:
        return {"message": error}
    if status < 300:
        return None
    # A problem's type is a URL that ends in the error's name, such as /task-not-found.
    name = str(reply.get("type")).rpartition("/")[2]
    return {
        "message": reply.get("detail") or reply.get("message") or reply.get("title"),
        "data": {"reason": name.upper().replace("-", "_")},
    }


def _details(body: JSONObject) -> list[JSONObject]:
    """1.0 has an array of details, in any order. The other dialects have one object."""
    details = body.get("data") or body.get("details")
    if not isinstance(details, list):
        details = [details]
    return _objects(details)


def _error_info(body: JSONObject) -> JSONObject:
    return next((item for item in _details(body) if isinstance(item.get("reason"), str)), {})


def _violations(body: JSONObject) -> list[tuple[str, str]]:
    return [
        (str(violation.get("field", "")), str(violation.get("description", "")))
        for detail in _details(body)
        for violation in _objects(detail.get("fieldViolations"))
    ]


def _objects(items: Any) -> list[JSONObject]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
