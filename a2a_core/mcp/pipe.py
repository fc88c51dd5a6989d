"""MCP on standard input and output. Each line goes to the agent's own route, as a request."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, BinaryIO
from weakref import WeakValueDictionary

from .. import A2AError, Request, sse
from ..errors import ParseError
from ..support.jsontext import dumps, loads
from ..web.lines import serve_lines
from .envelopes import LEGACY, SESSION_HEADER, failure, id_of, new_session
from .mcp_routes import MCP

if TYPE_CHECKING:
    from .. import Agent


def serve_stdio(
    agent: Agent,
    source: BinaryIO | None = None,
    sink: BinaryIO | None = None,
    principal: str = "stdio",
) -> None:
    """Serve an agent's tools on a pipe, until the input ends and the open calls have.

    Args:
        agent: If it has nothing at /mcp, `MCP()` is mounted there.
        source, sink: Binary streams. By default, standard input and output.
        principal: The caller's name. They are trusted, and `auth` is not asked.

    Raises:
        TypeError: Only one of the streams was given.
    """
    with suppress(ValueError):
        agent.mount(MCP())
    pipe = _Pipe(agent, principal)
    serve_lines(pipe.answer, pipe.refuse, agent.limits, source, sink)


class _OpenRequest:
    canceled_by: bytes | None = None


class _Pipe:
    def __init__(self, agent: Agent, principal: str) -> None:
        self._agent = agent
        self._principal = principal
        self._session = new_session(LEGACY[0], {})  # so that a modern call can be canceled too
        # An id may come again as soon as its reply is out, so an entry is never deleted by id.
        self._open: WeakValueDictionary[object, _OpenRequest] = WeakValueDictionary()

    def answer(self, line: bytes) -> Generator[str | None, None, None]:
        message = self._read(line)
        request_id = id_of(message)
        request = _OpenRequest()
        if message.get("method") == "notifications/cancelled":
            with suppress(LookupError, TypeError):
                self._open[message["params"]["requestId"]].canceled_by = line
        elif "method" in message:
            self._open[request_id] = request
        elif request_id is not None:  # a response, which nothing may answer
            list(self._replies(line, None))
            return
        with closing(self._replies(line, request_id)) as replies:
            for text in replies:
                if request.canceled_by:  # again, as it may have come before the task was made
                    list(self._replies(request.canceled_by, None))
                    return
                yield text

    def refuse(self, line: bytes, error: A2AError) -> str:
        return dumps(failure(id_of(self._read(line)), error))

    def _replies(self, line: bytes, request_id: object) -> Generator[str | None, None, None]:
        headers = {"accept": "text/event-stream", SESSION_HEADER: self._session}
        request = Request("POST", "/mcp", headers, line, principal=self._principal, origin="stdio")
        with closing(self._agent.handle(request)) as response:
            self._session = response.headers.get(SESSION_HEADER, self._session)
            if response.status >= 400:  # a refusal may have come before the id was read
                yield dumps({**loads(response.body), "id": request_id})
            elif not response.stream:
                yield response.body.decode()
            else:
                decoder = sse.Decoder(limit=8 * self._agent.limits.output)
                is_asking = False
                for chunk in response:
                    for event in decoder.feed(chunk):
                        is_asking = '"method":"elicitation/create"' in event.data
                        yield event.data
                    yield None if is_asking else ""

    def _read(self, line: bytes) -> dict[str, Any]:
        limits = self._agent.limits
        with suppress(ParseError):
            message = loads(line, limits.depth, limits.values)
            if type(message) is dict:
                return message
        return {}
