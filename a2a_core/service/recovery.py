"""Tasks that need attention: those that are silent for too long, and those whose worker died."""

from __future__ import annotations

import contextvars
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import inf

from ..errors import A2AError, Unavailable
from ..model import TERMINAL, Status
from ..model.events import Head, Turn
from ..model.limits import MIB
from ..model.sizes import estimate_size
from ..model.snapshots import Record, last_turn, without_restarted_output
from ..skills.context import Caller, Context
from ..skills.registry import Skill, SkillRegistry
from ..stores.base import HEAD_ONLY, Write
from ..support.logs import logger
from ..support.waiting import ON_THREAD, Waits, complete
from ..tasks import access
from ..tasks.edits import Edit
from ..tasks.journal import Journal
from ..tasks.leases import Lease, has_lapsed
from .conversation import Conversations
from .executor import Executor, Loop
from .run import Run

_BATCH = 500
_BATCH_BYTES = 16 * MIB


class Recovery:
    """It works in batches, so that its round trips do not grow with the number of tasks."""

    def __init__(
        self,
        journal: Journal,
        skills: SkillRegistry,
        executor: Executor,
        conversations: Conversations,
    ) -> None:
        self.restarts_from = inf  # the time from which this process is ready to run others' tasks
        self.host_is_starting = False  # what skills use may not be set up yet
        self.host_loop: Loop | None = None  # where a restarted async skill belongs
        self._journal = journal
        self._skills = skills
        self._executor = executor
        self._conversations = conversations

    def sweep(self) -> None:
        """Attend to every task that is due, and delete those that are past their retention."""
        journal = self._journal
        store = journal.store
        running_here = [feed.head for feed in journal.feeds.all() if feed.lease]
        due = [head.id for head in running_here if self.is_due(head)]
        due = list(dict.fromkeys(due + journal.access.call(store.due, "expiry", journal.clock())))
        for start in range(0, len(due), _BATCH):
            wanted = dict.fromkeys(due[start : start + _BATCH], HEAD_ONLY)
            found = journal.access.call(store.read, wanted).values()
            heads = [record.head for record in found if isinstance(record, Record)]
            complete(self.attend(ON_THREAD, heads))
        if store.retention is not None:
            # Other workers need time to see that a task has finished.
            kept = max(store.retention, access.STORE_TIMEOUT) if store.shared else store.retention
            journal.access.call(store.purge, journal.clock() - kept)

    def is_due(self, head: Head) -> bool:
        """Whether `attend` may have something to do."""
        if head.state in TERMINAL:
            return False
        return (head.deadline if self._own_lease(head) else head.expiry) <= self._journal.clock()

    async def attend(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Expire, fail or restart each task, or begin its grace period."""
        edits = self._journal.edits
        now = self._journal.clock()
        is_ready = now >= self.restarts_from and not self.host_is_starting
        changes: list[tuple[Head, Edit]] = []
        restartable: list[Head] = []
        for head in heads:
            lease = self._own_lease(head)
            if lease or not has_lapsed(head, now):
                changes.append((head, partial(edits.expire, lease)))
            elif not head.in_grace_period:
                changes.append((head, edits.begin_grace))
            elif not self._may_restart_somewhere(head, now):
                changes.append((head, edits.fail_abandoned))
            elif self._skills.get(head.skill) and is_ready:
                restartable.append(head)
        await self._commit_all(waits, changes)
        for batch in _by_size(self._executor.with_places(restartable)):
            await self._restart(waits, batch)

    def _own_lease(self, head: Head) -> Lease | None:
        feed = self._journal.feeds.get(head.id)
        lease = feed.lease if feed else None
        return lease if lease and lease.id == head.lease_id else None

    def _may_restart_somewhere(self, head: Head, now: float) -> bool:
        if skill := self._skills.get(head.skill):
            return skill.restartable
        # In a deploy, or a mixed fleet, another worker may have the skill.
        return head.restartable and now < head.lease_end + self._journal.limits.input_ttl

    async def _commit_all(self, waits: Waits, changes: Sequence[tuple[Head, Edit]]) -> None:
        journal = self._journal
        commits = []
        for head, edit in changes:
            with suppress(A2AError):
                commits.append((head, journal.submit(head, partial(_logged, edit))))
        for head, commit in commits:
            try:
                await journal.wait(waits, commit, head.id)
            except Unavailable:
                raise
            except A2AError:
                continue  # the task is gone or damaged, and the others still count

    async def _restart(self, waits: Waits, heads: Sequence[Head]) -> None:
        journal = self._journal
        wanted = {head.id: 0 for head in heads}
        found = await journal.access.read(waits, journal.store.read, wanted)
        runs = []
        exhausted: list[tuple[Head, Edit]] = []
        for record in found.values():
            if isinstance(record, Record) and (skill := self._skills.get(record.head.skill)):
                if _restarts_of_last_turn(record) < journal.limits.restarts:
                    runs.append((record, self._new_run(record, skill)))
                else:
                    exhausted.append((record.head, journal.edits.fail_abandoned))
        await self._commit_all(waits, exhausted)
        await self._read_conversations(waits, [run for _, run in runs])

        loop = self.host_loop if self.host_loop and self.host_loop.is_running() else None
        commits = []
        try:
            for record, run in runs:
                with suppress(A2AError):  # this worker is full or closing
                    self._executor.admit(run, loop)
                    restart = partial(journal.edits.restart, run.lease, _size_at_restart(record))
                    commits.append((journal.submit(record.head, restart), run))
            for commit, _ in commits:
                if not await waits.done(commit, access.STORE_TIMEOUT):
                    break
        finally:
            for commit, run in commits:  # those that another worker took first do not run
                self._executor.start_after(commit, run)

    def _new_run(self, record: Record, skill: Skill) -> Run:
        journal = self._journal
        head = record.head
        feed = journal.follow(record)
        place = last_turn(record.log)
        turn = record.log[place]
        assert type(turn) is Turn
        ctx = Context(turn, Caller.local(ON_THREAD, head.owner))
        ctx._begin(head, lasting=True, resumed=place > 0)
        lease = Lease(head.seq + 1, shared=True)
        variables = contextvars.Context()  # not those of whichever request noticed the death
        run = Run(journal, feed, lease, feed.checkpoint_at(place), skill, ctx, variables)
        run.conversations = self._conversations
        return run

    async def _read_conversations(self, waits: Waits, runs: Sequence[Run]) -> None:
        conversations = self._conversations
        runs = [run for run in runs if conversations.must_read_ahead(run.skill)]
        readings = [conversations.begin_reading(run.feed.head) for run in runs]
        for run, reading in zip(runs, readings, strict=True):
            run.other_tasks = await conversations.other_tasks(waits, run.feed.head, reading)


def _logged(edit: Edit, base: Head) -> Write | None:
    write = edit(base)
    if write and type(last := next(iter(write.events), None)) is Status:
        logger.warning("Failing task %s: %s", base.id, last.text)
    return write


def _restarts_of_last_turn(record: Record) -> int:
    events = record.log[last_turn(record.log) :]
    return sum(type(event) is Status and event.restarted for event in events)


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
