"""Commit task changes and wake their readers. Nothing reaches a reader before it is committed."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import A2AError, InternalError, Unavailable, UnusableStore
from ..model import SUBMITTED, new_id
from ..model.events import Head, Turn
from ..model.limits import Limits
from ..model.snapshots import Record
from ..stores.base import BUGS, Refusal, Store
from ..support.logs import log_failure, logger
from ..support.threads import Pool, Threads, per_process
from ..support.waiting import Waits
from .edits import Edit, Edits
from .feeds import Feed, Feeds
from .leases import Lease

if TYPE_CHECKING:
    from ..checkpoints.remote_cancels import RemoteCancels

T = TypeVar("T")
_QUIET_SECONDS = 8  # for which a further failure of the store is not logged
_COMMITTED: Future[None] = Future()
_COMMITTED.set_result(None)


class StoreCalls:
    """Calls to a store that never blocks. A failure is logged, and causes an `A2AError`."""

    def __init__(self, store: Store, threads: Threads) -> None:
        self.store = store
        self.threads = threads
        self._scanners = threads.pool("scanner", limit=2)  # so that listings delay no other read
        self._last_failure = -inf

    def call(self, method: Callable[..., T], *args: Any) -> T:
        """Call the store on this thread."""
        try:
            return method(*args)
        except Exception as error:
            raise self._failure(error) from error

    async def read(self, waits: Waits, method: Callable[..., T], *args: Any) -> T:
        """Call a method that reads little."""
        return self.call(method, *args)

    async def scan(self, waits: Waits, method: Callable[..., T], *args: Any) -> T:
        """Call a method that may go through many tasks, without blocking a loop."""
        if not waits.on_loop:
            return self.call(method, *args)
        return await waits.result(self._begin(self._scanners, method, args))

    def _begin(self, pool: Pool, method: Callable[..., T], args: tuple[Any, ...]) -> Future[T]:
        try:
            return pool.future(self.call, method, *args)
        except RuntimeError as error:
            raise out_of_threads() from error

    def _failure(self, error: Exception) -> A2AError:
        """Log what the store raised, and give what a caller is told."""
        if isinstance(error, BUGS):
            log_failure(error, "The task store has a bug")
            return InternalError("The task store failed; the server's log has the cause")
        now = monotonic()
        if now - self._last_failure > _QUIET_SECONDS:
            log_failure(error, "The task store is unavailable")
        else:
            logger.debug("The task store is still unavailable: %r", error)
        self._last_failure = now
        return store_down(error)


class Journal:
    """One store's tasks, as this process reads and writes them.

    This one is for a store that no other process sees, and writes on the caller's thread.
    `SharedJournal` in workers/ commits in groups, and polls for what other workers write.
    """

    shared = False
    _recheck: float | None = None  # how often a wait looks for an error that nothing signals
    _calls_class = StoreCalls
    _edits_class = Edits

    def __init__(
        self,
        store: Store,
        name: str,
        limits: Limits,
        clock: Callable[[], float],
        taskless: bool = False,
    ) -> None:
        """With `taskless`, its tasks only stand in for the messages of skills that make none."""
        self.threads = per_process(store, "threads", Threads)
        self.store = store.open(name, limits)
        self.limits = limits
        self.clock = clock
        self.closed = False
        self.calls = self._calls_class(self.store, self.threads)
        self.edits = self._edits_class(limits, clock)
        self.feeds = Feeds(taskless)
        self.remote_cancels: RemoteCancels | None = None  # from the first `ctx.call` on

    def start(self) -> None:
        """Begin the background work, or begin it again after `close`."""
        self.closed = False

    async def close(self, waits: Waits) -> None:
        """End every wait, and give up the store's connections."""
        self.closed = True
        for feed in self.feeds.all():
            feed.wake_all()
        if self.remote_cancels:
            await self.remote_cancels.wait(waits)
        await self.calls.read(waits, self.store.close)

    def new_head(
        self, context_id: str | None, owner: str | None, skill: str, ttl: float | None
    ) -> Head:
        """The base for the write that makes a task."""
        now = self.clock()
        ttl = ttl or self.limits.ttl
        return Head(new_id(), context_id or new_id(), owner, skill, now, ttl, SUBMITTED, now, now)

    # Writing

    async def commit(self, waits: Waits, base: Head, edit: Edit) -> Head:
        """Commit an edit, and give the head after it."""
        return self._commit_now(base, edit)

    def submit(self, base: Head, edit: Edit, persists: bool = False) -> Future[Any]:
        """Begin to commit an edit. One that `persists` is tried until the store is back."""
        self._commit_now(base, edit)
        return _COMMITTED

    async def wait(
        self, waits: Waits, commit: Future[Any], task_id: str, turn: Turn | None = None
    ) -> None:
        """Wait for what `submit` has begun, which may hold a `turn`. Here it is over already."""

    def flush(self, feed: Feed, lease: Lease) -> None:
        """Commit a run's output. Any thread may call it."""
        edit = partial(self.edits.add_output, lease)
        try:
            while feed.lease is lease and lease.has_more_than(feed.head):
                self._commit_now(feed.head, edit)
        except A2AError as error:
            self._fail_run(feed, lease, error)

    def give_up(self, feed: Feed, lease: Lease, is_hand_over: bool) -> None:
        """Let another worker have a task. Only if the journal is `shared`."""
        raise NotImplementedError

    def _fail_run(self, feed: Feed, lease: Lease, error: BaseException) -> None:
        """For output that the store will never take."""
        problem = error if isinstance(error, A2AError) else store_down()

        def stop_unless_stored(commit: Future[Any]) -> None:
            if commit.exception():
                feed.fail(problem)

        if not self.closed:
            try:
                edit = partial(self.edits.fail_run, lease, problem.message)
                self.submit(feed.head, edit, persists=True).add_done_callback(stop_unless_stored)
            except A2AError:
                feed.fail(problem)

    def _commit_now(self, base: Head, edit: Edit) -> Head:
        while write := edit(base):
            (outcome,) = self.calls.call(self.store.write, (write,))
            if isinstance(outcome, Head):
                feed = self.feeds.publish(outcome, write.events, write)
                if feed and len(feed.log) < outcome.seq:
                    self._read_news(feed)  # two threads published out of order, and nothing polls
                return outcome
            if outcome is not Refusal.STALE:
                raise refusal_error(outcome, self.limits)
            record = _found(self.calls.call(self.store.read, {base.id: base.seq})[base.id])
            self.feeds.publish(record.head, record.log)
            base = record.head
        return base

    # Reading

    async def read(self, waits: Waits, task_id: str, after: int = 0) -> Record:
        """A task's head, and its events after that number."""
        found = await self.calls.read(waits, self.store.read, {task_id: after})
        return _found(found[task_id])

    async def read_whole(self, waits: Waits, task_id: str) -> Record:
        """A task with its whole log. Only what this process lacks is fetched."""
        known = self.feeds.known(task_id)
        if known and known.log:
            news = await self.read(waits, task_id, len(known.log) - 1)
            if self._goes_on(known, news):
                return Record(news.head, known.log + news.log[1:], known.recap)
        return await self.read(waits, task_id)

    def follow(self, record: Record) -> Feed:
        """The feed of a task that was just read whole. It is kept up to date while it is held."""
        feed = self.feeds.open(record)
        self._read_news(feed)  # a write may have come between the read and the feed
        return feed

    async def confirm(self, waits: Waits, feed: Feed, lease: Lease, is_fresh: bool) -> bool:
        """Whether a lease surely holds. `is_fresh` says that the store has just shown its task."""
        return feed.lease is lease

    def error(self, feed: Feed) -> A2AError | None:
        """Why no more events can be expected, if that is so."""
        if feed.error:
            error = type(feed.error)(feed.error.message)
        elif self.closed:
            error = Unavailable("The agent is shutting down")
        elif self._is_held_up(feed):
            error = store_down()
        else:
            return None
        error.task_id = feed.head.id
        return error

    async def wait_for_outcome(
        self, waits: Waits, feed: Feed, after: int, deadline: float, or_parked: bool
    ) -> None:
        """Sleep until the task may have finished or asked, later than event number `after`.

        It also returns at the `deadline`, and with `or_parked` when the task waits for a signal.
        """
        with waits.sleeper(feed.stopped) as sleeper:
            error = self.error(feed)
            if feed.settled > after or (or_parked and feed.is_parked):
                return
            if error:
                raise error
            seconds = min(deadline - monotonic(), self._recheck or inf)
            await sleeper.sleep(None if seconds == inf else max(seconds, 0))

    def _goes_on(self, known: Record, news: Record) -> bool:
        return True

    def _is_held_up(self, feed: Feed) -> bool:
        return False

    def _read_news(self, feed: Feed) -> None:
        task_id = feed.head.id
        found = self.calls.call(self.store.read, {task_id: len(feed.log)})[task_id]
        if isinstance(found, A2AError):
            feed.fail(found)
        else:
            self.feeds.publish(found.head, found.log)


def store_down(cause: BaseException | None = None) -> A2AError:
    """What a caller is told. A driver's text may name hosts and paths, so it stays in the log."""
    if isinstance(cause, UnusableStore):
        return Unavailable(str(cause))
    return Unavailable("The task store is unavailable; try again shortly")


def out_of_threads() -> A2AError:
    """The refusal of work for which no thread can be started."""
    return Unavailable("The agent cannot start another thread; try again shortly")


def refusal_error(refusal: Refusal, limits: Limits) -> A2AError:
    """What a caller is told when a limit refuses a write."""
    if refusal is Refusal.TOO_MANY:
        return Unavailable(f"You have {limits.unfinished} unfinished tasks (Limits.unfinished)")
    return Unavailable(
        "The task store is full, or holds your share (Limits.stored_tasks, Limits.stored_bytes)"
    )


def _found(result: Record | A2AError) -> Record:
    if isinstance(result, A2AError):
        raise result
    return result
