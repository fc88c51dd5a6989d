"""A stream is a cursor on a feed. It queues nothing, so a slow reader holds up nobody."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container
from weakref import WeakSet

from ..errors import Unavailable
from ..model import TERMINAL, Message, Status, Task, TaskState
from ..model.events import Event, Turn
from ..model.limits import reserve
from ..model.requests import as_message
from ..model.snapshots import Record
from ..model.values import copied
from ..support.jsontext import clone
from ..support.waiting import Waits
from .feeds import Feed
from .journal import Journal
from .notices import Notices

_EVENTS_PER_READ = 500


class Cursor:
    """A stream's place in a feed. `Cursors.admit` makes one, and `open` puts it on a feed."""

    __slots__ = (
        "__weakref__",
        "_cursors",
        "_journal",
        "_last_states",
        "done",
        "earliest_end",
        "feed",
        "on_abandon",
        "opening",
        "owner",
        "position",
        "void",
    )
    _journal: Journal
    feed: Feed
    position: int  # how many events it has passed

    def __init__(
        self, cursors: Cursors, owner: str | None, last_states: frozenset[TaskState]
    ) -> None:
        self.owner = owner
        self._cursors = cursors
        self._last_states = last_states  # a status in one of these ends the stream
        self.earliest_end = 0  # unless it comes before the event with this number
        self.opening: Record | None = None  # the snapshot to send first
        self.void: Container[int] = ()  # the numbers of events to leave out
        self.done = False
        self.on_abandon: Callable[[], object] | None = None  # for a reader who leaves early

    def open(self, journal: Journal, feed: Feed, position: int, snapshot: bool = True) -> None:
        """Begin after event number `position`, with a snapshot of the task up to there or not."""
        self._journal = journal
        self.feed = feed
        self.position = position
        if snapshot:
            self.opening = feed.record(position)
            last = self.opening.log[-1]
            self.done = type(last) is Status and last.state in TERMINAL
        self._cursors.notices.tell_stream("stream-opened", feed.head, feed.state)

    async def read(self, waits: Waits, timeout: float | None) -> list[Event]:
        """The next events, or none if the time runs out."""
        feed = self.feed
        await waits.until(feed.grew, self._has_news, timeout)
        events = feed.log[self.position : self.position + _EVENTS_PER_READ]
        if not events and (error := self._journal.error(feed)):
            raise error
        for count, event in enumerate(events, 1):
            is_last = type(event) is Status and event.state in self._last_states
            if is_last and self.position + count >= self.earliest_end:
                del events[count:]
                self.done = True
                break
        self.position += len(events)
        return events

    def visible(self, events: list[Event]) -> list[Task | Message | Event]:
        """A reader's own copies of the snapshot if it is still due, and then `events`.

        Of a skill that makes no task that is only its message, at the end. Its failure raises.
        """
        opening = self.opening
        self.opening = None
        if self.feed.taskless:
            return [as_message(self.feed.record().task())] if self.done else []
        copies = [clone(event) if type(event) is Turn else copied(event) for event in events]
        return [opening.task(), *copies] if opening else [*copies]

    def close(self) -> None:
        """Give up the stream's place. It may be called more than once."""
        if not (self._cursors.remove(self) and hasattr(self, "feed")):
            return
        if self.done:
            self._journal.store.release(self.feed.head.id)
        elif self.on_abandon:
            self.on_abandon()
        self._cursors.notices.tell_stream("stream-closed", self.feed.head, self.feed.state)

    def _has_news(self) -> object:
        return len(self.feed.log) > self.position or self._journal.error(self.feed)


class Cursors:
    """The open streams of a process, up to a limit."""

    def __init__(self, limit: int, notices: Notices) -> None:
        self.notices = notices
        self._limit = limit
        self._lock = threading.Lock()
        self._open: WeakSet[Cursor] = WeakSet()

    def admit(self, owner: str | None, last_states: frozenset[TaskState]) -> Cursor:
        """A new cursor, which ends at a status in `last_states`. Open it, or close it."""
        cursor = Cursor(self, owner, last_states)
        with self._lock:
            total = len(self._open) + 1
            held = total  # at most, and to count them is needed only near the limit
            if total + reserve(owner, held) > self._limit:
                held = 1 + sum(other.owner == owner for other in self._open)
            if total + reserve(owner, held) > self._limit:
                raise Unavailable(
                    f"As many streams are open as the agent allows you "
                    f"(Limits.streams is {self._limit})"
                )
            self._open.add(cursor)
        return cursor

    def remove(self, cursor: Cursor) -> bool:
        """False if it was removed already."""
        with self._lock:
            was_open = cursor in self._open
            self._open.discard(cursor)
        return was_open

    def owners(self) -> list[str | None]:
        """The owner of the task of each open stream."""
        with self._lock:
            return [cursor.owner for cursor in self._open]
