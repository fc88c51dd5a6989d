"""The parts that do one agent's work in one process, and how they start and stop."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any

from ..errors import A2AError, Unavailable
from ..model.limits import Limits
from ..push.configs import PushConfigs
from ..skills.invoke import Around
from ..skills.registry import SkillRegistry
from ..stores.base import HEAD_ONLY, Store, UnusableStore
from ..stores.memory import MemoryStore
from ..support.background import Background
from ..support.waiting import Waits, running_loop
from ..tasks.cursors import Cursors
from ..tasks.journal import Journal
from ..tasks.notices import Notices, Observer
from ..tasks.repository import Lookup
from ..workers import store_calls
from ..workers.probe import StoreProbe
from ..workers.queueing import HAND_OVER_SECONDS, Queueing
from ..workers.recovery import Recovery
from .accepting import Acceptor, Rates
from .conversation import Conversations
from .executor import Executor
from .lifespan import Lifespan
from .skill_choice import SkillChooser

_SETTLE_SECONDS = 5
_ENTER_SECONDS = 2  # for which a probe waits for the lifespan


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What an engine is made from. A forked process makes its own engine from the same."""

    name: str
    store: Store
    limits: Limits
    clock: Callable[[], float] = time.time
    observer: Observer | None = None
    around: Around | None = None
    lifespan: Callable[[], Any] | None = None  # gives the context manager
    chooser: SkillChooser = field(default_factory=lambda: SkillChooser(SkillRegistry()))

    def __post_init__(self) -> None:
        if not isinstance(self.store, Store) or not isinstance(self.limits, Limits):
            raise TypeError(
                "store must be a store such as SQLiteStore(path), and limits a Limits(...)"
            )


