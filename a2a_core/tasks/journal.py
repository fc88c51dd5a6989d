"""The way between a store and this process: commits in groups, and feeds kept up to date."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..errors import A2AError, Unavailable, not_found
from ..model.events import Head
from ..stores.base import Store, Transaction, UnusableStore
from ..support.logs import log_failure, logger
from ..support.threads import Pool
from ..support.waiting import Job, Signal, Waits
from .feed import Feed
from .rules import Change

T = TypeVar("T")
Edit = Callable[[Transaction], Change]
Then = Callable[[Change | A2AError], None]

PATIENCE = 8.0  # seconds for which a caller waits on a store that does not answer
_GROUP, _GROUP_BYTES = 500, 4 << 20
_RETRY_PAUSE = 0.2
_OUTPUT_PAUSE = 0.002


class _Write(Job[Change]):
    def __init__(self, task_id: str, edit: Edit, then: Then | None, retry: bool) -> None:
        super().__init__()
        self.task_id, self.edit, self.then, self.retry = task_id, edit, then, retry


class Journal:
    """Nothing reaches a feed, and so a caller, before the store has committed it."""

    def __init__(self, store: Store, committed: Callable[[Change], None]) -> None:
        self.store = store
        self.closed = False
        self._last_failure = -float("inf")
        self.drained = Signal()
        self.writing = False
        self._committed = committed
        self._lock = threading.RLock()
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()
        self._queue: list[_Write] = []
        self._writer = Pool("writer", limit=1)
        self._readers = Pool("reader", limit=8)
        self._version: int | None = None
        self._polled = 0.0
        self._unanswered: dict[str, float] = {}  # since when the "write", the "poll" or a task's output waits

    def trouble(self, task_id: str) -> A2AError | None:
        if self.closed:
            return Unavailable("The agent is shutting down")
        if self._unanswered:
            now = time.monotonic()
            if now - min(self._unanswered.get(key, now) for key in ("write", "poll", task_id)) > PATIENCE:
                return _store_down()
        return None

    async def read(self, waits: Waits, function: Callable[..., T], *args: Any, scans: bool = False) -> T:
        """Call a function that reads the store, on another thread if it may block, or keep a loop for a whole scan."""
        try:
            if not (self.store.shared or (scans and waits.on_loop)):
                return function(*args)
            return await waits.result(self._readers.job(function, *args), PATIENCE)
        except A2AError:
            raise
        except Exception as error:
            raise self.failed(error) from error

    async def write(self, waits: Waits, task_id: str, edit: Edit, then: Then | None = None) -> Change:
        """Commit an edit. `then` gets the outcome exactly once, even if the caller stops waiting."""
        if self.store.shared:
            try:
                return await waits.result(self._enqueue(_Write(task_id, edit, then, retry=False)), PATIENCE)
            except TimeoutError:
                raise _store_down() from None
        outcome = self._commit_now(task_id, edit, then)
        if isinstance(outcome, A2AError):
            raise outcome
        return outcome

    def post(self, task_id: str, edit: Edit, then: Then | None = None) -> None:
        """Commit an edit without waiting. It must be safe to repeat: it is retried until the store is back."""
        if self.store.shared:
            self._enqueue(_Write(task_id, edit, then, retry=True))
        else:
            self._commit_now(task_id, edit, then)

    def new_feed(self, head: Head) -> Feed:
        feed = self._feeds[head.id] = Feed(head, self.trouble)
        return feed

    def watch(self, head: Head) -> Feed:
        """A task's feed, up to date. It blocks, and it lives for as long as someone holds it."""
        with self._lock:
            feed = self._feeds.get(head.id) or self.new_feed(head)
        self._refresh(feed)
        if not feed.log:  # purged since its head was read
            raise not_found(head.id)
        return feed

    def poll(self) -> None:
        """Fetch what other workers wrote: one query, however many feeds there are."""
        if not self._feeds:
            self._version = None
            self._unanswered.pop("poll", None)
            return
        self._unanswered.setdefault("poll", time.monotonic())
        # After a long pause, a task may have changed and been purged, which no list of changes shows.
        since = self._version if time.monotonic() - self._polled < PATIENCE / 2 else None
        self._version, self._polled = None, time.monotonic()
        version, changed = self.store.changes(since)
        if since is None:
            changed = {feed.head.id: len(feed.log) + 1 for feed in self._live_feeds()}
        for task_id, seq in changed.items():
            feed = self._feeds.get(task_id)
            if feed and seq > len(feed.log):
                self._refresh(feed)
                self._unanswered["poll"] = time.monotonic()
        self._version = version
        del self._unanswered["poll"]

    def close(self) -> None:
        self.closed = True
        for feed in self._live_feeds():
            feed.notify()

    def failed(self, error: BaseException) -> Unavailable:
        now = time.monotonic()
        if now - self._last_failure > PATIENCE:
            log_failure(error, "The task store is unavailable")
        else:
            logger.debug("The task store is still unavailable: %r", error)
        self._last_failure = now
        return _store_down(error)

    def _live_feeds(self) -> list[Feed]:
        return [feed for reference in self._feeds.valuerefs() if (feed := reference())]

    def _refresh(self, feed: Feed) -> None:
        # A private store has no poll to fill a gap, so no write may come between the read and the feed.
        with nullcontext() if self.store.shared else self._lock:
            after = len(feed.log)
            record = self.store.read(feed.head.id, after)
            if record is None:
                if after:
                    feed.vanish()
                return
            change = Change(record.head, after, record.log)
            with self._lock:
                grown = self._extend(change)
        self._announce(grown, change, None)

    def _commit_now(self, task_id: str, edit: Edit, then: Then | None) -> Change | A2AError:
        outcome: Change | A2AError
        feed = None
        try:
            with self._lock:
                with self.store.transaction((task_id,)) as tx:
                    outcome = edit(tx)
                feed = self._extend(outcome)
        except A2AError as error:
            outcome = error
        except Exception as error:
            outcome = self.failed(error)
        self._announce(feed, outcome, then)
        return outcome

    def _extend(self, change: Change) -> Feed | None:
        """The feed, if it has grown and its readers should wake."""
        feed = self._feeds.get(change.head.id)
        if feed is None:
            return None
        if change.head.seq >= feed.head.seq:
            feed.head = change.head
        length = len(feed.log)
        feed.extend(change.after, change.events)
        return feed if len(feed.log) > length else None

    def _announce(self, feed: Feed | None, outcome: Change | A2AError, then: Then | None) -> None:
        try:
            if type(outcome) is Change:
                self._committed(outcome)
        except Exception as error:
            log_failure(error, "Could not act on a change to a task")
        if then:
            then(outcome)
        if feed:
            feed.notify()

    def _enqueue(self, write: _Write) -> _Write:
        with self._lock:
            self._queue.append(write)
            if not self.writing:
                self._writer.submit(self._drain)
                self.writing = True
        return write

    def _drain(self) -> None:
        """Whatever queues up during one commit goes into the next.

        Writes that have failed are retried apart from the others, in groups that halve with each failure,
        so that one which can never succeed holds up nothing else.
        """
        failed: list[_Write] = []
        retry_at, retry_size = 0.0, _GROUP
        while True:
            with self._lock:
                group = self._queue[:_GROUP]
                del self._queue[:_GROUP]
                if not (group or failed):
                    self.writing = False
                    break
            if group:
                failed += self._commit_group(group)
            if failed and time.monotonic() >= retry_at:
                retried, failed = failed[:retry_size], failed[retry_size:]
                again = self._commit_group(retried)
                failed += again
                retry_size = max(len(retried) // 2, 1) if again else min(retry_size * 4, _GROUP)
                retry_at = time.monotonic() + _RETRY_PAUSE if again else 0
            elif len(group) < 8 and (self._queue or failed) and all(write.retry for write in self._queue[:8]):
                # A lone stream of chunks would take the write lock again at once, and starve other workers.
                time.sleep(_OUTPUT_PAUSE)
        self.drained.notify()

    def _commit_group(self, group: list[_Write]) -> list[_Write]:
        """Returns the writes to try again."""
        started = self._unanswered["write"] = time.monotonic()
        outcomes: list[Change | A2AError] = []
        try:
            with self.store.transaction({write.task_id for write in group}) as tx:
                size = 0
                for write in group:
                    outcomes.append(outcome := _attempt(write, tx))
                    if (size := size + getattr(outcome, "size", 0)) > _GROUP_BYTES:
                        break
        except Exception as error:
            self.failed(error)
            again = []
            for write in group:
                if write.retry and not self.closed:
                    self._unanswered.setdefault(write.task_id, started)
                    again.append(write)
                else:
                    self._finish(write, _store_down(error))
            return again
        finally:
            del self._unanswered["write"]
        with self._lock:
            self._queue[:0] = group[len(outcomes) :]
        for write, outcome in zip(group, outcomes, strict=False):
            self._finish(write, outcome)
        return []

    def _finish(self, write: _Write, outcome: Change | A2AError) -> None:
        feed = None
        if write.retry:
            self._unanswered.pop(write.task_id, None)
        if isinstance(outcome, A2AError):
            write.error = outcome
        else:
            write.value = outcome
            with self._lock:
                feed = self._extend(outcome)
        self._announce(feed, outcome, write.then)
        write.finish()


def _attempt(write: _Write, tx: Transaction) -> Change | A2AError:
    try:
        return _store_down() if write.abandoned else write.edit(tx)
    except A2AError as error:
        return error


def _store_down(cause: BaseException | None = None) -> Unavailable:
    if isinstance(cause, UnusableStore):
        return Unavailable(str(cause))
    return Unavailable("The task store is unavailable; try again shortly")
