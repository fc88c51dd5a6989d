"""What a skill is given."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, Protocol, TypeVar

from ..errors import InvalidParams
from ..model import JSONObject, Message, Part
from ..model.events import Head, Turn
from ..model.web import Request
from ..support.waiting import ON_LOOP, ON_THREAD, Signal, Waits, complete, running_loop

T = TypeVar("T")
_CREDENTIAL = re.compile("auth|cookie|credential|jwt|passw|secret|session|signature|token|(api|access)[-_]?key")


@dataclass(slots=True)
class Caller:
    """Who asks, and how the host lets them wait."""

    waits: Waits
    principal: str | None
    extensions: tuple[str, ...]  # the active ones
    request: Request | None
    key_headers: frozenset[str]  # those that carry a credential, whatever their names

    @staticmethod
    def local(waits: Waits, principal: str | None, extensions: tuple[str, ...] = ()) -> Caller:
        """An in-process or stdio caller."""
        return Caller(waits, principal, extensions, None, frozenset())


class MissingParameter(InvalidParams, KeyError):
    pass


class _Params(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        raise MissingParameter(f"Invalid params: {key} is required", field=key)


class _once(Generic[T]):
    """`functools.cached_property`, without the lock that Python 3.11 shares between all instances."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> T:
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


class Line(Protocol):
    """What a context needs of the run behind it."""

    canceled: bool
    cancellation: Signal

    def emit(self, value: object) -> None: ...

    def history(self) -> list[Message]: ...

    def saved_state(self) -> str: ...

    def conversation(self) -> list[Message]: ...


class Context:
    """The request, and the skill's line to its caller. Its values are the skill's own copies."""

    task_id: str | None = None
    context_id: str | None = None
    skill: str | None = None
    resumed = False
    _line: Line | None = None  # none yet while `choose_skill` looks at the request

    def __init__(self, turn: Turn, caller: Caller) -> None:
        self.principal: str | None = caller.principal
        self.text: str = turn.messages[-1].text
        self._turn = turn
        self._caller = caller

    def _begin(self, head: Head, lasting: bool, resumed: bool) -> None:
        self.task_id = head.id if lasting else None
        self.context_id = head.context_id
        self.skill = head.skill
        self.resumed = resumed

    @property
    def _run(self) -> Line:
        if self._line is None:
            raise RuntimeError("This part of the context exists only once a skill runs")
        return self._line

    @property
    def canceled(self) -> bool:
        return self._run.canceled

    def emit(self, value: object) -> None:
        """What `yield value` does. Any thread may call it."""
        self._run.emit(value)

    @_once
    def message(self) -> Message:
        return deepcopy(self._turn.messages[-1])

    @property
    def data(self) -> Any:
        return self.message.data

    @property
    def files(self) -> list[Part]:
        return list(self.message.files)

    @_once
    def params(self) -> JSONObject:
        return _Params(deepcopy(self._turn.params or {}))

    @_once
    def metadata(self) -> JSONObject:
        return deepcopy({**(self._turn.messages[-1].metadata or {}), **(self._turn.metadata or {})})

    @_once
    def history(self) -> list[Message]:
        return deepcopy(self._run.history())

    @_once
    def conversation(self) -> list[Message]:
        return deepcopy(self._run.conversation())

    @_once
    def state(self) -> JSONObject:
        return dict(json.loads(self._run.saved_state()))

    @_once
    def headers(self) -> dict[str, str]:
        request, keys = self._caller.request, self._caller.key_headers
        headers = request.headers if request else {}
        return {name: value for name, value in headers.items() if name not in keys and not _CREDENTIAL.search(name)}

    @property
    def accepted_output_modes(self) -> list[str]:
        return list(self._turn.output_modes)

    @property
    def extensions(self) -> list[str]:
        return list(self._turn.extensions)

    def wait(self, seconds: float | None = None) -> Any:
        """Sleep until the time is up or the task is stopped, and return `canceled`. In async code, await it."""
        waits = ON_LOOP if running_loop() else ON_THREAD
        sleep = waits.until(self._run.cancellation, lambda: self.canceled, seconds)
        return sleep if waits.on_loop else complete(sleep)
