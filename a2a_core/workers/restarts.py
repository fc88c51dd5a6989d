"""Going on with tasks in a shared store: through their queue, or after their worker has died."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import inf

from ..model.events import Head
from ..model.snapshots import Record
from ..replay.resuming import Resumer, by_size
from ..service.executor import Executor
from ..service.run import Run
from ..skills.registry import Queue, SkillRegistry
from ..support.waiting import Waits
from ..tasks.edits import Edit
from .queueing import Queueing
from .recovery import commit_all
from .shared_journal import SharedJournal


class Restarts(Resumer):
    """What this worker does for the tasks that have no run and should go on."""

    _journal: SharedJournal

    def __init__(
        self, journal: SharedJournal, skills: SkillRegistry, executor: Executor, queueing: Queueing
    ) -> None:
        super().__init__(journal, skills, executor)
        self.ready_from = inf  # the time from which this process runs others' tasks
        self.host_is_starting = False  # what skills use may not be set up yet
        self.runs_skills = False  # it has been sent a message, and has run that itself
        self._queueing = queueing

    async def go_on(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Queue each task again, or run it here if its skill has no queue."""
        if self.host_is_starting:
            return
        for batch in by_size([head for head in heads if self._queue_of(head)]):
            await self._queue_again(waits, batch)
        to_run = [head for head in heads if not self._queue_of(head)]
        if self._journal.clock() < self.ready_from:
            # A script that only sends a signal would exit in the middle of the run.
            to_run = [head for head in to_run if head.ticket and self.runs_skills]
        await super().go_on(waits, to_run)

    def _beginning(self, record: Record, run: Run) -> Edit:
        if record.head.ticket:
            return super()._beginning(record, run)
        return partial(self._journal.edits.restart, run.lease, record.head.seq)

    def _queue_of(self, head: Head) -> Queue | None:
        skill = self._skills.get(head.skill)
        return skill.queue if skill else None

    async def _queue_again(self, waits: Waits, heads: Sequence[Head]) -> None:
        await self._executor.prepare(waits, self._loop())
        edits = self._journal.edits
        changes: list[tuple[Head, Edit]] = [
            (head, partial(edits.hand_over_again, head.ticket)) for head in heads if head.ticket
        ]
        for record in await self._read(waits, [head for head in heads if not head.ticket]):
            changes.append((record.head, partial(edits.restart, None, record.head.seq)))
        for head in await commit_all(self._journal, waits, changes):
            if head.ticket and (queue := self._queue_of(head)):
                self._queueing.hand_over(head, queue, self._loop())
