"""Handing turns to the user's queue. `claiming.py` has the other end.

The pauses between hand-overs are in proportion to `Limits.lease`. A turn's wait in the queue is no
silence for `ttl`, and counts towards `Limits.unfinished`. Each process's `observer` hears of the
changes that it commits.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Collection
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from ..errors import A2AError
from ..model.events import Head
from ..skills.registry import Queue
from ..support.background import Background, is_async
from ..support.logs import log_failure
from ..support.threads import Pool
from ..support.waiting import Loop, Signal, Waits
from .shared_journal import SharedJournal

# A process may be frozen once it has replied, so a reply waits this long for the queue's function.
HAND_OVER_SECONDS = 2
_THREADS = 32
_MOST_HUNG = 512


class Queueing:
    """Calls the queue's function for turns whose hand-over is committed.

    A call has `Limits.lease` seconds. Then an async one is canceled, and a plain one left behind.
    """

    def __init__(self, journal: SharedJournal, background: Background) -> None:
        self._journal = journal
        self._background = background
        self._threads = Pool("queue", _THREADS)
        self._begun: dict[object, float] = {}  # when each call that has a thread got it
        self._under_way: dict[tuple[str, int], Future[Any]] = {}  # by task and length of its log
        self._changed = Signal()

    def hand_over(self, head: Head, queue: Queue, loop: Loop | None) -> None:
        """Begin the call. An async function runs on `loop`, or else on the background loop."""
        hung_from = monotonic() - self._journal.limits.lease
        hung = sum(begun < hung_from for begun in self._begun.copy().values())
        self._threads.limit = _THREADS + min(hung, _MOST_HUNG)
        if earlier := self._under_way.get((head.id, head.seq)):
            earlier.cancel()  # in case it still waits for a thread
        try:
            if is_async(queue):
                call = self._begin(queue(head.id), loop)
            else:
                call = self._threads.future(self._on_thread, queue, head.id, loop)
        except Exception as error:
            self._failed(head, error)
            return
        self._under_way[head.id, head.seq] = call
        call.add_done_callback(partial(self._ended, head))

    async def wait(self, waits: Waits, timeout: float, heads: Collection[Head] = ()) -> None:
        """Wait for the calls for these tasks, or else for all."""
        keys = {(head.id, head.seq) for head in heads} or set(self._under_way.copy())
        await waits.until(self._changed, lambda: not any(map(self._under_way.get, keys)), timeout)

    def _on_thread(self, queue: Queue, task_id: str, loop: Loop | None) -> None:
        call = object()
        self._begun[call] = monotonic()
        try:
            result = queue(task_id)
            if inspect.isawaitable(result):  # as from a lambda around an async client
                self._begin(result, loop).result()
        finally:
            del self._begun[call]

    def _begin(self, call: Awaitable[Any], loop: Loop | None) -> Future[Any]:
        return self._background.begin(asyncio.wait_for(call, self._journal.limits.lease), loop)

    def _ended(self, head: Head, call: Future[Any]) -> None:
        if not call.cancelled() and (error := call.exception()):
            self._failed(head, error)
        if self._under_way.get((head.id, head.seq)) is call:
            self._under_way.pop((head.id, head.seq), None)
        self._changed.notify()

    def _failed(self, head: Head, error: BaseException) -> None:
        log_failure(error, "Could not hand task %s to its queue; it will be tried again", head.id)
        journal = self._journal
        with suppress(A2AError):  # then it is only tried later
            journal.submit(head, partial(journal.edits.note_refusal, head.seq), persists=True)
