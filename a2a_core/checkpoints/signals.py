"""`ctx.receive` and `agent.signal`: the owner's app supplies the result.

Only a run may add to the log of a task that it has. So a signal goes into the task's head, and the
run that takes it moves it to the log. If it comes as that run begins to wait, the commit of the
wait finds it there.
"""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial
from typing import Any

from ..errors import A2AError, InvalidParams, brief
from ..model import TERMINAL, WORKING, Message, Part, Status, new_id
from ..model.content import as_json
from ..model.events import Head, Step
from ..model.snapshots import Record
from ..model.values import Wait
from ..stores.base import Write
from ..support.jsontext import dumps_exact
from ..support.waiting import Waits
from ..tasks.edits import Edits, revised
from ..tasks.repository import ANYONE, Repository
from ..typed.compiling import plan_for
from ..typed.defaults import read_with_defaults
from ..typed.from_schema import plan_from
from ..typed.plans import Mismatch
from .questions import pause
from .reaching import Checkpoints, Try, check_name

_PREFIX = "signal "  # of a signal's id, which its step has in place of arguments


async def receive(
    kind: Any, timeout: float | None, checkpoints: Checkpoints, attempt: Try, waits: Waits
) -> Any:
    """The signal's value, if it has come."""
    checkpoints.check_may_wait(attempt, "receive")
    if not (timeout is None or (isinstance(timeout, int | float) and 0 <= timeout < 1e10)):
        raise ValueError(f"timeout must be a number of seconds, not {timeout!r}")
    name = attempt.name
    run = checkpoints.run
    plan = plan_for(kind)
    try:
        if saved := await checkpoints.saved_result(waits, name, _PREFIX):
            return read_with_defaults(plan.from_json, *json.loads(saved.result))[0]
        if sent := (run.feed.head.signals or {}).get(name):
            given = json.loads(sent[1])
            value, defaults = read_with_defaults(plan.from_json, given, None)
            await checkpoints.save(
                waits, attempt, Step(name, sent[0], dumps_exact([given, defaults]))
            )
            return value
    except (Mismatch, InvalidParams) as error:
        raise _misfit(name, error) from None

    now = run.journal.clock()
    wait = checkpoints.waits.pop(name, None)
    if wait is None:
        seconds = run.journal.limits.input_ttl if timeout is None else timeout
        schema = plan.document(for_output=False, is_private=True)
        wait = Wait(name, now + seconds, dumps_exact(schema))
    elif wait.until <= now:
        attempt.is_final = True
        raise TimeoutError(f"The signal {brief(name)} did not come in time")
    raise pause(checkpoints, Status(WORKING, message=waiting_note(), wait=wait))


def waiting_note(text: str = "") -> Message:
    """The message of a status that `is_waiting`."""
    return Message([Part(text or "Waiting")], "agent", metadata={"progress": True, "waiting": True})


async def signal(tasks: Repository, waits: Waits, task_id: str, name: str, value: object) -> bool:
    """Whether this is the first signal of its name, and comes in time."""
    check_name(name)
    given = as_json(value)
    sent = [_PREFIX + new_id(), dumps_exact(given)]
    journal = tasks.journal
    while True:
        record = await tasks.read(waits, task_id, ANYONE)
        first = _first_id(record, name)
        if first or record.head.state in TERMINAL or _has_timed_out(record, name):
            return first == sent[0]  # ours, if the store kept a write without saying so
        _check(record, name, given)
        edit = partial(_add, journal.edits, record.head.revision, name, sent)
        head = await journal.commit(waits, record.head, edit)
        if (head.signals or {}).get(name) == sent:
            with suppress(A2AError):  # it is stored, and a sweep goes on with the task
                await tasks.attend(waits, [head] if head.ticket else [])
            return True


def _first_id(record: Record, name: str) -> str | None:
    if sent := (record.head.signals or {}).get(name):
        return sent[0]
    steps = (event for event in record.log if type(event) is Step)
    return next((step.arguments for step in steps if step.name == name), None)


def _has_timed_out(record: Record, name: str) -> bool:
    """With no signal, only that ends a wait. The head shows it before a run has saved it."""
    waits = (event.wait for event in record.log if type(event) is Status and event.wait)
    return record.head.wait != name and any(wait.name == name and wait.until for wait in waits)


def _check(record: Record, name: str, given: Any) -> None:
    last = record.log[-1]
    if type(last) is Status and last.state is WORKING and last.wait and last.wait.name == name:
        try:
            plan_from(json.loads(last.wait.detail)).from_json(given)
        except Mismatch as error:
            raise _misfit(name, error) from None


def _add(edits: Edits, revision: int, name: str, sent: list[str], base: Head) -> Write | None:
    """It does nothing if the task has changed: a run may have moved an earlier one to the log."""
    if base.revision != revision:
        return None
    head = revised(base)
    head.signals = {**(base.signals or {}), name: sent}
    if sum(len(text) for _, text in head.signals.values()) > edits.limits.body:
        raise ValueError(f"A task keeps at most {edits.limits.body} bytes of signals (Limits.body)")
    edits.wake_if_signaled(head)
    return Write(base, head, at_end=True)


def _misfit(name: str, error: Exception) -> ValueError:
    return ValueError(f"The signal {brief(name)} does not fit: {error}")
