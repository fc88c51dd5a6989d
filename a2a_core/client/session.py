"""One agent as the client reaches it: its card, its dialect, and single calls."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from .. import sse
from ..dialects import calling
from ..dialects.base import Operation
from ..dialects.calling.wire import Item, Wire
from ..dialects.card import CARD_PATHS, EXTENSION_HEADERS
from ..errors import A2AError, InvalidAgentResponse, InvalidParams, ParseError, brief, from_status
from ..jsontext import dumps, loads
from ..model import JSONObject, Task
from ..waiting import Waits
from .transport import Reply, Transport

T = TypeVar("T")
_REPEATABLE = frozenset({"get", "list", "subscribe", "get_webhook", "list_webhooks", "delete_webhook", "extended_card"})
_DEPTH = 200  # a server's own limit, and the reply around it


class Session:
    def __init__(
        self,
        url: str,
        transport: Transport,
        token: str | None,
        headers: Mapping[str, str],
        dialect: str | None,
        extensions: Sequence[str],
    ) -> None:
        if dialect not in (None, *calling.NAMES):
            raise ValueError(f"dialect must be one of {', '.join(calling.NAMES)}, not {dialect!r}")
        if token is not None and not token.strip():
            raise ValueError("The token is empty. To call without one, leave it out")
        self.transport = transport
        self._url, self._dialect, self._token = url, dialect, token and token.strip()
        self._own_headers = dict(headers)
        self._headers = dict.fromkeys(EXTENSION_HEADERS if extensions else (), ", ".join(extensions))
        # http.client would quote the value, which may be a secret, in its own error.
        if not all(re.fullmatch("[ -~]*", text) for text in (self._token or "", *headers.values(), *extensions)):
            raise ValueError("Tokens, headers and extensions must be printable ASCII")
        self._found: tuple[JSONObject, Wire, dict[str, str]] | None = None

    async def discover(self, waits: Waits) -> tuple[JSONObject, Wire]:
        if self._found is None:
            card, card_url = await self._fetch_card(waits)
            with _understood():
                self._found = card, calling.choose(card, card_url, self._dialect), self._credentials(card)
        return self._found[:2]

    async def call(self, waits: Waits, operation: Operation, params: JSONObject, read: Callable[[Any], T]) -> T:
        wire, reply = await self._request(waits, operation, params)
        if _is_stream(reply):
            reply.close()
            raise InvalidAgentResponse("The agent answered a plain request with a stream")
        return _result(wire, await reply.read_all(waits), reply.status, read)

    async def get(self, waits: Waits, task_id: str, history_length: int | None = None) -> Task:
        _, wire = await self.discover(waits)
        return await self.call(waits, "get", wire.task_params(task_id, history_length), wire.read_task)

    async def open(self, waits: Waits, operation: Operation, params: JSONObject, last_id: str | None = None) -> Frames:
        resume = {"Last-Event-ID": last_id} if last_id and re.fullmatch("[ -~]+", last_id) else {}
        wire, reply = await self._request(waits, operation, params, {"Accept": "text/event-stream", **resume})
        return Frames(wire, reply, self.transport.max_reply)

    async def _request(
        self, waits: Waits, operation: Operation, params: JSONObject, extra: Mapping[str, str] | None = None
    ) -> tuple[Wire, Reply]:
        await self.discover(waits)
        assert self._found
        _, wire, credentials = self._found
        verb, url, body = wire.request(operation, params)
        headers = {"Content-Type": "application/json", "Accept": "application/json", **wire.headers, **self._headers}
        data = None if body is None else dumps(body).encode()
        headers |= extra or {}
        reply = await self.transport.request(
            waits, verb, url, headers, credentials, data, repeatable=operation in _REPEATABLE
        )
        return wire, reply

    async def _fetch_card(self, waits: Waits) -> tuple[JSONObject, str]:
        path = urlsplit(self._url).path
        base = urljoin(self._url, path.rstrip("/") + "/")
        urls = [self._url] if path.endswith(".json") else [base + name[1:] for name in CARD_PATHS]
        # The user may have given the endpoint's own URL. The card beside it counts only if it names that URL.
        beside = [urljoin(base, ".." + CARD_PATHS[0])] if path.strip("/") and len(urls) > 1 else []
        for url in urls + beside:
            reply = await self.transport.request(
                waits, "GET", url, calling.CARD_HEADERS, self._credentials({}), repeatable=True, public=True
            )
            body = await reply.read_all(waits)
            if reply.status == 200 and (url not in beside or dumps(base.rstrip("/")).encode() in body):
                with _understood(f"The reply from {reply.url} is not an agent card"):
                    card = loads(body, _DEPTH)
                    card["name"]
                return card, reply.url
            if reply.status not in (200, 404, 405):
                raise from_status(reply.status, f"Cannot read the agent card at {url}: HTTP {reply.status}")
        raise InvalidAgentResponse(f"There is no agent card at {urls[0]}")

    def _credentials(self, card: JSONObject) -> dict[str, str]:
        return (calling.token_header(card, self._token) if self._token else {}) | self._own_headers


class Frames:
    """The reply to a streaming call, which may also be plain JSON."""

    def __init__(self, wire: Wire, reply: Reply, limit: int) -> None:
        self.reply = reply
        self._wire, self._decoder = wire, sse.Decoder(limit)
        self._events: deque[sse.Event] = deque()
        self._over = False

    async def next(self, waits: Waits) -> tuple[list[Item], str | None] | None:
        """One frame's items and its id, or None at the end."""
        while not self._events:
            if self._over:
                return None
            if not _is_stream(self.reply):
                self._over = True
                return _result(
                    self._wire, await self.reply.read_all(waits), self.reply.status, self._wire.read_items
                ), None
            chunk = await self.reply.read_some(waits)
            self._over = not chunk
            with _understood():
                self._events += [event for event in self._decoder.feed(chunk) if event.data.strip()]
        event = self._events.popleft()
        return _result(self._wire, event.data, 200, self._wire.read_items), event.id


def _is_stream(reply: Reply) -> bool:
    return reply.status == 200 and reply.headers.get_content_type() == "text/event-stream"


def _result(wire: Wire, body: bytes | str, status: int, read: Callable[[Any], T]) -> T:
    reply: Any
    try:
        reply = loads(body, _DEPTH) if body or status >= 300 else {}
    except ParseError as error:
        if status < 300:
            raise InvalidAgentResponse(f"The agent's reply is not JSON ({error})") from None
        reply = None
    with _understood():
        refusal = wire.error(reply, status)
        if refusal is None and status < 300:
            return read(wire.result(reply))
    refusal = refusal or from_status(status, f"The agent answered HTTP {status}")
    refusal.remote = True
    raise refusal


@contextmanager
def _understood(problem: str = "The agent's reply is malformed") -> Iterator[None]:
    try:
        yield
    except (InvalidParams, ParseError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = str(error).removeprefix("Invalid params: ") if isinstance(error, A2AError | ValueError) else repr(error)
        raise InvalidAgentResponse(f"{problem}: {brief(cause)}") from error
