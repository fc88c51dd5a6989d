"""Tasks in a shared store that need attention: silent, long queued, or with a dead worker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from ..errors import A2AError, Unavailable
from ..model.events import Head
from ..model.limits import Limits
from ..stores.base import Store
from ..support.threads import Pool
from ..support.waiting import Waits
from ..tasks.edits import Edit
from ..tasks.notices import Notice, Notices, Observer
from ..tasks.repository import Repository, logged
from . import store_calls
from .committer import Batcher
from .shared_edits import crashes, has_lapsed
from .shared_journal import SharedJournal

if TYPE_CHECKING:
    from .restarts import Restarts


class SharedRepository(Repository):
    """It works in batches, so that its round trips do not grow with the number of tasks."""

    journal: SharedJournal
    restarts: Restarts | None = None
    _least_retention = store_calls.STORE_TIMEOUT  # other workers must see that a task has finished

    def __init__(
        self,
        store: Store,
        name: str,
        limits: Limits,
        clock: Callable[[], float],
        observer: Observer | None,
    ) -> None:
        super().__init__(SharedJournal(store, name, limits, clock), _QueuedNotices(observer))

    async def attend(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Expire, fail, queue or restart each task, or begin its grace period."""
        edits = self.journal.edits
        now = self.journal.clock()
        changes: list[tuple[Head, Edit]] = []
        to_go_on: list[Head] = []
        for head in heads:
            lease = self._own_lease(head)
            if head.ticket and head.ticket.due <= now < head.deadline:
                to_go_on.append(head)
            elif lease or not has_lapsed(head, now):
                changes.append((head, partial(edits.expire, lease)))
            elif not head.in_grace_period:
                changes.append((head, edits.begin_grace))
            elif not self._may_restart_somewhere(head, now):
                changes.append((head, edits.fail_abandoned))
            else:
                to_go_on.append(head)
        changed = await commit_all(self.journal, waits, changes)
        if self.go_on:
            await self.go_on(waits, to_go_on + [head for head in changed if head.ticket])

    def _may_restart_somewhere(self, head: Head, now: float) -> bool:
        if crashes(head) > self.journal.limits.restarts:
            return False
        if self.restarts and (skill := self.restarts.skill_of(head)):
            return skill.restartable
        # In a deploy, or a mixed fleet, another worker may have the skill.
        return head.restartable and now < head.lease_end + self.journal.limits.input_ttl


class _QueuedNotices(Notices):
    """The observer has a thread of its own, since changes come from one that commits for all."""

    def __init__(self, observer: Observer | None) -> None:
        super().__init__(observer)
        self._queue = Batcher(Pool("observer"), self._call, size=100)

    async def drain(self, waits: Waits) -> None:
        if not getattr(self._this_thread, "notices", None):  # the observer cannot wait for itself
            queue = self._queue
            await waits.until(queue.emptied, lambda: not queue.busy, store_calls.STORE_TIMEOUT)

    def _tell(self, notices: list[Notice]) -> None:
        for notice in notices:
            self._queue.put(notice)


async def commit_all(
    journal: SharedJournal, waits: Waits, changes: Sequence[tuple[Head, Edit]]
) -> list[Head]:
    """The heads after those changes that were not refused."""
    commits = []
    for head, edit in changes:
        with suppress(A2AError):
            commits.append((head, journal.submit(head, partial(logged, edit))))
    changed = []
    for head, commit in commits:
        try:
            await journal.wait(waits, commit, head.id)
        except Unavailable:
            raise
        except A2AError:
            continue  # the task is gone, damaged or another's, and the others still count
        changed.append(commit.result())
    return changed
