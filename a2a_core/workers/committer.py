"""Commit edits to a shared store, in groups, and find out how each one ended.

Whatever queues up during one commit goes into the next. Three queues each have their threads,
so that neither a large write nor one that keeps failing holds up the others.

A failed write is tried again until the store is back. It is given up only if the store takes other
writes meanwhile, since then the write itself is at fault.

If the store fails without saying whether it saved a group, the same writes are repeated. Each then
either succeeds, or is stale and can be found in the log. Reading the log alone would not settle it,
since the first statement may still commit after the read.
"""

from __future__ import annotations

import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..errors import A2AError, NotCommitted, Unavailable
from ..model.events import Head
from ..model.limits import MIB, Limits
from ..model.snapshots import Record
from ..stores import codec
from ..stores.base import Refusal, Write
from ..support.logs import log_failure
from ..support.threads import Pool
from ..support.waiting import Signal, Waits
from ..tasks.edits import Edit
from ..tasks.feeds import Feeds
from ..tasks.journal import out_of_threads, refusal_error
from . import store_calls
from .store_calls import Mark, WatchedCalls

_GROUP = 500
_GROUP_BYTES = MIB
_LARGE = MIB // 4
_RETRY_PAUSE = 0.2
_YIELD_PAUSE = 0.002
T = TypeVar("T")


class Batcher(Generic[T]):
    """A queue that one thread at a time empties, in batches of whatever has gathered."""

    def __init__(self, pool: Pool, handle: Callable[[list[T]], object], size: int) -> None:
        self.size = size  # the most items in a batch
        self.busy = False
        self.emptied = Signal()
        self._pool = pool
        self._handle = handle
        self._lock = threading.Lock()
        self._items: deque[T] = deque()

    @property
    def has_items(self) -> bool:
        """Whether any wait for the next batch."""
        return bool(self._items)

    def put(self, item: T) -> None:
        """Queue an item."""
        with self._lock:
            if not self.busy:
                self._pool.submit(self._drain)
                self.busy = True
            self._items.append(item)

    def _drain(self) -> None:
        while batch := self._take():
            try:
                self._handle(batch)
            except BaseException as error:
                log_failure(error, "Background work failed")
            if self._pool.has_backlog:  # the other queues of this pool have their turn
                self._pool.submit(self._drain)
                return
        self.emptied.notify()

    def _take(self) -> list[T]:
        with self._lock:
            count = min(self.size, len(self._items))
            self.busy = count > 0
            return [self._items.popleft() for _ in range(count)]


@dataclass(slots=True)
class _Commit:
    base: Head
    edit: Edit
    persists: bool  # nobody waits for it, so it is tried until the store is back
    future: Future[Head] = field(default_factory=Future)
    write: Write | None = None  # kept for as long as it may be in the store
    failures: int = 0
    blamed_since: float | None = None  # from then on it has failed, though the store was well


