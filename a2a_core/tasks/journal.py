"""Commit task changes and wake their readers. Nothing reaches a reader before it is committed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from ..errors import A2AError, Unavailable
from ..model import SUBMITTED, new_id
from ..model.events import Head
from ..model.limits import Limits
from ..model.snapshots import Record
from ..stores.base import Refusal, Store
from ..support.clocks import ClockSteps
from ..support.threads import Threads, per_process
from ..support.waiting import Waits
from ..workers import store_calls
from ..workers.committer import Committer, refusal_error, undecided
from ..workers.store_calls import StoreAccess, store_down, write_timeout
from .edits import Edit, Edits
from .feeds import Feed, Feeds, Mark
from .leases import Lease, LeaseRules

_POLL_INTERVAL = 0.05
_POLL_INTERVAL_PER_TASK = 25e-6  # so that thousands of idle streams do not keep the database busy
_LONG_GAP = 1  # between two polls: time enough for a failover, and for others to write after it
_COMMITTED: Future[None] = Future()
_COMMITTED.set_result(None)


class Journal:
    """One store's tasks, as this process reads and writes them.

    A private store is written on the caller's thread. A shared one is written by a `Committer`,
    and polled for what other workers write.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        limits: Limits,
        clock: Callable[[], float],
        lasting: bool = True,
    ) -> None:
        self.threads = per_process(store, "threads", Threads)
        self.store = store = store.open(name, limits)
        self.lasting = lasting  # if not, its tasks only stand in for messages, and show no id
        self.shared = store.shared
        self.limits = limits
        self.clock = clock
        self.closed = False
        self.access = StoreAccess(store, self.threads)
        self.feeds = Feeds()
        leases = LeaseRules(limits.lease if store.shared else 0)
        self.edits = Edits(limits, clock, leases, ClockSteps(clock))
        self._committer = Committer(self.access, self.feeds, limits)
        self._poller = self.threads.ticker("poll", _POLL_INTERVAL)
        self._polled_at = monotonic()
        self._renewer = self.threads.ticker("lease", self.edits.leases.renewal_interval)

    def start(self) -> None:
        """Begin the background work, or begin it again after `close`."""
        self.closed = False
        if self.shared:
            self._committer.start()
            self._poller.add(self._poll_if_due)
            self._renewer.add(self._renew_leases)

    async def close(self, waits: Waits) -> None:
        """Commit what is queued, end every wait, and give up the store's connections."""
        await self._committer.close(waits, store_calls.STORE_TIMEOUT)
        self._poller.remove(self._poll_if_due)
        self._renewer.remove(self._renew_leases)
        self.closed = True
        for feed in self.feeds.all():
            feed.wake_all()
        await self.access.read(waits, self.store.close)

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
        if not self.shared:
            return self._commit_now(base, edit)
        commit = self._committer.submit(base, edit, persists=False)
        await self.wait(waits, commit, base.id)
        return commit.result()

    def submit(self, base: Head, edit: Edit, persists: bool = False) -> Future[Any]:
        """Begin to commit an edit. One that `persists` is tried until the store is back."""
        if self.shared:
            return self._committer.submit(base, edit, persists)
        self._commit_now(base, edit)
        return _COMMITTED

    async def wait(self, waits: Waits, commit: Future[Any], task_id: str, size: int = 0) -> None:
        """Wait for the commit of `size` bytes. An error from here means that it will never happen.

        The one exception is `undecided`, which names the task.
        """
        if commit is _COMMITTED:
            return
        try:
            is_done = await waits.done(commit, write_timeout(size))
        finally:
            is_withdrawn = commit.cancel()
        if is_withdrawn:
            raise store_down()
        if not (is_done or commit.done()):
            raise undecided(task_id)
        commit.result()

    def flush(self, feed: Feed, lease: Lease) -> None:
        """Commit a run's output, without waiting for a shared store. Any thread may call it."""
        if feed.lease is not lease:
            return
        edit = partial(self.edits.add_output, lease)
        if not self.shared:
            try:
                while lease.has_more_than(feed.head):
                    self._commit_now(feed.head, edit)
            except A2AError as error:
                self._fail_run(feed, lease, error)
        elif lease.flushing_since is None and lease.has_more_than(feed.head):
            lease.flushing_since = monotonic()
            commit = self._committer.submit(feed.head, edit, persists=True)
            commit.add_done_callback(partial(self._flushed, feed, lease))

    def _flushed(self, feed: Feed, lease: Lease, commit: Future[Head]) -> None:
        lease.active_at = self.clock()
        lease.flushing_since = None
        if error := commit.exception():
            self._fail_run(feed, lease, error)
        elif feed.lease is lease:
            self.flush(feed, lease)
        else:
            feed.grew.notify()  # a queue's worker waits for this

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
            try:
                (outcome,) = self.store.write((write,))
            except Exception as error:
                raise self.access.failure(error) from error
            if isinstance(outcome, Head):
                feed = self.feeds.publish(outcome, write.events, write)
                if feed and len(feed.log) < outcome.seq:
                    self._refresh([feed])  # two threads published out of order, and nothing polls
                return outcome
            if outcome is not Refusal.STALE:
                raise refusal_error(outcome, self.limits)
            record = _found(self.access.call(self.store.read, {base.id: base.seq})[base.id])
            self.feeds.publish(record.head, record.log)
            base = record.head
        return base

    # Reading

    async def read(self, waits: Waits, task_id: str, after: int = 0) -> Record:
        """A task's head, and its events after that number."""
        found = await self.access.read(waits, self.store.read, {task_id: after})
        return _found(found[task_id])

    async def read_whole(self, waits: Waits, task_id: str) -> Record:
        """A task with its whole log. Only what this process lacks is fetched."""
        known = self.feeds.known(task_id)
        if known and known.log:
            news = await self.read(waits, task_id, len(known.log) - 1)
            if not self.shared or self.feeds.check(Mark.of(known), news):
                return Record(news.head, known.log + news.log[1:], known.checkpoint)
        return await self.read(waits, task_id)

    def follow(self, record: Record) -> Feed:
        """The feed of a task that was just read whole. It is kept up to date while it is held."""
        feed = self.feeds.open(record)
        if not self.shared:  # a write may have come between the read and the feed
            self._refresh([feed])
        return feed

    async def catch_up(self, waits: Waits, feed: Feed) -> bool:
        """Bring a feed up to date now, ahead of the poll. False means that the store is away."""
        mark = Mark.of(feed)
        try:
            news = await self.read(waits, feed.head.id, mark.length)
        except Unavailable:
            return False
        except A2AError as error:
            feed.fail(error)
        else:
            if self.feeds.check(mark, news):
                self.feeds.publish(news.head, news.log)
        return True

    def error(self, feed: Feed) -> A2AError | None:
        """Why no more events can be expected, if that is so."""
        if feed.error:
            error = type(feed.error)(feed.error.message)
        elif self.closed:
            error = Unavailable("The agent is shutting down")
        elif self.shared and (self.access.is_silent or _is_stuck(feed)):
            error = store_down()
        else:
            return None
        error.task_id = feed.head.id
        return error

    async def wait_for_outcome(self, waits: Waits, feed: Feed, after: int) -> None:
        """Wait until the task finishes or asks a question, later than event number `after`."""
        if feed.settled > after and waits.on_loop:
            await asyncio.sleep(0)  # or sends to an eager task would never let the loop turn
        recheck = 1 if self.shared else None  # nothing signals that a store is silent
        while feed.settled <= after:
            with waits.sleeper(feed.stopped) as sleeper:
                error = self.error(feed)
                if feed.settled > after:
                    return
                if error:
                    raise error
                await sleeper.sleep(recheck)

    def _poll_if_due(self) -> None:
        pause = _POLL_INTERVAL_PER_TASK * len(self.feeds)
        if monotonic() - self._polled_at > pause:
            self._poll()

    def _poll(self) -> None:
        """Fetch what other workers wrote: one query, however many feeds there are."""
        # A task that is being written to here learns of others' writes when its own is stale.
        feeds = [
            feed
            for feed in self.feeds.all()
            if feed.log and not feed.error and not (feed.lease and feed.lease.flushing_since)
        ]
        with suppress(A2AError):  # it is logged, and the next poll asks again
            if feeds:
                self._refresh(feeds, overlap=monotonic() - self._polled_at > _LONG_GAP)
            self._polled_at = monotonic()

    def _refresh(self, feeds: Sequence[Feed], overlap: bool = False) -> None:
        """With `overlap`, each feed's last event is read again, to see that it still stands."""
        marks = {feed.head.id: Mark.of(feed) for feed in feeds}
        after = {task_id: mark.length - overlap for task_id, mark in marks.items()}
        news = self.access.call(self.store.read, after, True)
        for feed in feeds:
            found = news.get(feed.head.id)
            if isinstance(found, A2AError):
                feed.fail(found)
            elif found and self.feeds.check(marks[feed.head.id], found):
                self.feeds.publish(found.head, found.log)

    def _renew_leases(self) -> None:
        """On a thread of its own, so that no blocked loop or slow write costs a run its lease."""
        leases = {feed.head.id: lease.id for feed in self.feeds.all() if (lease := feed.lease)}
        if leases:
            with suppress(A2AError):
                self.access.call(self.store.renew, leases, self.clock() + self.limits.lease)


def _is_stuck(feed: Feed) -> bool:
    """Whether the output of this process's run has waited too long for the store."""
    lease = feed.lease
    since = lease and lease.flushing_since
    if not (lease and since):
        return False
    return monotonic() - since > write_timeout(lease.size - feed.head.size)


def _found(result: Record | A2AError) -> Record:
    if isinstance(result, A2AError):
        raise result
    return result
