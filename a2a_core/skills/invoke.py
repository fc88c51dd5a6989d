"""Calling a skill: a function, a coroutine function, a generator or an async generator.

All four take one path. On a thread it never suspends, so `complete` runs it there.
"""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import InternalError, InvalidParams, RateLimited, Rejected, SkillError
from ..model import Status, TaskState
from ..model.events import failure
from ..model.requests import rate_limited
from ..support.background import GreenThreads, TriedToExit
from ..support.logs import log_failure
from ..support.waiting import ON_LOOP, ON_THREAD, Loop, call_on, running_loop
from .context import Context
from .generators import Generators
from .schemas import DATA

if TYPE_CHECKING:
    from ..checkpoints.reaching import Checkpoints
    from .holding import Held
    from .registry import Skill

_UNEXPECTED = "The skill failed unexpectedly; the server's log has the cause"
Around = Callable[[Context], Any]
# Seconds for which a generator that never awaits may keep the loop. It is above the interpreter's
# switch interval: a thread that drops the GIL more often, and at once retakes it, starves others.
_LOOP_SHARE = 0.007


class Sink(Protocol):
    """What takes a skill's values."""

    ended: bool
    canceled: bool
    question: Any  # None until the skill asks one

    @property
    def checkpoints(self) -> Checkpoints | None:
        """None until the skill reaches one."""

    def emit(self, value: object, last: bool = False) -> None:
        """Take a value. `last` says that the skill returned it."""

    def arguments(self) -> dict[str, Any]:
        """The values for the skill's parameters, beside the context."""

    def loop(self) -> Loop:
        """Where the skill's async work runs."""


