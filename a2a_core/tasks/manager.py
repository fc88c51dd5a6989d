"""Tasks over time: who runs them, who follows them, and when they expire."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from logging import DEBUG
from typing import Any, Literal
from weakref import WeakSet

from ..errors import A2AError, TaskNotFound, Unavailable, not_found
from ..model import SUBMITTED, TERMINAL, Artifact, Message, Status, Task, TaskState, new_id, new_ids, principal_name
from ..model.events import Event, Head, Record, Turn
from ..model.limits import Limits
from ..skills.outputs import as_part, checked_artifact, checked_message
from ..stores.base import Query, Store
from ..stores.memory import MemoryStore
from ..support.logs import log_failure, logger
from ..support.threads import Pool, Ticker
from ..support.waiting import ON_THREAD, Waits, complete
from .feed import Claim, Cursor, Feed
from .journal import PATIENCE, Journal
from .rules import ANYONE, Change, Rules, status

HEAD_ONLY = 2**62  # as `after`: past the end of any log
_POLL_INTERVAL = 0.05
NoticeKind = Literal["state", "stream-opened", "stream-closed"]


@dataclass(frozen=True, slots=True)
class Notice:
    """What an observer is told."""

    kind: NoticeKind
    task_id: str
    state: TaskState
    skill: str
    principal: str | None


class TaskManager:
    """Thread-safe. The first group of methods is for programs, the second for the layers above."""

    def __init__(
        self,
        store: Store | None = None,
        *,
        name: str = "tasks",
        limits: Limits | None = None,
        clock: Callable[[], float] = time.time,
        observer: Callable[[Notice], object] | None = None,
    ) -> None:
        if not isinstance(store, Store | None) or not isinstance(limits, Limits | None):
            raise TypeError("store must be a store such as SQLiteStore(path), and limits a Limits(...)")
        self.limits = limits or Limits()
        self.clock = clock
        self.store = (MemoryStore() if store is None else store).open(name, self.limits)
        self.journal = Journal(self.store, self._committed)
        self.adopt: Callable[[Head], bool] = lambda head: False  # may run a dead worker's task again
        self.deliver: Callable[[Head], None] = lambda head: None  # sends the notifications that are due
        self._rules = Rules(self.limits, clock, self.store.shared, self._lapsed)
        self._observer = observer
        self._notices = Pool("observer", limit=1)
        self._claims: dict[str, Claim] = {}
        self._lock = threading.Lock()
        self._cursors: WeakSet[Cursor] = WeakSet()
        self._tickers = [Ticker("sweep", self._sweep_in_background, min(1, self.limits.lease / 4))]
        if self.store.shared:
            self._tickers.append(Ticker("poll", self._poll, _POLL_INTERVAL))
            self._tickers.append(Ticker("lease", self._renew_leases, self.limits.lease / 10))
        self._spare_ids: tuple[object, Iterator[str]] = None, iter(())
        self.started = False

    def create(
        self, message: Message | str, *, skill: str = "", owner: str | None = None, ttl: float | None = None
    ) -> Task:
        """Make a task in the state `submitted`."""
        message = Message([as_part(message)]) if isinstance(message, str) else checked_message(message)
        if not isinstance(skill, str) or not (ttl is None or 0 < ttl < 1e10):
            raise ValueError("skill must be a str, and ttl a positive, finite number of seconds")
        head = self.new_head(message.context_id, principal_name(owner), skill, ttl)
        complete(self.begin(ON_THREAD, head, Turn([message]), None))
        return self.get(head.id)

    def transition(self, task_id: str, state: TaskState | str, text: str | None = None) -> Task:
        """Move a task to `state`, or raise `InvalidTransition`."""
        self._amend(task_id, status(TaskState(state), text and str(text)))
        return self.get(task_id)

    def add_artifact(self, task_id: str, artifact: Artifact | str) -> None:
        artifact = Artifact([as_part(artifact)]) if isinstance(artifact, str) else checked_artifact(artifact)
        artifact.artifact_id = artifact.artifact_id or new_id()
        self._amend(task_id, artifact)

    def get(self, task_id: str, *, owner: str | None = ANYONE) -> Task:
        return deepcopy(complete(self.load(ON_THREAD, task_id, _named(owner))).task())

    def events(self, task_id: str, after: int = 0) -> list[Event]:
        """The task's log, from number `after` + 1 on."""
        return deepcopy(complete(self.load(ON_THREAD, task_id, after=after)).log)

    def cancel(self, task_id: str, *, owner: str | None = ANYONE) -> Task:
        return deepcopy(complete(self.stop(ON_THREAD, task_id, _named(owner))).task())

    def sweep(self) -> None:
        """Expire, recover and delete what is due. A background thread does this every second."""
        if not self.started:
            self.start()
        for task_id in self.store.due(self.clock()):
            self._attend(task_id)
        if self.store.retention is not None:
            # Other workers need time to see that a task finished.
            self.store.purge(self.clock() - max(self.store.retention, PATIENCE if self.store.shared else 0))

    def stats(self, *, owner: str | None = ANYONE) -> dict[str, Any]:
        owner = _named(owner)
        census = self.store.census(None if owner is ANYONE else Query(owner))
        with self._lock:
            feeds = [cursor.feed for cursor in self._cursors if hasattr(cursor, "feed")]
        return {
            "counts": {state.value: census.counts.get(state, 0) for state in TaskState},
            "total": census.total,
            "active_streams": sum(owner in (ANYONE, feed.head.owner) for feed in feeds),
            "last_task_at": census.last_update,
        }

    def start(self) -> None:
        """Start the background work now, not on first use."""
        self.journal.closed = False
        self.started = True
        for ticker in self._tickers:
            ticker.start()

    def close(self) -> None:
        complete(self.shut_down(ON_THREAD))

    # For the layers above

    def new_head(self, context_id: str | None, owner: str | None, skill: str, ttl: float | None) -> Head:
        now = self.clock()
        return Head(
            self._new_id(), context_id or self._new_id(), owner, skill, now, ttl or self.limits.ttl, SUBMITTED, now
        )

    def begin(self, waits: Waits, head: Head, turn: Turn, claim: Claim | None) -> Coroutine[Any, Any, Change]:
        """Make a task, and run it if there is a claim. A repeated `once_key` gives the first task instead."""
        if not self.started:
            self.start()
        if claim:
            claim.feed = self.journal.new_feed(head)
        edit = partial(self._rules.begin, head, turn, claim)
        return self.journal.write(waits, head.id, edit, partial(self._grant, claim) if claim else None)

    async def resume(self, waits: Waits, feed: Feed, known: int, turn: Turn | None, claim: Claim) -> None:
        """Run a task again: for the caller's next `turn`, or without one in place of a dead worker."""
        claim.feed = feed
        rule = partial(self._rules.resume, turn) if turn else self._rules.restart
        await self.journal.write(waits, feed.head.id, partial(rule, claim, known), partial(self._grant, claim))

    def emit(self, claim: Claim) -> None:
        """Commit a run's new output, without waiting. If it has none, this only renews its lease."""
        if not claim.flush_queued:
            claim.flush_queued = True
            self.journal.post(claim.feed.head.id, partial(self._rules.flush, claim), partial(self._flushed, claim))

    def surrender(self, claim: Claim) -> None:
        """End a run's lease now, so that another worker need not wait for it."""
        self._claims.pop(claim.feed.head.id, None)
        self.journal.post(claim.feed.head.id, partial(self._rules.surrender, claim))

    async def stop(self, waits: Waits, task_id: str, owner: str | None) -> Record:
        await self.load(waits, task_id, owner, HEAD_ONLY)
        await self.journal.write(waits, task_id, partial(self._rules.cancel, task_id))
        return await self.load(waits, task_id)

    def abandon(self, task_id: str) -> None:
        """Cancel without waiting, for a caller who has left."""
        self.journal.post(task_id, partial(self._rules.cancel, task_id))

    def load(
        self, waits: Waits, task_id: str, owner: str | None = ANYONE, after: int = 0
    ) -> Coroutine[Any, Any, Record]:
        return self.journal.read(waits, self._load, task_id, owner, after)

    async def watch(self, waits: Waits, task_id: str, owner: str | None = ANYONE) -> Feed:
        return await self.journal.read(waits, lambda: self.journal.watch(self._load(task_id, owner, HEAD_ONLY).head))

    def new_cursor(self, last_states: frozenset[TaskState]) -> Cursor:
        """Admit a stream. `place` must follow, or `Cursor.close`."""
        with self._lock:
            if len(self._cursors) >= self.limits.streams:
                raise Unavailable(f"{self.limits.streams} streams are open (Limits.streams)")
            cursor = Cursor(last_states, self._cursor_closed)
            self._cursors.add(cursor)
        return cursor

    def place(self, cursor: Cursor, feed: Feed, position: int, snapshot: bool = True) -> None:
        cursor.feed, cursor.position = feed, position
        if snapshot:
            cursor.opening = feed.record(position)
            last = cursor.opening.log[-1]
            cursor.done = type(last) is Status and last.state in TERMINAL
        self._tell("stream-opened", feed.head, feed.state)

    async def shut_down(self, waits: Waits) -> None:
        journal = self.journal
        self.started = True  # so that a late read does not start the threads again
        for ticker in self._tickers:
            ticker.stop()
        await waits.until(journal.drained, lambda: not journal.writing, PATIENCE)
        journal.close()
        await journal.read(waits, self.store.close)

    def _new_id(self) -> str:
        """From a stock, since each call for random bytes hands the GIL to another thread."""
        here_and_now = os.getpid(), time.time() // 1  # neither a fork nor a restored snapshot may share the stock
        made, ids = self._spare_ids
        if made == here_and_now and (spare := next(ids, None)):
            return spare
        first, *others = new_ids(128)
        self._spare_ids = here_and_now, iter(others)
        return first

    def _amend(self, task_id: str, event: Event) -> None:
        complete(self.load(ON_THREAD, task_id, after=HEAD_ONLY))
        complete(self.journal.write(ON_THREAD, task_id, partial(self._rules.amend, task_id, event)))

    def _grant(self, claim: Claim, outcome: Change | A2AError) -> None:
        if isinstance(outcome, A2AError) or not outcome.events:
            claim.denied()
            return
        if stale := self._claims.get(outcome.head.id):
            stale.lost()
        self._claims[outcome.head.id] = claim
        self._check_claim(claim.feed.head)  # a cancel may have come before the claim was on the list
        claim.granted()

    def _flushed(self, claim: Claim, outcome: Change | A2AError) -> None:
        claim.flush_queued = False
        if isinstance(outcome, A2AError):
            self._revoke(claim)
            if isinstance(outcome, TaskNotFound):
                claim.feed.vanish()
        elif outcome.head.run == claim.run and len(claim.output) > outcome.head.seq - claim.run:
            self.emit(claim)

    def _committed(self, change: Change) -> None:
        head = change.head
        self._check_claim(head)
        if head.webhooks:
            self.deliver(head)
        if change.entered and (self._observer or logger.isEnabledFor(DEBUG)):
            for state in change.entered:
                logger.debug("Task %s is %s", head.id, state)
                self._tell("state", head, state)

    def _check_claim(self, head: Head) -> None:
        claim = self._claims.get(head.id)
        # A head from before the run began proves nothing.
        if claim and head.run != claim.run and head.seq > claim.run:
            self._revoke(claim)

    def _revoke(self, claim: Claim) -> None:
        with self._lock:
            if self._claims.get(claim.feed.head.id) is claim:
                del self._claims[claim.feed.head.id]
        claim.lost()

    def _cursor_closed(self, cursor: Cursor) -> None:
        with self._lock:
            was_open = cursor in self._cursors
            self._cursors.discard(cursor)
        if was_open and (feed := getattr(cursor, "feed", None)):
            if cursor.done:
                self.store.release(feed.head.id)
            elif cursor.on_abandon:
                cursor.on_abandon()
            self._tell("stream-closed", feed.head, feed.state)

    def _tell(self, kind: NoticeKind, head: Head, state: TaskState) -> None:
        if self._observer:
            notice = Notice(kind, head.id, state, head.skill, head.owner)
            if self.store.shared:
                self._notices.submit(partial(self._observer, notice))  # never on the writer's thread
                return
            try:
                self._observer(notice)
            except Exception as error:
                log_failure(error, "The observer failed on task %s", head.id)

    def _load(self, task_id: str, owner: str | None, after: int) -> Record:
        if not self.started:
            self.start()
        record = self.store.read(task_id, after) if isinstance(task_id, str) else None
        if record and record.head.state not in TERMINAL and record.head.expiry <= self.clock():
            self._attend(task_id)
            record = self.store.read(task_id, after)
        # To anyone but its owner, a task does not exist.
        if record is None or (owner is not ANYONE and record.head.owner != owner):
            raise not_found(task_id)
        return record

    def _attend(self, task_id: str) -> None:
        """Deal with a task that is due."""
        record = self.store.read(task_id, HEAD_ONLY)
        if record is None:
            return
        head = record.head
        self.deliver(head)
        lapsed = self._lapsed(head)
        if head.state in TERMINAL or (head.doubted and self.adopt(head) if lapsed else head.deadline > self.clock()):
            return
        change = complete(self.journal.write(ON_THREAD, task_id, partial(self._rules.expire, task_id)))
        if change.events:
            logger.warning("Task %s failed: %s", task_id, "its worker stopped" if lapsed else "it expired")

    def _lapsed(self, head: Head) -> bool:
        return 0 < head.lease <= self.clock() and getattr(self._claims.get(head.id), "run", 0) != head.run

    def _renew_leases(self) -> None:
        stale = self.clock() - self.limits.lease / 5
        for claim in list(self._claims.values()):
            if claim.renewed < stale:
                self.emit(claim)

    def _sweep_in_background(self) -> None:
        try:
            self.sweep()
        except A2AError:
            pass  # the journal has logged it, and the next sweep tries again
        except Exception as error:
            self.journal.failed(error)

    def _poll(self) -> None:
        try:
            self.journal.poll()
        except Exception as error:
            self.journal.failed(error)


def _named(owner: str | None) -> str | None:
    return owner if owner is ANYONE else principal_name(owner)
