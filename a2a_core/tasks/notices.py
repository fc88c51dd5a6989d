"""Telling the program's observer what happens."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from logging import DEBUG
from typing import Literal

from ..model import Status, TaskState
from ..model.events import Head
from ..stores.base import Write
from ..support.logs import log_failure, logger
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

    def tell(self, kind: NoticeKind, head: Head, state: TaskState) -> None:
        """Pass one notice on."""
        if self._observer:
            notice = Notice(kind, head.id, state, head.skill, head.owner)
            if self._own_thread:
                self._queue.put(notice)
            else:
                self._call([notice])

    def tell_states(self, write: Write, head: Head) -> None:
        """Pass on each state that a committed write made its task enter."""
        if not (self._observer or logger.isEnabledFor(DEBUG)):
            return
        states = [write.base.state]
        for event in write.events:
            if type(event) is Status and event.state is not states[-1]:
                states.append(event.state)
        for state in states[1:] if write.base.revision else states:
            logger.debug("Task %s is %s", head.id, state)
            self.tell("state", head, state)

    async def drain(self, waits: Waits, timeout: float) -> None:
        """Wait until the observer has had every notice."""
        await waits.until(self._queue.emptied, lambda: not self._queue.busy, timeout)

    def _call(self, notices: list[Notice]) -> None:
        assert self._observer
        for notice in notices:
            try:
                self._observer(notice)
            except Exception as error:
                log_failure(error, "The observer failed on task %s", notice.task_id)
