"""What a skill is given."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Protocol, TypeVar, overload

from ..errors import InvalidParams
from ..model import JSONObject, Message, Part, Result
from ..model.caller import Caller
from ..model.events import Turn
from ..model.requests import Input
from ..model.values import copied
from ..support.jsontext import clone
from ..support.lazy import cached_property, optional_import
from ..support.waiting import ON_LOOP, ON_THREAD, Signal, complete, running_loop

if TYPE_CHECKING:
    from ..checkpoints.reaching import Checkpoints, Supply, Try
    from ..client.common import BaseClient

    T = TypeVar("T")
    P = ParamSpec("P")

    class Pending(Coroutine[Any, Any, T], Any):  # type: ignore[misc]
        """Awaited, it is a `T`. In a plain skill, which does not await, it passes for any type."""


# The step that the code is in. It is None in the skill itself, and unset on a thread of its own.
current_try: ContextVar[Try | None] = ContextVar("current_try")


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

    def open_checkpoints(self) -> Checkpoints:
        """The run's checkpoints."""

    def history(self) -> list[Message]:
        """The task's messages."""

    def saved_state(self) -> str:
        """The JSON text of `ctx.state`, as the last turn left it."""

    def conversation(self) -> list[Message]:
        """The earlier messages of the context."""


class Context:
    """What a skill is given: the request, and the means to answer and to notice a cancel.

    Its values are the skill's own copies. In `choose_skill` no skill runs yet, so `canceled`,
    `emit`, `wait`, `history`, `conversation`, `state` and the checkpoints raise RuntimeError there.
    The agent makes it: to test a skill, call `agent.send`.

    The checkpoints are `step`, `ask`, `receive` and `call`. Each has a name that identifies it in
    its task, and saves its result there. When the skill runs again from the top, it gives the same.
    In async code, await it. It raises ValueError if the run has had that name already, and
    `asyncio.CancelledError` if the task was stopped.

    If a checkpoint raises, and the skill then begins one of another name, a replay raises it again
    in the same order: its class, text, `args`, and attributes that are data or exceptions. Unless
    the class is at a loaded module's top level, the task fails.

    Attributes:
        text: The message's text parts, joined by line feeds.
        principal: The caller's name, or None without authentication.
        task_id: The task's id, or None for a skill that makes no task.
        context_id: The conversation's id.
        skill: The id of the skill that runs.
        resumed: Whether the message answers an `InputRequired` or `AuthRequired`.
    """

    task_id: str | None = None
    context_id: str | None = None
    skill: str | None = None
    resumed = False
    _given: JSONObject | None = None  # the object for a skill with an `input_schema`
    _run: RunAccess | None = None  # none yet while `choose_skill` looks at the request

    def __init__(self, turn: Turn, caller: Caller) -> None:
        self.principal: str | None = caller.principal
        self.text: str = turn.messages[-1].text
        self._turn = turn
        self._sender = turn  # or the turn that answered the last `ask`
        self._caller = caller

    def _begin(self, run: RunAccess, skill: str, task_id: str | None, resumed: bool) -> None:
        self._run = run
        self.task_id = task_id
        self.context_id = self._turn.messages[-1].context_id
        self.skill = skill
        self.resumed = resumed

    def _answered_by(self, turn: Turn) -> None:
        self._sender = turn
        for name in ("claims", "history"):
            vars(self).pop(name, None)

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
                not held to the skill's return annotation. It is checked and copied at once.
                Adjacent chunks of text are joined for a caller who gets the task later. None and
                "" do nothing, and do not restart the TTL. After a question, the skill must return.
        """
        self._running.emit(value)

    @cached_property
    def message(self) -> Message:
        """The message to answer."""
        return copied(self._turn.messages[-1])

    @property
    def data(self) -> Any:
        """The value of the message's first data part, or None.

        With `input_schema` it is the caller's object, unless the turn is `resumed`.
        """
        return self.message.data if self._given is None or self.resumed else self._given

    @property
    def files(self) -> list[Part]:
        """The message's file parts."""
        return list(self.message.files)

    @cached_property
    def params(self) -> JSONObject:
        """The call's params that the protocol does not define, or all those of a direct call.

        A missing key is invalid params. That fails the task, with -32602 in a dialect that sends
        a failure as an error.
        """
        return _Params(clone(self._turn.params or {}))

    @cached_property
    def metadata(self) -> JSONObject:
        """The message's metadata, with the request's over it."""
        of_message = self._turn.messages[-1].metadata or {}
        of_request = self._turn.metadata or {}
        return clone(of_message | of_request)

    @cached_property
    def history(self) -> list[Message]:
        """This task's messages and questions so far, with the current message."""
        return copied(self._running.history())

    @cached_property
    def conversation(self) -> list[Message]:
        """The earlier messages and answers of this context, oldest first.

        There are at most `Limits.conversation`. Their roles are "user" and "agent"; an OmniRoute
        caller may add others, such as "system". Without authentication, to read it fails the task
        if the context's id is easy to guess.
        """
        return copied(self._running.conversation())

    @cached_property
    def state(self) -> JSONObject:
        """A dict of JSON values that is kept from a question to the next turn."""
        return dict(json.loads(self._running.saved_state()))

    @cached_property
    def headers(self) -> dict[str, str]:
        """The HTTP headers, with names in lower case, and without those that carry credentials.

        A header is hidden if a security scheme names it; if its name suggests a credential, or is
        one that a platform such as AgentCore uses for one; or if its value is a JWT, or begins
        with "Bearer" or "Basic". `Agent(readable_headers=...)` shows it all the same.

        The trace context is there also in a restarted or queued run, and after a question.
        """
        return self._caller.header_filter(self._caller.headers) | (self._turn.trace or {})

    @property
    def resources(self) -> Any:
        """What the agent's `lifespan` gave when it was entered, or None."""
        return self._running.resources

    @property
    def origin(self) -> str:
        """How this turn's message, or the last answer, came: "network", "stdio" or "process"."""
        return self._sender.origin.value

    @property
    def scopes(self) -> frozenset[str]:
        """The scopes of whoever sent this turn's message, or answered the last `ask`."""
        return frozenset(self._sender.scopes)

    @cached_property
    def claims(self) -> JSONObject:
        """The claims of whoever sent this turn's message, or answered the last `ask`."""
        return clone(self._sender.claims or {})

    @property
    def accepted_output_modes(self) -> list[str]:
        """The media types that the caller asked for."""
        return list(self._turn.output_modes)

    @property
    def extensions(self) -> list[str]:
        """The URIs of the active extensions."""
        return list(self._turn.extensions)

    @overload
    def step(
        self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Pending[T]: ...
    @overload
    def step(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Pending[T]: ...
    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function once for this task.

        What it emits is saved with it, and emitted again on a replay. Order holds within a branch,
        not between branches. Steps may nest: each try of the outer one replays the inner ones.

        Args:
            name: The checkpoint's.
            function: Sync or async. It runs at least once: a crash may come before the commit.
            *args, **kwargs: For the function.

        Returns:
            Its result, as the type that it is annotated to return, or else as plain JSON. A union
            keeps its member, except in a pydantic model. A `Task`, `Message`, `Artifact` or `Part`
            stays itself.

        Raises:
            TypeError: That type cannot be saved.
            ValueError: The result does not fit it, or the step has finished with other arguments.
        """
        checkpoints = self._running.open_checkpoints()
        with optional_import():
            from ..checkpoints.steps import run_step
        return _reach(checkpoints, name, partial(run_step, partial(function, *args, **kwargs)))

    @overload
    def ask(
        self, name: str, prompt: Any, *, auth: bool = False, person: bool = False
    ) -> Pending[str]: ...
    @overload
    def ask(
        self, name: str, prompt: Any, type: type[T], *, auth: bool = False, person: bool = False
    ) -> Pending[T]: ...
    @overload
    def ask(
        self, name: str, prompt: Any, type: object, *, auth: bool = False, person: bool = False
    ) -> Any: ...
    def ask(
        self, name: str, prompt: Any, type: Any = str, *, auth: bool = False, person: bool = False
    ) -> Any:
        """Put a question to the caller, until an answer fits. Meanwhile the skill does not run.

        `text`, `message`, `files`, `resumed` and `conversation` do not change at it, except that
        the last loses the output of running tasks. `scopes`, `claims` and `origin` become the
        answerer's when it returns.

        Args:
            name: The checkpoint's.
            prompt: Text, a dict, a `Part`, or a list of those.
            type: Any that a skill may take. `Part` asks for a file.
            auth: Whether to ask as `auth-required`. Then the answer is never served.
            person: Whether the answer must say that a person gave it.

        Returns:
            The answer, as that type.

        Raises:
            RuntimeError: It is called in a step, or in a task or thread that the skill spawned.
        """
        checkpoints = self._running.open_checkpoints()
        with optional_import():
            from ..checkpoints.questions import Asking
        return _reach(checkpoints, name, Asking(self, prompt, type, auth, person).supply)

    @overload
    def receive(self, name: str, type: type[T], timeout: float | None = None) -> Pending[T]: ...
    @overload
    def receive(self, name: str, type: object = Any, timeout: float | None = None) -> Any: ...
    def receive(self, name: str, type: Any = Any, timeout: float | None = None) -> Any:
        """Wait for `agent.signal`. Meanwhile the task is `working`, and the skill does not run.

        A send that waits meanwhile counts towards `Limits.streams`. Past that, it returns the task
        as it is.

        Args:
            name: The checkpoint's, and the signal's.
            type: Any that a skill may take as data.
            timeout: The seconds to wait. By default, `Limits.input_ttl`.

        Returns:
            The signal's value, as that type.

        Raises:
            TimeoutError: None came in time. A further call waits anew. Until then,
                `agent.signal` returns False.
            ValueError: The value does not fit, and `agent.signal` could not tell: it came before
                the wait began, or only a validator of your own refuses it.
            RuntimeError: As for `ask`.
        """
        checkpoints = self._running.open_checkpoints()
        with optional_import():
            from ..checkpoints.signals import receive
        return _reach(checkpoints, name, partial(receive, type, timeout))

    def call(
        self,
        name: str,
        client: BaseClient,
        content: Input = None,
        *,
        forward: bool = False,
        **options: Any,
    ) -> Pending[Result]:
        """Have another agent do a task. Its progress and its questions go to this task's caller.

        Args:
            name: The checkpoint's.
            client: A `Client` or an `AsyncClient`, in either kind of skill.
            content, **options: As for the client's `send`.
            forward: Whether the other agent's output becomes this task's, as it streams. An
                artifact that it withdraws is emptied.

        Returns:
            The finished `Task`, even if it failed, or a `Message` if the agent makes no task.

        Raises:
            A2AError: The message was refused, or the agent cannot be reached.
            RuntimeError: It is called in a step.
        """
        checkpoints = self._running.open_checkpoints()
        with optional_import():
            from ..checkpoints.delegating import Delegation
        delegation = Delegation(checkpoints, name, client, content, forward, options)
        return _reach(checkpoints, name, delegation.supply)  # type: ignore[no-any-return]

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


def _reach(checkpoints: Checkpoints, name: str, supply: Supply) -> Any:
    if running_loop():
        return checkpoints.reach(ON_LOOP, name, supply)
    return complete(checkpoints.reach(ON_THREAD, name, supply))
