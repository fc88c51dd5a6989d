"""The only place that calls a skill."""

from __future__ import annotations

import asyncio
import inspect
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from contextvars import copy_context
from functools import partial
from time import monotonic
from types import CoroutineType
from typing import Any

from ..errors import InvalidParams, Rejected, SkillError, Unavailable
from ..model import COMPLETED, Message, Status, TaskState
from ..model.events import Event, Head, SavedState, Turn, standing, weigh
from ..skills.context import Context
from ..skills.outputs import Outputs
from ..skills.registry import Skill
from ..support import jsontext
from ..support.logs import log_failure
from ..support.threads import Background, Pool
from ..support.waiting import Signal, Waits, call_on, complete, running_loop
from ..tasks import Claim, Feed, TaskManager
from ..tasks.rules import status
from . import conversation

UNEXPECTED = "The skill failed unexpectedly; the server's log has the cause"
# Seconds for which a generator that never awaits may keep the loop. It is above the interpreter's switch
# interval, because a thread that drops the GIL more often than that, and at once retakes it, starves all others.
_LOOP_SHARE = 0.007


class Runner:
    def __init__(self, tasks: TaskManager, background: Background, around: Callable[[Context], Any] | None) -> None:
        self.tasks = tasks
        self.background = background
        self.around = around
        self.threads = Pool("skill")  # admission is its cap, so no skill queues behind another
        self.closing = False
        self._lock = threading.Lock()
        self._runs: set[Run] = set()
        self._fewer_runs = Signal()

    def admit(self, run: Run) -> None:
        """Give a run a place. It keeps it until the skill returns, even if its task has ended."""
        with self._lock:
            if self.closing:
                raise Unavailable("The agent is shutting down")
            limit = self.tasks.limits.running
            # A caller can have its answer, and be back, a moment before the run gives up its place.
            if len(self._runs) >= limit and sum(not other.returned for other in self._runs.copy()) >= limit:
                raise Unavailable(f"The agent is running {limit} tasks (Limits.running); try again shortly")
            self._runs.add(run)

    def release(self, run: Run) -> None:
        self._runs.discard(run)
        self.changed()

    def changed(self) -> None:
        if self._fewer_runs:
            self._fewer_runs.notify()

    async def close(self, waits: Waits, grace: float) -> None:
        with self._lock:
            self.closing = True
        await waits.until(self._fewer_runs, lambda: all(run.ended for run in self._runs.copy()), grace)
        for run in self._runs.copy():
            run.interrupt()
        self.changed()  # for another caller who is closing too


