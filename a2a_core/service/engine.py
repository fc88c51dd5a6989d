"""The parts that do one agent's work in one process, and how they start, fork and stop."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..errors import RateLimited
from ..model.events import Head
from ..model.limits import Limits
from ..skills.invoke import Around
from ..skills.registry import SkillRegistry
from ..stores.base import Store
from ..stores.memory import MemoryStore
from ..support.background import Background
from ..support.lazy import optional_import
from ..support.waiting import Waits, running_loop
from ..tasks.journal import Journal
from ..tasks.notices import Observer
from ..tasks.repository import Repository, open_repository
from .accepting import Acceptor
from .conversation import Conversations
from .executor import Executor
from .skill_choice import SkillChooser

if TYPE_CHECKING:
    from ..push import Push
    from ..push.configs import PushConfigs
    from .lifespan import Lifespan

GRACE = 10.0
SETTLE_SECONDS = 5
_MINUTE = 60


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What an engine is made from. A forked process makes its own engine from the same."""

    name: str
    store: Store
    limits: Limits
    clock: Callable[[], float]
    observer: Observer | None
    around: Around | None
    lifespan: Callable[[], Any] | None  # gives the context manager
    push: Push | bool
    chooser: SkillChooser


class Engine:
    """It has every thread, lock and connection. Making it starts none of them.

    This one is for a store that no other process sees. `SharedEngine` in workers/ adds to it.
    """

    _conversations_class = Conversations

    def __init__(self, settings: Settings) -> None:
        name, limits, clock = settings.name, settings.limits, settings.clock
        self.chooser = settings.chooser
        self.is_awake = False  # its background work has begun
        self.is_serving = False  # and a host has started it
        self.background = Background()
        self.tasks = open_repository(settings.store, name, limits, clock, settings.observer)
        self.journal = self.tasks.journal
        self.rates = Rates(limits.rate, clock) if limits.rate else None

        self.lifespan: Lifespan | None = None
        if settings.lifespan:
            from . import lifespan

            self.lifespan = lifespan.Lifespan(settings.lifespan, self.background)
        self.push: PushConfigs | None = None
        if settings.push:
            with optional_import():
                from ..push import configs
            self.push = configs.PushConfigs(self.tasks, settings.push)

        self.executor = Executor(
            limits.running,
            settings.around,
            self.background,
            self._conversations_class(self.journal),
            self.lifespan,
            self.journal.threads.pool("skill"),
        )
        self.acceptor = Acceptor(self.journal, self.executor)
        self.tasks.go_on = partial(_go_on_here, self.journal, self.chooser.skills, self.executor)

        # A skill that answers with a message runs as a task too, in a store that nobody can read.
        journal = Journal(MemoryStore(retention=0), name, limits, clock, taskless=True)
        if settings.observer:
            journal.feeds.listeners.append(self.tasks.notices.tell_message)
        self._taskless = Repository(journal, self.tasks.notices)
        self.taskless_acceptor = Acceptor(journal, self.executor)

    def wake(self) -> None:
        """Begin the background work. Any use of the agent does this."""
        self._taskless.journal.start()
        self.tasks.start(self.sweep)
        if self.push:
            self.push.courier.start()
        self.is_awake = True

    def start(self) -> None:
        """The host is ready: begin all work, or begin it again after `close`."""
        self.note_host_loop()
        self.wake()
        self.executor.closing = False
        if self.lifespan:
            self.lifespan.is_closed = False
            self.lifespan.begin(running_loop())
        if not self.is_serving:
            self.chooser.warn_if_there_is_no_choice()
        self.is_serving = True

    def note_host_loop(self) -> None:
        """Take this thread's loop, if it has one, as that of the runs which no request starts."""
        self.executor.host_loop = running_loop() or self.executor.host_loop

    async def signal(self, waits: Waits, task_id: str, name: str, value: object) -> bool:
        """Give a task the value for a `ctx.receive`. False means that it comes too late."""
        with optional_import():
            from ..checkpoints.signals import signal
        if not self.is_awake:
            self.wake()
        return await signal(self.tasks, waits, task_id, name, value)

    # These three matter only where there are other workers' tasks to restart.

    def hold_restarts(self) -> None:
        """Restart no task until `start`: the host's own start-up is under way."""

    async def check_store(self, waits: Waits) -> None:
        """Raise `UnusableStore` if no retry can help. A store that is only away may come back."""

    async def run_queued_turn(self, waits: Waits, task_id: str, grace: float) -> bool:
        """False means that the task has no turn to claim. `grace` is for a stopped skill."""
        raise ValueError("run needs the SQL store of the process that queued the task")

    async def prepare(self, waits: Waits) -> None:
        """Wait until the lifespan, if any, has been entered. Raises `Unavailable` if it is not."""
        await self.executor.prepare(waits, running_loop() if waits.on_loop else None)

    async def is_healthy(self, waits: Waits) -> bool:
        """Whether it can take work: it is not closing, and has its resources."""
        if self.executor.closing:
            return False
        return self.lifespan is None or await self.lifespan.is_healthy(waits)

    def sweep(self) -> None:
        """Expire, recover and delete what is due."""
        self.executor.sweep()
        self._taskless.sweep()
        self.tasks.sweep()

    async def sweep_now(self, waits: Waits) -> None:
        """The same on a program's demand, with the deliveries that are due."""
        self.sweep()
        if self.push:
            self.push.courier.sweep()
        await self.settle(waits)

    async def settle(self, waits: Waits, task_id: str | None = None) -> None:
        """Give the work that was left to threads some time, as the process may be frozen next."""
        if self.push:
            await self.push.courier.wait(waits, SETTLE_SECONDS, task_id)
        await self.tasks.notices.drain(waits)

    async def close(self, waits: Waits, grace: float) -> None:
        """Give running tasks `grace` seconds, stop the rest, and end every stream."""
        self.is_awake = self.is_serving = True  # so that a late request does not start it again
        await self._stop_work(waits, grace)
        if self.lifespan:
            await self.executor.wait_until_idle(waits)
            await self.lifespan.leave(waits)
        if self.push:
            self.push.courier.stop()
        await self._taskless.journal.close(waits)
        await self.tasks.close(waits)

    async def _stop_work(self, waits: Waits, grace: float) -> None:
        await self.executor.close(waits, grace)
        self.tasks.ticker.remove(self.sweep)


