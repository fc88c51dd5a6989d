"""Running a stored turn whose caller is not here: after a signal, a crash or a queue."""

from __future__ import annotations

import contextvars
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from ..errors import A2AError, InvalidParams, Unavailable
from ..model.caller import local_caller
from ..model.events import Head, Turn
from ..model.limits import MIB, Limits, reserve
from ..model.snapshots import Record, first_turn, last_turn, leading_turn
from ..service.executor import Executor
from ..service.run import Job, Run
from ..skills.registry import Skill, SkillRegistry
from ..support.logs import logger, printable
from ..support.waiting import Loop, Waits
from ..tasks.edits import Edit
from ..tasks.feeds import Feed
from ..tasks.journal import Journal
from ..tasks.leases import Lease

_BATCH_BYTES = 16 * MIB
_MOST_UNFIT = 10_000
_COMMIT_SECONDS = 8


class Resumer:
    """Gives runs in this process to the tasks that have a ticket."""

    def __init__(self, journal: Journal, skills: SkillRegistry, executor: Executor) -> None:
        self._journal = journal
        self._skills = skills
        self._executor = executor
        self._unfit: dict[str, Skill] = {}  # by task, a skill that cannot take its arguments

    async def go_on(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Run those of the tasks that this process has a skill and a place for."""
        for batch in by_size(self._with_places([head for head in heads if self.skill_of(head)])):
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
        turn = record.log[last_turn(record.log)]
        assert type(turn) is Turn
        caller = local_caller(turn.origin, record.head.owner)
        caller.variables = variables
        job = Job(skill, turn, caller, stored_arguments(skill, feed, self._journal.limits))
        lease = Lease(record.head.seq + 1)
        earlier = feed.recap_at(leading_turn(record.log))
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

    async def _run_here(self, waits: Waits, heads: Sequence[Head]) -> None:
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

        commits: dict[Run, Future[Head] | None] = {}
        deadline = monotonic() + _COMMIT_SECONDS
        try:
            for record, run in runs:
                with suppress(A2AError):  # this worker is full or closing
                    self._executor.admit(run)
                    commits[run] = None
                    commits[run] = journal.submit(record.head, self._beginning(record, run))
            for submitted in filter(None, commits.values()):
                await waits.done(submitted, deadline - monotonic())
        finally:
            for run, commit in commits.items():  # those that another worker took first do not run
                self._executor.start_after(commit, run)

    async def _read(self, waits: Waits, heads: Sequence[Head]) -> list[Record]:
        if not heads:
            return []
        journal = self._journal
        found = await journal.calls.read(waits, journal.store.read, {head.id: 0 for head in heads})
        return [record for record in found.values() if isinstance(record, Record)]

    def _loop(self) -> Loop | None:
        loop = self._executor.host_loop
        return loop if loop and loop.is_running() else None

    def _beginning(self, record: Record, run: Run) -> Edit:
        return partial(self._journal.edits.claim, run.lease)


def stored_arguments(skill: Skill, feed: Feed, limits: Limits) -> dict[str, Any] | None:
    """A task's arguments, read ahead of a later run.

    Raises:
        Unavailable: They do not fit. In a rolling deploy, another worker may have the new skill.
    """
    if skill.input is None:
        return None
    try:
        return skill.input.read(first_turn(feed.log), limits)
    except InvalidParams as error:
        problem = f"This worker's {skill.id} cannot take the arguments of task {feed.head.id}"
        raise Unavailable(f"{problem}. {error}", task_id=feed.head.id) from None
    except Exception:  # from the skill's own types: its run will fail of that
        return None


def by_size(heads: Sequence[Head]) -> Iterator[list[Head]]:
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
