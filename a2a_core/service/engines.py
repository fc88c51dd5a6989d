"""An agent's life in each process that serves it: starting, forking and closing."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from time import monotonic

from ..support.waiting import Waits
from .engine import Engine
from .service import Service

GRACE = 10.0


class Lifecycle:
    """The engines of an agent and of its tenants."""

    def __init__(
        self, new_engine: Callable[[], Engine], tenants: Sequence[Lifecycle], grace: float
    ) -> None:
        self.grace = checked_grace(grace)
        self._new_engine = new_engine
        self._tenants = tenants
        self.serving = Service(new_engine())  # for requests: `start_on_request` keeps it current
        self._services = {os.getpid(): self.serving}
        self._forking = threading.Lock()

    @property
    def service(self) -> Service:
        """This process's own. No thread, lock or connection may serve a forked child."""
        process = os.getpid()
        if process not in self._services:
            with self._forking:
                if process not in self._services:
                    self._services[process] = Service(self._new_engine())
        return self._services[process]

    @property
    def engine(self) -> Engine:
        """This process's engine."""
        return self.service.engine

    def hold_restarts(self) -> None:
        """The host's own start-up has begun, and no other worker's task may run before it ends."""
        for engine in self._all_engines():
            engine.hold_restarts()

    def note_host_loop(self) -> None:
        """This thread's loop, if it has one, is the host's."""
        for engine in self._all_engines():
            engine.note_host_loop()

    async def start_up(self, waits: Waits) -> None:
        """The host is ready: begin all work. Raises `UnusableStore`, or a lifespan's own error."""
        for engine in self._all_engines():
            await engine.check_store(waits)
        for engine in self._all_engines():
            await engine.enter_lifespan(waits)
        for engine in self._all_engines():
            engine.start()

    def start_on_request(self) -> Engine:
        """A host has a request. The first one starts this agent, if nothing else has."""
        self.serving = self.service
        engine = self.serving.engine
        if engine.is_serving:
            engine.note_host_loop()
        else:
            engine.start()
        return engine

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
