"""The official HTTP+JSON binding: the objects of 1.0, with paths and HTTP statuses."""

from __future__ import annotations

import re
from typing import Any

from ..errors import A2AError
from ..jsonrpc import Call, details
from ..support.jsontext import dumps
from .base import Frame, Operation
from .v1 import V1

_WEBHOOKS = "/tasks/{taskId}/pushNotificationConfigs"
# The specification's text subscribes with POST, and its proto file with GET.
# A client uses the later entry.
PATHS: dict[str, dict[str, Operation]] = {
    "/message:send": {"POST": "send"},
    "/message:stream": {"POST": "stream"},
    "/tasks": {"GET": "list"},
    "/tasks/{id}:cancel": {"POST": "cancel"},
    "/tasks/{id}:subscribe": {"GET": "subscribe", "POST": "subscribe"},
    "/tasks/{id}": {"GET": "get"},
    _WEBHOOKS: {"GET": "list_webhooks", "POST": "set_webhook"},
    _WEBHOOKS + "/{id}": {"GET": "get_webhook", "DELETE": "delete_webhook"},
    "/extendedAgentCard": {"GET": "extended_card"},
}
_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
_PRECONDITIONS = frozenset({-32002, -32003, -32004, -32007, -32008, -32009})


class Rest(V1):
    """Version 1.0 without the JSON-RPC envelope."""

    def success(self, call: Call, result: Any) -> str:
        return dumps({} if result is None else result)

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        by_code = "FAILED_PRECONDITION" if error.code in _PRECONDITIONS else "INVALID_ARGUMENT"
        body = {
            "code": error.status,
            "status": _STATUS_NAMES.get(error.status, by_code),
            "message": error.message,
            "details": details(error),
        }
        return error.status, dumps({"error": body})

    def error_frame(self, call: Call, error: A2AError) -> Frame:
        _, body = self.refusal(call, error)
        return Frame(body, "error")


def pattern(path: str) -> str:
    """One of `PATHS` as a regular expression."""
    # A push config's id is the caller's choice, and may hold a slash.
    id_pattern = ".+" if path.startswith(_WEBHOOKS) else "[^/]+"
    return path.format(taskId="(?P<taskId>[^/]+)", id=f"(?P<id>{id_pattern})")


def query_params(query: dict[str, str]) -> dict[str, Any]:
    """A query has only text. Numbers may stay so, but flags must become JSON's."""
    flags = {"true": True, "false": False}
    params: dict[str, Any] = dict(query)
    for name, value in query.items():
        if re.fullmatch("include_?[aA]rtifacts", name):
            params[name] = flags.get(value.lower(), value)
    return params
