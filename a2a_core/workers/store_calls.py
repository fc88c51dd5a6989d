"""Calling a shared store: on which thread, for how long, and whether it still has what it had."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from ..errors import A2AError, Unavailable
from ..model.events import Event, Head
from ..model.limits import MIB
from ..model.snapshots import Record
from ..stores import codec
from ..stores.base import Query, Store
from ..support.logs import logger
from ..support.threads import Threads
from ..support.waiting import Waits
from ..tasks.feeds import Feed, Feeds
from ..tasks.journal import StoreCalls, out_of_threads, store_down

T = TypeVar("T")
STORE_TIMEOUT = 8.0  # seconds for which a caller waits on a store that answers nothing at all
_LONGEST_READ = 300.0  # and on one read, such as that of a large task, while others succeed
_LARGEST_PROBE = MIB // 4
_FRESH_SECONDS = 1  # for which one answer serves everyone
_PATIENCE_SECONDS = 2
_SEARCHES_AT_ONCE = 8


class WatchedCalls(StoreCalls):
    """A store, with threads for its reads and a watch on whether it answers."""

    def __init__(self, store: Store, threads: Threads) -> None:
        super().__init__(store, threads)
        self.refused_bytes = 0  # the size of the last write, if that failed
        self.written_at = -inf  # when one last succeeded
        self._readers = threads.pool("reader", limit=4)
        self._searches: deque[tuple[Query, Future[list[Record | A2AError]]]] = deque()
        self._unanswered_since: float | None = None

    @property
    def is_silent(self) -> bool:
        """Whether no call has succeeded for `STORE_TIMEOUT`, though some were made."""
        since = self._unanswered_since
        return since is not None and monotonic() - since > STORE_TIMEOUT

    def call(self, method: Callable[..., T], *args: Any) -> T:
        """Call the store on this thread. A failure is logged, and causes an `A2AError`."""
        if self._unanswered_since is None:
            self._unanswered_since = monotonic()
        result = super().call(method, *args)
        self._unanswered_since = None
        return result

    def takes_writes(self) -> bool:
        """Whether the store takes a write now. A full disk may have room for a small one."""
        size = self.refused_bytes and min(self.refused_bytes + _LARGEST_PROBE // 4, _LARGEST_PROBE)
        try:
            self.call(self.store.probe, size)
        except A2AError:
            return False
        return True

    async def read(self, waits: Waits, method: Callable[..., T], *args: Any) -> T:
        """Call a method that reads little, without blocking a loop or waiting for ever."""
        return await self.result(waits, self.begin_read(method, *args))

    async def scan(self, waits: Waits, method: Callable[..., T], *args: Any) -> T:
        """The same for a method that may go through many tasks."""
        return await self.result(waits, self._begin(self._scanners, method, args))

    def begin_read(self, method: Callable[..., T], *args: Any) -> Future[T]:
        """Start a read on another thread. `result` waits for it."""
        return self._begin(self._readers, method, args)

    def begin_find(self, query: Query) -> Future[list[Record | A2AError]]:
        """Start a search. While every reader is busy, those that gather share a round trip."""
        found: Future[list[Record | A2AError]] = Future()
        self._searches.append((query, found))
        try:
            self._readers.submit(self._find_some)
        except RuntimeError as error:
            found.cancel()
            raise out_of_threads() from error
        return found

    def _find_some(self) -> None:
        batch: list[tuple[Query, Future[list[Record | A2AError]]]] = []
        with suppress(IndexError):
            while len(batch) < _SEARCHES_AT_ONCE:
                query, found = self._searches.popleft()
                if found.set_running_or_notify_cancel():
                    batch.append((query, found))
        if not batch:
            return
        try:
            results = self.call(self.store.find_each, [query for query, _ in batch])
        except A2AError as error:
            for _, found in batch:
                found.set_exception(type(error)(error.message))
        else:
            for (_, found), result in zip(batch, results, strict=True):
                found.set_result(result)

    async def result(self, waits: Waits, read: Future[T]) -> T:
        """What a read gives. It may take long, for as long as the store answers other calls."""
        deadline = monotonic() + _LONGEST_READ
        try:
            while not await waits.done(read, STORE_TIMEOUT / 8):
                if self.is_silent or monotonic() > deadline:
                    raise store_down()
        finally:
            read.cancel()  # if it has not begun, nobody needs it
        return read.result()


def write_timeout(size: int) -> float:
    """How long a write of this many bytes may take: a large one may be on a slow link."""
    return STORE_TIMEOUT * (1 + size / MIB)


class Mark(NamedTuple):
    """How far this process knew a task before a read."""

    head: Head
    length: int  # of the log
    last: Sequence[Event]  # its last event, if it has one

    @classmethod
    def of(cls, known: Feed | Record) -> Mark:
        """The mark of what is known now."""
        length = len(known.log)
        return cls(known.head, length, known.log[length - 1 : length])

    def _leads_to(self, news: Record) -> bool:
        """False if the store went back in time. It may have gone on since, with other events."""
        if news.head.is_before(self.head):
            return False
        place = self.length - 1 - (news.head.seq - len(news.log))
        if place < 0:  # the read did not include the last known event
            return True
        return codec.write_events(news.log[place : place + 1]) == codec.write_events(self.last)

    def check(self, feeds: Feeds, news: Record) -> bool:
        """Whether `news` goes on from here. If not, the store is right, as after a failover.

        Then this process forgets the task. Its run stops, and it is recovered as after a crash.
        """
        if self._leads_to(news):
            return True
        logger.warning("The task store has lost the last changes to task %s", news.head.id)
        problem = "The task store has lost the task's last changes; get it again"
        feeds.forget(news.head.id, Unavailable(problem))
        return False


class StoreProbe:
    """The health check. One runs at a time, on threads of its own, so that load does not count."""

    def __init__(self, calls: WatchedCalls) -> None:
        self._calls = calls
        self._threads = calls.threads.pool("probe", limit=2)
        self._lock = threading.Lock()  # the pool's is taken inside it
        self._probe: Future[bool] | None = None
        self._begun_at = -inf

    async def passes(self, waits: Waits) -> bool:
        """Whether the store has taken a write just now."""
        with self._lock:
            probe = self._probe
            if probe is None or (probe.done() and monotonic() - self._begun_at > _FRESH_SECONDS):
                try:
                    probe = self._probe = self._threads.future(self._calls.takes_writes)
                except RuntimeError:  # no thread can start
                    return False
                self._begun_at = monotonic()
            patience = self._begun_at + _PATIENCE_SECONDS - monotonic()
        if await waits.done(probe, patience):
            return probe.result()
        return monotonic() - self._calls.written_at < _PATIENCE_SECONDS  # it is only busy
