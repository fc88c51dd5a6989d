"""Calling a store: on which thread, for how long, and what a failure means to a caller."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from math import inf
from time import monotonic
from typing import Any, TypeVar

from ..errors import A2AError, InternalError, Unavailable
from ..model.limits import MIB
from ..stores.base import BUGS, Store, UnusableStore
from ..support.logs import log_failure, logger
from ..support.threads import Pool, Threads
from ..support.waiting import Waits

T = TypeVar("T")
STORE_TIMEOUT = 8.0  # seconds for which a caller waits on a store that answers nothing at all
_LONGEST_READ = 300.0  # and on one read, such as that of a large task, while others succeed
_LARGEST_PROBE = MIB // 4


class StoreAccess:
    """A store, with threads for its reads and a watch on whether it answers."""

    def __init__(self, store: Store, threads: Threads) -> None:
        self.store = store
        self.threads = threads
        self.refused_bytes = 0  # the size of the last write, if that failed
        self.written_at = -inf  # when one last succeeded
        self._readers = threads.pool("reader", limit=4)
        self._scanners = threads.pool("scanner", limit=2)  # so that listings delay no other read
        self._unanswered_since: float | None = None
        self._last_failure = -inf

    @property
    def is_silent(self) -> bool:
        """Whether no call has succeeded for `STORE_TIMEOUT`, though some were made."""
        since = self._unanswered_since
        return since is not None and monotonic() - since > STORE_TIMEOUT

    def call(self, method: Callable[..., T], *args: Any) -> T:
        """Call the store on this thread. A failure is logged, and causes an `A2AError`."""
        if self._unanswered_since is None:
            self._unanswered_since = monotonic()
        try:
            result = method(*args)
        except Exception as error:
            raise self.failure(error) from error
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
        if not self.store.shared:
            return self.call(method, *args)
        return await self.result(waits, self.begin_read(method, *args))

    async def scan(self, waits: Waits, method: Callable[..., T], *args: Any) -> T:
        """The same for a method that may go through many tasks."""
        if not (self.store.shared or waits.on_loop):
            return self.call(method, *args)
        return await self.result(waits, self._begin(self._scanners, method, args))

    def begin_read(self, method: Callable[..., T], *args: Any) -> Future[T]:
        """Start a read on another thread. `result` waits for it."""
        return self._begin(self._readers, method, args)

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

    def _begin(self, pool: Pool, method: Callable[..., T], args: tuple[Any, ...]) -> Future[T]:
        try:
            return pool.future(self.call, method, *args)
        except RuntimeError as error:
            raise out_of_threads() from error

    def failure(self, error: Exception) -> A2AError:
        """Log what the store raised, and give what a caller is told."""
        if isinstance(error, BUGS):
            log_failure(error, "The task store has a bug")
            return InternalError("The task store failed; the server's log has the cause")
        now = monotonic()
        if now - self._last_failure > STORE_TIMEOUT:
            log_failure(error, "The task store is unavailable")
        else:
            logger.debug("The task store is still unavailable: %r", error)
        self._last_failure = now
        return store_down(error)


def write_timeout(size: int) -> float:
    """How long a write of this many bytes may take: a large one may be on a slow link."""
    return STORE_TIMEOUT * (1 + size / MIB)


def store_down(cause: BaseException | None = None) -> A2AError:
    """What a caller is told. A driver's text may name hosts and paths, so it stays in the log."""
    if isinstance(cause, UnusableStore):
        return Unavailable(str(cause))
    return Unavailable("The task store is unavailable; try again shortly")


def out_of_threads() -> A2AError:
    """The refusal of work for which no thread can be started."""
    return Unavailable("The agent cannot start another thread; try again shortly")
