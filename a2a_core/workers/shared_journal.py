"""The journal of a shared store: it commits in groups, polls, and renews its runs' leases."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from ..errors import A2AError, Unavailable
from ..model.events import Head, Turn, estimate_size
from ..model.limits import Limits
from ..model.snapshots import Record
from ..stores.base import Store
from ..support.waiting import Waits
from ..tasks.edits import Edit
from ..tasks.feeds import Feed
from ..tasks.journal import Journal, store_down
from ..tasks.leases import Lease
from . import store_calls
from .committer import Committer, undecided
from .shared_edits import SharedEdits, has_lapsed
from .store_calls import Mark, WatchedCalls, write_timeout

_POLL_INTERVAL = 0.05
_POLL_INTERVAL_PER_TASK = 25e-6  # so that thousands of idle streams do not keep the database busy
_LONG_GAP = 1  # between two polls: time enough for a failover, and for others to write after it


class SharedJournal(Journal):
    """No call to the store happens on a loop, and no caller waits on it for ever."""

    shared = True
    calls: WatchedCalls
    edits: SharedEdits
    _recheck = 1  # nothing signals that a store is silent
    _calls_class = WatchedCalls
    _edits_class = SharedEdits

    def __init__(self, store: Store, name: str, limits: Limits, clock: Callable[[], float]) -> None:
        super().__init__(store, name, limits, clock)
        self._committer = Committer(self.calls, self.feeds, limits)
        self._poller = self.threads.ticker("poll", _POLL_INTERVAL)
        self._polled_at = monotonic()
        self._renewer = self.threads.ticker("lease", limits.lease / 8)  # several in a grace period

    def start(self) -> None:
        super().start()
        self._committer.start()
        self._poller.add(self._poll_if_due)
        self._renewer.add(self._renew_leases)

    async def close(self, waits: Waits) -> None:
        await self._committer.close(waits, store_calls.STORE_TIMEOUT)
        self._poller.remove(self._poll_if_due)
        self._renewer.remove(self._renew_leases)
        await super().close(waits)

    # Writing

    async def commit(self, waits: Waits, base: Head, edit: Edit) -> Head:
        commit = self.submit(base, edit)
        await self.wait(waits, commit, base.id)
        return commit.result()

    def submit(self, base: Head, edit: Edit, persists: bool = False) -> Future[Head]:
        return self._committer.submit(base, edit, persists)

    async def wait(
        self, waits: Waits, commit: Future[Any], task_id: str, turn: Turn | None = None
    ) -> None:
        """An error from here means that the commit will never happen, unless it is `undecided`."""
        size = estimate_size(turn) if turn else 0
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
        """It does not wait. A run has one write under way, and the next takes what has gathered."""
        if feed.lease is lease and lease.flushing_since is None and lease.has_more_than(feed.head):
            lease.flushing_since = monotonic()
            commit = self.submit(feed.head, partial(self.edits.add_output, lease), persists=True)
            commit.add_done_callback(partial(self._flushed, feed, lease))

    def give_up(self, feed: Feed, lease: Lease, is_hand_over: bool) -> None:
        self.submit(feed.head, partial(self.edits.give_up, lease, is_hand_over), persists=True)

    def _flushed(self, feed: Feed, lease: Lease, commit: Future[Head]) -> None:
        lease.active_at = self.clock()
        lease.flushing_since = None
        if error := commit.exception():
            self._fail_run(feed, lease, error)
        elif feed.lease is lease:
            self.flush(feed, lease)
        else:
            feed.grew.notify()  # a queue's worker waits for this

    def _renew_leases(self) -> None:
        """On a thread of its own, so that no blocked loop or slow write costs a run its lease."""
        leases = {feed.head.id: lease.id for feed in self.feeds.all() if (lease := feed.lease)}
        if leases:
            with suppress(A2AError):
                self.calls.call(self.store.renew, leases, self.clock() + self.limits.lease)

    # Reading

    def follow(self, record: Record) -> Feed:
        return self.feeds.open(record)  # the poll brings what has come since the read

    async def confirm(self, waits: Waits, feed: Feed, lease: Lease, is_fresh: bool) -> bool:
        """The poll may be behind, as after a freeze. And a lapsed lease may be another's soon."""

        def holds() -> bool:
            return feed.lease is lease and not has_lapsed(feed.head, self.clock())

        return (is_fresh and holds()) or (await self._catch_up(waits, feed) and holds())

    async def _catch_up(self, waits: Waits, feed: Feed) -> bool:
        """Bring a feed up to date now, ahead of the poll. False means that the store is away."""
        mark = Mark.of(feed)
        try:
            news = await self.read(waits, feed.head.id, mark.length)
        except Unavailable:
            return False
        except A2AError as error:
            feed.fail(error)
        else:
            if mark.check(self.feeds, news):
                self.feeds.publish(news.head, news.log)
        return True

    def _goes_on(self, known: Record, news: Record) -> bool:
        return Mark.of(known).check(self.feeds, news)

    def _is_held_up(self, feed: Feed) -> bool:
        return self.calls.is_silent or _is_stuck(feed)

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

    def _refresh(self, feeds: Sequence[Feed], overlap: bool) -> None:
        """With `overlap`, each feed's last event is read again, to see that it still stands."""
        marks = {feed.head.id: Mark.of(feed) for feed in feeds}
        after = {task_id: mark.length - overlap for task_id, mark in marks.items()}
        news = self.calls.call(self.store.read, after, True)
        for feed in feeds:
            found = news.get(feed.head.id)
            if isinstance(found, A2AError):
                feed.fail(found)
            elif found and marks[feed.head.id].check(self.feeds, found):
                self.feeds.publish(found.head, found.log)


def _is_stuck(feed: Feed) -> bool:
    """Whether the output of this process's run has waited too long for the store."""
    lease = feed.lease
    since = lease and lease.flushing_since
    if not (lease and since):
        return False
    return monotonic() - since > write_timeout(lease.size - feed.head.size)
