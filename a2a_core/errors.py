"""The package's errors. Those that a caller can get have a JSON-RPC code and an HTTP status."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

__all__ = [
    "A2AError",
    "ContentTypeNotSupported",
    "ExtendedAgentCardNotConfigured",
    "ExtensionSupportRequired",
    "Forbidden",
    "HTTPError",
    "InternalError",
    "InvalidAgentResponse",
    "InvalidParams",
    "InvalidRequest",
    "InvalidTransition",
    "MethodNotFound",
    "NotCommitted",
    "ParseError",
    "PushNotificationNotSupported",
    "RateLimited",
    "Rejected",
    "SkillError",
    "TaskFailed",
    "TaskNotCancelable",
    "TaskNotFound",
    "Unauthorized",
    "Unavailable",
    "UnknownSkill",
    "UnsupportedOperation",
    "VersionNotSupported",
    "invalid",
]

_SCOPE_CHARACTERS = "!#$%&'()*+,/:;<=>?@[]^`{|}"  # beside letters and digits: no quote or space


class A2AError(Exception):
    """An error whose message is meant for the caller.

    Args:
        message: What went wrong.
        field: The part of the request that is at fault.
        task_id: The task that it concerns.

    Attributes:
        code: The JSON-RPC error code.
        reason: A name for the kind of error, such as "TASK_NOT_FOUND".
        status: The HTTP status, where the dialect uses one.
        retry_after: The seconds to wait before another try, if they are known.
        violations: For bad arguments, each fault's place and what is wrong there.
    """

    code = -32603
    reason = "INTERNAL_ERROR"
    status = 500
    skill: str | None = None  # for the observer: the one that a refused message was for
    is_outcome = False  # a skill has run and failed, so it is no refusal
    remote = False  # another agent said it, so its text is not for this agent's callers
    retry_after: float | None = None
    violations: Sequence[tuple[str, str]] = ()

    def __init__(
        self, message: str, *, field: str | None = None, task_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.task_id = task_id

    def __str__(self) -> str:
        return self.message

    @property
    def reply_headers(self) -> dict[str, str]:
        """The HTTP headers that a reply with this error needs."""
        if isinstance(self, Unavailable):
            return {"retry-after": str(self._retry_seconds)}
        return self.headers if isinstance(self, HTTPError) else {}


class ParseError(A2AError):
    """The body is not valid JSON, or exceeds a limit on its depth, values or digits."""

    code = -32700
    reason = "PARSE_ERROR"
    status = 400


class InvalidRequest(A2AError):
    """The body is not a JSON-RPC request."""

    code = -32600
    reason = "INVALID_REQUEST"
    status = 400


class MethodNotFound(A2AError):
    """The method is not served."""

    code = -32601
    reason = "METHOD_NOT_FOUND"
    status = 404


class InvalidParams(A2AError):
    """A param is missing or wrong. A skill may raise it too."""

    code = -32602
    reason = "INVALID_PARAMS"
    status = 400


class InternalError(A2AError):
    """The request failed through no fault of the caller's."""


class Unavailable(A2AError):
    """The agent is switched off, full or without its store: try again later."""

    code = -32000
    reason = "UNAVAILABLE"
    status = 503

    @property
    def _retry_seconds(self) -> int:
        """The whole seconds that a caller is told to wait."""
        return max(math.ceil(self.retry_after or 1), 1)


class TaskNotFound(A2AError):
    """There is no such task, or it is another caller's."""

    code = -32001
    reason = "TASK_NOT_FOUND"
    status = 404


class TaskNotCancelable(A2AError):
    """The task has already ended, in `state`."""

    code = -32002
    reason = "TASK_NOT_CANCELABLE"
    status = 400
    state: str | None = None


class PushNotificationNotSupported(A2AError):
    """The agent sends no push notifications."""

    code = -32003
    reason = "PUSH_NOTIFICATION_NOT_SUPPORTED"
    status = 400


class UnsupportedOperation(A2AError):
    """The agent cannot do this, or not with the task in its present state."""

    code = -32004
    reason = "UNSUPPORTED_OPERATION"
    status = 400


class ContentTypeNotSupported(A2AError):
    """The skill does not take or give this media type."""

    code = -32005
    reason = "CONTENT_TYPE_NOT_SUPPORTED"
    status = 400


class InvalidAgentResponse(A2AError):
    """An agent's reply is not one that the protocol allows, or it lacks its answer."""

    code = -32006
    reason = "INVALID_AGENT_RESPONSE"
    status = 500


