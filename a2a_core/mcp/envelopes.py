"""What surrounds a message: its id, its era, and what its sender can do.

A modern request (2026-07-28) says all that itself. A legacy client says it once, at `initialize`,
so the answer is packed into the session id that it then repeats. No worker keeps a session.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .. import A2AError, Exchange
from ..errors import InvalidRequest, invalid
from ..support.jsontext import dumps

JSON = dict[str, Any]
MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26")
OURS = "io.modelcontextprotocol/"  # the prefix of the protocol's own keys
TASKS = OURS + "tasks"
SESSION_HEADER = "mcp-session-id"
_SESSION = re.compile(r"([\d-]{10})\.([a-z-]*)\.[0-9a-f]{32}")
_NAMED_BY = {"tools/call": "name"} | {
    f"tasks/{verb}": "taskId" for verb in ("get", "update", "cancel")
}


class ProtocolError(A2AError):
    """A request that breaks a rule of MCP's own. It gets HTTP 400."""

    reason = "INVALID_REQUEST"
    status = 400

    def __init__(self, code: int, message: str, data: JSON | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


@dataclass(slots=True)
class Envelope:
    """One request or notification.

    Attributes:
        can: Those of "form", "url" and "tasks" that the client has declared.
        may_stream: Whether the reply may be server-sent events.
    """

    exchange: Exchange
    id: str | float | None
    method: str
    params: JSON
    meta: JSON
    version: str
    can: frozenset[str]
    may_stream: bool

    @property
    def is_modern(self) -> bool:
        """Whether it is of the era without a handshake."""
        return self.version == MODERN

    def success(self, result: JSON) -> JSON:
        """The reply that carries a result."""
        if self.is_modern:
            meta = {**result.get("_meta", {}), OURS + "serverInfo": self.server_info()}
            result = {"resultType": "complete", **result, "_meta": meta}
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def server_info(self) -> JSON:
        """The agent's name and version."""
        profile = self.exchange.service.profile
        return {"name": profile.name, "version": profile.version}

    def text(self, name: str) -> str:
        """A param that must be a string."""
        value = self.params.get(name)
        if type(value) is not str:
            raise invalid(name, "must be a string")
        return value

    def key_of(self, request_id: object) -> str | None:
        """For a request of this session, JSON text by which any worker can find its task."""
        session = self.exchange.headers.get(SESSION_HEADER, "")
        if not _SESSION.fullmatch(session):
            return None
        return dumps(hashlib.sha256(ascii((session, request_id)).encode()).hexdigest())

    def require_tasks(self) -> None:
        """Refuse a client that has not declared the tasks extension."""
        if "tasks" not in self.can:
            needed: JSON = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
            raise ProtocolError(-32021, f"This needs a client with the extension {TASKS}", needed)


def failure(request_id: object, error: A2AError) -> JSON:
    """The reply that carries an error."""
    # A2A's own codes mean other things here.
    code = -32602 if error.reason == "TASK_NOT_FOUND" else error.code
    body: JSON = {"code": code, "message": error.message}
    if isinstance(error, ProtocolError) and error.data:
        body["data"] = error.data
    return {"jsonrpc": "2.0", "id": request_id, "error": body}


def id_of(message: object) -> str | float | None:
    """A message's id, if it has a valid one."""
    found = message.get("id") if type(message) is dict else None
    return found if type(found) in (str, int, float) else None


def object_in(parent: JSON, name: str) -> JSON:
    """A member that must be an object, if it is there."""
    value = parent.get(name)
    if value is not None and type(value) is not dict:
        raise invalid(name, "must be an object")
    return value or {}


def new_session(version: str, capabilities: JSON) -> str:
    """The id of a legacy session. It grants nothing, so it needs no signature."""
    return f"{version}.{'-'.join(_question_modes(capabilities))}.{os.urandom(16).hex()}"


def read_envelope(exchange: Exchange, message: Any, in_batch: bool) -> Envelope:
    """The checked envelope of a message that has a method."""
    if type(message) is not dict or message.get("jsonrpc") != "2.0":
        raise InvalidRequest('Invalid request: it must be an object whose jsonrpc is "2.0"')
    method = message.get("method")
    request_id = id_of(message)
    if type(method) is not str or (request_id is None and "id" in message):
        raise InvalidRequest("Invalid request: it needs a method, and a string or number as id")
    params = object_in(message, "params")
    meta = object_in(params, "_meta")
    headers = exchange.headers
    version = headers.get("mcp-protocol-version")
    is_modern = OURS + "protocolVersion" in meta or version not in (None, *LEGACY)
    if is_modern and request_id is not None:
        can = _check_modern(exchange, method, params, meta)
        version = MODERN
    else:
        session = _SESSION.fullmatch(headers.get(SESSION_HEADER, ""))
        can = session[2].split("-") if session else []
        version = version or (session[1] if session and session[1] in LEGACY else LEGACY[-1])
    may_stream = exchange.service.profile.streams and not in_batch
    may_stream &= "text/event-stream" in headers.get("accept", "")
    return Envelope(exchange, request_id, method, params, meta, version, frozenset(can), may_stream)


def _check_modern(exchange: Exchange, method: str, params: JSON, meta: JSON) -> list[str]:
    version = meta.get(OURS + "protocolVersion")
    capabilities = meta.get(OURS + "clientCapabilities")
    named = version or exchange.headers.get("mcp-protocol-version")
    if version and exchange.origin == "network":
        _check_header(exchange, "MCP-Protocol-Version", version)
    if named != MODERN:
        data = {"supported": [MODERN, *LEGACY], "requested": named}
        raise ProtocolError(-32022, "Unsupported protocol version", data)
    if version is None or type(capabilities) is not dict:
        problem = f"_meta needs {OURS}protocolVersion and {OURS}clientCapabilities"
        raise ProtocolError(-32602, f"Invalid params: {problem}")
    if exchange.origin == "network":
        _check_header(exchange, "Mcp-Method", method)
        if _NAMED_BY.get(method) in params:
            _check_header(exchange, "Mcp-Name", params[_NAMED_BY[method]])
    can = _question_modes(capabilities)
    if TASKS in object_in(capabilities, "extensions"):
        can.append("tasks")
    return can


def _check_header(exchange: Exchange, name: str, expected: object) -> None:
    """A proxy may route or authorise by the header, so the body must not say otherwise."""
    value = exchange.headers.get(name, "").strip()
    if value.startswith("=?base64?") and value.endswith("?="):
        with suppress(ValueError):
            value = base64.b64decode(value[9:-2], validate=True).decode()
    if value != expected:
        raise ProtocolError(-32020, f"The header {name} is missing, or differs from the body")


def _question_modes(capabilities: JSON) -> list[str]:
    declared = capabilities.get("elicitation")
    if type(declared) is not dict:
        return []
    return [mode for mode in ("form", "url") if mode in declared] or ["form"]