class Engine:
    """It has every thread, lock and connection. Making it starts none of them."""

    def __init__(self, settings: Settings) -> None:
        limits = settings.limits
        skills = settings.chooser.skills
        self.limits = limits
        self.chooser = settings.chooser
        self.is_awake = False  # its background work has begun
        self.is_serving = False  # and a host has started it
        self.push: PushConfigs | None = None
        self.rates = Rates(limits.rate, settings.clock) if limits.rate else None
        self.background = Background()
        self.lifespan = Lifespan(settings.lifespan, self.background) if settings.lifespan else None

        self.journal = Journal(settings.store, settings.name, limits, settings.clock)
        self.notices = Notices(settings.observer, own_thread=self.journal.shared)
        if settings.observer:
            self.journal.feeds.listeners.append(self.notices.tell_states)
        self.cursors = Cursors(limits.streams, self.notices)
        conversations = Conversations(self.journal)
        self.executor = Executor(
            limits.running,
            settings.around,
            self.background,
            conversations,
            self.lifespan,
            self.journal.threads.pool("skill"),
        )
        self.queueing = Queueing(self.journal, self.background)
        self.acceptor = Acceptor(self.journal, self.executor, conversations)
        self.recovery = Recovery(self.journal, skills, self.executor, self.queueing)
        self.lookup = Lookup(self.journal, self.recovery)

        # A skill that answers with a message runs as a task too, in a store that nobody can read.
        scratch = MemoryStore(retention=0)
        self._scratch = Journal(scratch, settings.name, limits, settings.clock, lasting=False)
        if settings.observer:
            self._scratch.feeds.listeners.append(self.notices.tell_message)
        self.scratch_acceptor = Acceptor(self._scratch, self.executor, conversations)
        self._scratch_recovery = Recovery(self._scratch, skills, self.executor, self.queueing)

        self._probe = StoreProbe(self.journal.access)
        self._sweeper = self.journal.threads.ticker("sweep", min(1, limits.lease / 4))

    def wake(self, restarts: bool = True) -> None:
        """Begin the background work. Any use of the agent does this.

        Without `restarts`, this process runs only the tasks that it is given.
        """
        try:
            self.journal.start()
            self._scratch.start()
            self._sweeper.add(self._sweep_in_background)
            if self.push:
                self.push.sender.ticker.add(self.push.sender.sweep)
        except RuntimeError as error:
            raise store_calls.out_of_threads() from error
        if restarts and not self.is_awake:
            # A short script, or a warm-up call before the host is ready, must not take on tasks.
            self.recovery.restarts_from = self.journal.clock() + self.limits.lease
        self.is_awake = True

    def hold_restarts(self) -> None:
        """Restart no task until `start`: the host's own start-up is under way."""
        self.recovery.host_is_starting = True

    def start(self) -> None:
        """The host is ready: begin all work, or begin it again after `close`."""
        self.note_host_loop()
        self.wake()
        self.executor.closing = False
        if self.lifespan:
            self.lifespan.is_closed = False
            self.lifespan.begin(running_loop())
        self.recovery.restarts_from = -inf
        self.recovery.host_is_starting = False
        if not self.is_serving:
            self.chooser.warn_if_there_is_no_choice()
        self.is_serving = True

    def note_host_loop(self) -> None:
        """Take this thread's loop, if it has one, as the loop for restarted async skills."""
        if self.journal.shared:
            self.recovery.host_loop = running_loop() or self.recovery.host_loop

    async def check_store(self, waits: Waits) -> None:
        """Raise `UnusableStore` if no retry can help. A store that is only away may come back."""
        try:
            await self.journal.access.read(waits, self.journal.store.read, {"": HEAD_ONLY})
        except Unavailable as error:
            if isinstance(error.__cause__, UnusableStore):
                raise error.__cause__ from None

    async def prepare(self, waits: Waits) -> None:
        """Wait until the lifespan, if any, has been entered. Raises `Unavailable` if it is not."""
        await self.executor.prepare(waits, running_loop() if waits.on_loop else None)

    async def enter_lifespan(self, waits: Waits) -> None:
        """The same at a host's start-up, which waits for good and gets the lifespan's own error."""
        if self.lifespan:
            self.lifespan.is_closed = False
            entered = self.lifespan.begin(running_loop())
            if waits.on_loop or not running_loop():  # a loop cannot wait for itself
                await waits.result(entered)

    async def is_healthy(self, waits: Waits) -> bool:
        """Whether it can take work: it is not closing, and has its resources and its store."""
        if self.executor.closing:
            return False
        if self.lifespan and self.lifespan.is_in_use and not self.lifespan.is_entered:
            # This probe may be the first request, or come after a failure.
            entered = self.lifespan.begin(running_loop() if waits.on_loop else None)
            if not await waits.done(entered, _ENTER_SECONDS) or entered.exception():
                return False
        return await self._probe.passes(waits)

    def sweep(self) -> None:
        """Expire, recover and delete what is due."""
        self.executor.sweep()
        self._scratch_recovery.sweep()
        self.recovery.sweep()

    async def settle(self, waits: Waits, task_id: str | None = None) -> None:
        """Give the work that was left to threads some time, as the process may be frozen next."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        if task_id is None:
            await self.queueing.wait(waits, _SETTLE_SECONDS)
        if self.push:
            await self.push.sender.wait(waits, deadline - time.monotonic(), task_id)
        await self.notices.drain(waits, store_calls.STORE_TIMEOUT)

    async def close(self, waits: Waits, grace: float) -> None:
        """Give running tasks `grace` seconds, stop the rest, and end every stream."""
        self.is_awake = self.is_serving = True  # so that a late request does not start it again
        await self.executor.close(waits, grace)
        self._sweeper.remove(self._sweep_in_background)
        await self.queueing.wait(waits, HAND_OVER_SECONDS)
        if self.lifespan:
            await self.executor.wait_until_idle(waits)
            await self.lifespan.leave(waits)
        if self.push:
            self.push.sender.ticker.remove(self.push.sender.sweep)
        await self._scratch.close(waits)
        await self.journal.close(waits)
        await self.notices.drain(waits, store_calls.STORE_TIMEOUT)

    def _sweep_in_background(self) -> None:
        with suppress(A2AError):  # it is logged, and the next sweep tries again
            self.sweep()
