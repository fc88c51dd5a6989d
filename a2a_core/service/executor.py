"""Where runs happen: on this process's threads and loops, up to a limit."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..errors import Unavailable
from ..model.limits import reserve
from ..skills.invoke import Around
from ..support.background import Background
from ..support.threads import Pool
from ..support.waiting import Loop, Signal, Waits, call_on, complete, running_loop
from ..tasks.journal import out_of_threads
from .conversation import Conversations
from .run import Run, Surroundings

if TYPE_CHECKING:
    from .lifespan import Lifespan

_CLEAN_UP_SECONDS = 1


class NoPlace(Unavailable):
    """The agent runs too many tasks to take one more from this caller."""


def shutting_down() -> Unavailable:
    """The refusal of an agent that is closing."""
    return Unavailable("The agent is shutting down")


class Executor:
    """A run is admitted before its turn is committed, and started after.

    All that can refuse it happens in `admit`, so a turn that was accepted does run.
    """

    def __init__(
        self,
        limit: int,
        around: Around | None,
        background: Background,
        conversations: Conversations,
        lifespan: Lifespan | None,
        threads: Pool,
    ) -> None:
        self.closing = False
        self.conversations = conversations
        self.host_loop: Loop | None = None  # for an async skill that no request starts
        self.changed = Signal()  # a run has given up its place
        self._limit = limit
        self._around = around
        self._background = background
        self._lifespan = lifespan
        self._threads = threads
        self._lock = threading.Lock()  # the pool's and the background's are taken inside it
        self._runs: dict[Run, asyncio.Task[None] | None] = {}  # a loop holds its tasks weakly

    def __contains__(self, run: Run) -> bool:
        return run in self._runs

    @property
    def count(self) -> int:
        """How many runs have a place."""
        return len(self._runs)

    def runs(self) -> list[Run]:
        """Those that have a place."""
        return list(self._runs.copy())

    async def prepare(self, waits: Waits, loop: Loop | None) -> None:
        """Wait until runs may be admitted. The lifespan is entered on `loop`, if it is not yet."""
        if self._lifespan:
            await self._lifespan.enter(waits, loop)

    def surroundings(self, loop: Loop | None) -> Surroundings:
        """Async work runs on the lifespan's loop, or else on `loop`, or else in the background."""
        resources = None
        if self._lifespan:
            loop = self._lifespan.loop
            resources = self._lifespan.value
        return Surroundings(self._background, self.conversations, self._around, loop, resources)

    def admit(self, run: Run) -> None:
        """Give a run its place, and its thread or loop. `start` must follow, whatever happens."""
        with self._lock:
            if self.closing:
                raise shutting_down()
            if not self._has_place_for(run.feed.head.owner):
                raise NoPlace(
                    "The agent is running as many tasks as it allows you "
                    f"(Limits.running is {self._limit}); try again shortly"
                )
            try:
                if not run.skill.is_async:
                    self._threads.reserve()
                else:
                    run.loop()
            except RuntimeError as error:
                raise out_of_threads() from error
            self._runs[run] = None

    def start(self, run: Run) -> None:
        """Call the skill if the run's turn was committed. If not, give up the run's place."""
        if not run.take_lease():
            self._finish(run)
        elif not run.skill.is_async:
            self._threads.submit(partial(self._on_thread, run))
        elif (loop := run.loop()) is running_loop():
            self._create_task(run, loop)
        elif not call_on(loop, self._create_task, run, loop):
            self._finish(run)

    def start_after(self, commit: Future[Any] | None, run: Run) -> None:
        """`start`, once the fate of a commit that nobody waits for is known."""
        if commit is None:
            self.start(run)
        else:
            commit.add_done_callback(lambda _: self.start(run))

    def sweep(self) -> None:
        """End the runs whose loop was closed under them."""
        for run, task in self._runs.copy().items():
            if task and task.get_loop().is_closed():
                self._finish(run)

    async def close(self, waits: Waits, grace: float) -> None:
        """Admit no more runs, give the others `grace` seconds, and interrupt the rest."""
        with self._lock:
            self.closing = True
        self.sweep()
        deadline = monotonic() + grace
        for run in self.runs():
            run.leaves_at = deadline - grace / 2  # a later step might be cut off, and run twice
            run.cancellation.add(self.changed.notify)  # a stuck skill's task may end without it
        await waits.until(self.changed, self._all_stopped, grace)
        for run in self.runs():
            run.interrupt(is_hand_over=True)
        # A thread cleans up by itself, but a coroutine only for as long as its loop runs.
        left = max(deadline - monotonic(), _CLEAN_UP_SECONDS)
        await waits.until(self.changed, lambda: not any(self._runs.copy().values()), left)

    async def wait_until_idle(self, waits: Waits) -> None:
        """After `close`, give the plain skills that were told to stop a moment to return."""
        await waits.until(self.changed, lambda: not self._runs, _CLEAN_UP_SECONDS)

    def _all_stopped(self) -> bool:
        return all(run.canceled for run in self.runs())

    def _has_place_for(self, owner: str | None) -> bool:
        most = len(self._runs) + 1
        if most + reserve(owner, most) <= self._limit:
            return True
        # A caller can have its answer, and be back, a moment before the run gives up its place.
        owners = [run.feed.head.owner for run in self.runs() if not run.returned]
        return len(owners) + 1 + reserve(owner, owners.count(owner) + 1) <= self._limit

    def _on_thread(self, run: Run) -> None:
        try:
            run.variables.run(complete, run.main())
        finally:
            self._finish(run)

    def _create_task(self, run: Run, loop: Loop) -> None:
        task = loop.create_task(self._on_loop(run), context=run.variables)
        if run in self._runs:  # an eager task factory may have run it to its end already
            self._runs[run] = task
            # If it is canceled before it begins, its `finally` never runs.
            task.add_done_callback(lambda _: self._finish(run))

    async def _on_loop(self, run: Run) -> None:
        try:
            await run.main()
        finally:
            self._finish(run)

    def _finish(self, run: Run) -> None:
        """The run keeps its place until the skill returns, even if its task has ended."""
        if run not in self._runs:
            return
        if not run.ended:
            run.interrupt()
        if not run.skill.is_async:
            self._threads.release()
        self._runs.pop(run, None)
        if self.changed:
            self.changed.notify()
