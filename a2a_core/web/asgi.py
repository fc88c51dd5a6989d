"""Serving an agent over ASGI: requests, streams and the lifespan."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from contextlib import closing
from typing import Any

from ..model.http import PIECE, Headers, Request, Response
from ..model.limits import Limits
from ..service.engine import Lifecycle
from ..service.shutdown import Shutdown
from ..support.logs import log_failure
from ..support.waiting import ON_LOOP
from .bodies import PRINCIPAL, check_not_dropped, declared_length, truncated
from .endpoint import Endpoint

Scope = MutableMapping[str, Any]
Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


class ASGI:
    """An agent as an ASGI app."""

    # A class, since uvicorn would take a bound method for an ASGI 2 app.

    def __init__(self, endpoint: Endpoint, app: App | None = None) -> None:
        self._endpoint = endpoint
        self._app = app

    def wrap(self, app: App) -> ASGI:
        """An ASGI app that serves the agent's paths and passes all else to `app`."""
        return ASGI(self._endpoint, app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._other_protocol(scope, receive, send)
            return
        path, prefix = _path_and_prefix(scope)
        if self._app and not self._endpoint.owns(path):
            await self._app(scope, receive, send)
            return

        request = Request(scope["method"], path, _read_headers(scope["headers"]))
        request.query = scope.get("query_string", b"").decode("latin-1")
        request.scheme = scope.get("scheme", "http")
        request.prefix = prefix
        request.principal = scope.get(PRINCIPAL)
        limits = self._endpoint.limits

        # The body has no name here, so that `handle` can free it once it is read.
        response = await self._endpoint.handle(
            request, ON_LOOP, _Body(receive, request.headers, limits).read
        )
        headers = [
            (name.encode(), value.encode("latin-1")) for name, value in response.headers.items()
        ]
        start = {"type": "http.response.start", "status": response.status, "headers": headers}
        if response.stream or response.hold:
            with closing(response):
                await send(start)
                await _stream(response, receive, send, limits.transfer_time)
        else:
            await send(start)
            await send({"type": "http.response.body", "body": response.body})

    async def _other_protocol(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await _Lifespan(self._endpoint.lifecycle, receive, send).run(self._app, scope)
        elif self._app:
            await self._app(scope, receive, send)
        else:
            await send({"type": "websocket.close"})


class _Body:
    __slots__ = ("_headers", "_limits", "_receive", "_received")

    def __init__(self, receive: Receive, headers: Headers, limits: Limits) -> None:
        self._receive = receive
        self._headers = headers
        self._limits = limits
        self._received = 0

    async def read(self) -> tuple[bytes, bool]:
        length = declared_length(self._headers.get("content-length") or "0", self._limits)
        event = await self._receive()
        block = event.get("body", b"")
        more = event.get("more_body", False)
        self._received += len(block)
        if not (more or self._received):
            check_not_dropped(self._headers)
        if event["type"] != "http.request" or (not more and self._received < length):
            raise truncated()
        return block, more


class _Lifespan:
    """Starts the agent and closes it with grace, whether or not the wrapped app takes part."""

    def __init__(self, lifecycle: Lifecycle, receive: Receive, send: Send) -> None:
        self._lifecycle = lifecycle
        self._receive = receive
        self._send = send
        self._shutdown = Shutdown(lifecycle)
        self._unanswered: str | None = None  # the type of the event that the server waits on
        self._last_answer: str | None = None

    async def run(self, app: App | None, scope: Scope) -> None:
        if app:
            try:
                await app(scope, self.receive, self.send)
            except Exception as error:
                if self._last_answer:
                    raise
                # To raise before answering is how an app, such as Django's, declines the lifespan.
                if self._unanswered:
                    log_failure(error, "The wrapped app failed in its lifespan's start-up")
        while self._last_answer in (None, "lifespan.startup.complete"):
            if not self._unanswered:
                await self.receive()
            await self.send({"type": f"{self._unanswered}.complete"})

    async def receive(self) -> Event:
        event = await self._receive()
        self._unanswered = event["type"]
        if event["type"] == "lifespan.startup":
            self._lifecycle.hold_restarts()
            self._shutdown.watch_signals()
        elif event["type"] == "lifespan.shutdown":
            self._shutdown.leave_signals()
            await ON_LOOP.result(self._shutdown.begin())
        return event

    async def send(self, event: Event) -> None:
        if event["type"] == "lifespan.startup.complete":
            # Only now has the app set up what skills use.
            try:
                await self._lifecycle.start_up(ON_LOOP)
            except Exception as error:
                event = {"type": "lifespan.startup.failed", "message": str(error)}
        await self._send(event)
        self._unanswered = None
        self._last_answer = event["type"]


def _path_and_prefix(scope: Scope) -> tuple[str, str]:
    """Servers differ on whether `path` includes `root_path`."""
    path = scope["path"]
    prefix = scope.get("root_path", "").rstrip("/")
    if prefix and (path + "/").startswith(prefix + "/"):
        path = path.removeprefix(prefix) or "/"
    return path, prefix


def _read_headers(pairs: Sequence[tuple[bytes, bytes]]) -> Headers:
    headers = Headers()
    for name, value in pairs:
        headers[name.decode("latin-1").lower()] = value.decode("latin-1")
    if len(headers) == len(pairs):
        return headers
    # A name is repeated, and its values must be joined.
    return Headers.of((name.decode("latin-1"), value.decode("latin-1")) for name, value in pairs)


async def _stream(response: Response, receive: Receive, send: Send, patience: float) -> None:
    """Send in pieces, since a server takes each only when the caller has read the last."""

    async def write_in_time(event: Event) -> None:
        async with asyncio.timeout(patience):
            await send(event)

    write = send
    writer = asyncio.current_task()
    assert writer
    listener = asyncio.create_task(_cancel_at_disconnect(receive, writer))
    try:
        async for chunk in response:
            if len(chunk) == PIECE:  # something large waits behind it, so the caller must read on
                write = write_in_time
            await write({"type": "http.response.body", "body": chunk, "more_body": True})
            await asyncio.sleep(0)  # a reader that is far behind must not keep the loop
        listener.cancel()
        await write({"type": "http.response.body", "body": b""})
    except OSError:
        pass  # the caller has stopped reading, or has left and a newer server says so
    except asyncio.CancelledError:
        caller_left = listener.done() and not listener.cancelled() and listener.result()
        if not caller_left or writer.uncancel():
            raise
    finally:
        listener.cancel()


async def _cancel_at_disconnect(receive: Receive, writer: asyncio.Task[Any]) -> bool:
    event = await receive()
    return event["type"] == "http.disconnect" and writer.cancel()
