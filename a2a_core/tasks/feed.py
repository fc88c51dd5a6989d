"""This process's view of a task: the committed log, its readers and its writer."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from ..errors import A2AError, not_found
from ..model import ACTIVE, SUBMITTED, Status, TaskState
from ..model.events import Event, Head, Record
from ..support.waiting import Signal, Waits

_EVENTS_PER_READ = 500


class Feed:
    """The committed log of a task that something in this process runs or follows."""

    __slots__ = ("__weakref__", "_trouble", "grew", "head", "log", "settled", "state", "stopped")

    def __init__(self, head: Head, trouble: Callable[[str], A2AError | None]) -> None:
        self.head = head
        self._trouble = trouble
        self.log: list[Event] = []
        self.state = SUBMITTED
        self.settled = 0  # the length of the log when the task last finished or asked for input
        self.grew = Signal()
        self.stopped = Signal()  # for those who need not wake at every chunk

    def extend(self, after: int, events: Sequence[Event]) -> None:
        """Add those of `events`, which follow number `after`, that are new. A gap is left to the next poll."""
        log = self.log
        if after <= len(log):
            for event in events[len(log) - after :]:
                log.append(event)
                if type(event) is Status:
                    self.state = event.state
                    if event.state not in ACTIVE:
                        self.settled = len(log)

    def trouble(self) -> A2AError | None:
        """Why no more events can be expected, if that is so."""
        return self._trouble(self.head.id)

    def notify(self) -> None:
        if self.grew:
            self.grew.notify()
        if self.stopped and (self.settled or self.trouble()):
            self.stopped.notify()

    def vanish(self) -> None:
        """The store has the task no more, so nothing will end it."""
        self._trouble = not_found
        self.notify()

    def record(self, length: int | None = None) -> Record:
        return Record(self.head, self.log[:length])

    async def outcome(self, waits: Waits, after: int, recheck: float | None) -> Record:
        """Wait until the task finishes or asks for input, later than event number `after`."""
        while self.settled <= after:
            if error := self.trouble():
                if self.settled > after:  # just now
                    break
                error.task_id = self.head.id
                raise error
            await waits.until(self.stopped, lambda: self.settled > after or self.trouble(), recheck)
        return self.record(self.settled)


class Cursor:
    """A stream's place in a feed. It queues nothing, so a slow reader holds up nobody."""

    __slots__ = (
        "__weakref__",
        "_closed",
        "done",
        "earliest_end",
        "feed",
        "last_states",
        "on_abandon",
        "opening",
        "position",
        "void",
    )
    feed: Feed
    position: int

    def __init__(self, last_states: frozenset[TaskState], closed: Callable[[Cursor], None]) -> None:
        self.last_states = last_states  # a status in one of these ends the stream
        self.opening: Record | None = None  # the snapshot to send first
        self.earliest_end = 0  # unless it comes before this number
        self.void: Container[int] = ()  # the numbers of events to leave out
        self.done = False
        self.on_abandon: Callable[[], object] | None = None
        self._closed = closed

    async def read(self, waits: Waits, timeout: float | None) -> list[Event]:
        """The next events, or none if the time runs out."""
        feed = self.feed
        await waits.until(feed.grew, lambda: len(feed.log) > self.position or feed.trouble(), timeout)
        events = feed.log[self.position : self.position + _EVENTS_PER_READ]
        if not events and (error := feed.trouble()):
            error.task_id = feed.head.id
            raise error
        for index, event in enumerate(events):
            if (
                type(event) is Status
                and event.state in self.last_states
                and self.position + index + 1 >= self.earliest_end
            ):
                del events[index + 1 :]
                self.done = True
                break
        self.position += len(events)
        return events

    def close(self) -> None:
        self._closed(self)


class Claim:
    """A run's right to write to its task. The runner overrides the three notices."""

    __slots__ = ("feed", "flush_queued", "output", "renewed", "run", "totals")
    feed: Feed

    def __init__(self) -> None:
        self.run = 0  # the fencing token, and the number of the event that `output` follows
        self.renewed = 0.0
        self.flush_queued = False
        self.output: list[Event] = []
        self.totals = [0]  # the task's size before `output`, and after each of its events

    def granted(self) -> None:
        """The task's start is committed: run."""

    def denied(self) -> None:
        """The task did not start."""

    def lost(self) -> None:
        """The task has ended or is another worker's: stop."""
