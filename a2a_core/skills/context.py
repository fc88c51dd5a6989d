"""What a skill is given."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NoReturn, Protocol

from ..errors import InvalidParams
from ..model import JSONObject, Message, Part
from ..model.caller import Caller
from ..model.events import Turn
from ..support.jsontext import clone
from ..support.lazy import cached_property
from ..support.waiting import ON_LOOP, ON_THREAD, Signal, Waits, complete, running_loop


class MissingParameter(InvalidParams, KeyError):
    """`ctx.params` lacks a key. Unless the skill catches it, the request is at fault."""


class _Params(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise MissingParameter(f"Invalid params: {key} is required", field=key)


class RunAccess(Protocol):
    """What a context needs of the run behind it."""

    canceled: bool
    resources: Any

    @property
    def cancellation(self) -> Signal:
        """Notified when `canceled` is set."""

    def emit(self, value: object) -> None:
        """Add a value to the task's output."""

    def step(self, waits: Waits, name: str, function: partial[Any]) -> Coroutine[Any, Any, Any]:
        """The saved result of a step, which is run first if it has none."""

    def history(self) -> list[Message]:
        """The task's messages."""

    def saved_state(self) -> str:
        """The JSON text of `ctx.state`, as the last turn left it."""

    def conversation(self) -> list[Message]:
        """The earlier messages of the context."""


class Context:
    """What a skill is given: the request, and the means to answer and to notice a cancel.

    Its values are the skill's own copies. In `choose_skill` no skill runs yet, so `canceled`,
    `emit`, `wait`, `step`, `history`, `conversation` and `state` raise RuntimeError there.
    The agent makes it: to test a skill, call `agent.send`.

    Attributes:
        text: The message's text parts, joined by line feeds.
        principal: The caller's name, or None without authentication.
        task_id: The task's id, or None for a skill that makes no task.
        context_id: The conversation's id.
        skill: The id of the skill that runs.
        resumed: Whether the message answers a question that the skill asked.
    """

    task_id: str | None = None
    context_id: str | None = None
    skill: str | None = None
    resumed = False
    _run: RunAccess | None = None  # none yet while `choose_skill` looks at the request

    def __init__(self, turn: Turn, caller: Caller) -> None:
        self.principal: str | None = caller.principal
        self.text: str = turn.messages[-1].text
        self._turn = turn
        self._caller = caller

    def _begin(self, run: RunAccess, skill: str, task_id: str | None, resumed: bool) -> None:
        self._run = run
        self.task_id = task_id
        self.context_id = self._turn.messages[-1].context_id
        self.skill = skill
        self.resumed = resumed

    @property
    def _running(self) -> RunAccess:
        if self._run is None:
            raise RuntimeError("This part of the context exists only once a skill runs")
        return self._run

    @property
    def canceled(self) -> bool:
        """Whether the skill should stop: its task was canceled or has ended in another way."""
        return self._running.canceled

    def emit(self, value: object) -> None:
        """What `yield value` does. Any thread may call it.

        Args:
            value: Text, data, a `Part`, an `Artifact`, `Progress`, `Metadata` or a question. It is
                not held to the skill's return annotation.
        """
        self._running.emit(value)

    @cached_property
    def message(self) -> Message:
        """The message to answer."""
        return clone(self._turn.messages[-1])

    @property
    def data(self) -> Any:
        """The value of the message's first data part, or None."""
        return self.message.data

    @property
    def files(self) -> list[Part]:
        """The message's file parts."""
        return list(self.message.files)

    @cached_property
    def params(self) -> JSONObject:
        """The call's params that the protocol does not define. A missing key is invalid params."""
        return _Params(clone(self._turn.params or {}))

    @cached_property
    def metadata(self) -> JSONObject:
        """The message's metadata, with the request's over it."""
        of_message = self._turn.messages[-1].metadata or {}
        of_request = self._turn.metadata or {}
        return clone(of_message | of_request)

    @cached_property
    def history(self) -> list[Message]:
        """This task's messages and questions so far."""
        return clone(self._running.history())

    @cached_property
    def conversation(self) -> list[Message]:
        """The earlier messages and answers of this context, oldest first."""
        return clone(self._running.conversation())

    @cached_property
    def state(self) -> JSONObject:
        """A dict of JSON values that is kept from a question to the next turn."""
        return dict(json.loads(self._running.saved_state()))

    @cached_property
    def headers(self) -> dict[str, str]:
        """The HTTP headers, with names in lower case, and without those that carry credentials.

        The trace context is there also in a restarted or queued run, and after a question.
        """
        return self._caller.header_filter(self._caller.headers) | (self._turn.trace or {})

    @property
    def resources(self) -> Any:
        """What the agent's `lifespan` gave when it was entered, or None."""
        return self._running.resources

    @property
    def origin(self) -> str:
        """How this turn's message came: "network", "stdio" or "process"."""
        return self._turn.origin.value

    @property
    def scopes(self) -> frozenset[str]:
        """The scopes of whoever sent this turn's message."""
        return frozenset(self._turn.scopes)

    @cached_property
    def claims(self) -> JSONObject:
        """The claims of whoever sent this turn's message."""
        return clone(self._turn.claims or {})

    @property
    def accepted_output_modes(self) -> list[str]:
        """The media types that the caller asked for."""
        return list(self._turn.output_modes)

    @property
    def extensions(self) -> list[str]:
        """The URIs of the active extensions."""
        return list(self._turn.extensions)

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function once for this task. In async code, await it.

        The result is committed with the task. After a restart, or on a later turn, a finished step
        gives that result and does not run. One that raises is not saved.

        Args:
            name: What identifies the step in its task.
            function: Sync or async. It runs at least once: a crash may come before the commit.
            *args, **kwargs: For the function.

        Returns:
            The function's result as plain JSON, the same on the first run as on a replay.

        Raises:
            ValueError: This run has had a step of that name, the step has finished with other
                arguments, or its result cannot be JSON.
            asyncio.CancelledError: The task was stopped, or is another worker's now.
        """
        call = partial(function, *args, **kwargs)
        if running_loop():
            return self._running.step(ON_LOOP, name, call)
        return complete(self._running.step(ON_THREAD, name, call))

    def wait(self, seconds: float | None = None) -> Any:
        """Sleep, but wake when the task is stopped. In async code, await it.

        Args:
            seconds: The longest time to sleep. None means no limit.

        Returns:
            `canceled`.
        """
        cancellation = self._running.cancellation
        if running_loop():
            return ON_LOOP.until(cancellation, lambda: self.canceled, seconds)
        return complete(ON_THREAD.until(cancellation, lambda: self.canceled, seconds))
