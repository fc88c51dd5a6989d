"""Adapters between a server and the endpoint: bytes and headers, no protocol rules."""

from ..errors import HTTPError
from ..model.limits import Limits
from ..model.web import check_length

# The key in a WSGI environ or an ASGI scope for a caller whom the host has authenticated.
PRINCIPAL = "a2a.principal"


def declared_length(text: str, limits: Limits) -> int:
    """The value of Content-Length, refused before the body is read if it is too large."""
    if not (text.isascii() and text.isdigit()):
        raise HTTPError(400, "Invalid request: Content-Length is not a number")
    length = int(text.lstrip("0")[:20] or 0)  # `int` refuses very long numbers
    check_length(length, limits)
    return length


def truncated() -> HTTPError:
    """The error for a body that stops early."""
    problem = "the body is truncated; it ended before its declared length"
    return HTTPError(400, f"Invalid request: {problem}")
