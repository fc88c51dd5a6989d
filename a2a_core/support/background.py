"""Where a program's code runs when the host's own thread or loop does not suit it."""

from __future__ import annotations

import asyncio
import concurrent.futures
import inspect
import threading
import weakref
from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context
from typing import Any, TypeVar

from ..errors import UnsupportedOperation
from .logs import log_failure
from .threads import Pool
from .waiting import Waits

T = TypeVar("T")


class GreenThreads(UnsupportedOperation):
    """Async code was to run in a process whose threads are gevent's or eventlet's."""


class TriedToExit(RuntimeError):
    """asyncio lets `SystemExit` out of a task, where it would end the loop and all its work."""

    def __init__(self) -> None:
        super().__init__("The skill tried to exit the process")


class Background:
    """Threads for sync hooks under an async host, and a loop for async code under a sync one."""

    def __init__(self) -> None:
        self.steps = Pool("step")  # for the plain steps of async skills
        self._hooks = Pool("hook", limit=64)
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        """The background loop, which starts at the first call."""
        with self._lock:
            if self._loop is None:
                _check_real_threads()
                loop = asyncio.new_event_loop()
                threading.Thread(target=_run, args=(loop,), name="a2a-loop", daemon=True).start()
                weakref.finalize(self, loop.call_soon_threadsafe, loop.stop).atexit = False
                self._loop = loop
            return self._loop

    def begin(
        self, work: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None
    ) -> concurrent.futures.Future[T]:
        """Have `loop`, or else the background loop, await something. Any thread may call it."""
        return asyncio.run_coroutine_threadsafe(_awaited(work), loop or self.loop())

    def refuse_to_block_loop(self, current: asyncio.AbstractEventLoop | None) -> None:
        """Raise if `current` is the background loop: to block it would be a deadlock."""
        if current is not None and current is self._loop:
            raise RuntimeError(
                "An async skill cannot wait for its own agent with a blocking call; use send_async"
            )

    async def call(
        self,
        waits: Waits,
        hook: Callable[[Any], Any],
        argument: object,
        variables: Context | None = None,
    ) -> Any:
        """Call a sync or async `hook` without blocking the host's loop.

        It runs with `variables`, which keep what it sets. The default is a copy of the caller's.
        """
        if variables is None:
            variables = copy_context()
        if waits.on_loop and not is_async(hook):
            result = await waits.result(self._hooks.future(variables.run, hook, argument))
        else:
            result = variables.run(hook, argument)
        if not inspect.isawaitable(result):
            return result
        if waits.on_loop:
            return await _awaited_with(variables, result)
        loop = self.loop()
        return self.begin(_awaited_with(variables, result), loop).result()


def is_async(function: object) -> bool:
    """Whether calling `function` gives a coroutine or an async generator."""
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )


def threads_are_green() -> bool:
    """Whether they are gevent's or eventlet's, which share one real thread."""
    ids = {threading.get_native_id()}
    probe = threading.Thread(target=lambda: ids.add(threading.get_native_id()), daemon=True)
    probe.start()
    probe.join()
    return len(ids) == 1


def _check_real_threads() -> None:
    """asyncio takes all green threads for its own, and hangs."""
    if threads_are_green():
        raise GreenThreads(
            "Async skills and hooks cannot run under gevent or eventlet. Make them plain "
            "functions, or serve the agent with real threads (gunicorn --threads) or with ASGI"
        )


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


async def _awaited_with(variables: Context, awaitable: Awaitable[T]) -> T:
    return await asyncio.create_task(_awaited(awaitable), context=variables)


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while not loop.is_closed():
        try:
            loop.run_forever()
            loop.close()
        except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these out of any task
            log_failure(error, "A task on the background loop tried to exit the process")
