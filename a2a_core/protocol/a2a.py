"""A2A, as a protocol that is mounted on an agent: JSON-RPC, REST and the card."""

from __future__ import annotations

from functools import partial

from ..service.service import Service
from ..web.endpoint import Home
from ..web.routes import Route
from . import rest, rpc
from .card import CARD_PATHS
from .handlers import Handlers


class A2A:
    """The routes of an agent that serves JSON-RPC at `path`."""

    def __init__(self, handlers: Handlers, path: str) -> None:
        directions = f"JSON-RPC is at {path or '/'} and the card at {CARD_PATHS[0]}"
        self.home = Home(path, directions, rpc.refuse)
        self._handlers = handlers

    def routes(self, service: Service) -> list[Route]:
        """All of them."""
        handlers = self._handlers
        path = self.home.path
        call = {"POST": partial(rpc.serve, handlers)}
        tenant = partial(rpc.tenant_in_body, handlers)
        routes = [Route(path or "/", call, rpc.refuse, tenant=tenant)]
        if path:  # some callers post to the base URL
            routes.append(Route("/", call, rpc.refuse, yields=True, tenant=tenant))
        card = dict.fromkeys(["GET", "HEAD"], handlers.cards.serve)
        for base in {
            "",
            path,
            f"{path}/rest",
        }:  # some look for it under the URL that they call
            routes += [Route(base + name, card, rpc.refuse, public=True) for name in CARD_PATHS]
        if "1.0" in handlers.dialects.names:
            routes += rest.routes(handlers, path)
        return routes
