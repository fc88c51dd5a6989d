"""`ctx.step`: calls whose results are saved with the task, so that no later run repeats them."""

from __future__ import annotations

import asyncio
import dataclasses
import hashlib
import inspect
import json
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from ..errors import brief
from ..model.events import Step
from ..skills.outputs import as_json
from ..support import jsontext
from ..support.background import Background, is_async
from ..support.waiting import Signal, Waits

_DEPTH = 100


class StepsUnderWay:
    """The steps of a run that have begun and not ended. Any thread may use it."""

    def __init__(self) -> None:
        self.ended = Signal()
        self._steps: set[object] = set()

    def begin(self, step: object) -> None:
        """Count a step, by its name or by the future of its thread."""
        self._steps.add(step)

    def end(self, step: object) -> None:
        """Count it no longer."""
        self._steps.discard(step)
        self.ended.notify()

    def is_empty(self) -> bool:
        """Whether all have ended."""
        return not self._steps


class StepLog(Protocol):
    """What steps need of the run. Both waits raise `CancelledError` if the run has to stop."""

    background: Background

    @property
    def steps_under_way(self) -> StepsUnderWay:
        """What a hand-over waits for."""

    def loop(self) -> asyncio.AbstractEventLoop:
        """Where the skill's async work runs."""

    def saved_steps(self) -> dict[str, Step]:
        """The steps that earlier runs have finished, by name."""

    async def before_step(self, waits: Waits, name: str) -> None:
        """Count the step as under way, and make sure that the task is still this run's."""

    async def save_step(self, waits: Waits, step: Step) -> None:
        """Commit a step, and wait for that."""


class Steps:
    """The steps of one run. Any thread or task of the skill's may call them."""

    def __init__(self, run: StepLog) -> None:
        self._run = run
        self._under_way = run.steps_under_way
        self._saved = run.saved_steps()
        self._lock = threading.Lock()
        self._used: set[str] = set()

    async def call(self, waits: Waits, name: str, function: partial[Any]) -> Any:
        """The saved result of the step, which is run first if it has none."""
        arguments = _digest(function)  # now, since the function may change them
        self._use(name)
        step = self._saved.get(name)
        if step is None:
            try:
                await self._run.before_step(waits, name)
                step = Step(name, arguments, _as_text(name, await self._result(waits, function)))
                await self._run.save_step(waits, step)
            finally:
                self._under_way.end(name)
                if step is None:
                    self._used.discard(name)  # the skill may try it again
        elif step.arguments != arguments:
            raise ValueError(
                f"Step {brief(name)} has finished with other arguments. To run it again, give it "
                "another name. If an argument differs on each run, make that a step too"
            )
        return json.loads(step.result)

    def _use(self, name: str) -> None:
        if type(name) is not str or not name:
            raise TypeError(f"A step's name must be a str that is not empty, not {brief(name)}")
        with self._lock:
            if name in self._used:
                raise ValueError(
                    f"This run has had a step called {brief(name)} already. "
                    'In a loop, give each its own name, such as f"pay:{order_id}"'
                )
            self._used.add(name)

    async def _result(self, waits: Waits, function: Callable[[], Any]) -> Any:
        if waits.on_loop and not is_async(function):
            call = self._run.background.steps.future(function)
            self._under_way.begin(call)  # the thread goes on if this wait is canceled
            call.add_done_callback(self._under_way.end)
            result = await waits.result(call)
        else:
            result = function()
        if not inspect.isawaitable(result):
            return result
        if waits.on_loop:
            return await result
        return self._run.background.begin(result, self._run.loop()).result()


def _as_text(name: str, result: object) -> str:
    try:
        return jsontext.dumps_exact(as_json(result))
    except ValueError as error:
        raise ValueError(f"The result of step {brief(name)} is not JSON: {error}") from None


def _digest(function: partial[Any]) -> str:
    """Only a digest is saved: arguments may be large, or secret."""
    arguments = _comparable([function.args, function.keywords], _DEPTH)
    return hashlib.sha256(json.dumps(arguments, sort_keys=True).encode()).hexdigest()


def _comparable(value: Any, depth: int) -> Any:
    """`value` as JSON, with null in the place of what has none, such as a client or a file."""
    if depth == 0:
        raise ValueError(f"A step's arguments are nested deeper than {_DEPTH} levels")
    if isinstance(value, float):  # also one that is not finite
        return value
    if isinstance(value, Mapping):
        return {str(key): _comparable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item, depth - 1) for item in value]
    if isinstance(value, set | frozenset):  # its order differs between processes
        return sorted(json.dumps(_comparable(item, depth - 1), sort_keys=True) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _comparable(fields, depth)
    if hasattr(type(value), "model_dump"):  # pydantic's
        return _comparable(value.model_dump(), depth)
    try:
        return as_json(value)
    except ValueError:
        return None
