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
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..errors import brief
from ..model.content import as_json
from ..model.events import Step
from ..support import jsontext
from ..support.background import is_async
from ..support.waiting import Signal, Waits

if TYPE_CHECKING:
    from ..service.run import Run

_DEPTH = 100
_JUST_NOW = 0.01


class Steps:
    """The steps of one run. Any thread or task of the skill's may call them."""

    def __init__(self, run: Run) -> None:
        earlier = run.feed.log[: run.lease.start]
        self._run = run
        self._saved = {event.name: event for event in earlier if type(event) is Step}
        self._lock = threading.Lock()
        self._used: set[str] = set()
        self._under_way: set[object] = set()  # by name, or by the future of a step's thread
        self._one_ended = Signal()
        self._confirmed_at = run.began_at  # when the store last showed that the task is this run's

    async def call(self, waits: Waits, name: str, function: partial[Any]) -> Any:
        """The saved result of the step, which is run first if it has none."""
        arguments = _digest(function)  # now, since the function may change them
        self._use(name)
        step = self._saved.get(name)
        if step is None:
            try:
                await self._begin(waits, name)
                step = Step(name, arguments, _as_text(name, await self._result(waits, function)))
                await self._save(waits, step)
            finally:
                self._end(name)
                if step is None:
                    self._used.discard(name)  # the skill may try it again
        elif step.arguments != arguments:
            raise ValueError(
                f"Step {brief(name)} has finished with other arguments. To run it again, give it "
                "another name. If an argument differs on each run, make that a step too"
            )
        return json.loads(step.result)

    async def wait_for_all(self, waits: Waits, timeout: float) -> None:
        """Wait until none is under way. A plain step's thread may outlast its async skill."""
        await waits.until(self._one_ended, lambda: not self._under_way, timeout)

    async def _begin(self, waits: Waits, name: str) -> None:
        """A step acts on the world, so raise `CancelledError` unless the task is this run's."""
        run = self._run
        self._under_way.add(name)
        if monotonic() >= run.leaves_at and run.can_be_handed_over:
            self._end(name)
            # The steps that run side by side finish first, or they would run again.
            run.cancellation.add(self._one_ended.notify)
            await waits.until(self._one_ended, lambda: not self._under_way or run.canceled)
            run.interrupt(is_hand_over=True)
        while not run.ended:
            is_fresh = monotonic() - self._confirmed_at < _JUST_NOW
            if await run.journal.confirm(waits, run.feed, run.lease, is_fresh) and not run.ended:
                return
            await waits.until(run.cancellation, lambda: run.canceled, 0.2)
        raise self._stopped()

    async def _save(self, waits: Waits, step: Step) -> None:
        run = self._run
        feed = run.feed
        run.cancellation.add(feed.grew.notify)
        number = run.save(step)
        if number is None:
            raise self._stopped()
        await waits.until(feed.grew, lambda: len(feed.log) >= number or run.canceled)
        if feed.log[number - 1 : number] != [step]:
            raise self._stopped()
        self._confirmed_at = monotonic()

    def _end(self, step: object) -> None:
        self._under_way.discard(step)
        self._one_ended.notify()

    def _stopped(self) -> asyncio.CancelledError:
        self._run.canceled = True  # the thread that ended the run may not have set it yet
        return asyncio.CancelledError()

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
            call = self._run.surroundings.background.steps.future(function)
            self._under_way.add(call)  # the thread goes on if this wait is canceled
            call.add_done_callback(self._end)
            result = await waits.result(call)
        else:
            result = function()
        if not inspect.isawaitable(result):
            return result
        if waits.on_loop:
            return await result
        return self._run.surroundings.background.begin(result, self._run.loop()).result()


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
