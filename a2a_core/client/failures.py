"""The errors that only a client can meet."""

from __future__ import annotations

from contextlib import AbstractContextManager

from ..errors import A2AError, InvalidAgentResponse, InvalidParams, ParseError, brief


class Unreachable(A2AError):
    """No answer came."""

    reason = "UNREACHABLE"


class ConnectionLost(Unreachable):
    """The request went out, so the agent may have acted on it."""


class TimedOut(ConnectionLost, TimeoutError):
    """A call's own `timeout` ran out. Its task, if there is one, goes on."""


class UntrustedOrigin(A2AError):
    """A card or a redirect points where the client will not go unasked."""


class parsing(AbstractContextManager["parsing"]):
    """Turns what a malformed value makes a reader raise into InvalidAgentResponse."""

    def __init__(self, problem: str = "The agent's reply is malformed") -> None:
        self._problem = problem

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, InvalidParams | ParseError | ValueError):
            cause = str(error).removeprefix("Invalid params: ")
            raise InvalidAgentResponse(f"{self._problem}: {brief(cause)}") from error
        if isinstance(error, AttributeError | LookupError | TypeError):
            raise InvalidAgentResponse(f"{self._problem}: {brief(repr(error))}") from error
