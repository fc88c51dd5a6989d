"""A caller's wait for a task: the one behind every send, which a protocol may also hold itself."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial
from math import inf
from time import monotonic

from ..errors import A2AError, Unavailable
from ..model import WAITING, Status
from ..model.caller import Caller
from ..model.snapshots import Record
from ..tasks.cursors import Cursor, Cursors
from ..tasks.repository import SETTLED
from .accepting import Accepted


class Watch:
    """One caller's wait for one task. `close` it when done.

    While a run bounds the wait, it costs nothing. A longer one counts towards `Limits.streams`.
    """

    __slots__ = (
        "_after",
        "_caller",
        "_cancels",
        "_cursors",
        "_feed",
        "_journal",
        "_place",
        "_seen",
    )

    def __init__(
        self, caller: Caller, accepted: Accepted, cursors: Cursors, cancel_on_leave: bool = False
    ) -> None:
        self._caller = caller
        self._journal = accepted.journal
        self._feed = accepted.feed
        self._after = self._seen = accepted.after
        self._cursors = cursors
        self._place: Cursor | None = None
        self._cancels = cancel_on_leave or self._feed.taskless  # nobody else could read its answer

    @property
    def taskless(self) -> bool:
        """Whether the skill has `task=False`, so that only `outcome` can give its answer."""
        return self._feed.taskless

    def record(self) -> Record:
        """The task as it is now. The caller has its id from here on, so leaving cancels no more."""
        self._cancels = self._feed.taskless
        return noted(self._caller, self._feed.record())

    async def outcome(self, timeout: float | None = None, or_signal: bool = False) -> Record | None:
        """The task once it has ended or asks a question, or None after `timeout` seconds.

        A further call waits for a further outcome. While the task waits for a signal, it is given
        as it is: with `or_signal`, or if no more streams may be open.
        """
        journal = self._journal
        feed = self._feed
        waits = self._caller.waits
        deadline = inf if timeout is None else monotonic() + timeout
        if waits.on_loop and timeout != 0:
            # A quick skill ends in this turn of the loop, and then the wait needs no timer.
            # And sends to an eager task would otherwise never let the loop turn.
            await asyncio.sleep(0)
        try:
            while feed.settled <= self._after:
                has_no_run = feed.is_parked or feed.state in WAITING
                if (or_signal and feed.is_parked) or (has_no_run and not self._take_place()):
                    if feed.settled <= self._after:
                        return self.record()
                elif monotonic() >= deadline and not journal.error(feed):
                    return None
                else:
                    until_parked = or_signal or not self._place
                    await journal.wait_for_outcome(waits, feed, self._after, deadline, until_parked)
        except A2AError:
            self._cancels = feed.taskless  # it is not the caller who leaves
            raise
        self._after = feed.settled
        self._cancels = False
        self._caller._when_replied(partial(journal.store.release, feed.head.id))
        return noted(self._caller, feed.record(self._after))

    async def notes(self, timeout: float) -> list[Status]:
        """The progress since the last call. It waits for any change, up to `timeout` seconds."""
        log = self._feed.log
        await self._caller.waits.until(self._feed.grew, self._has_news, timeout)
        events = log[self._seen :]
        self._seen += len(events)
        statuses = (event for event in events if type(event) is Status)
        return [status for status in statuses if status.message and status.message.is_progress]

    def close(self) -> None:
        """Stop waiting. With `cancel_on_leave`, that cancels a task which has had no outcome."""
        if self._place:
            self._place.close()
        if self._cancels:
            self._cancels = False
            abandon(Accepted(self._journal, self._feed, self._after))

    def _has_news(self) -> object:
        return len(self._feed.log) > self._seen or self._journal.error(self._feed)

    def _take_place(self) -> bool:
        with suppress(Unavailable):
            self._place = self._place or self._cursors.admit(self._caller.principal, SETTLED)
        return self._place is not None


def noted(caller: Caller, record: Record) -> Record:
    """`record`, after the caller's span has been told of it."""
    head = record.head
    if caller.span and record.taskless:
        caller.span._note_outcome(None, head.context_id)
    elif caller.span:
        caller.span._note_outcome(head.id, head.context_id, head.state)
    return record


def abandon(accepted: Accepted) -> None:
    """Cancel without waiting, for a caller who has left."""
    journal = accepted.journal
    with suppress(A2AError):  # it has finished meanwhile
        journal.submit(accepted.feed.head, journal.edits.cancel, persists=True)
