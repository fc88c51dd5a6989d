"""The errors that only a client can meet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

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


@contextmanager
def parsing(problem: str = "The agent's reply is malformed") -> Iterator[None]:
    """Turn what a malformed value makes a reader raise into InvalidAgentResponse."""
    try:
        yield
    except (InvalidParams, ParseError, ValueError) as error:
        cause = str(error).removeprefix("Invalid params: ")
        raise InvalidAgentResponse(f"{problem}: {brief(cause)}") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise InvalidAgentResponse(f"{problem}: {brief(repr(error))}") from error