class Run(Claim):
    """One call of a skill. Sync and async skills take the same path; a sync one just never suspends."""

    __slots__ = (
        "_ctx", "_last", "_lock", "_loop", "_outputs", "_question", "_task", "_variables",
        "canceled", "cancellation", "earlier_tasks", "ended", "returned", "runner", "skill",
    )  # fmt: skip
    stored = True

    def __init__(self, runner: Runner, skill: Skill, ctx: Context, loop: asyncio.AbstractEventLoop | None) -> None:
        Claim.__init__(self)
        self.runner, self.skill = runner, skill
        self.ended = False  # its last event is out, or its task was taken from it
        self.canceled = self.returned = False
        self.cancellation = Signal()
        self.earlier_tasks: list[Message] | None = None  # read ahead where the skill could not wait for the store
        self._ctx = ctx
        if skill.is_async and loop is None:  # where there can be none, refuse before a task is made
            loop = runner.background.loop()
        self._loop = loop
        self._lock = threading.RLock()
        self._variables = copy_context()
        self._last: Status | None = None
        self._question: Status | None = None
        self._task: asyncio.Task[None] | None = None
        self._outputs: Outputs | None = None  # none until the task's start is committed
        runner.admit(self)

    def granted(self) -> None:
        ctx, head = self._ctx, self.feed.head
        del self._ctx  # without a cycle between the two, the log is freed as soon as the run is over
        earlier = self.feed.log[: self.run]
        outputs = Outputs(standing(earlier) if head.restarts else earlier)
        ctx.task_id, ctx.context_id, ctx.skill = head.id if self.stored else None, head.context_id, self.skill.id
        ctx.resumed, ctx._line = outputs.turn_number > 1, self
        with self._lock:
            self._outputs = outputs
            if self._last:
                self._write(self._last)
        try:
            if self.ended:
                self._finished()
            elif self.skill.is_async:
                self._on_loop(self._main, ctx, self._finished)
            else:
                self.runner.threads.submit(partial(self._on_thread, ctx))
        except RuntimeError as error:  # out of threads, or the loop is closed
            self._end(self._failure(error))
            self._finished()

    def history(self) -> list[Message]:
        return self.feed.record(self.run).task().history

    def saved_state(self) -> str:
        earlier = standing(self.feed.log[: self.run])
        return next((event.text for event in reversed(earlier) if type(event) is SavedState), "{}")

    def conversation(self) -> list[Message]:
        tasks, record = self.runner.tasks, self.feed.record(self.run)
        conversation.check_context(record.head)
        others = self.earlier_tasks
        if others is None:
            started = record.task().status.timestamp or 0
            others = conversation.earlier_tasks(tasks.store, record.head, started, tasks.limits)
        return [*others, *conversation.exchange(record)[:-1]][-tasks.limits.conversation :]

    def denied(self) -> None:
        self.ended = True
        self.runner.release(self)

    def lost(self) -> None:
        if not self.ended:
            self.ended = True
            self._cancel()
            self.runner.changed()

    def interrupt(self) -> None:
        tasks = self.runner.tasks
        with self._lock:
            hand_over = self.skill.restartable and tasks.store.shared and self._outputs and not self.ended
            if hand_over:
                self.lost()
                tasks.surrender(self)
        if not hand_over:
            self.fail("The agent shut down before this task finished")

    def fail(self, reason: str) -> None:
        """End the task from outside the skill, and stop the skill."""
        if self._end(status(TaskState.FAILED, reason)):
            self._cancel()

    def emit(self, value: object, last: bool = False) -> None:
        with self._lock:
            if self.ended or self._question or not self._outputs:
                return
            event = self._outputs.event(value, last)
            if type(event) is Status and event.state is not TaskState.WORKING:
                self._question = event  # it goes out when the skill has returned: a task has one run at a time
            elif event:
                self._add(event, more=last)

    def _add(self, event: Event, more: bool) -> None:
        size = weigh(event)
        if self.totals[-1] + size <= self.runner.tasks.limits.output:
            self._write(event, size, more)
        elif self._end(self._too_large()):
            self._cancel()

    def _too_large(self) -> Status:
        limit = self.runner.tasks.limits.output
        return status(TaskState.FAILED, f"The task's output passed {limit} bytes (Limits.output)")

    def _write(self, event: Event, size: int = 0, more: bool = False) -> None:
        """`more` says that another event follows at once, and can share the commit."""
        self.totals.append(self.totals[-1] + size)
        self.output.append(event)
        if not more:
            self.runner.tasks.emit(self)

    def _end(self, last: Status) -> bool:
        with self._lock:
            if self.ended:
                return False
            size = weigh(last) if last.message else 0
            if size and self.totals[-1] + size > self.runner.tasks.limits.output:
                last, size = self._too_large(), 0
            self.ended, self._last = True, last
            if self._outputs:
                self._write(last, size)
            return True

    def _cancel(self) -> None:
        self.canceled = True
        self.cancellation.notify()
        if task := self._task:
            call_on(task.get_loop(), task.cancel)

    def _on_thread(self, ctx: Context) -> None:
        self._variables.run(complete, self._main(ctx))

    def _on_loop(
        self, function: Callable[[Any], Any], argument: object, done: Callable[[Any], object], here: bool = False
    ) -> None:
        loop = self._loop or self.runner.background.loop()
        if not (here or running_loop() is loop):
            loop.call_soon_threadsafe(self._on_loop, function, argument, done, True)
            return
        self._task = loop.create_task(function(argument), context=self._variables)
        self._task.add_done_callback(done)
        if self.canceled:
            self._task.cancel()

    def _finished(self, task: object = None) -> None:
        """`_main` calls it. It is also the task's callback, in case the loop cancels that before its first step."""
        if not self.ended:
            self.interrupt()
        if self._task:
            self._task.remove_done_callback(self._finished)
        self._task = None
        self.runner.release(self)

    async def _main(self, ctx: Context) -> None:
        try:
            try:
                if self.runner.around:
                    await self._call_within(self.runner.around(ctx), ctx)
                else:
                    await self._consume(self.skill.function(ctx), self.skill.is_async)
                if self._question and "state" in vars(ctx):
                    self._save_state(jsontext.dumps_exact(dict(ctx.state)))
                last = self._question or Status(COMPLETED)
            except asyncio.CancelledError:
                if self._task and self._task.cancelling():  # its loop is shutting down, if nobody canceled the task
                    self.interrupt()
                last = status(TaskState.FAILED, "The skill was interrupted before it finished")
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                last = self._failure(error)
            self.returned = True
            self._end(last)
        finally:
            self._finished()

    async def _call_within(self, manager: Any, ctx: Context) -> None:
        async with AsyncExitStack() as stack:
            if isinstance(manager, AbstractAsyncContextManager) and self.skill.is_async:
                await stack.enter_async_context(manager)
            else:
                stack.enter_context(manager)
            try:
                await self._consume(self.skill.function(ctx), self.skill.is_async)
                return
            except BaseException as error:
                failure = error
                raise
        raise failure  # `around` swallowed it, but the work is still not done

    async def _consume(self, result: Any, on_loop: bool = True) -> None:
        while on_loop and type(result) is CoroutineType:
            result = await result
        if type(result) is str or result is None:
            self.emit(result, last=True)
        elif inspect.isawaitable(result) or isinstance(result, AsyncIterator):
            if not on_loop:
                self._consume_on_loop(result)
            elif isinstance(result, AsyncIterator):
                await self._drain(result.__anext__, getattr(result, "aclose", None), on_loop, awaited=True)
            else:
                await self._consume(await result, on_loop)
        elif isinstance(result, Iterator):
            await self._drain(result.__next__, getattr(result, "close", None), on_loop, awaited=False)
        else:
            self.emit(result, last=True)

    async def _drain(self, step: Callable[[], Any], close: Any, on_loop: bool, awaited: bool) -> None:
        shared_at = 0.0
        try:
            while not (self.ended or self._question):
                try:
                    value = await step() if awaited else step()
                except (StopIteration, StopAsyncIteration) as stop:
                    self.emit(getattr(stop, "value", None), last=True)
                    return
                self.emit(value)
                if on_loop and monotonic() - shared_at > _LOOP_SHARE:
                    await asyncio.sleep(0)
                    shared_at = monotonic()
        finally:
            if close:
                await close() if awaited else close()

    def _consume_on_loop(self, result: Any) -> None:
        """For async work that a plain function returned, as a decorator's wrapper does."""
        done: queue.SimpleQueue[asyncio.Task[None]] = queue.SimpleQueue()
        self._variables = copy_context()
        self._on_loop(self._consume, result, done.put)
        done.get().result()

    def _save_state(self, text: str) -> None:
        with self._lock:
            if not self.ended and text != self.saved_state():
                self._add(SavedState(text), more=True)

    def _failure(self, error: BaseException) -> Status:
        if not (isinstance(error, SkillError) or (isinstance(error, InvalidParams) and not error.remote)):
            log_failure(error, "Skill %r failed on task %s", self.skill.id, self.feed.head.id)
            return status(TaskState.FAILED, UNEXPECTED)
        state = TaskState.REJECTED if isinstance(error, Rejected) else TaskState.FAILED
        failure = status(state, str(error) or f"The task was {state}")
        failure.error_code = error.code if isinstance(error, InvalidParams) else None
        return failure


class MessageRun(Run):
    """A run without a task. Its log is private, and goes away with the reply."""

    stored = False

    def begin(self, head: Head, turn: Turn) -> None:
        head.deadline = head.created + head.ttl
        self.feed = Feed(head, self._expire)
        self.feed.extend(0, [turn, Status(TaskState.WORKING, head.created)])
        self.run = len(self.feed.log)
        self.granted()

    def _expire(self, task_id: str) -> None:
        """No sweep knows of this run, so whoever waits for it keeps the time."""
        if self.runner.tasks.clock() >= self.feed.head.deadline:
            self.fail(f"No output for {self.feed.head.ttl:g} s")

    def _write(self, event: Event, size: int = 0, more: bool = False) -> None:
        self.totals.append(self.totals[-1] + size)
        self.feed.head.deadline = self.runner.tasks.clock() + self.feed.head.ttl
        if type(event) is Status:
            if event is self._question:
                event = self._failure(TypeError("a skill with task=False cannot ask a question"))
            event.timestamp = self.runner.tasks.clock()
        self.feed.extend(len(self.feed.log), (event,))
        self.feed.notify()
