"""Context managers around one run of a skill: the agent's `around`, and the skill's dependencies.

One of the skill's own kind, sync or async, is entered where the skill runs. One of the other kind
is entered and left in one task on a loop, or on one thread, as cancel scopes and connections need.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from contextvars import Context as Variables
from contextvars import copy_context
from functools import partial
from typing import Any

from ..support.background import TriedToExit
from ..support.threads import Pool, per_process
from ..support.waiting import ON_LOOP, ON_THREAD, Loop, Signal, Waits, complete


class Held(AsyncExitStack):
    """What a run has entered, to be left last first. `loop` gives the loop for async work."""

    def __init__(self, waits: Waits, loop: Callable[[], Loop]) -> None:
        super().__init__()
        self._waits = waits
        self._loop = loop

    async def enter_around(self, manager: Any) -> None:
        """A sync `around` of an async skill is entered on the skill's task."""
        is_async = isinstance(manager, AbstractAsyncContextManager)
        if self._waits.on_loop or isinstance(manager, AbstractContextManager):
            await enter_here(self, manager, is_async and self._waits.on_loop)
        else:
            await self.enter(manager, is_async=True, stays=True)

    async def enter(self, manager: Any, is_async: bool, stays: bool) -> Any:
        """The value of an async manager, which suspends only if `is_async`."""
        if is_async == self._waits.on_loop:
            return await enter_here(self, manager, is_async=True)
        entered: Future[tuple[Any, Variables]] = Future()
        outcome: Future[None] = Future()
        if not stays:  # it has nothing to clean up
            outcome.set_result(None)
        hold = partial(_hold, manager, entered, outcome)
        if is_async:
            work = asyncio.run_coroutine_threadsafe(hold(ON_LOOP), self._loop())
        else:
            threads = per_process(_hold, "threads", partial(Pool, "dependency"))
            work = threads.future(complete, hold(ON_THREAD))
        self.push_async_exit(partial(self._leave, outcome, work))

        changed = Signal()
        entered.add_done_callback(lambda _: changed.notify())
        work.add_done_callback(lambda _: changed.notify())
        await self._waits.until(changed, lambda: entered.done() or work.done())
        if not entered.done():
            work.result()
        value, variables = entered.result()
        for variable, setting in variables.items():  # the skill sees what it has set
            variable.set(setting)
        return value

    async def _leave(
        self, outcome: Future[None], work: Future[None], _: Any, error: Any, __: Any
    ) -> None:
        if error and not outcome.done():
            outcome.set_exception(error)
        elif not outcome.done():
            outcome.set_result(None)
        await self._waits.result(work)


async def enter_here(stack: AsyncExitStack, manager: Any, is_async: bool) -> Any:
    """Enter a manager that cannot swallow an error: the work would still not be done."""
    inner = AsyncExitStack()
    value = await inner.enter_async_context(manager) if is_async else inner.enter_context(manager)

    async def leave(*error: Any) -> None:
        await inner.__aexit__(*error)

    stack.push_async_exit(leave)
    return value


async def _hold(
    manager: Any, entered: Future[tuple[Any, Variables]], outcome: Future[None], waits: Waits
) -> None:
    try:
        async with manager as value:
            entered.set_result((value, copy_context()))
            await waits.result(outcome)
    except SystemExit as error:
        raise TriedToExit from error
    except BaseException as error:
        if not (outcome.done() and error is outcome.exception()):  # the skill's own goes on there
            raise
