"""Serving an agent over WSGI."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, BinaryIO

from ..endpoint import Endpoint
from ..errors import HTTPError
from ..model.web import Headers, Request
from ..support.waiting import ON_THREAD, complete
from . import PRINCIPAL, declared_length, truncated
from .chunked import MAX_LINE, read_chunked

App = Callable[[dict[str, Any], Any], Iterable[bytes]]
_BLOCK = 1 << 16


class WSGI:
    """An agent as a WSGI app."""

    def __init__(self, endpoint: Endpoint, app: App | None = None) -> None:
        self._endpoint = endpoint
        self._app = app

    def wrap(self, app: App) -> WSGI:
        """A WSGI app that serves the agent's paths and passes all others to `app`."""
        return WSGI(self._endpoint, app)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        path = _decoded(environ.get("PATH_INFO", "")) or "/"
        if self._app and not self._endpoint.owns(path):
            return self._app(environ, start_response)
        request = Request(
            environ["REQUEST_METHOD"],
            path,
            _read_headers(environ),
            query=environ.get("QUERY_STRING", ""),
            scheme=environ.get("wsgi.url_scheme", "http"),
            prefix=_decoded(environ.get("SCRIPT_NAME", "")),
            principal=environ.get(PRINCIPAL),
        )
        body_error = None
        try:
            request.body = self._read_body(environ)
        except HTTPError as error:
            body_error = error
        except OSError:
            body_error = truncated()
        response = complete(self._endpoint.handle(request, ON_THREAD, body_error))
        status = f"{response.status} {HTTPStatus(response.status).phrase}"
        start_response(status, list(response.headers.items()))
        return response

    def _read_body(self, environ: dict[str, Any]) -> bytes:
        limits = self._endpoint.limits
        source = _Input(environ["wsgi.input"])
        encoding = environ.get("HTTP_TRANSFER_ENCODING")
        if environ.get("CONTENT_LENGTH") and not encoding:
            length = declared_length(environ["CONTENT_LENGTH"].strip(), limits)
            body = source.read(length)
            if len(body) < length:
                raise truncated()
            return body
        if environ.get("wsgi.input_terminated"):  # the server finds the body's end itself
            return source.read(limits.body + 1)
        if encoding:
            return complete(read_chunked(source, encoding, limits))
        return b""


class _Input:
    """`wsgi.input`, whose reads may return less than was asked for."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            block = self._stream.read(min(_BLOCK, size - len(data)))
            if not block:
                break
            data += block
        return bytes(data)

    async def readexactly(self, size: int) -> bytes:
        return self.read(size)

    async def readline(self) -> bytes:
        return self._stream.readline(MAX_LINE)


def _read_headers(environ: dict[str, Any]) -> Headers:
    headers = Headers()
    for key, value in environ.items():
        if key.startswith("HTTP_"):
            headers[key.removeprefix("HTTP_").replace("_", "-").lower()] = value
    headers["content-type"] = environ.get("CONTENT_TYPE", "")
    server = f"{environ.get('SERVER_NAME', 'localhost')}:{environ.get('SERVER_PORT', 80)}"
    headers.setdefault("host", server)
    return headers


def _decoded(path: str) -> str:
    """WSGI hands a path's bytes over as Latin-1."""
    return path.encode("latin-1", "replace").decode("utf-8", "replace")
