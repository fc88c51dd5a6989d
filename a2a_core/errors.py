"""Every error that a caller can get, with its JSON-RPC code and HTTP status."""

from __future__ import annotations

from typing import Any


class A2AError(Exception):
    """An error whose message is meant for the caller. `field` names the part of the request at fault."""

    code = -32603
    reason = "INTERNAL_ERROR"
    status = 500
    remote = False  # another agent said it, so its text is not for this agent's callers
    retry_after: float | None = None  # the seconds that another agent's Retry-After asks for

    def __init__(self, message: str, *, field: str | None = None, task_id: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.task_id = task_id

    def __str__(self) -> str:
        return self.message


class ParseError(A2AError):
    code, reason, status = -32700, "PARSE_ERROR", 400


class InvalidRequest(A2AError):
    code, reason, status = -32600, "INVALID_REQUEST", 400


class MethodNotFound(A2AError):
    code, reason, status = -32601, "METHOD_NOT_FOUND", 404


class InvalidParams(A2AError):
    code, reason, status = -32602, "INVALID_PARAMS", 400


class InternalError(A2AError):
    pass


class Unavailable(A2AError):
    """The agent is switched off, full or without its store: try again later."""

    code, reason, status = -32000, "UNAVAILABLE", 503


class TaskNotFound(A2AError):
    code, reason, status = -32001, "TASK_NOT_FOUND", 404


class TaskNotCancelable(A2AError):
    code, reason, status = -32002, "TASK_NOT_CANCELABLE", 400
    state: str | None = None


class PushNotificationNotSupported(A2AError):
    code, reason, status = -32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", 400


class UnsupportedOperation(A2AError):
    code, reason, status = -32004, "UNSUPPORTED_OPERATION", 400


class ContentTypeNotSupported(A2AError):
    code, reason, status = -32005, "CONTENT_TYPE_NOT_SUPPORTED", 400


class InvalidAgentResponse(A2AError):
    code, reason, status = -32006, "INVALID_AGENT_RESPONSE", 500


class ExtendedAgentCardNotConfigured(A2AError):
    code, reason, status = -32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", 400


class ExtensionSupportRequired(A2AError):
    code, reason, status = -32008, "EXTENSION_SUPPORT_REQUIRED", 400


class VersionNotSupported(A2AError):
    code, reason, status = -32009, "VERSION_NOT_SUPPORTED", 400


class UnknownSkill(InvalidParams):
    """The request names no skill that the agent has."""


class InvalidTransition(UnsupportedOperation):
    """The state table does not allow this change."""


class HTTPError(InvalidRequest):
    """A refusal below the protocol, which keeps its HTTP status in every dialect."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}
        if status == 415:
            self.code, self.reason = ContentTypeNotSupported.code, ContentTypeNotSupported.reason


class RateLimited(HTTPError, Unavailable):
    """Another agent answered HTTP 429. `retry_after` says how long to wait, if it gave a time."""

    code = Unavailable.code
    reason = "RATE_LIMITED"


class SkillError(Exception):
    """Raise it in a skill to fail the task. The caller sees its text."""


class Rejected(SkillError):
    """Raise it in a skill to reject the task. The caller sees its text."""


class TaskFailed(Exception):
    """There is no answer: the task failed, was rejected or canceled, or its state is unknown."""

    def __init__(self, task: Any) -> None:
        reason = f": {task.status.text}" if task.status.text else ""
        super().__init__(" ".join(filter(None, ("Task", task.id, task.state))) + reason)
        self.task = task  # a `Task`; the model imports this module, so its type cannot be named


def from_status(status: int, message: str) -> A2AError:
    """For a refusal that has no code of the protocol's."""
    if status == 429:
        return RateLimited(status, message)
    if status in (502, 503, 504):
        return Unavailable(message)
    return HTTPError(status, message) if status >= 300 else A2AError(message)


def invalid(field: str, problem: str) -> InvalidParams:
    return InvalidParams(f"Invalid params: {field} {problem}", field=field)


def not_found(task_id: str) -> TaskNotFound:
    return TaskNotFound(f"Task not found: {brief(task_id)}", task_id=brief(task_id))


def brief(value: object) -> str:
    """A caller's value, cut to a length that suits an error message."""
    text = str(value)
    return text if len(text) <= 100 else text[:100] + "..."
