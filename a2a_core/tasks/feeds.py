"""This process's copies of the logs that it writes or follows. They hold only what is committed.

Theory of operation: every commit, and everything that a poll reads, goes to `Feeds.publish`. From
there three calls go up to those who hold a feed, each with no lock held: `Feed.advance` tells a run
that it has lost its lease, the signals wake the readers, and the listeners hear of the write.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

from ..errors import A2AError
from ..model import ACTIVE, SUBMITTED, WAITING, Status
from ..model.events import Event, Head
from ..model.limits import MIB
from ..model.snapshots import START, Recap, Record
from ..stores.base import Write
from ..support.logs import log_failure
from ..support.waiting import Signal
from .leases import Lease

# Long tasks that wait for an answer are kept for a while, so that a turn reads only what is new.
_KEPT_TASKS = 16
_KEPT_MIN_EVENTS = 40
_KEPT_MAX_BYTES = 4 * MIB


class Feed:
    """One task's head and log, and the signals that its readers wait on."""

    __slots__ = (
        "__weakref__",
        "_lock",
        "recap",
        "error",
        "grew",
        "head",
        "lease",
        "log",
        "settled",
        "state",
        "stopped",
        "taskless",
    )

    def __init__(self, head: Head, taskless: bool) -> None:
        self.taskless = taskless  # as for a `Record`
        self.head = head  # it may be ahead of the log for a moment
        self.log: list[Event] = []
        self.state = SUBMITTED  # at the end of the log
        self.settled = 0  # the length of the log when the task last finished or asked a question
        self.recap = START
        self.lease: Lease | None = None  # if the task runs in this process
        self.error: A2AError | None = None  # the task is gone or damaged, so nothing will end it
        self.grew = Signal()
        self.stopped = Signal()  # for those who need not wake at every chunk
        self._lock = threading.Lock()

    @property
    def is_parked(self) -> bool:
        """Whether the last that was heard of the task is that it waits for a signal."""
        last = self.log[-1]
        return type(last) is Status and last.is_waiting

    def record(self, length: int | None = None) -> Record:
        """The task after that many events, or all."""
        recap = self.recap
        log = self.log[:length]
        if recap.length > len(log):
            recap = START
        return Record(self.head, log, recap, self.taskless)

    def recap_at(self, length: int) -> Recap:
        """Fold the log up to the end of a turn, and keep the result for later snapshots."""
        recap = self.record(length).next_recap() if length else START
        self.recap = recap
        return recap

    def advance(self, head: Head, events: Sequence[Event]) -> bool:
        """Take a head, and the last events of its log unless they leave a gap. True if it grew."""
        lost = None
        with self._lock:
            log = self.log
            if head.seq > self.head.seq or not head.is_before(self.head):
                self.head = head
            new = head.seq - len(log)
            grows = 0 < new <= len(events)
            for event in events[-new:] if grows else ():
                log.append(event)
                if type(event) is Status:
                    self.state = event.state
                    if event.state not in ACTIVE:
                        self.settled = len(log)
            if self.lease and self.lease.id != self.head.lease_id:
                lost = self.lease
                self.lease = None
        if lost:
            lost.lose()
        return grows

    def hold(self, lease: Lease) -> bool:
        """Watch over `lease`: it is lost once the head does not name it. False if it is now."""
        with self._lock:
            if self.head.lease_id != lease.id:
                return False
            self.lease = lease
            return True

    def fail(self, error: A2AError) -> None:
        """End the task's run and its readers' waits."""
        with self._lock:
            self.error = error
            lease = self.lease
            self.lease = None
        if lease:
            lease.lose()
        self.wake_all()

    def wake_all(self) -> None:
        """Have every reader look again."""
        self.grew.notify()
        self.stopped.notify()


class Feeds:
    """The feeds by task. Each lives for as long as a run or a reader holds it."""

    def __init__(self, taskless: bool) -> None:
        self._taskless = taskless
        # Each is told of this process's writes, with the head that was kept. No lock is held.
        self.listeners: list[Callable[[Write, Head], None]] = []
        self._live: WeakValueDictionary[str, Feed] = WeakValueDictionary()
        self._kept: OrderedDict[str, Record] = OrderedDict()
        self._lock = threading.Lock()
        self.get = self._live.get

    def __len__(self) -> int:
        return len(self._live)

    def all(self) -> list[Feed]:
        """The live feeds."""
        return [feed for reference in self._live.valuerefs() if (feed := reference())]

    def new(self, head: Head) -> Feed:
        """The feed of a task that is about to be made."""
        feed = self._live[head.id] = Feed(head, self._taskless)
        return feed

    def known(self, task_id: str) -> Record | None:
        """As much of a task as this process has."""
        feed = self.get(task_id)
        return feed.record() if feed else self._kept.get(task_id)

    def forget(self, task_id: str, error: A2AError) -> None:
        """Drop all that this process has of a task. Its run stops, and its readers get `error`."""
        with self._lock:
            self._kept.pop(task_id, None)
            feed = self._live.pop(task_id, None)
        if feed:
            feed.fail(error)

    def open(self, record: Record) -> Feed:
        """The feed of a task, brought up to `record`, which has the whole log."""
        fresh = Feed(record.head, self._taskless)
        if (feed := self.get(record.head.id)) is None:
            fresh.recap = record.recap
            fresh.log = record.log[: record.recap.length]
            if record.recap.task:
                fresh.state = record.recap.task.state
                fresh.settled = record.recap.length
            fresh.advance(record.head, record.log)
            with self._lock:
                feed = self._live.setdefault(record.head.id, fresh)
        if feed is not fresh:
            self.publish(record.head, record.log)
        return feed

    def publish(
        self, head: Head, events: Sequence[Event], write: Write | None = None
    ) -> Feed | None:
        """Pass on what the store has committed: a `write` of this process, or what was read."""
        feed = self.get(head.id)
        has_grown = feed and feed.advance(head, events)
        if write and self.listeners:
            for listener in self.listeners:
                try:
                    listener(write, head)
                except Exception as error:
                    log_failure(error, "Could not act on a change to task %s", head.id)
        if feed and has_grown:
            if (feed.state in WAITING or head.wait) and len(feed.log) >= _KEPT_MIN_EVENTS:
                self._keep(feed)
            if feed.grew:
                feed.grew.notify()
            if feed.stopped and (feed.settled or head.wait or feed.is_parked):
                feed.stopped.notify()
        return feed

    def _keep(self, feed: Feed) -> None:
        with self._lock:
            self._kept.pop(feed.head.id, None)
            if feed.head.size <= _KEPT_MAX_BYTES:
                self._kept[feed.head.id] = feed.record()
            if len(self._kept) > _KEPT_TASKS:
                self._kept.popitem(last=False)
