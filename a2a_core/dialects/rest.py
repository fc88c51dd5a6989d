"""The official 1.0 HTTP+JSON binding: the objects of 1.0, with paths for methods and statuses for codes."""

from __future__ import annotations

import re
from typing import Any

from ..errors import A2AError
from ..jsonrpc import Call, details
from ..support.jsontext import JSONText, dumps
from .base import Frame, Operation
from .v1 import V1

_WEBHOOKS = "/tasks/{taskId}/pushNotificationConfigs"
# The specification's text subscribes with POST and its proto file with GET. A client uses the later entry.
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
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
_PRECONDITIONS = frozenset({-32002, -32003, -32004, -32007, -32008, -32009})


class Rest(V1):
    def success(self, call: Call, result: JSONText) -> str:
        return "{}" if result == "null" else result

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        usual = "FAILED_PRECONDITION" if error.code in _PRECONDITIONS else "INVALID_ARGUMENT"
        body = {"code": error.status, "status": _STATUS_NAMES.get(error.status, usual), "message": error.message}
        return error.status, dumps({"error": {**body, "details": details(error)}})

    def error_frame(self, call: Call, error: A2AError) -> Frame:
        return self.refusal(call, error)[1], "error"


def pattern(path: str) -> str:
    """A path as a regular expression. A push config's id is the caller's choice, and may hold a slash."""
    return path.format(taskId="(?P<taskId>[^/]+)", id="(?P<id>.+)" if path.startswith(_WEBHOOKS) else "(?P<id>[^/]+)")


def query_params(query: dict[str, str]) -> dict[str, Any]:
    """A query has only text. Numbers may stay so, but flags must become JSON's."""
    flags = {"true": True, "false": False}
    return {
        name: flags.get(value.lower(), value) if re.fullmatch("include_?[aA]rtifacts", name) else value
        for name, value in query.items()
    }
