"""Bounds on the memory that slow callers hold: bodies that are arriving, and unread replies."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import Callable
from functools import partial
from io import BytesIO
from math import inf
from time import monotonic

from ..errors import HTTPError, Unavailable
from ..model.caller import Caller
from ..model.http import PIECE, ReadBody, Request, Response, check_length
from ..model.limits import Limits, reserve
from ..support.waiting import Waits
from .streams import LateBody, TaskStream

_TOO_MANY_REPLIES = "Too many large replies are waiting to be read (Limits.transfer_bytes)"


class Hold:
    """Some bytes that count against a budget, for as long as this object lives."""

    def __init__(self, owner: str | None, deadline: float = inf) -> None:
        self.owner = owner
        self.deadline = deadline  # a thread's read cannot be interrupted, so it only stops counting
        self.size = 0


class _Budget:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._holds: weakref.WeakSet[Hold] = weakref.WeakSet()

    def resize(self, hold: Hold, size: int, force: bool = False) -> bool:
        """False means that there is no room. One that is alone always has it."""
        with self._lock:
            self._holds.discard(hold)
            total, own = self._usage(hold.owner)
            if total and not force and total + size + reserve(hold.owner, own + size) > self._limit:
                return False
            hold.size = size
            self._holds.add(hold)
            return True

    def is_overdrawn_by(self, owner: str | None) -> bool:
        with self._lock:
            total, own = self._usage(owner)
        return own > 0 and total + reserve(owner, own) > self._limit

    def _usage(self, owner: str | None) -> tuple[int, int]:
        now = monotonic()
        holds = [hold for hold in self._holds if hold.deadline > now]
        total = sum(hold.size for hold in holds)
        return total, sum(hold.size for hold in holds if hold.owner == owner)


class Transfers:
    """Each direction has `Limits.transfer_bytes`. One `PIECE` is free: a server holds as much."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._arriving = _Budget(limits.transfer_bytes)
        self._leaving = _Budget(limits.transfer_bytes)

    async def read_body(
        self, request: Request, read: ReadBody, waits: Waits, owner: str | None
    ) -> Hold:
        """Read the rest of a body into its request. It counts for as long as the result is kept."""
        seconds = self._limits.transfer_time
        hold = Hold(owner, monotonic() + seconds)
        try:
            if waits.on_loop:
                async with asyncio.timeout(seconds):
                    request.body = await self._read_rest(request.body, read, hold)
            else:
                request.body = await self._read_rest(request.body, read, hold)
        except TimeoutError:
            problem = f"the body took more than {seconds:g} s (Limits.transfer_time)"
            raise HTTPError(408, f"Invalid request: {problem}") from None
        return hold

    def check_room(self, owner: str | None) -> None:
        """Refuse work whose reply would have to pass, from a caller who is not reading theirs."""
        if self._leaving.is_overdrawn_by(owner):
            raise Unavailable(f"{_TOO_MANY_REPLIES}; try again shortly")

    def hold_reply(self, response: Response, caller: Caller, must_pass: bool) -> None:
        """Count a large reply until it is read, or raise. One that no task keeps `must_pass`."""
        if isinstance(response.stream, TaskStream | LateBody):
            response.stream = _HeldStream(response.stream, partial(self._hold, caller, must_pass))
        elif len(response.body) > PIECE:
            response.hold = self._hold(caller, must_pass, len(response.body))

    def _hold(self, caller: Caller, must_pass: bool, size: int) -> Hold:
        hold = Hold(caller.principal)
        if self._leaving.resize(hold, size, force=must_pass):
            return hold
        if caller.task_ids:
            advice = f"Your message was taken: get task {', '.join(caller.task_ids)} shortly"
            raise Unavailable(f"{_TOO_MANY_REPLIES}. {advice}", task_id=caller.task_ids[0])
        raise Unavailable(f"{_TOO_MANY_REPLIES}; try again shortly")

    async def _read_rest(self, first: bytes, read: ReadBody, hold: Hold) -> bytes:
        body = BytesIO()  # its value needs no copy
        body.write(first)
        more = True
        while more:
            block, more = await read()
            body.write(block)
            check_length(body.tell(), self._limits)
            if monotonic() > hold.deadline:
                raise TimeoutError
            if body.tell() > hold.size + PIECE and not self._arriving.resize(hold, body.tell()):
                raise Unavailable(
                    "Too many large requests are arriving (Limits.transfer_bytes); "
                    "try again shortly"
                )
        return body.getvalue()


def may_be_large(request: Request) -> bool:
    """Whether a body that is not read yet may be over one `PIECE`."""
    length = request.headers.get("content-length")
    if length is None:
        return request.method == "POST"
    return len(length) > 5  # 100,000 bytes


class _HeldStream:
    """A stream whose large frames count until they are read, and leave in pieces."""

    __slots__ = ("_hold", "_make_hold", "_rest", "_stream")

    def __init__(self, stream: TaskStream | LateBody, make_hold: Callable[[int], Hold]) -> None:
        self._stream = stream
        self._make_hold = make_hold
        self._rest: memoryview | None = None
        self._hold: Hold | None = None

    async def read(self, waits: Waits) -> bytes:
        if not self._rest:
            self._rest = self._hold = None
            frames = await self._stream.read(waits)
            if len(frames) <= PIECE:
                return frames
            try:
                self._hold = self._make_hold(len(frames))
            except Unavailable as error:
                return self._stream.abort(error)
            self._rest = memoryview(frames)
        piece = bytes(self._rest[:PIECE])
        self._rest = self._rest[PIECE:]
        return piece

    def close(self) -> None:
        self._rest = self._hold = None
        self._stream.close()
