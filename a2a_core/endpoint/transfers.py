"""Bounds on the memory that slow callers hold: bodies that are arriving, and unread replies."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from time import monotonic
from weakref import WeakSet

from ..errors import HTTPError, Unavailable
from ..model.fairness import reserve
from ..model.limits import Limits
from ..model.web import PIECE, ReadBody, Response, check_length
from ..support.waiting import Waits
from .streams import EventStream


class Hold:
    """Some bytes that count against a budget, for as long as this object lives."""

    def __init__(self, owner: str | None) -> None:
        self.owner = owner
        self.size = 0


class _Budget:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._holds: WeakSet[Hold] = WeakSet()

    def resize(self, hold: Hold, size: int) -> bool:
        """False means that there is no room. One that is alone always has it."""
        with self._lock:
            others = [other for other in self._holds if other is not hold]
            total = size + sum(other.size for other in others)
            own = size + sum(other.size for other in others if other.owner == hold.owner)
            if others and total + reserve(hold.owner, own) > self._limit:
                self._holds.discard(hold)
                return False
            hold.size = size
            self._holds.add(hold)
            return True


class Transfers:
    """Each direction has `Limits.transfer_bytes`. One `PIECE` is free: a server holds as much."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._arriving = _Budget(limits.transfer_bytes)
        self._leaving = _Budget(limits.transfer_bytes)

    async def read_body(self, read: ReadBody, waits: Waits, owner: str | None) -> bytes:
        """A request's whole body, within the limits on its size and time and on all bodies."""
        first, more = await read()
        if not more:
            return first
        seconds = self._limits.transfer_time
        try:
            if not waits.on_loop:
                return await self._read_rest(first, read, owner, monotonic() + seconds)
            async with asyncio.timeout(seconds):
                return await self._read_rest(first, read, owner, monotonic() + seconds)
        except TimeoutError:
            problem = f"the body took more than {seconds:g} s (Limits.transfer_time)"
            raise HTTPError(408, f"Invalid request: {problem}") from None

    def hold_reply(self, response: Response, owner: str | None, task_ids: Sequence[str]) -> None:
        """Count a large reply until it is read, or raise. `task_ids` are what the request began."""
        if isinstance(response.stream, EventStream):
            response.stream = _HeldStream(response.stream, self, owner)
        elif len(response.body) > PIECE:
            response.hold = self.hold(owner, len(response.body), task_ids)

    def hold(self, owner: str | None, size: int, task_ids: Sequence[str]) -> Hold:
        """Room for so many bytes of a reply."""
        hold = Hold(owner)
        if self._leaving.resize(hold, size):
            return hold
        message = "Too many large replies are waiting to be read (Limits.transfer_bytes)"
        if task_ids:
            advice = f"Your message was taken: get task {', '.join(task_ids)} shortly"
            raise Unavailable(f"{message}. {advice}", task_id=task_ids[0])
        raise Unavailable(f"{message}; try again shortly")

    async def _read_rest(
        self, first: bytes, read: ReadBody, owner: str | None, deadline: float
    ) -> bytes:
        body = bytearray(first)
        hold = Hold(owner)
        more = True
        while more:
            check_length(len(body), self._limits)
            if monotonic() > deadline:  # a thread's read cannot be interrupted
                raise TimeoutError
            if len(body) > hold.size + PIECE and not self._arriving.resize(hold, len(body)):
                raise Unavailable(
                    "Too many large requests are arriving (Limits.transfer_bytes); "
                    "try again shortly"
                )
            block, more = await read()
            body += block
        return bytes(body)


class _HeldStream:
    """A stream whose large frames count until they are read, and leave in pieces."""

    __slots__ = ("_hold", "_owner", "_rest", "_stream", "_transfers")

    def __init__(self, stream: EventStream, transfers: Transfers, owner: str | None) -> None:
        self._stream = stream
        self._transfers = transfers
        self._owner = owner
        self._rest: memoryview | None = None
        self._hold: Hold | None = None

    async def read(self, waits: Waits) -> bytes:
        if not self._rest:
            self._rest = self._hold = None
            frames = await self._stream.read(waits)
            if len(frames) <= PIECE:
                return frames
            try:
                self._hold = self._transfers.hold(self._owner, len(frames), [])
            except Unavailable as error:
                return self._stream.abort(error)
            self._rest = memoryview(frames)
        piece = bytes(self._rest[:PIECE])
        self._rest = self._rest[PIECE:]
        return piece

    def close(self) -> None:
        self._rest = self._hold = None
        self._stream.close()
