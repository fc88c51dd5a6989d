"""Serving the page and its files."""

from __future__ import annotations

from collections.abc import Collection
from importlib.resources import files
from pathlib import PurePath
from urllib.parse import quote

from ..errors import A2AError, HTTPError, brief
from ..model.http import Request, Response
from ..service.service import Service
from ..web.routes import Exchange, Route
from .origins import OwnOrigins

_PAGE = "index.html"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to parse any string as HTML or script.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


class Console:
    """A mounted protocol: the page at `/`, and with its files at `/a2a/console/`.

    Args:
        path, url, allowed_origins: The agent's options.
        local_only: Whether to show it only at a loopback address, as when nobody asked for it.
    """

    def __init__(
        self, path: str, url: str | None, allowed_origins: Collection[str], local_only: bool
    ) -> None:
        self._origins = OwnOrigins(url, allowed_origins, local_only)
        self._local_only = local_only
        self._folder = f"{path}/console"
        self._files = {
            f"{self._folder}/{file.name}": file
            for file in (files(__package__) / "static").iterdir()
            if PurePath(file.name).suffix in _MEDIA_TYPES
        }
        self._page = self._files.pop(f"{self._folder}/{_PAGE}")

    def routes(self, service: Service) -> list[Route]:
        """An app that the agent wraps keeps `/`."""
        verbs = dict.fromkeys(["GET", "HEAD"], self._serve)
        home = Route("/", verbs, _refuse, public=True, yields=True, sent=self._origins.sent)
        paths = [self._folder, *self._files]
        return [home, *(Route(path, verbs, _refuse, public=True) for path in paths)]

    async def _serve(self, exchange: Exchange) -> Response:
        request = exchange.request
        if not self._origins.shows_page(request):
            raise self._foreign_host(request)
        file = self._files.get(request.path.removesuffix("/"), self._page)
        body = file.read_bytes()
        if file is self._page:
            body = body.replace(b"{console}", self._link_to_files(request).encode())
        return _response(200, _MEDIA_TYPES[PurePath(file.name).suffix], body)

    def _link_to_files(self, request: Request) -> str:
        """Without a known prefix it is relative, since a proxy may have taken one off."""
        upwards = "." + "/.." * (request.path.count("/") - 1)
        root = request.prefix.rstrip("/") or upwards
        return quote(root + self._folder, errors="replace")

    def _foreign_host(self, request: Request) -> HTTPError:
        host = brief(request.headers.get("host", ""))
        advice = "name this address in the agent's url or allowed_origins"
        if self._local_only:
            advice = f"start the server with --console and {advice}"
        problem = f"the console is not shown at {host}. Open it at localhost, or {advice}"
        return HTTPError(403, f"Forbidden: {problem}")


def _refuse(request: Request, error: A2AError) -> Response:
    return _response(error.status, "text/plain", error.message.encode(errors="replace"))


def _response(status: int, media_type: str, body: bytes) -> Response:
    content = {"content-type": f"{media_type}; charset=utf-8", "content-length": str(len(body))}
    return Response(status, _HEADERS | content, body)
