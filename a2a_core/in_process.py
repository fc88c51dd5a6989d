"""Using an agent in its own process, with no socket and no wire format."""

from __future__ import annotations

from dataclasses import dataclass

from .errors import A2AError
from .model import Message, Task
from .model.caller import Caller
from .model.events import Event
from .model.requests import Send, as_message
from .service.engine import Engine, Lifecycle
from .service.service import Service
from .support.waiting import ON_THREAD, Waits, complete, running_loop
from .tasks.manager import CursorUpdates, TaskManager
from .tasks.repository import Repository
from .web.endpoint import Endpoint


@dataclass
class LocalCall:
    """One message from this process."""

    service: Service
    lifecycle: Lifecycle
    endpoint: Endpoint
    caller: Caller
    request: Send

    async def send(self, waits: Waits, wait: bool) -> Task | Message:
        """Send the message. The result is the caller's own copy."""
        await self.wake(waits)
        self.request.wait = wait
        record = await self.service.send(self.caller, self.request)
        task = record.task()
        task._set_cause(self.caller.failure)
        try:
            return as_message(task) if record.taskless else task
        except A2AError as error:
            raise error from self.caller.failure

    async def wake(self, waits: Waits) -> None:
        """Get the agent ready for the message, and let its caller in."""
        engine = self.lifecycle.engine
        if not engine.is_awake:
            engine.wake()
        if not waits.on_loop:
            engine.background.refuse_to_block_loop(running_loop())
        elif not engine.is_serving:  # the program is its own host
            engine.note_host_loop()
        self.caller.waits = waits
        if not self.caller.is_trusted:
            await engine.prepare(waits)  # `auth` may use its resources
            await self.endpoint.let_in(self.caller)


class LocalUpdates(CursorUpdates):
    """The updates of a local call. The first read sends the message."""

    def __init__(self, call: LocalCall) -> None:
        super().__init__(None)
        self._call = call

    async def _next_event(self, waits: Waits) -> Task | Message | Event | None:
        call = self._call
        if self._cursor is None and not self._closed:
            await call.wake(waits)
            self._cursor = await call.service.stream(call.caller, call.request)
        try:
            event = await super()._next_event(waits)
        except A2AError as error:
            if error.is_outcome:
                raise error from call.caller.failure
            raise
        if self._task:
            self._task._set_cause(call.caller.failure)
        return event


class AgentTasks(TaskManager):
    """The `TaskManager` of an agent, whose engine does the background work."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tasks = engine.tasks

    def sweep(self) -> None:
        self._awake()
        complete(self._engine.sweep_now(ON_THREAD))

    def start(self) -> None:
        self._engine.start()

    def close(self) -> None:
        complete(self._engine.close(ON_THREAD, grace=0))

    def _awake(self) -> Repository:
        if not self._engine.is_awake:
            self._engine.wake()
        return self._tasks