class Committer:
    """Any thread may submit edits."""

    def __init__(self, calls: WatchedCalls, feeds: Feeds, limits: Limits) -> None:
        self.closed = False
        self._calls = calls
        self._feeds = feeds
        self._limits = limits
        self._reservations: list[weakref.finalize] = []  # type: ignore[type-arg]
        usual = calls.threads.pool("writer", limit=2)
        large = calls.threads.pool("large-writer", limit=1)
        failed = calls.threads.pool("retrier", limit=1)
        self._pools = (usual, large, failed)
        self._usual = Batcher(usual, self._commit_usual, _GROUP)
        self._large = Batcher(large, self._commit_large, 1)
        self._failed = Batcher(failed, self._commit_failed, _GROUP)
        self._queues = (self._usual, self._large, self._failed)

    def start(self) -> None:
        """Get the threads now: later, with none to be had, accepted work could not be stored."""
        self.closed = False
        try:
            for pool in self._pools[len(self._reservations) :]:
                pool.reserve()
                self._reservations.append(weakref.finalize(self, pool.release))
        except RuntimeError as error:
            raise out_of_threads() from error

    async def close(self, waits: Waits, timeout: float) -> None:
        """Wait for what is queued. After that, a write that fails is not tried again."""
        deadline = time.monotonic() + timeout
        while busy := next((queue for queue in self._queues if queue.busy), None):
            left = deadline - time.monotonic()
            if not await waits.until(busy.emptied, lambda: not busy.busy, left):
                break
        self.closed = True
        while self._reservations:
            self._reservations.pop()()

    def submit(self, base: Head, edit: Edit, persists: bool) -> Future[Head]:
        """Queue an edit. The future has the head after it, or an error if it was not committed.

        To cancel the future withdraws the edit. That succeeds only while it has not been tried.
        """
        commit = _Commit(base, edit, persists)
        self._usual.put(commit)
        return commit.future

    def _commit_usual(self, commits: list[_Commit]) -> None:
        self._commit(commits)
        if self._usual.has_items and len(commits) < 8 and all(map(_is_more_output, commits)):
            # A lone stream would take SQLite's write lock again at once, and starve other workers.
            time.sleep(_YIELD_PAUSE)

    def _commit_large(self, commits: list[_Commit]) -> None:
        if not self._write(commits):
            time.sleep(_RETRY_PAUSE)

    def _commit_failed(self, commits: list[_Commit]) -> None:
        """Groups halve with each failure, so a write that can never succeed ends up alone."""
        if self._commit(commits):
            self._failed.size = min(self._failed.size * 4, _GROUP)
        else:
            self._failed.size = max(len(commits) // 2, 1)
            time.sleep(_RETRY_PAUSE)

    def _commit(self, commits: list[_Commit]) -> bool:
        """False means that the store failed."""
        succeeded = [self._write(group) for group in self._groups(commits)]
        return all(succeeded)

    def _groups(self, commits: list[_Commit]) -> Iterator[list[_Commit]]:
        """Make the writes, in groups of bounded size that have one for each task."""
        group: dict[str, _Commit] = {}
        size = 0
        for commit in commits:
            if commit.base.id in group:
                self._usual.put(commit)
            elif write := self._prepare(commit):
                growth = write.head.size - write.base.size
                if growth > _LARGE:
                    self._large.put(commit)
                    continue
                group[commit.base.id] = commit
                size += growth
            if size > _GROUP_BYTES:
                yield list(group.values())
                group = {}
                size = 0
        if group:
            yield list(group.values())

    def _prepare(self, commit: _Commit) -> Write | None:
        """The write to make. None means that the commit is over."""
        future = commit.future
        if not (future.running() or future.set_running_or_notify_cancel()):
            return None
        if commit.write:
            return commit.write
        feed = self._feeds.get(commit.base.id)
        if feed and commit.base.is_before(feed.head):
            commit.base = feed.head
        try:
            commit.write = commit.edit(commit.base)
        except Exception as error:
            future.set_exception(error)
            return None
        if commit.write is None:
            future.set_result(commit.base)
        return commit.write

    def _write(self, group: list[_Commit]) -> bool:
        writes = [commit.write for commit in group if commit.write]
        try:
            outcomes = self._calls.call(self._calls.store.write, writes)
        except A2AError as error:
            self._calls.refused_bytes = 1 + sum(w.head.size - w.base.size for w in writes)
            self._try_again(group, error, may_be_kept=not isinstance(error.__cause__, NotCommitted))
            return False
        self._calls.refused_bytes = 0
        self._calls.written_at = time.monotonic()
        stale = []
        for commit, write, outcome in zip(group, writes, outcomes, strict=True):
            if isinstance(outcome, Head):
                self._feeds.publish(outcome, write.events, write)
                commit.future.set_result(outcome)
            elif outcome is Refusal.STALE:
                stale.append(commit)
            else:
                commit.future.set_exception(refusal_error(outcome, self._limits))
        return self._catch_up(stale) if stale else True

    def _catch_up(self, stale: list[_Commit]) -> bool:
        """Read the tasks that had changed, and make the edits again."""
        marks = {c.base.id: Mark.of(feed) for c in stale if (feed := self._feeds.get(c.base.id))}
        after = {commit.base.id: max(commit.base.seq - 1, 0) for commit in stale}
        try:
            found = self._calls.call(self._calls.store.read, after)
        except A2AError as error:
            self._try_again(stale, error, may_be_kept=False)  # the store did refuse them
            return False
        for commit in stale:
            record = found[commit.base.id]
            if not isinstance(record, Record):
                commit.future.set_exception(record)
                continue
            if mark := marks.get(commit.base.id):
                mark.check(self._feeds, record)
            if commit.write and commit.write.repeated and _is_in(commit.write, record):
                self._feeds.publish(record.head, record.log, commit.write)
                commit.future.set_result(record.head)
            else:
                self._feeds.publish(record.head, record.log)
                commit.base = record.head
                commit.write = None
                self._usual.put(commit)
        return True

    def _try_again(self, group: list[_Commit], error: A2AError, may_be_kept: bool) -> None:
        """A write whose fate is unknown is repeated: a read could miss one that commits later."""
        for commit in group:
            assert commit.write
            is_unknown = may_be_kept or commit.write.repeated
            commit.write.repeated = is_unknown
            is_alone = len(group) == 1
            if is_alone and not isinstance(error, Unavailable):  # a bug
                commit.future.set_exception(error)
            elif not (is_unknown or commit.persists):
                commit.future.set_exception(Unavailable(error.message))
            elif self.closed or (is_alone and self._can_never_land(commit)):
                commit.future.set_exception(undecided(commit.base.id) if is_unknown else _refused())
            else:
                if not is_unknown:
                    commit.write = None  # its times would be old
                self._failed.put(commit)

    def _can_never_land(self, commit: _Commit) -> bool:
        """Whether it has kept failing for `STORE_TIMEOUT`, while the store took other writes."""
        commit.failures += 1
        if commit.failures == 1 or not self._calls.takes_writes():
            commit.blamed_since = None
            return False
        commit.blamed_since = commit.blamed_since or time.monotonic()
        return time.monotonic() - commit.blamed_since > store_calls.STORE_TIMEOUT


def _refused() -> A2AError:
    return Unavailable("The task store does not take this write; the server's log has the cause")


def undecided(task_id: str) -> A2AError:
    """What a caller is told of a write that the store has not answered, and may yet keep."""
    return Unavailable(
        f"The task store has not answered, and may still take the request. Get task {task_id} "
        "when the store is back, before you try again",
        task_id=task_id,
    )


def _is_more_output(commit: _Commit) -> bool:
    return commit.write is not None and commit.write.head.revision == commit.base.revision


def _is_in(write: Write, record: Record) -> bool:
    """Whether an earlier attempt put the events of `write` in the log, which follows its base."""
    if not write.events:
        return False
    log = record.log[len(record.log) - (record.head.seq - write.base.seq) :]
    places = range(len(log)) if write.at_end else [0]
    written = codec.write_events(write.events)
    return any(codec.write_events(log[at : at + len(write.events)]) == written for at in places)
