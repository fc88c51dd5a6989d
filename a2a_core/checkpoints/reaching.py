"""What the four kinds of checkpoint share: their names, their failures, and the end of a run.

Theory of operation. A checkpoint is a named result in the task's log, and a *supply* is what gets
that result: it calls a function, or looks for an answer, a signal or another agent's task. Each
time that a skill reaches a checkpoint is a *try*, and ends in one of three ways.

- With the result, which the supply has saved as a `Step` or found there.
- With an error, or because the skill gave up waiting. That is a `FailedTry`, and is saved once the
  skill begins a checkpoint of another name, since it has then acted on it. A name's saved failures
  come before its result in a replay: the first try gets the first, and so on. Those of branches
  come in their first order, since `gather` raises the earliest. To the steps inside it, each try
  of a step is what a run is to the others.
- With `Paused`, if the result cannot be had now. No further checkpoint begins. Those under way are
  finished and saved, and only then does `Paused` go through the skill. The task waits with no run,
  and when the result has come, the skill runs again from the top.
"""

from __future__ import annotations

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from copy import copy
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import brief
from ..model import Status
from ..model.events import Event, FailedTry, Step, Turn, failure
from ..model.values import Wait
from ..skills.context import current_try
from ..skills.invoke import leaves
from ..support.logs import log_failure
from ..support.waiting import Signal, Waits
from . import saved_errors

if TYPE_CHECKING:
    from ..service.run import Run

Supply = Callable[["Checkpoints", "Try", Waits], Awaitable[Any]]
_JUST_NOW = 0.01
_TIME_TO_CANCEL = 0.05  # for the `TaskGroup` or the race that gave a try up to do so again
_TIME_TO_FAIL = 1.0  # for a replay to reach the earlier failures. Changed code may never do so
_TURNS_TO_RISE = 10  # for a failure to reach the skill, through the tasks around its step


class Paused(BaseException):
    """Ends a run with `status`, or without one leaves its task to another worker."""

    def __init__(self, status: Status | None) -> None:
        self.status = status


_RETURNED = Paused(None)  # in place of a pause, once the skill has returned


@dataclass
class Scope:
    """The tries of a run, or those inside one try of a step."""

    counts: Counter[str] = field(default_factory=Counter)
    unsaved: list[FailedTry] = field(default_factory=list)
    failures: int = 0


class Try:
    """One try of a checkpoint, inside that of the step `outer`, if any."""

    def __init__(self, name: str, outer: Try | None, outermost: Scope) -> None:
        self.name = name
        self.outer = outer
        self.scope: Scope = outer.inner if outer else outermost
        self.inner: Scope = Scope()
        self.inner_names: list[str] = []  # at any depth
        self.number = 0  # how many of its name came before it in its scope
        self.output: list[Event] = []
        self.is_final = False  # its failure is saved at once
        self.is_given_up = False  # the skill waits for it no more, though its thread may go on

    def record(self, event: Event) -> bool:
        """Keep output for a replay. False means that it is held back: the skill has moved on."""
        if not (type(event) is Status and event.message):  # progress, or a question
            self.output.append(copy(event))
        return not self.is_given_up and (self.outer is None or self.outer.record(event))