class ExtendedAgentCardNotConfigured(A2AError):
    """The agent has no extended card for this caller."""

    code = -32007
    reason = "EXTENDED_AGENT_CARD_NOT_CONFIGURED"
    status = 400


class ExtensionSupportRequired(A2AError):
    """The caller did not activate an extension that the agent requires."""

    code = -32008
    reason = "EXTENSION_SUPPORT_REQUIRED"
    status = 400


class VersionNotSupported(A2AError):
    """The agent does not serve this version of A2A."""

    code = -32009
    reason = "VERSION_NOT_SUPPORTED"
    status = 400


class UnknownSkill(InvalidParams):
    """The request names no skill that the agent has."""


class InvalidTransition(UnsupportedOperation):
    """The state table does not allow this change."""


class HTTPError(InvalidRequest):
    """A refusal below the protocol, which keeps its HTTP status in every dialect.

    Args:
        status: The HTTP status.
        message: What went wrong.
        headers: More headers for the response.
    """

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}
        if status == 415:
            self.code = ContentTypeNotSupported.code
            self.reason = ContentTypeNotSupported.reason


class Unauthorized(HTTPError):
    """HTTP 401: the caller is not known. Raise it in `auth`, with a `message` that says why."""

    reason = "UNAUTHENTICATED"

    def __init__(
        self, message: str = "Unauthorized: the credentials are missing or not valid"
    ) -> None:
        super().__init__(401, message)


class Forbidden(HTTPError):
    """HTTP 403: the caller is known, and may not do this.

    Args:
        message: What the caller is told.
        scopes: Those that would allow it, for `WWW-Authenticate`.
    """

    reason = "PERMISSION_DENIED"

    def __init__(self, message: str = "Forbidden", *, scopes: Sequence[str] = ()) -> None:
        super().__init__(403, message)
        if isinstance(scopes, str):
            scopes = scopes.split()
        if scopes:  # RFC 6750, section 3
            listed = " ".join(quote(scope, safe=_SCOPE_CHARACTERS) for scope in scopes)
            challenge = f'Bearer error="insufficient_scope", scope="{listed}"'
            self.headers["www-authenticate"] = challenge


class RateLimited(HTTPError, Unavailable):
    """HTTP 429: the caller is too fast. `auth` and skills may raise it.

    Args:
        message: What the caller is told.
        retry_after: The seconds to wait, if they are known.
    """

    code = Unavailable.code
    reason = "RATE_LIMITED"

    def __init__(
        self, message: str = "Too many requests", *, retry_after: float | None = None
    ) -> None:
        super().__init__(429, message)
        self.retry_after = retry_after


class SkillError(Exception):
    """Raise it in a skill to fail the task. The caller sees its text."""


class Rejected(SkillError):
    """Raise it in a skill to reject the task. The caller sees its text."""


class TaskFailed(Exception):
    """There is no answer: the task failed, was rejected or canceled, or its state is unknown.

    In process, its `__cause__` is the skill's exception.

    Attributes:
        task: The `Task`. Its `status.text` has the reason, and its `output` any partial answer.
    """

    def __init__(self, task: Any) -> None:
        message = " ".join(filter(None, ("Task", task.id, task.state)))
        if task.status.text:
            message += f": {task.status.text}"
        super().__init__(message)
        self.task = task  # a `Task`; the model imports this module, so its type cannot be named
        if cause := getattr(task, "_cause", None):
            self.__cause__ = cause


class NotCommitted(Exception):
    """A write failed, and the store is sure that none of it was kept."""


class UnusableStore(NotCommitted):
    """The database cannot serve this agent, and no retry will help.

    Callers see the text, so it names no path or host.
    """


def from_status(status: int, message: str) -> A2AError:
    """The error for an HTTP refusal that has no code of the protocol's."""
    if kind := {401: Unauthorized, 403: Forbidden, 429: RateLimited}.get(status):
        refusal: A2AError = kind(message)
        return refusal
    if status in (502, 503, 504):
        return Unavailable(message)
    if status >= 300:
        return HTTPError(status, message)
    return A2AError(message)


def invalid(field: str, problem: str) -> InvalidParams:
    """The error for the param `field`. `problem` goes on from its name, as in "is required"."""
    return InvalidParams(f"Invalid params: {field} {problem}", field=field)


def not_found(task_id: str) -> TaskNotFound:
    """The error for an unknown task."""
    return TaskNotFound(f"Task not found: {brief(task_id)}", task_id=brief(task_id))


def brief(value: object) -> str:
    """A caller's value, cut to a length that suits an error message."""
    text = str(value)
    return text if len(text) <= 100 else text[:100] + "..."
