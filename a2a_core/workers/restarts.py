"""Running a stored turn whose caller is not here: after a crash, or from a queue."""

from __future__ import annotations

import contextvars
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

from ..errors import A2AError, InvalidParams, Unavailable
from ..model import Status
from ..model.caller import local_caller
from ..model.events import Head, Turn, estimate_size
from ..model.limits import MIB, Limits, reserve
from ..model.snapshots import Record, first_turn, last_turn, without_restarted_output
from ..service.executor import Executor
from ..service.run import Job, Run
from ..skills.registry import Queue, Skill, SkillRegistry
from ..support.logs import logger, printable
from ..support.waiting import Loop, Waits
from ..tasks.edits import Edit
from ..tasks.feeds import Feed
from ..tasks.leases import Lease
from . import store_calls
from .queueing import Queueing
from .recovery import commit_all
from .shared_journal import SharedJournal

_BATCH_BYTES = 16 * MIB
_MOST_UNFIT = 10_000


class Restarts:
    """What this worker does for the tasks that have no run and should go on."""

    def __init__(
        self, journal: SharedJournal, skills: SkillRegistry, executor: Executor, queueing: Queueing
    ) -> None:
        self.ready_from = inf  # the time from which this process runs others' tasks
        self.host_is_starting = False  # what skills use may not be set up yet
        self.host_loop: Loop | None = None  # where a restarted async skill belongs
        self._journal = journal
        self._skills = skills
        self._executor = executor
        self._queueing = queueing
        self._unfit: dict[str, Skill] = {}  # by task, a skill that cannot take its arguments

    async def go_on(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Queue each task again, or run it here if its skill has no queue."""
        if self.host_is_starting:
            return
        for batch in _by_size([head for head in heads if self._queue_of(head)]):
            await self._queue_again(waits, batch)
        if self._journal.clock() >= self.ready_from:
            to_run = [head for head in heads if self.skill_of(head) and not self._queue_of(head)]
            for batch in _by_size(self._with_places(to_run)):
                await self._run_here(waits, batch)

    def skill_of(self, head: Head) -> Skill | None:
        """This worker's skill for a task, if it has one that fits."""
        skill = self._skills.get(head.skill)
        return None if skill is self._unfit.get(head.id) else skill

    def run_of(
        self, record: Record, skill: Skill, variables: contextvars.Context | None, loop: Loop | None
    ) -> Run:
        """A run for the last turn of a task. One more event will begin it.

        Raises:
            Unavailable: The skill cannot take the task's arguments.
        """
        feed = self._journal.follow(record)
        place = last_turn(record.log)
        turn = record.log[place]
        assert type(turn) is Turn
        caller = local_caller(turn.origin, record.head.owner)
        caller.variables = variables
        job = Job(skill, turn, caller, stored_arguments(skill, feed, self._journal.limits))
        lease = Lease(record.head.seq + 1)
        earlier = feed.recap_at(place)
        return Run(self._journal, feed, lease, earlier, job, self._executor.surroundings(loop))

    def _with_places(self, heads: Sequence[Head]) -> list[Head]:
        """Those of the tasks whose runs would be admitted now, one after the other."""
        held = Counter(run.feed.head.owner for run in self._executor.runs())
        total = held.total()
        chosen = []
        for head in () if self._executor.closing else heads:
            if (
                total + 1 + reserve(head.owner, held[head.owner] + 1)
                <= self._journal.limits.running
            ):
                chosen.append(head)
                held[head.owner] += 1
                total += 1
        return chosen

    def _note_unfit(self, task_id: str, skill: Skill) -> None:
        if len(self._unfit) >= _MOST_UNFIT:  # most have been taken by other workers long ago
            self._unfit.clear()
        self._unfit[task_id] = skill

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
            changes.append((record.head, self._restart(record, None)))
        for head in await commit_all(self._journal, waits, changes):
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
                    runs.append((record, self.run_of(record, skill, variables, self._loop())))
                except Unavailable as error:
                    logger.warning("%s", printable(error.message))
                    self._note_unfit(record.head.id, skill)
        await self._executor.conversations.read_ahead(waits, [run for _, run in runs])

        commits = []
        try:
            for record, run in runs:
                edit: Edit = partial(journal.edits.claim, run.lease)
                if record.head.ticket is None:
                    edit = self._restart(record, run.lease)
                with suppress(A2AError):  # this worker is full or closing
                    self._executor.admit(run)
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
        found = await journal.calls.read(waits, journal.store.read, {head.id: 0 for head in heads})
        return [record for record in found.values() if isinstance(record, Record)]

    def _restart(self, record: Record, lease: Lease | None) -> Edit:
        size = _size_at_restart(record)
        return partial(self._journal.edits.restart, lease, size, record.head.seq)

    def _loop(self) -> Loop | None:
        return self.host_loop if self.host_loop and self.host_loop.is_running() else None


def stored_arguments(skill: Skill, feed: Feed, limits: Limits) -> dict[str, Any] | None:
    """A task's arguments, read ahead of a later run.

    Raises:
        Unavailable: They do not fit. In a rolling deploy, another worker may have the new skill.
    """
    if skill.contract is None:
        return None
    try:
        return skill.contract.arguments.read(first_turn(feed.log), limits)
    except InvalidParams as error:
        problem = f"This worker's {skill.id} cannot take the arguments of task {feed.head.id}"
        raise Unavailable(f"{problem}. {error}", task_id=feed.head.id) from None
    except Exception:  # from the skill's own types: its run will fail of that
        return None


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
