"""One message a line, on a pipe. A protocol says how to answer a line."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, nullcontext, redirect_stdout
from functools import partial
from typing import BinaryIO

from ..errors import A2AError, HTTPError, Unavailable
from ..model.http import check_length
from ..model.limits import Limits
from ..support.threads import Pool
from ..support.waiting import ON_THREAD, Signal, complete

__all__ = ["serve_lines"]

Replies = Generator[str | None, None, None]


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


def serve_lines(
    answer: Callable[[bytes], Replies],
    refuse: Callable[[bytes, A2AError], str | None],
    limits: Limits,
    source: BinaryIO | None = None,
    sink: BinaryIO | None = None,
) -> None:
    """Answer lines side by side, each on a thread, until the input ends and the open calls have.

    Args:
        answer: A generator function from a line to the lines of its reply. At least once in each
            `Limits.heartbeat` it yields "" if it is busy, or None if it only waits for more input.
        refuse: A function from a line, which may be cut short, and an `A2AError` to its reply.
        limits: The agent's.
        source, sink: Binary streams. By default, standard input and output.

    Raises:
        TypeError: Only one of the streams was given.
    """
    if (source is None) != (sink is None):
        raise TypeError("Give both streams, or neither")
    with nullcontext((source, sink)) if source and sink else private_streams() as streams:
        _LineServer(*streams, limits, answer, refuse).run()


class _LineServer:
    def __init__(
        self,
        source: BinaryIO,
        sink: BinaryIO,
        limits: Limits,
        answer: Callable[[bytes], Replies],
        refuse: Callable[[bytes, A2AError], str | None],
    ) -> None:
        self._source = source
        self._sink = sink
        self._limits = limits
        self._answer = answer
        self._refuse = refuse
        self._threads = Pool("stdio")
        self._write_lock = threading.Lock()
        self._is_idle: dict[object, bool] = {}  # for each open call
        self._call_ended = Signal()
        self._has_input = True
        self._sink_broken = False

    def run(self) -> None:
        while not self._sink_broken:
            line = self._source.readline(self._limits.body + len(b"\r\n"))
            if not line:
                break
            self._take(line)
        self._has_input = False
        complete(ON_THREAD.until(self._call_ended, lambda: not self._is_idle))

    def _take(self, line: bytes) -> None:
        try:
            check_length(len(line.rstrip(b"\r\n")), self._limits)
        except HTTPError as error:
            self._write(self._refuse(line, error))
            while line and not line.endswith(b"\n"):
                line = self._source.readline(1 << 16)
            return
        if len(self._is_idle) >= self._limits.running + self._limits.streams:
            self._write(self._refuse(line, Unavailable("Too many calls are open")))
        elif line.strip():
            key = object()
            self._is_idle[key] = False
            self._threads.submit(partial(self._serve, key, line))

    def _serve(self, key: object, line: bytes) -> None:
        try:
            with closing(self._answer(line)) as replies:
                for text in replies:
                    self._is_idle[key] = text is None
                    self._write(text)
                    is_stuck = not self._has_input and all(self._is_idle.copy().values())
                    if is_stuck or self._sink_broken:
                        break
        finally:
            del self._is_idle[key]
            self._call_ended.notify()

    def _write(self, text: str | None) -> None:
        with self._write_lock:
            try:
                if text and not self._sink_broken:
                    self._sink.write(text.encode() + b"\n")
                    self._sink.flush()
            except OSError:
                self._sink_broken = True
