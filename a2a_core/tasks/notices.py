"""Telling the program's observer what happens."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..model import Status, TaskState
from ..model.events import Head
from ..stores.base import Write
from ..support.logs import log_failure
from ..support.threads import Batcher, Pool
from ..support.waiting import Waits

NoticeKind = Literal["state", "stream-opened", "stream-closed"]


@dataclass(frozen=True, slots=True)
class Notice:
    """What an observer is told."""

    kind: NoticeKind
    task_id: str
    state: TaskState
    skill: str
    principal: str | None


Observer = Callable[[Notice], object]


class Notices:
    """The observer is called with no lock held, so it may use the agent."""

    def __init__(self, observer: Observer | None, own_thread: bool) -> None:
        """It needs its `own_thread` where changes come from one that commits for everyone."""
        self._observer = observer
        self._own_thread = own_thread
        self._queue = Batcher(Pool("observer"), self._call, size=100)
        self._this_thread = threading.local()

    def tell(self, kind: NoticeKind, head: Head, *states: TaskState) -> None:
        """Pass on a notice for each state."""
        if not self._observer:
            return
        notices = [Notice(kind, head.id, state, head.skill, head.owner) for state in states]
        if self._own_thread:
            for notice in notices:
                self._queue.put(notice)
        else:
            self._call(notices)

    def tell_states(self, write: Write, head: Head) -> None:
        """Pass on each state that a committed write made its task enter."""
        states = [write.base.state]
        for event in write.events:
            if type(event) is Status and event.state is not states[-1]:
                states.append(event.state)
        entered = states[1:] if write.base.revision else states
        self.tell("state", head, *entered)

    async def drain(self, waits: Waits, timeout: float) -> None:
        """Wait until the observer has had every notice, unless it is the one who asks."""
        if not getattr(self._this_thread, "notices", None):
            await waits.until(self._queue.emptied, lambda: not self._queue.busy, timeout)

    def _call(self, notices: list[Notice]) -> None:
        assert self._observer
        if under_way := getattr(self._this_thread, "notices", None):
            under_way += notices  # the observer caused these itself, so they come after its others
            return
        self._this_thread.notices = notices
        try:
            for notice in notices:
                try:
                    self._observer(notice)
                except (Exception, SystemExit, asyncio.CancelledError) as error:
                    log_failure(error, "The observer failed on task %s", notice.task_id)
        finally:
            self._this_thread.notices = None
