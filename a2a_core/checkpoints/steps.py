"""`ctx.step`: a function supplies the result."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable
from functools import partial
from typing import Any

from ..model.events import Step
from ..skills.context import current_try
from ..support.background import is_async
from ..support.waiting import ON_THREAD, Waits, complete
from ..typed.plans import Plan
from .reaching import Checkpoints, Try
from .saved_values import as_step, digest, result_of, result_plan


async def run_step(
    function: partial[Any], checkpoints: Checkpoints, attempt: Try, waits: Waits
) -> Any:
    """The saved result of a step, which is run first if it has none."""
    name = attempt.name
    arguments = digest(function.args, function.keywords)  # now, since the function may change them
    plan = result_plan(name, function)
    if step := await checkpoints.saved_result(waits, name, arguments):
        checkpoints.emit_again(attempt, step)
        return result_of(step, plan)
    await checkpoints.confirm(waits, attempt)
    inside = current_try.set(attempt)
    try:
        step = await _Work(checkpoints, attempt, arguments, plan).do(waits, function)
    finally:
        current_try.reset(inside)
    return result_of(step, plan)


class _Work:
    def __init__(self, checkpoints: Checkpoints, attempt: Try, arguments: str, plan: Plan) -> None:
        self._checkpoints = checkpoints
        self._attempt = attempt
        self._arguments = arguments
        self._plan = plan

    async def do(self, waits: Waits, function: partial[Any]) -> Step:
        run = self._checkpoints.run
        background = run.surroundings.background
        if waits.on_loop and not is_async(function):
            name = self._attempt.name
            call = background.steps.future(self._on_thread, function)
            self._checkpoints.busy.add(name)  # the thread goes on if this wait is canceled
            call.add_done_callback(lambda _: self._checkpoints.end_work(name))
            outcome = await waits.result(call)
            return outcome if isinstance(outcome, Step) else await self._save(waits, await outcome)
        result = function()
        if inspect.isawaitable(result):
            result = (
                await result if waits.on_loop else background.begin(result, run.loop()).result()
            )
        return await self._save(waits, result)

    def _on_thread(self, function: partial[Any]) -> Step | Awaitable[Any]:
        """The thread saves its own result, since nobody may be waiting for it by then."""
        result = function()
        return result if inspect.isawaitable(result) else complete(self._save(ON_THREAD, result))

    async def _save(self, waits: Waits, result: object) -> Step:
        attempt = self._attempt
        step = as_step(attempt.name, self._arguments, result, self._plan)
        step.output = tuple(attempt.output)
        await self._checkpoints.save(waits, attempt, step)
        return step
