"""Serving an agent over WSGI."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, BinaryIO

from ..model.http import PIECE, Headers, ReadBody, Request
from ..support.waiting import ON_THREAD, complete
from .bodies import MAX_LINE, PRINCIPAL, body_reader, truncated
from .endpoint import Endpoint

App = Callable[[dict[str, Any], Any], Iterable[bytes]]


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
        response = complete(self._endpoint.handle(request, ON_THREAD, self._body_reader(environ)))
        status = f"{response.status} {HTTPStatus(response.status).phrase}"
        start_response(status, list(response.headers.items()))
        return response

    def _body_reader(self, environ: dict[str, Any]) -> ReadBody:
        source = _Input(environ["wsgi.input"])
        length = environ.get("CONTENT_LENGTH", "").strip()
        encoding = environ.get("HTTP_TRANSFER_ENCODING", "")
        if environ.get("wsgi.input_terminated") and (encoding or not length):
            return source.read_to_end  # the server finds the body's end itself
        return body_reader(source, length, encoding, self._endpoint.limits)


class _Input:
    """`wsgi.input` as a `Source`."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    async def read(self, size: int) -> bytes:
        return self._call(self._stream.read, size)

    async def readline(self) -> bytes:
        return self._call(self._stream.readline, MAX_LINE)

    async def read_to_end(self) -> tuple[bytes, bool]:
        block = await self.read(PIECE)
        return block, bool(block)

    @staticmethod
    def _call(read: Callable[[int], bytes], size: int) -> bytes:
        try:
            return read(size)
        except OSError:
            raise truncated() from None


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