class SkillCall:
    """One call of a skill."""

    __slots__ = ("_cancelable", "_canceled", "_ctx", "_sink", "_skill", "_thread")

    def __init__(self, skill: Skill, ctx: Context, sink: Sink) -> None:
        self._skill = skill
        self._ctx = ctx
        self._sink = sink
        self._canceled = False
        self._thread: int | None = None  # that of a plain skill
        self._cancelable: asyncio.Task[Any] | None = None  # none once its clean-up has begun

    def run(self, around: Around | None) -> Awaitable[None]:
        """Call the skill within `around`, up to its end, its question, or the end of its task."""
        if self._skill.is_async:
            self._enter_loop()
        else:
            self._thread = threading.get_ident()
        if around is None and self._skill.dependencies is None:
            return self._call(None)
        return self._call_within(around)

    def cancel(self) -> None:
        """Interrupt what the skill awaits. Any thread may call it."""
        self._canceled = True
        if task := self._cancelable:
            call_on(task.get_loop(), self._cancel_task)

    def is_own_branch(self) -> bool:
        """Whether the skill itself is running here, and not a task or thread that it spawned."""
        if running_loop():
            return asyncio.current_task() is self._cancelable
        return threading.get_ident() == self._thread

    def _cancel_task(self) -> None:
        task = self._cancelable
        self._cancelable = None  # a second cancel would interrupt a `finally`
        if task:
            self._sink.canceled = True  # the thread that asked may not have set it yet
            task.cancel()

    def _enter_loop(self) -> None:
        self._cancelable = asyncio.current_task(self._sink.loop())
        if self._canceled:
            self._sink.canceled = True
            raise asyncio.CancelledError

    async def _call_within(self, around: Around | None) -> None:
        from .holding import Held  # most skills have neither

        async with Held(ON_LOOP if self._skill.is_async else ON_THREAD, self._sink.loop) as held:
            if around:
                await held.enter_around(around(self._ctx))
            await self._call(held)
            if self._skill.dependencies and self._sink.ended:  # so that none commits half the work
                raise asyncio.CancelledError

    async def _call(self, held: Held | None) -> None:
        skill = self._skill
        sink = self._sink
        ctx = self._ctx
        try:
            arguments = sink.arguments()
            if DATA in arguments:
                ctx._given = arguments.pop(DATA)
            if held and skill.dependencies:
                arguments |= await skill.dependencies.supply(ctx, held, skill.overrides, {})
            if skill.is_async:
                await self._consume_on_loop(skill.invoke(ctx, arguments))
            else:
                await self._consume_on_thread(skill.invoke(ctx, arguments))
        except SystemExit as error:
            raise TriedToExit from error
        except BaseException as error:
            self._cancelable = None
            if not (sink.checkpoints and sink.checkpoints.explains(error)):
                raise
        if sink.checkpoints:
            await sink.checkpoints.finish(ON_LOOP if skill.is_async else ON_THREAD)

    async def _consume_on_thread(self, result: Any) -> None:
        if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
            # A decorator's plain wrapper around an async skill returns such work.
            asyncio.run_coroutine_threadsafe(self._move_to_loop(result), self._sink.loop()).result()
        elif isinstance(result, Iterator):
            await self._drain(result, on_loop=False)
        else:
            self._hand_over(result, last=True)

    def _hand_over(self, value: object, last: bool) -> None:
        sink = self._sink
        output = self._skill.output
        if output and not (sink.ended or sink.question):
            value = output.check(value)
        sink.emit(value, last)

    async def _move_to_loop(self, result: Any) -> None:
        self._enter_loop()
        await self._consume_on_loop(result)

    async def _consume_on_loop(self, result: Any) -> None:
        generators = Generators()
        try:
            while inspect.isawaitable(result):
                result = await result
            if isinstance(result, AsyncIterator | Iterator):
                await self._drain(result, on_loop=True)
            else:
                self._hand_over(result, last=True)
        except SystemExit as error:
            raise TriedToExit from error
        self._cancelable = None
        # The answer may come at once, so what the skill's own generators save must be saved first.
        if self._sink.question:
            del result
            await generators.wait_for_dropped()

    async def _drain(self, values: Any, on_loop: bool) -> None:
        is_async = hasattr(values, "__anext__")
        sink = self._sink
        shared_at = 0.0  # so that a stream's first chunk goes out at once
        try:
            while not (sink.ended or sink.question):
                try:
                    value = await anext(values) if is_async else next(values)
                except (StopIteration, StopAsyncIteration) as stop:
                    if getattr(stop, "value", None) is not None:
                        self._hand_over(stop.args[0], last=True)
                    return
                if value is not None:
                    self._hand_over(value, last=False)
                if on_loop and monotonic() - shared_at > _LOOP_SHARE:
                    await asyncio.sleep(0)
                    shared_at = monotonic()
        finally:
            self._cancelable = None
            if hasattr(values, "aclose"):
                await values.aclose()
            elif hasattr(values, "close"):
                values.close()


def failure_status(error: BaseException, skill: Skill, task_id: str | None) -> Status:
    """How a task ends whose skill has raised. What is not meant for the caller goes to the log."""
    errors = leaves(error)
    for_caller = list(filter(_is_for_caller, errors))
    if len(for_caller) < len(errors):
        log_failure(error, "Skill %r failed on task %s", skill.id, task_id)
    if not for_caller:
        last = failure(type(error).__name__, _UNEXPECTED)
        last.error_code = InternalError.code
        return last
    error = for_caller[0]
    if isinstance(error, RateLimited):
        return rate_limited(error)
    state = TaskState.REJECTED if isinstance(error, Rejected) else TaskState.FAILED
    last = failure(type(error).__name__, str(error) or f"The task was {state}", state)
    if isinstance(error, InvalidParams):
        last.error_code = InvalidParams.code
    return last


def leaves(error: BaseException) -> list[BaseException]:
    """The errors in a group, as a `TaskGroup` makes of what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]


def _is_for_caller(error: BaseException) -> bool:
    if isinstance(error, InvalidParams | RateLimited):
        return not error.remote
    return isinstance(error, SkillError | GreenThreads)
