"""`Agent(lifespan=...)`: the program's resources, held for as long as its skills may run."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import inspect
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..errors import Unavailable
from ..support.background import Background, GreenThreads, is_async
from ..support.functions import taking_one
from ..support.logs import log_failure
from ..support.waiting import ON_LOOP, ON_THREAD, Waits, complete, running_loop

Loop = asyncio.AbstractEventLoop
FAILURE_NOTE = "The agent's lifespan raised this"
_REUSE_NOTE = (
    "This context manager was entered before, and many can be entered only once. "
    "Give `lifespan` the function that makes it, without calling it"
)
_ENTER_SECONDS = 60  # for which a request waits
_PROBE_SECONDS = 2
_LEAVE_SECONDS = 10
_is_holder = contextvars.ContextVar("is_holder", default=False)


@dataclass
class _Stay:
    """One time from entering the context manager to leaving it."""

    loop: Loop | None  # none under green threads
    entered: Future[Any] = field(default_factory=Future)
    should_leave: Future[None] = field(default_factory=Future)
    left: Future[None] = field(default_factory=Future)
    holder: object = None  # a loop holds its tasks weakly


class Lifespan:
    """One task enters and leaves the context manager, as anyio's cancel scopes demand.

    It is entered again only if it failed, the agent was closed, or its loop has ended.
    """

    def __init__(self, make: Callable[[], Any], background: Background) -> None:
        self.is_closed = False
        self.is_in_use = False  # something has begun to enter it, with success or not
        self._make = make
        self._manager: object = None  # the last that was made
        self._background = background
        self._lock = threading.Lock()  # the background's is taken inside it
        self._stay: _Stay | None = None

    @property
    def loop(self) -> Loop | None:
        """The loop that the resources belong to, and so the one for async skills."""
        stay = self._stay
        return stay.loop if stay else None

    @property
    def is_entered(self) -> bool:
        """Whether skills may run."""
        stay = self._stay
        return stay is not None and stay.entered.done() and not stay.left.done()

    @property
    def value(self) -> Any:
        """What the context manager gave."""
        stay = self._stay
        return stay.entered.result() if stay and stay.entered.done() else None

    def begin(self, loop: Loop | None) -> Future[Any]:
        """Begin to enter on `loop`, or else on the background loop, unless that has begun."""
        with self._lock:
            stay = self._stay
            if stay is None or (stay.loop and stay.loop.is_closed()):
                if self.is_closed:
                    raise Unavailable("The agent is shutting down")
                self.is_in_use = True
                stay = self._stay = _Stay(loop or self._background_loop())
                contextvars.Context().run(self._start, stay)  # not those of the first request
            return stay.entered

    async def enter(self, waits: Waits, loop: Loop | None) -> None:
        """Wait until skills may run, or raise `Unavailable`."""
        if not waits.on_loop and self.loop and self.loop is running_loop():
            raise RuntimeError("This would block the loop of the lifespan; use the async call")
        entered = self.begin(loop)
        if not entered.done() and _is_holder.get():
            raise RuntimeError("A lifespan cannot call its own agent before it has yielded")
        if not await waits.done(entered, _ENTER_SECONDS):
            raise Unavailable("The agent is still starting; try again shortly")
        if entered.exception():
            raise Unavailable("The agent could not start; the server's log has the cause")

    async def is_healthy(self, waits: Waits) -> bool:
        """Whether it is entered, or soon is. A probe may come first of all, or after a failure."""
        if self.is_entered or not self.is_in_use:
            return True
        entered = self.begin(running_loop() if waits.on_loop else None)
        return await waits.done(entered, _PROBE_SECONDS) and not entered.exception()

    async def enter_at_start_up(self, waits: Waits) -> None:
        """Wait for good, and raise the lifespan's own error."""
        self.is_closed = False
        entered = self.begin(running_loop())
        if waits.on_loop or not running_loop():  # a loop cannot wait for itself
            await waits.result(entered)

    async def leave(self, waits: Waits) -> None:
        """Leave the context manager, and wait for that unless it would block its loop."""
        with self._lock:
            self.is_closed = True
            stay = self._stay
            if stay is None:
                return
            if not stay.should_leave.done():
                stay.should_leave.set_result(None)
        if waits.on_loop or stay.loop is None or stay.loop is not running_loop():
            await waits.done(stay.left, _LEAVE_SECONDS)

    def _background_loop(self) -> Loop | None:
        try:
            return self._background.loop()
        except GreenThreads:
            return None

    def _start(self, stay: _Stay) -> None:
        if stay.loop:
            stay.holder = self._background.begin(self._hold(stay, ON_LOOP), stay.loop)
        else:
            work = (self._hold(stay, ON_THREAD),)
            threading.Thread(target=complete, args=work, name="a2a-lifespan", daemon=True).start()

    async def _hold(self, stay: _Stay, waits: Waits) -> None:
        _is_holder.set(True)
        process = os.getpid()

        def leave_at_exit() -> None:
            if os.getpid() == process and not (stay.loop and not stay.loop.is_running()):
                complete(self.leave(ON_THREAD))

        atexit.register(leave_at_exit)
        failure: BaseException = Unavailable("The agent's loop ended while it was starting")
        try:
            async with AsyncExitStack() as stack:
                value = await self._enter(stack, waits)
                stay.entered.set_result(value)
                try:
                    await waits.done(stay.should_leave)
                except asyncio.CancelledError:  # the loop is ending, which is no error to pass in
                    if task := asyncio.current_task():
                        task.uncancel()
        except (Exception, SystemExit) as error:
            failure = error
            log_failure(error, "The agent's lifespan failed")
            error.add_note(FAILURE_NOTE)
        finally:
            atexit.unregister(leave_at_exit)
            with self._lock:
                if self._stay is stay:
                    self._stay = None
            if not stay.entered.done():
                stay.entered.set_exception(failure)
            stay.left.set_result(None)

    async def _enter(self, stack: AsyncExitStack, waits: Waits) -> Any:
        manager = self._make()
        is_reused = manager is self._manager
        self._manager = manager
        try:
            return await self._enter_manager(manager, stack, waits)
        except Exception as error:
            if is_reused:
                error.add_note(_REUSE_NOTE)
            raise

    async def _enter_manager(self, manager: Any, stack: AsyncExitStack, waits: Waits) -> Any:
        if not isinstance(manager, AbstractAsyncContextManager):
            return stack.enter_context(manager)
        if not waits.on_loop:
            self._background.loop()  # it raises, and names the cause
        return await stack.enter_async_context(manager)


def lifespan_maker(lifespan: Any, agent: object) -> Callable[[], Any]:
    """A function that gives the context manager, whichever form `lifespan` has."""
    is_manager = isinstance(lifespan, AbstractContextManager | AbstractAsyncContextManager)
    if is_manager:
        return lambda: lifespan
    if not callable(lifespan) or is_async(lifespan) or inspect.isgeneratorfunction(lifespan):
        raise TypeError(
            "lifespan must be a context manager, or a function that returns one, such as a "
            "generator with @contextmanager or @asynccontextmanager"
        )
    return partial(taking_one(lifespan), agent)
