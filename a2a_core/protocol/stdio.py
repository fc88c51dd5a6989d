"""A2A on a pipe: one JSON-RPC message a line."""

from __future__ import annotations

from contextlib import closing
from copy import copy

from ..errors import A2AError
from ..jsonrpc import Call
from ..model.caller import local_caller
from ..model.identity import Origin
from ..support.waiting import complete
from ..web.lines import Replies
from . import rpc
from .frames import EventStream
from .handlers import Handlers


class StdioSession:
    """What `serve_lines` needs. Whoever holds the pipe is trusted, and is `principal`."""

    def __init__(self, handlers: Handlers, principal: str) -> None:
        self._handlers = handlers
        self._limits = handlers.service.limits
        self._caller = local_caller(Origin.STDIO, principal)
        self._caller.extensions = handlers.required_extensions

    def answer(self, line: bytes) -> Replies:
        """The reply to a call or a batch, or the events of a stream."""
        parsed = rpc.parse(line, self._limits)
        caller = copy(self._caller)  # calls run side by side, and each has its own span
        if isinstance(parsed, list):
            text, _ = complete(rpc.answer_batch(self._handlers, parsed, caller, None))
            yield text or ""
            return
        reply = complete(rpc.answer(self._handlers, parsed, caller, None))
        if isinstance(reply, EventStream):
            yield from _events(reply)
        elif parsed.id:
            yield reply.text if isinstance(reply, rpc.ErrorReply) else str(reply)

    def refuse(self, line: bytes, error: A2AError) -> str | None:
        """The reply to a line that is not served."""
        parsed = rpc.parse(line, self._limits)
        call = Call("", id="null") if isinstance(parsed, list) else parsed
        dialect = self._handlers.dialects.for_refusal(call.method, None)
        return call.id and rpc.ErrorReply(call, error, dialect).text


def _events(stream: EventStream) -> Replies:
    stream.encode = lambda frame, event_id: frame.data.encode() + b"\n"
    stream.heartbeat = 0.2  # how soon the end of the input is noticed
    with closing(stream.response()) as response:
        for lines in response:
            if lines.startswith(b":"):
                yield None if stream.idle else ""
            else:
                yield lines.decode().removesuffix("\n")
