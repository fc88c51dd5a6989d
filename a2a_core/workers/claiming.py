"""Running a queued turn in a worker: claim it, run it, and return when nothing is left to lose."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from ..errors import A2AError, TaskNotFound, UnknownSkill, UnsupportedOperation, brief
from ..model.events import Head
from ..model.snapshots import Record
from ..service.run import Run
from ..support.logs import logger
from ..support.waiting import Waits, running_loop
from ..tasks.journal import store_down
from . import store_calls

if TYPE_CHECKING:
    from .shared_engine import SharedEngine

_RECHECK = 0.05  # for changes that add no event, and so wake nobody


async def run_queued_turn(engine: SharedEngine, waits: Waits, task_id: str, grace: float) -> bool:
    """False means that the task has no turn to claim. `grace` is for a stopped skill to return."""
    record = await _read(engine, waits, task_id)
    if record is None or record.head.ticket is None:
        return False
    try:
        run = await _admit(engine, waits, record)
    except A2AError:
        await _send_back(engine, waits, record.head)
        raise
    try:
        if not await _claim(engine, waits, record, run):
            return False
        await _wait_for_skill(engine, waits, run, grace)
    except BaseException as error:  # the worker is stopping, or its queue has lost patience
        is_hand_over = isinstance(error, SystemExit | KeyboardInterrupt)
        await _interrupt(engine, waits, run, grace, is_hand_over)
        await _wait_for_store(waits, run, store_calls.STORE_TIMEOUT)
        raise
    while not await _wait_for_store(waits, run, 1):
        pass  # the output is in memory alone, for as long as the store is away
    await engine.settle(waits, task_id)
    return True


async def _read(engine: SharedEngine, waits: Waits, task_id: str) -> Record | None:
    try:
        return await engine.journal.read_whole(waits, task_id)
    except TaskNotFound:
        logger.warning(
            "There is no task %s to run. Either it was deleted, or this worker's store or "
            "agent name is not that of the process which queued it",
            brief(task_id),
        )
        return None


async def _admit(engine: SharedEngine, waits: Waits, record: Record) -> Run:
    head = record.head
    skill = engine.chooser.skills.get(head.skill)
    if skill is None:
        problem = f"This worker has no skill {brief(head.skill)}, so task {head.id} stays queued"
        raise UnknownSkill(problem, task_id=head.id)
    await engine.prepare(waits)
    run = engine.restarts.run_of(record, skill, None, running_loop() if waits.on_loop else None)
    await engine.executor.conversations.read_ahead(waits, [run])
    engine.executor.admit(run)
    return run


async def _send_back(engine: SharedEngine, waits: Waits, head: Head) -> None:
    """This delivery is used up, and the next might be hours away. So have it come soon."""
    journal = engine.journal
    with suppress(A2AError):
        await journal.commit(waits, head, partial(journal.edits.note_refusal, head.seq))


async def _claim(engine: SharedEngine, waits: Waits, record: Record, run: Run) -> bool:
    journal = engine.journal
    commit = None
    try:
        commit = journal.submit(record.head, partial(journal.edits.claim, run.lease))
        if not await waits.done(commit, store_calls.STORE_TIMEOUT) and commit.cancel():
            raise store_down()
        await waits.result(commit)  # once it has been tried, only its fate can say whose turn it is
    except (UnsupportedOperation, TaskNotFound):  # another delivery was first, or a cancel
        return False
    finally:
        engine.executor.start_after(commit, run)
    return True


async def _interrupt(
    engine: SharedEngine, waits: Waits, run: Run, grace: float, is_hand_over: bool
) -> None:
    """Keep the lease until the skill has stopped, so that the turn does not run twice at once."""
    if not run.can_be_handed_over:
        run.interrupt()
    elif run.stop():
        try:
            await _wait_for_skill(engine, waits, run, grace)
        finally:
            engine.journal.give_up(run.feed, run.lease, is_hand_over)


async def _wait_for_skill(engine: SharedEngine, waits: Waits, run: Run, grace: float) -> None:
    """Wait until it returns, but only `grace` seconds once it was told to stop."""
    executor = engine.executor
    run.cancellation.add(executor.changed.notify)
    await waits.until(executor.changed, lambda: run not in executor or run.canceled)
    deadline = monotonic() + grace
    await waits.until(executor.changed, lambda: run not in executor, grace)
    if run.checkpoints:
        await run.checkpoints.wait_for_threads(waits, deadline - monotonic())


async def _wait_for_store(waits: Waits, run: Run, timeout: float) -> bool:
    """Wait until the run's end is committed, or never will be."""

    def is_over() -> bool:
        is_told = run.lease.flushing_since is None  # to the observer and to push delivery
        return (run.feed.lease is not run.lease and is_told) or run.journal.closed

    for _ in range(round(timeout / _RECHECK)):
        if await waits.until(run.feed.grew, is_over, _RECHECK):
            return True
    return False
