"""Waiting until the async generators that a piece of code has dropped are closed.

To leave an `async for` does not close its generator. The loop does so later, in a task of its own
that it hands to nobody. So this wraps the loop's hooks for that (PEP 525), and keeps those tasks.
"""

from __future__ import annotations

import asyncio
import gc
import sys
import weakref
from collections.abc import AsyncGenerator, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ..support.logs import log_failure
from ..support.waiting import running_loop

Generator = AsyncGenerator[Any, Any]
_current: ContextVar[Generators | None] = ContextVar("generators", default=None)


class Generators:
    """Those that a task and its children begin or drop, from the making of this object on."""

    __slots__ = ("begun", "closing")

    def __init__(self) -> None:
        self.begun: set[weakref.ref[Any]] = set()
        self.closing: set[asyncio.Task[None]] = set()
        _current.set(self)
        hooks = sys.get_asyncgen_hooks()
        if hooks.firstiter and hooks.finalizer and type(hooks.finalizer) is not _Hooks:
            # The loop puts its own hooks back when it stops.
            wrapped = _Hooks(asyncio.get_running_loop(), hooks.firstiter, hooks.finalizer)
            sys.set_asyncgen_hooks(firstiter=wrapped.begin, finalizer=wrapped)

    async def wait_for_dropped(self) -> None:
        """Wait until each is closed. One that some code can still reach stays open."""
        await self._wait()
        if any(getattr(reference(), "ag_frame", None) for reference in self.begun.copy()):
            gc.collect()  # only a reference cycle may be holding it, as a kept exception makes
            await self._wait()

    async def _wait(self) -> None:
        while self.closing:
            await asyncio.wait(self.closing)


@dataclass(frozen=True)
class _Hooks:
    loop: asyncio.AbstractEventLoop
    loop_begins: Callable[[Generator], None]
    loop_finalizes: Callable[[Generator], None]

    def begin(self, generator: Generator) -> None:
        self.loop_begins(generator)
        if generators := _current.get():
            generators.begun.add(weakref.ref(generator, generators.begun.discard))

    def __call__(self, generator: Generator) -> None:
        generators = _current.get()
        if generators is None or running_loop() is not self.loop:
            self.loop_finalizes(generator)
            return
        task = self.loop.create_task(_close(generator))
        generators.closing.add(task)
        task.add_done_callback(generators.closing.discard)


async def _close(generator: Generator) -> None:
    try:
        await generator.aclose()
    except (Exception, SystemExit) as error:
        log_failure(error, "An async generator failed in its clean-up")