async def _go_on_here(
    journal: Journal, skills: SkillRegistry, executor: Executor, waits: Waits, heads: Sequence[Head]
) -> None:
    with optional_import():
        from ..replay.resuming import Resumer
    await Resumer(journal, skills, executor).go_on(waits, heads)


class Rates:
    """`Limits.rate`: the times of each principal's sends in the last minute, in this process."""

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
        self._clock = clock
        self._lock = threading.Lock()
        self._sends: OrderedDict[str | None, deque[float]] = OrderedDict()  # the idlest first

    def count(self, principal: str | None) -> None:
        """Count one send, or raise `RateLimited`."""
        now = self._clock()
        with self._lock:
            while self._sends and next(iter(self._sends.values()))[-1] <= now - _MINUTE:
                self._sends.popitem(last=False)
            times = self._sends.setdefault(principal, deque())
            while times and times[0] <= now - _MINUTE:
                times.popleft()
            if len(times) >= self._limit:
                message = f"Too many requests: you may send {self._limit} a minute (Limits.rate)"
                raise RateLimited(message, retry_after=times[0] + _MINUTE - now)
            times.append(now)
            self._sends.move_to_end(principal)


class Lifecycle:
    """An agent's engine in each process that serves it, and its tenants': to start and to close."""

    def __init__(self, settings: Settings, tenants: Sequence[Lifecycle], grace: float) -> None:
        self.grace = checked_grace(grace)
        self._settings = settings
        self._tenants = tenants
        self._engines = {os.getpid(): _new_engine(settings)}
        self._forking = threading.Lock()

    @property
    def engine(self) -> Engine:
        """This process's own. No thread, lock or connection may serve a forked child."""
        process = os.getpid()
        if process not in self._engines:
            with self._forking:
                if process not in self._engines:
                    self._engines[process] = _new_engine(self._settings)
        return self._engines[process]

    def hold_restarts(self) -> None:
        """The host's own start-up has begun, and no other worker's task may run before it ends."""
        for engine in self._all_engines():
            engine.hold_restarts()

    def note_host(self) -> None:
        """A host starts on this thread, with its loop if it has one. A closed agent reopens."""
        for engine in self._all_engines():
            engine.note_host_loop()
            if engine.executor.closing:
                engine.start()

    async def start_up(self, waits: Waits) -> None:
        """The host is ready: begin all work. Raises `UnusableStore`, or a lifespan's own error."""
        for engine in self._all_engines():
            await engine.check_store(waits)
        for engine in self._all_engines():
            if engine.lifespan:
                await engine.lifespan.enter_at_start_up(waits)
        for engine in self._all_engines():
            engine.start()

    def start_on_request(self) -> Engine:
        """A host has a request. The first one starts this agent, if nothing else has."""
        engine = self.engine
        if engine.is_serving:
            engine.note_host_loop()
        else:
            engine.start()
        return engine

    async def run_queued_turn(self, waits: Waits, task_id: str) -> bool:
        """Claim a task's queued turn, and run it here. False means that it has none."""
        if not isinstance(task_id, str):
            raise TypeError(f"run takes the id that the queue was given, as a str, not {task_id!r}")
        return await self.engine.run_queued_turn(waits, task_id, self.grace)

    async def close(self, waits: Waits, grace: float | None = None) -> None:
        """Refuse new work, and give running tasks `grace` seconds in all, or else the agent's."""
        deadline = monotonic() + (self.grace if grace is None else grace)
        engines = self._all_engines()
        for engine in engines:
            engine.executor.closing = True
        for engine in engines:
            await engine.close(waits, deadline - monotonic())

    def _all_engines(self) -> list[Engine]:
        engines = [self.engine]
        for tenant in self._tenants:
            engines += tenant._all_engines()
        return engines


def checked_grace(grace: float) -> float:
    """`grace`, if it is a number of seconds."""
    if isinstance(grace, bool) or not isinstance(grace, int | float) or not grace >= 0:
        raise ValueError(f"grace must be a number of seconds, 0 or more, not {grace!r}")
    return grace


def _new_engine(settings: Settings) -> Engine:
    if not getattr(settings.store, "shared", False):
        return Engine(settings)
    with optional_import():
        from ..workers.shared_engine import SharedEngine
    return SharedEngine(settings)
