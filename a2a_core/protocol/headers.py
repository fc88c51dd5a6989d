"""What a request's headers say about its body, and about extensions."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import HTTPError, brief
from ..model.http import Request
from ..service.profile import Extension
from .card import EXTENSION_HEADERS

# Some clients send JSON with no type, and curl labels it as a form.
_READ_AS_JSON = (
    "application/json",
    "",
    "application/json-rpc",
    "application/x-www-form-urlencoded",
)


def check_json(request: Request) -> None:
    """Refuse a body that is labelled as compressed, or as something other than JSON."""
    media_type = request.headers.get("content-type", "")
    if request.body and media_type not in _READ_AS_JSON:
        media_type = media_type.partition(";")[0].strip().lower()
        if media_type not in _READ_AS_JSON and not media_type.endswith("+json"):
            problem = f"Content-Type is {brief(media_type)}; send application/json"
            raise HTTPError(415, f"Invalid request: {problem}")
    encoding = request.headers.get("content-encoding", "identity")
    if encoding != "identity":
        problem = f"Content-Encoding is {brief(encoding)}; send the body as it is"
        raise HTTPError(415, f"Invalid request: {problem}")


def active_extensions(request: Request, declared: Sequence[Extension]) -> tuple[str, ...]:
    """The URIs of the extensions that the agent declares and the caller asks for."""
    asked: set[str] = set()
    for name in EXTENSION_HEADERS:
        asked.update(uri.strip() for uri in request.headers.get(name, "").split(","))
    return tuple(extension.uri for extension in declared if extension.uri in asked)


def extension_headers(request: Request, active: Sequence[str]) -> dict[str, str]:
    """A reply names the active extensions in the same header as the request did."""
    if not active:
        return {}
    return {name: ", ".join(active) for name in EXTENSION_HEADERS if name in request.headers}
