"""The engine of an agent whose store other workers share: with queues, restarts and a probe."""

from __future__ import annotations

from functools import partial
from math import inf
from typing import Any

from ..errors import Unavailable, UnusableStore
from ..replay.resuming import stored_arguments
from ..service.accepting import Accepted, Acceptor
from ..service.engine import SETTLE_SECONDS, Engine, Settings
from ..service.executor import Executor, shutting_down
from ..service.run import Job
from ..skills.registry import Skill
from ..stores.base import HEAD_ONLY
from ..support.waiting import Waits, running_loop
from ..tasks.edits import TURN_EVENTS
from ..tasks.feeds import Feed
from . import claiming
from .queueing import HAND_OVER_SECONDS, Queueing
from .reading_ahead import SharedConversations
from .recovery import SharedRepository
from .restarts import Restarts
from .shared_journal import SharedJournal
from .store_calls import StoreProbe


class _SharedAcceptor(Acceptor):
    _journal: SharedJournal

    def __init__(
        self, journal: SharedJournal, executor: Executor, queueing: Queueing, restarts: Restarts
    ) -> None:
        super().__init__(journal, executor)
        self._queueing = queueing
        self._restarts = restarts

    def arguments_of(self, skill: Skill, feed: Feed) -> dict[str, Any] | None:
        """In a deploy, the first turn may be a newer worker's."""
        return None if skill.queue else stored_arguments(skill, feed, self._journal.limits)

    async def _commit(self, job: Job, feed: Feed, known: int) -> Accepted:
        queue = job.skill.queue
        if queue is None:
            self._restarts.runs_skills = True
            return await super()._commit(job, feed, known)
        if self._executor.closing:
            raise shutting_down()
        journal = self._journal
        waits = job.caller.waits
        # If the caller leaves and the commit still lands, a sweep hands the turn over.
        commit = journal.submit(feed.head, partial(journal.edits.queue_turn, job.turn, known))
        await journal.wait(waits, commit, feed.head.id, job.turn)
        head = commit.result()
        self._queueing.hand_over(head, queue, running_loop() if waits.on_loop else None)
        await self._queueing.wait(waits, HAND_OVER_SECONDS, [head])
        return Accepted(journal, feed, known + TURN_EVENTS if known else 1)


class SharedEngine(Engine):
    """It also runs the turns that other workers have queued or left behind."""

    tasks: SharedRepository
    journal: SharedJournal
    _conversations_class = SharedConversations

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.queueing = Queueing(self.journal, self.background)
        self.restarts = Restarts(self.journal, self.chooser.skills, self.executor, self.queueing)
        self.acceptor = _SharedAcceptor(self.journal, self.executor, self.queueing, self.restarts)
        self.tasks.restarts = self.restarts
        self.tasks.go_on = self.restarts.go_on
        self._probe = StoreProbe(self.journal.calls)

    def wake(self) -> None:
        if not self.is_awake:
            # A short script, or a warm-up call before the host is ready, must not take on tasks.
            self.restarts.ready_from = self.journal.clock() + self.journal.limits.lease
        super().wake()

    def start(self) -> None:
        super().start()
        self.restarts.ready_from = -inf
        self.restarts.host_is_starting = False

    def hold_restarts(self) -> None:
        self.restarts.host_is_starting = True

    async def check_store(self, waits: Waits) -> None:
        try:
            await self.journal.calls.read(waits, self.journal.store.read, {"": HEAD_ONLY})
        except Unavailable as error:
            if isinstance(error.__cause__, UnusableStore):
                raise error.__cause__ from None

    async def run_queued_turn(self, waits: Waits, task_id: str, grace: float) -> bool:
        if not self.is_awake:
            super().wake()  # with no restarts: a queue's worker runs only what it is given
        return await claiming.run_queued_turn(self, waits, task_id, grace)

    async def is_healthy(self, waits: Waits) -> bool:
        return await super().is_healthy(waits) and await self._probe.passes(waits)

    async def signal(self, waits: Waits, task_id: str, name: str, value: object) -> bool:
        is_first = await super().signal(waits, task_id, name, value)
        await self.queueing.wait(waits, HAND_OVER_SECONDS)
        return is_first

    async def sweep_now(self, waits: Waits) -> None:
        self.restarts.ready_from = -inf
        await super().sweep_now(waits)
        await self.queueing.wait(waits, SETTLE_SECONDS)

    async def _stop_work(self, waits: Waits, grace: float) -> None:
        await super()._stop_work(waits, grace)
        await self.queueing.wait(waits, HAND_OVER_SECONDS)
