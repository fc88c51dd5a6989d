"""A run of a skill with no agent: its events go to a function, and nothing is stored."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from ..model import COMPLETED, WORKING, Artifact, Message, Status, Task, new_id
from ..model.caller import local_caller, note_sender
from ..model.events import Chunk
from ..model.identity import Origin
from ..model.limits import Limits
from ..model.requests import Input, Send
from ..model.snapshots import START, fold
from ..support.waiting import Loop, Signal, complete
from .context import Context
from .invoke import SkillCall, failure_status
from .outputs import Outputs, as_event

if TYPE_CHECKING:
    from .registry import Skill


class LoneRun:
    """What a skill's call and its context need, as `Run` in service/ gives it in an agent."""

    resources = None
    checkpoints = None

    def __init__(
        self,
        skill: Skill,
        content: Input | Send,
        principal: object,
        on_event: Callable[[Artifact | Status], object] | None,
    ) -> None:
        self.ended = False
        self.canceled = False
        self.cancellation = Signal()
        self.question: Status | None = None
        self._skill = skill
        self._on_event = on_event
        self._events: list[Artifact | Status] = []
        self._outputs = Outputs(START)
        self._lock = threading.RLock()  # it keeps the events in order
        self._loop = asyncio.get_running_loop()
        self._refusal: Exception | None = None  # what `on_event` raised

        self._turn = (content if isinstance(content, Send) else Send.of(content)).turn
        message = self._turn.messages[-1]
        message.task_id = message.task_id or new_id()
        message.context_id = message.context_id or new_id()
        self._task = Task(message.task_id, message.context_id, Status(WORKING), history=[message])
        caller = local_caller(Origin.PROCESS, principal)
        note_sender(self._turn, caller)
        ctx = Context(self._turn, caller)
        ctx._begin(self, skill.id, message.task_id, resumed=False)
        self._call = SkillCall(skill, ctx, self)

    async def to_end(self) -> Task:
        """Run the skill: a plain one on a thread, and an async one on this loop."""
        is_async = self._skill.is_async
        work = asyncio.create_task(self._main() if is_async else asyncio.to_thread(self._on_thread))
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            self._stop()
            if is_async:  # it has its time to clean up
                await asyncio.wait([work])
            raise
        if self._refusal:
            raise self._refusal
        work.result()
        fold(self._task, self._events)
        return self._task

    def _on_thread(self) -> None:
        complete(self._main())

    async def _main(self) -> None:
        self._add(Status(WORKING))
        try:
            if not self.ended:
                await self._call.run(None)
            last = self.question or Status(COMPLETED)
        except Exception as error:
            self._task._set_cause(error)
            last = failure_status(error, self._skill, self._task.id)
        self._add(last)
        self.ended = True

    def _add(self, event: Artifact | Status) -> None:
        with self._lock:
            if self.ended:
                return
            self._events.append(event)
            try:
                if self._on_event:
                    self._on_event(event)
            except Exception as error:
                self._refusal = error
                self._stop()

    def _stop(self) -> None:
        self.ended = True
        self._call.cancel()
        self.canceled = True
        self.cancellation.notify()

    def emit(self, value: object, last: bool = False) -> None:
        """Take a value from the skill."""
        with self._lock:
            event = None if self.question else as_event(value, last)
            if isinstance(event, Status) and event.state is not WORKING:
                self.question = event
            elif event:
                event = self._outputs.place(event)
                self._add(event.as_artifact() if isinstance(event, Chunk) else event)

    def arguments(self) -> dict[str, Any]:
        """A typed skill's arguments."""
        reader = self._skill.input
        return reader.read(self._turn, Limits()) if reader else {}

    def loop(self) -> Loop:
        """Where the skill's async work runs."""
        return self._loop

    def history(self) -> list[Message]:
        """The one message."""
        return self._task.history

    def saved_state(self) -> str:
        """There is no earlier turn."""
        return START.saved_state

    def conversation(self) -> list[Message]:
        """Nor any earlier task."""
        return []

    def open_checkpoints(self) -> NoReturn:
        """Nothing could keep their results."""
        raise RuntimeError(
            "step, ask, receive and call need an Agent, whose store keeps the result"
        )
