"""One JSON-RPC message a line, on standard input and output."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from copy import copy
from functools import partial
from typing import BinaryIO

from ..errors import HTTPError, Unavailable
from ..jsonrpc import Call, failure
from ..model.caller import local_caller
from ..model.http import check_length
from ..model.identity import Origin
from ..support.threads import Pool
from ..support.waiting import ON_THREAD, Signal, complete
from . import rpc
from .frames import EventStream
from .handlers import Handlers


@contextmanager
def private_streams() -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Take standard input and output. What the process prints then goes to standard error."""
    sys.stdout.flush()
    with (
        open(os.dup(0), "rb") as source,
        open(os.dup(1), "wb") as sink,
        open(os.devnull, "rb") as nothing,
    ):
        # The descriptors too, for C extensions and child processes.
        os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield source, sink
        finally:
            sys.stdout.flush()
            os.dup2(source.fileno(), 0)
            os.dup2(sink.fileno(), 1)


class StdioSession:
    """Serves the calls on a pipe side by side. Whoever holds it is trusted, and is `principal`."""

    def __init__(
        self, handlers: Handlers, source: BinaryIO, sink: BinaryIO, principal: str
    ) -> None:
        self._handlers = handlers
        self._limits = handlers.service.limits
        self._source = source
        self._sink = sink
        self._caller = local_caller(Origin.STDIO, principal)
        self._caller.extensions = handlers.required_extensions
        self._threads = Pool("stdio")
        self._write_lock = threading.Lock()
        self._open_calls: dict[object, EventStream | None] = {}
        self._call_ended = Signal()
        self._sink_broken = False

    def run(self) -> None:
        """Serve until the input ends, and then until the open calls have."""
        while not self._sink_broken:
            line = self._source.readline(self._limits.body + len(b"\r\n"))
            if not line:
                break
            self._take_line(line)
        while not complete(ON_THREAD.until(self._call_ended, lambda: not self._open_calls, 0.05)):
            self._close_streams_if_all_idle()

    def _take_line(self, line: bytes) -> None:
        try:
            check_length(len(line.rstrip(b"\r\n")), self._limits)
        except HTTPError as error:
            while line and not line.endswith(b"\n"):
                line = self._source.readline(1 << 16)
            self._write(failure(None, error, flat=True))
            return
        if line.strip():
            self._start(rpc.parse(line, self._limits))

    def _close_streams_if_all_idle(self) -> None:
        """A stream that waits for input would never end, now that no input can come."""
        streams = list(self._open_calls.values())
        if all(stream and stream.idle for stream in streams):
            for stream in filter(None, streams):
                stream.close()

    def _start(self, parsed: Call | list[Call]) -> None:
        if len(self._open_calls) < self._limits.running + self._limits.streams:
            key = object()
            self._open_calls[key] = None
            self._threads.submit(partial(self._serve, key, parsed))
            return
        call = Call("", id="null") if isinstance(parsed, list) else parsed
        if call.id:
            dialect = self._handlers.dialects.for_refusal(call.method, None)
            self._write(rpc.ErrorReply(call, Unavailable("Too many calls are open"), dialect).text)

    def _serve(self, key: object, parsed: Call | list[Call]) -> None:
        handlers = self._handlers
        caller = copy(self._caller)  # calls run side by side, and each has its own span
        try:
            if isinstance(parsed, list):
                text, _ = complete(rpc.answer_batch(handlers, parsed, caller, None))
                self._write(text)
                return
            reply = complete(rpc.answer(handlers, parsed, caller, None))
            if isinstance(reply, EventStream):
                self._open_calls[key] = reply
                self._stream(reply)
            elif parsed.id:
                self._write(reply.text if isinstance(reply, rpc.ErrorReply) else str(reply))
        finally:
            del self._open_calls[key]
            self._call_ended.notify()

    def _stream(self, stream: EventStream) -> None:
        stream.encode = lambda frame, event_id: frame.data.encode() + b"\n"
        stream.heartbeat = 0.2  # how soon it notices that it is closed, or that the sink is broken
        with closing(stream.response()) as response:
            for lines in response:
                if self._sink_broken:
                    break
                if not lines.startswith(b":"):  # heartbeats are for HTTP
                    self._write(lines.decode().removesuffix("\n"))

    def _write(self, text: str | None) -> None:
        with self._write_lock:
            try:
                if text and not self._sink_broken:
                    self._sink.write(text.encode() + b"\n")
                    self._sink.flush()
            except OSError:
                self._sink_broken = True
