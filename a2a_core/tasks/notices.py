"""Telling the program's observer what happens."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ..errors import A2AError
from ..model import TERMINAL, Status, TaskState
from ..model.events import Head
from ..stores.base import Write
from ..support.logs import log_failure
from ..support.waiting import Waits

NoticeKind = Literal["state", "message", "refused", "stream-opened", "stream-closed"]


@dataclass(frozen=True, slots=True)
class Notice:
    """What an observer is told.

    Attributes:
        kind: "state" for a task that has entered one, "message" for a finished run of a skill that
            makes no task, "refused" for a call that got an error, or "stream-opened" and
            "stream-closed".
        task_id: None for "message" and "refused".
        state: The task's, or how the run ended. None for "refused".
        skill: Its id, or "" if none was chosen.
        principal: The caller's name, if they have one.
        previous: For "state", the state before. None for a new task.
        duration: The seconds in that state, or for "message" those of the run. After "submitted"
            that is how long the task waited to start, as in a queue.
        error: The kind of failure or refusal. There are few kinds, so it suits a metric's label.
            For a refusal it is the reason in the reply, such as "UNAVAILABLE". For a skill's
            exception it is the name of its class. Otherwise it is one of these:

            - "ttl", "input-ttl", "queue-ttl": The task waited too long for output, for the
              caller's answer, or in its queue.
            - "output": Its output passed `Limits.output`.
            - "store": Its output could not be saved.
            - "crash", "shutdown": Its worker died, or the agent closed, before it finished.
            - "interrupted": The skill raised `CancelledError`, though nobody canceled its task.
    """

    kind: NoticeKind
    task_id: str | None
    state: TaskState | None
    skill: str
    principal: str | None
    previous: TaskState | None = None
    duration: float | None = None
    error: str | None = None


Observer = Callable[[Notice], object]


class Notices:
    """The observer is called with no lock held, so it may use the agent."""

    def __init__(self, observer: Observer | None) -> None:
        self._observer = observer
        self._this_thread = threading.local()

    def tell_stream(self, kind: NoticeKind, head: Head, state: TaskState) -> None:
        """Pass on that a stream has opened or closed."""
        if self._observer:
            self._tell([Notice(kind, head.id, state, head.skill, head.owner)])

    def tell_states(self, write: Write, head: Head) -> None:
        """Pass on each state that a committed write made its task enter."""
        base = write.base
        notice = partial(Notice, "state", head.id, skill=head.skill, principal=head.owner)
        notices = [] if base.revision else [notice(base.state)]
        state = base.state
        entered = base.entered or base.updated  # release 0.1 did not keep the first
        for event in write.events:
            if type(event) is Status and event.state is not state:
                now = event.timestamp or entered
                details: Any = {"previous": state, "duration": now - entered, "error": event.cause}
                notices.append(notice(event.state, **details))
                state = event.state
                entered = now
        self._tell(notices)

    def tell_message(self, write: Write, head: Head) -> None:
        """Pass on the end of a task that only stands in for a message."""
        if head.state in TERMINAL and type(last := write.events[-1]) is Status:
            details: Any = {"duration": head.updated - head.created, "error": last.cause}
            self._tell([Notice("message", None, head.state, head.skill, head.owner, **details)])

    def tell_refusal(self, principal: str | None, error: A2AError) -> None:
        """Pass on an error that a caller gets, unless it is only a run's outcome."""
        if self._observer and not error.is_outcome:
            skill = error.skill or ""
            self._tell([Notice("refused", None, None, skill, principal, error=error.reason)])

    async def drain(self, waits: Waits) -> None:
        """Wait until the observer has had every notice. Here it gets each at once."""

    def _tell(self, notices: list[Notice]) -> None:
        self._call(notices)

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
