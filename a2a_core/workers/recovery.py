"""Tasks that need attention: silent for too long, long in their queue, or with a dead worker."""

from __future__ import annotations

import contextvars
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import inf

from ..errors import A2AError, Unavailable
from ..model import TERMINAL, Status
from ..model.events import Head, estimate_size
from ..model.limits import MIB
from ..model.snapshots import Record, without_restarted_output
from ..service.executor import Executor
from ..service.run import run_of_stored_turn
from ..skills.registry import Queue, Skill, SkillRegistry
from ..stores.base import HEAD_ONLY, Write
from ..support.logs import logger, printable
from ..support.waiting import ON_THREAD, Loop, Waits, complete
from ..tasks.edits import Edit
from ..tasks.journal import Journal
from ..tasks.leases import Lease, crashes, has_lapsed
from . import store_calls
from .queueing import Queueing

_BATCH = 500
_BATCH_BYTES = 16 * MIB


class Recovery:
    """It works in batches, so that its round trips do not grow with the number of tasks."""

    def __init__(
        self,
        journal: Journal,
        skills: SkillRegistry,
        executor: Executor,
        queueing: Queueing,
    ) -> None:
        self.restarts_from = inf  # the time from which this process is ready to run others' tasks
        self.host_is_starting = False  # what skills use may not be set up yet
        self.host_loop: Loop | None = None  # where a restarted async skill belongs
        self._journal = journal
        self._skills = skills
        self._executor = executor
        self._queueing = queueing
        self._unfit: dict[str, Skill] = {}  # by task, a skill that cannot take its arguments

    def sweep(self) -> None:
        """Attend to every task that is due, and delete those that are past their retention."""
        journal = self._journal
        store = journal.store
        journal.edits.clock_steps.look()  # or a step that is undone would never show
        running_here = [feed.head for feed in journal.feeds.all() if feed.lease]
        due = [head.id for head in running_here if self.is_due(head)]
        due = list(dict.fromkeys(due + journal.access.call(store.due, "expiry", journal.clock())))
        for task_id in self._unfit.copy().keys() - due:
            self._unfit.pop(task_id, None)
        for start in range(0, len(due), _BATCH):
            wanted = dict.fromkeys(due[start : start + _BATCH], HEAD_ONLY)
            found = journal.access.call(store.read, wanted).values()
            heads = [record.head for record in found if isinstance(record, Record)]
            complete(self.attend(ON_THREAD, heads))
        if store.retention is not None:
            # Other workers need time to see that a task has finished.
            kept = (
                max(store.retention, store_calls.STORE_TIMEOUT) if store.shared else store.retention
            )
            journal.access.call(store.purge, journal.clock() - kept)

    def is_due(self, head: Head) -> bool:
        """Whether `attend` may have something to do."""
        if head.state in TERMINAL:
            return False
        return (head.deadline if self._own_lease(head) else head.expiry) <= self._journal.clock()

    async def attend(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Expire, fail, queue or restart each task, or begin its grace period."""
        edits = self._journal.edits
        now = self._journal.clock()
        changes: list[tuple[Head, Edit]] = []
        to_queue: list[Head] = []
        to_run: list[Head] = []
        for head in heads:
            lease = self._own_lease(head)
            if head.ticket and head.ticket.due <= now < head.deadline:
                (to_queue if self._queue_of(head) else to_run).append(head)
            elif lease or not has_lapsed(head, now):
                changes.append((head, partial(edits.expire, lease)))
            elif not head.in_grace_period:
                changes.append((head, edits.begin_grace))
            elif not self._may_restart_somewhere(head, now):
                changes.append((head, edits.fail_abandoned))
            else:
                (to_queue if self._queue_of(head) else to_run).append(head)
        await self._commit_all(waits, changes)
        if self.host_is_starting:
            return
        for batch in _by_size(to_queue):
            await self._queue_again(waits, batch)
        if now >= self.restarts_from:
            to_run = [head for head in to_run if self._skill_of(head)]
            for batch in _by_size(self._executor.with_places(to_run)):
                await self._run_here(waits, batch)

    def _skill_of(self, head: Head) -> Skill | None:
        skill = self._skills.get(head.skill)
        return None if skill is self._unfit.get(head.id) else skill

    def _queue_of(self, head: Head) -> Queue | None:
        skill = self._skills.get(head.skill)
        return skill.queue if skill else None

    def _own_lease(self, head: Head) -> Lease | None:
        feed = self._journal.feeds.get(head.id)
        lease = feed.lease if feed else None
        return lease if lease and lease.id == head.lease_id else None

    def _may_restart_somewhere(self, head: Head, now: float) -> bool:
        if crashes(head) > self._journal.limits.restarts:
            return False
        if skill := self._skill_of(head):
            return skill.restartable
        # In a deploy, or a mixed fleet, another worker may have the skill.
        return head.restartable and now < head.lease_end + self._journal.limits.input_ttl

    async def _commit_all(self, waits: Waits, changes: Sequence[tuple[Head, Edit]]) -> list[Head]:
        """The heads after those changes that were not refused."""
        journal = self._journal
        commits = []
        for head, edit in changes:
            with suppress(A2AError):
                commits.append((head, journal.submit(head, partial(_logged, edit))))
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

    async def _queue_again(self, waits: Waits, heads: Sequence[Head]) -> None:
        await self._executor.prepare(waits, self._loop())
        edits = self._journal.edits
        changes: list[tuple[Head, Edit]] = [
            (head, partial(edits.hand_over_again, head.ticket)) for head in heads if head.ticket
        ]
        for record in await self._read(waits, [head for head in heads if not head.ticket]):
            changes.append((record.head, self._restart(record, None)))
        for head in await self._commit_all(waits, changes):
            if head.ticket and (queue := self._queue_of(head)):
                self._queueing.hand_over(head, queue, self._loop())

    async def _run_here(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Restart tasks, or claim those that were queued for a skill that has no queue any more."""
        await self._executor.prepare(waits, self._loop())
        journal = self._journal
        runs = []
        for record in await self._read(waits, heads):
            if skill := self._skills.get(record.head.skill):
                variables = contextvars.Context()  # not those of the request that noticed the death
                try:
                    runs.append((record, run_of_stored_turn(journal, record, skill, variables)))
                except Unavailable as error:
                    logger.warning("%s", printable(error.message))
                    self._unfit[record.head.id] = skill
        await self._executor.read_ahead(waits, [run for _, run in runs])

        commits = []
        try:
            for record, run in runs:
                edit: Edit = partial(journal.edits.claim, run.lease)
                if record.head.ticket is None:
                    edit = self._restart(record, run.lease)
                with suppress(A2AError):  # this worker is full or closing
                    self._executor.admit(run, self._loop())
                    commits.append((journal.submit(record.head, edit), run))
            for commit, _ in commits:
                if not await waits.done(commit, store_calls.STORE_TIMEOUT):
                    break
        finally:
            for commit, run in commits:  # those that another worker took first do not run
                self._executor.start_after(commit, run)

    async def _read(self, waits: Waits, heads: Sequence[Head]) -> list[Record]:
        if not heads:
            return []
        journal = self._journal
        found = await journal.access.read(waits, journal.store.read, {head.id: 0 for head in heads})
        return [record for record in found.values() if isinstance(record, Record)]

    def _restart(self, record: Record, lease: Lease | None) -> Edit:
        size = _size_at_restart(record)
        return partial(self._journal.edits.restart, lease, size, record.head.seq)

    def _loop(self) -> Loop | None:
        return self.host_loop if self.host_loop and self.host_loop.is_running() else None


def _logged(edit: Edit, base: Head) -> Write | None:
    write = edit(base)
    if write and write.head.state in TERMINAL and type(last := write.events[0]) is Status:
        logger.warning("Failing task %s: %s", base.id, last.text)
    return write


def _size_at_restart(record: Record) -> int:
    """The dead run's output is void, and does not count against `Limits.output`."""
    log = without_restarted_output([*record.log, Status(record.head.state, restarted=True)])
    return sum(map(estimate_size, log)) + sum(webhook.size for webhook in record.head.webhooks)


def _by_size(heads: Sequence[Head]) -> Iterator[list[Head]]:
    """Batches whose logs fit in memory together."""
    batch: list[Head] = []
    size = 0
    for head in heads:
        if batch and size + head.size > _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
        batch.append(head)
        size += head.size
    if batch:
        yield batch
