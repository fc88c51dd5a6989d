"""One JSON-RPC message a line, on standard input and output."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from itertools import takewhile
from typing import BinaryIO

from ..endpoint import Endpoint, rpc
from ..endpoint.streams import EventStream
from ..errors import HTTPError, Unavailable
from ..jsonrpc import Call, failure
from ..model.web import check_length
from ..skills.context import Caller
from ..support.threads import Pool
from ..support.waiting import ON_THREAD, Signal, complete


@contextmanager
def private_streams() -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Take standard input and output away from the rest of the process, whose output goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(0), "rb") as source, open(os.dup(1), "wb") as sink, open(os.devnull, "rb") as nothing:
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


class Session:
    """Whoever holds the pipe is trusted, and is `principal`."""

    def __init__(self, endpoint: Endpoint, source: BinaryIO, sink: BinaryIO, principal: str) -> None:
        self._endpoint, self._source, self._sink = endpoint, source, sink
        self._caller = Caller.local(ON_THREAD, principal, tuple(endpoint.serving().required_extensions))
        self._threads = Pool("stdio")
        self._writing = threading.Lock()
        self._calls: dict[object, EventStream | None] = {}
        self._changed = Signal()
        self._broken = False

    def run(self) -> None:
        limits = self._endpoint.limits
        while not self._broken and (line := self._source.readline(limits.body + 2)):
            try:
                check_length(len(line.rstrip(b"\r\n")), limits)
            except HTTPError as error:
                while line and not line.endswith(b"\n"):
                    line = self._source.readline(1 << 16)
                self._write(failure(None, error, flat=True))
                continue
            if line.strip():
                self._start(rpc.parse(line, limits))
        # A subscription to a task that waits for input would never end, now that no input can come.
        while not complete(ON_THREAD.until(self._changed, lambda: not self._calls, 0.05)):
            streams = list(self._calls.values())
            if all(stream and stream.idle for stream in streams):
                for stream in filter(None, streams):
                    stream.close()

    def _start(self, calls: Call | list[Call]) -> None:
        limits = self._endpoint.limits
        if len(self._calls) < limits.running + limits.streams:
            self._calls[key := object()] = None
            self._threads.submit(partial(self._serve, key, calls))
        elif isinstance(calls, list) or calls.id:
            call = Call("") if isinstance(calls, list) else calls
            dialect = self._endpoint.operations.dialects.presume(call.method, None)
            self._write(rpc.Refusal(call, Unavailable("Too many calls are open"), dialect).text)

    def _serve(self, key: object, calls: Call | list[Call]) -> None:
        endpoint, caller = self._endpoint, self._caller
        try:
            if isinstance(calls, list):
                self._write(complete(rpc.batch(endpoint.operations, calls, caller, None, endpoint.enabled)))
                return
            reply = complete(rpc.answer(endpoint.operations, calls, caller, None, endpoint.enabled))
            if isinstance(reply, EventStream):
                self._calls[key] = reply
                self._stream(reply)
            elif calls.id:
                self._write(reply if isinstance(reply, str) else reply.text)
        finally:
            del self._calls[key]
            self._changed.notify()

    def _stream(self, stream: EventStream) -> None:
        stream.encode, stream.heartbeat = lambda frame, seq: frame[0].encode() + b"\n", 0.2
        with closing(stream.response()) as response:
            for lines in takewhile(lambda _: not self._broken, response):
                if not lines.startswith(b":"):  # heartbeats are for HTTP
                    self._write(lines.decode().removesuffix("\n"))

    def _write(self, text: str | None) -> None:
        with self._writing:
            try:
                if text and not self._broken:
                    self._sink.write(text.encode() + b"\n")
                    self._sink.flush()
            except OSError:
                self._broken = True