class Checkpoints:
    """Those of one run. Any thread or task of the skill's may reach them.

    Attributes:
        saved: The results by name.
        answers: The place in the log of the last answer to each question.
        waits: What the task last waited for at each name, unless that wait is over.
        busy: The names whose work is on a thread or task of its own.
        changed: Notified when a try or such work ends.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.saved: dict[str, Step] = {}
        self.answers: dict[str, int] = {}
        self.waits: dict[str, Wait] = {}
        self.busy: set[str] = set()
        self.changed = Signal()
        self._failed: defaultdict[str, list[FailedTry]] = defaultdict(list)
        self._scope = Scope()
        self._of_earlier_turns: set[int] = set()  # the ids of outcomes whose output stays there
        self._used: set[str] = set()
        self._under_way: list[Try] = []
        self._ending: Paused | None = None
        self._has_paused = False
        self._lock = threading.Lock()
        self._confirmed_at = run.began_at  # when the store last showed that the task is this run's
        for place, event in enumerate(run.feed.log[: run.lease.start]):
            self._read(place, event)

    def _read(self, place: int, event: Event) -> None:
        if type(event) is Turn and event.answers:
            self.answers[event.answers] = place
        elif type(event) is Status and event.wait:
            self.waits[event.wait.name] = event.wait
        elif isinstance(event, Step | FailedTry):
            self.waits.pop(event.name, None)
            if place < self.run.turn_at:
                self._of_earlier_turns.add(id(event))
            if isinstance(event, Step):
                self.saved[event.name] = event
            else:
                self._failed[event.name].append(event)

    # For the run

    def reach(self, waits: Waits, name: str, supply: Supply) -> Coroutine[Any, Any, Any]:
        """The result of a checkpoint."""
        check_name(name)
        attempt = Try(name, current_try.get(None), self._scope)
        # Now, and not when it is awaited: in a `gather`, a sibling's failure is not acted on yet.
        acted_on = [failed for failed in attempt.scope.unsaved if failed.name != name]
        return self._reach(waits, attempt, acted_on, supply)

    def emitting(self) -> Try | None:
        """The try whose output is being emitted here, if any."""
        try:
            return current_try.get()
        except LookupError:  # a library's thread, which can only be told if one step is running
            under_way = self._under_way[:]
            return under_way[-1] if sum(not one.outer for one in under_way) == 1 else None

    def explains(self, error: BaseException) -> bool:
        """Whether the skill has raised this only because its run has paused."""
        if not self._has_paused or isinstance(error, asyncio.CancelledError | KeyboardInterrupt):
            return False
        if not all(isinstance(leaf, Paused) for leaf in leaves(error)):
            log_failure(error, "A skill failed as its run ended, and will run again")
        return True

    async def finish(self, waits: Waits) -> None:
        """The skill has returned. Wait for the steps that are under way, so that they are saved."""
        self._ending = self._ending or _RETURNED
        if self.run.question:
            await self.until(waits, self._is_idle)
        else:  # nothing will be replayed, so what the skill gave up cannot run twice
            await self.until(waits, lambda: len(self._under_way) <= len(self.run.lease.calls))

    async def wait_for_threads(self, waits: Waits, timeout: float) -> None:
        """Wait until none is at work. A plain step's thread may outlast its async skill."""
        await waits.until(self.changed, lambda: not self.busy, timeout)

    # For supplies

    def check_may_wait(self, attempt: Try, what: str, in_branches: bool = False) -> None:
        """Refuse a wait from which no replay could go on."""
        if attempt.outer:
            raise RuntimeError(f"ctx.{what} cannot be inside a step: call it in the skill itself")
        if not (in_branches or self.run.is_own_branch()):
            raise RuntimeError(
                f"ctx.{what} cannot be in a task or thread that the skill has spawned, as with "
                "gather or wait_for: call it in the skill itself"
            )

    async def saved_result(self, waits: Waits, name: str, arguments: str) -> Step | None:
        """A checkpoint's result if it has one, once the work of an earlier try is over."""
        await self.until(waits, lambda: name not in self.busy)
        step = self.saved.get(name)
        if step and not step.arguments.startswith(arguments):
            raise ValueError(
                f"Step {brief(name)} has finished with other arguments. To run it again, give it "
                "another name. If an argument differs on each run, make that a step too"
            )
        return step

    def is_of_this_turn(self, outcome: Step | FailedTry) -> bool:
        """Whether it came after the last `InputRequired`, and so its output is this run's too."""
        return id(outcome) not in self._of_earlier_turns

    def emit_again(self, attempt: Try, outcome: Step | FailedTry) -> None:
        """Hand over the output that was saved with an outcome."""
        output: Sequence[Any] = outcome.output if self.is_of_this_turn(outcome) else ()
        for event in output:
            if attempt.outer is None or attempt.outer.record(event):
                self.run.add_output(copy(event))

    async def confirm(self, waits: Waits, attempt: Try) -> None:
        """Before work that acts on the world: raise unless the task is still this run's."""
        run = self.run
        if monotonic() >= run.leaves_at and run.can_be_handed_over and not attempt.outer:
            raise Paused(None)
        while not run.ended:
            is_fresh = monotonic() - self._confirmed_at < _JUST_NOW
            if await run.journal.confirm(waits, run.feed, run.lease, is_fresh) and not run.ended:
                return
            await waits.until(run.cancellation, lambda: run.canceled, 0.2)
        raise self._stopped()

    async def save(self, waits: Waits, attempt: Try, step: Step) -> None:
        """Commit a result."""
        own = [] if attempt.is_given_up else self._take(attempt.scope, _own_failures(attempt))
        self.saved[step.name] = step
        await self._commit(waits, [*own, step])

    async def until(self, waits: Waits, ready: Callable[[], object]) -> None:
        """Wait until `ready()`, looking again at each change. It raises if the run has ended."""
        run = self.run
        run.cancellation.add(self.changed.notify)
        await waits.until(self.changed, lambda: run.ended or ready())
        if run.ended:
            raise self._stopped()

    def end_work(self, name: str) -> None:
        """The work for a `busy` name is over."""
        self.busy.discard(name)
        self.changed.notify()

    # One try

    async def _reach(
        self, waits: Waits, attempt: Try, acted_on: list[FailedTry], supply: Supply
    ) -> Any:
        is_outermost = attempt.outer is None
        if is_outermost and (self._ending or self.run.ended):
            await self._pause(waits)
        self._begin(attempt)
        try:
            await self._save_failures(waits, attempt.scope, acted_on)
            result = await self._outcome(waits, attempt, supply)
        except Paused as paused:
            self._ending = self._ending or Paused(paused.status)  # without its traceback
        except BaseException as error:
            self._used.difference_update([attempt.name, *attempt.inner_names])
            if not (is_outermost and self._ending and isinstance(error, Exception)):
                raise
        finally:
            self._under_way.remove(attempt)
            self.changed.notify()
        if is_outermost and self._ending:
            await self._pause(waits)
        return result

    def _begin(self, attempt: Try) -> None:
        name = attempt.name
        with self._lock:
            if name in self._used:
                raise ValueError(
                    f"This run has had a step called {brief(name)} already. "
                    'In a loop, give each its own name, such as f"pay:{order_id}"'
                )
            self._used.add(name)
            attempt.number = attempt.scope.counts[name]
            attempt.scope.counts[name] += 1
            self._under_way.append(attempt)
        outer = attempt.outer
        while outer:
            outer.inner_names.append(name)
            outer = outer.outer

    async def _outcome(self, waits: Waits, attempt: Try, supply: Supply) -> Any:
        failed = self._failed.get(attempt.name, ())
        if attempt.number < len(failed):
            await self._fail_again(waits, attempt, failed[attempt.number])
        try:
            if self._failed and waits.on_loop and attempt.name not in self.saved:
                await asyncio.sleep(0)  # so that a sibling's saved failure comes before a new one
            result = await supply(self, attempt, waits)
        except Paused:
            raise
        except BaseException as error:
            attempt.is_given_up = True
            outcome = FailedTry(attempt.name, saved_errors.write(error), tuple(attempt.output))
            with self._lock:
                outcome.place = attempt.scope.failures
                attempt.scope.failures += 1
                attempt.scope.unsaved.append(outcome)
            if attempt.is_final:
                await self._save_failures(waits, attempt.scope, _own_failures(attempt))
            raise
        # It may have taken the result that an earlier try's thread has saved.
        await self._save_failures(waits, attempt.scope, _own_failures(attempt))
        return result

    async def _fail_again(self, waits: Waits, attempt: Try, failed: FailedTry) -> NoReturn:
        self.emit_again(attempt, failed)
        try:
            error = saved_errors.read(failed.error)
        except LookupError as problem:
            reason = f"The failure of step {brief(failed.name)} cannot be replayed: {problem}"
            self.run.fail(failure("replay", reason))
            raise self._stopped() from None
        try:
            if isinstance(error, asyncio.CancelledError):
                await waits.until(Signal(), bool, _TIME_TO_CANCEL)
                error = TimeoutError()
            elif attempt.scope.failures < failed.place:
                await self._wait_for_place(waits, attempt, failed.place)
        finally:
            with self._lock:
                attempt.scope.failures += 1
        raise error

    async def _wait_for_place(self, waits: Waits, attempt: Try, place: int) -> None:
        """Let the failures that came before this one reach the skill."""
        scope = attempt.scope
        self._used.discard(attempt.name)  # the first time, this try may have ended before its retry
        try:
            if not await waits.until(self.changed, lambda: scope.failures >= place, _TIME_TO_FAIL):
                scope.failures = place
            for _ in range(_TURNS_TO_RISE):  # one longer sleep may be one turn of a busy loop
                await waits.until(Signal(), bool, 0.001)
        except asyncio.CancelledError:
            if self.run.ended:  # or it is from a `TaskGroup`, and the first time it came too late
                raise

    async def _pause(self, waits: Waits) -> NoReturn:
        await self.until(waits, self._is_idle)
        assert self._ending
        status = self._ending.status
        if self._ending is _RETURNED:  # the skill has left this branch behind
            raise asyncio.CancelledError
        await self._save_failures(waits, self._scope, self._scope.unsaved)
        if status is None:
            self.run.interrupt(is_hand_over=True)
            raise self._stopped()
        self.run.question = self.run.question or status
        self._has_paused = True
        raise Paused(status)

    def _is_idle(self) -> bool:
        return not (self._under_way or self.busy)

    # Saving

    def _take(self, scope: Scope, wanted: list[FailedTry]) -> list[FailedTry]:
        """Count as saved those of the failures that no other branch has taken meanwhile."""
        ids = set(map(id, wanted))
        with self._lock:
            taken = [failed for failed in scope.unsaved if id(failed) in ids]
            scope.unsaved = [failed for failed in scope.unsaved if id(failed) not in ids]
            for failed in taken:
                self._failed[failed.name].append(failed)
        return taken

    async def _save_failures(self, waits: Waits, scope: Scope, wanted: list[FailedTry]) -> None:
        if wanted and (taken := self._take(scope, wanted)):
            await self._commit(waits, taken)

    async def _commit(self, waits: Waits, events: Sequence[Event]) -> None:
        run = self.run
        feed = run.feed
        run.cancellation.add(feed.grew.notify)
        number = run.save(events)
        if number is None:
            raise self._stopped()
        await waits.until(feed.grew, lambda: len(feed.log) >= number or run.canceled)
        if feed.log[number - 1 : number] != [events[-1]]:
            raise self._stopped()
        self._confirmed_at = monotonic()

    def _stopped(self) -> asyncio.CancelledError:
        self.run.canceled = True  # the thread that ended the run may not have set it yet
        return asyncio.CancelledError()


def _own_failures(attempt: Try) -> list[FailedTry]:
    return [failed for failed in attempt.scope.unsaved if failed.name == attempt.name]


def check_name(name: object) -> None:
    """Raise TypeError unless it can be a checkpoint's name."""
    if type(name) is not str or not name:
        raise TypeError(f"A checkpoint's name must be a str that is not empty, not {brief(name)}")
