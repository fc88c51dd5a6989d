"""Knowing when the async generators that a piece of code has dropped are closed.

To leave an `async for` does not close its generator. The loop does so later, in a task of its own
that it hands to nobody. So this wraps the loop's hook for that (PEP 525), and keeps those tasks.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncGenerator, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .waiting import running_loop

_closing: ContextVar[set[asyncio.Task[None]] | None] = ContextVar("closing", default=None)


def watch_dropped_generators(closing: set[asyncio.Task[None]]) -> None:
    """From now on, keep in `closing` the tasks that close what this task or its children drop."""
    _closing.set(closing)
    finalizer = sys.get_asyncgen_hooks().finalizer
    if finalizer and type(finalizer) is not _Finalizer:
        # The loop puts its own hook back when it stops.
        sys.set_asyncgen_hooks(finalizer=_Finalizer(asyncio.get_running_loop(), finalizer))


@dataclass(frozen=True)
class _Finalizer:
    loop: asyncio.AbstractEventLoop
    original: Callable[[AsyncGenerator[Any, Any]], None]

    def __call__(self, generator: AsyncGenerator[Any, Any]) -> None:
        closing = _closing.get()
        if closing is None or running_loop() is not self.loop:
            self.original(generator)
            return
        task = self.loop.create_task(generator.aclose())
        closing.add(task)
        task.add_done_callback(closing.discard)
