"""The operations on tasks. Each dialect and binding, and the in-process calls, end up here."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from ..errors import (
    A2AError,
    PushNotificationNotSupported,
    UnsupportedOperation,
    invalid,
)
from ..model import TERMINAL, WAITING, Status, TaskState
from ..model.events import Head, Turn
from ..model.requests import Page, Send
from ..model.snapshots import Record, last_turn, without_restarted_output
from ..model.spans import trace_of
from ..push.configs import PushConfigs
from ..skills.context import Caller
from ..skills.registry import Queue, Skill
from ..stores.base import Query
from ..support.waiting import Waits, running_loop
from ..tasks.cursors import Cursor
from ..tasks.repository import ANYONE
from ..workers.queueing import HAND_OVER_SECONDS
from .accepting import Accepted
from .engine import Engine
from .run import stored_arguments

_SETTLED = TERMINAL | WAITING
_LARGE_BODY = 32 * 1024


class Service:
    """One agent's operations in one process. Its engine must be awake."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    async def send(self, caller: Caller, send: Send) -> tuple[Record, bool]:
        """Accept a turn, run it, and wait for its outcome if the caller wants to.

        Returns:
            The task, and whether it only stands in for a bare message.
        """
        accepted = await self._accept(caller, send)
        journal = accepted.journal
        feed = accepted.feed
        if accepted.run:
            self.engine.executor.start(accepted.run)
        elif accepted.queue:
            await self._hand_over(caller.waits, feed.head, accepted.queue)

        is_bare = not journal.lasting
        if caller.request and not is_bare:
            caller.task_ids += (feed.head.id,)
        if not (send.wait or is_bare):
            return feed.record(), False
        try:
            await journal.wait_for_outcome(caller.waits, feed, accepted.after)
        except BaseException:
            if is_bare:  # nobody else could ever read the answer
                _abandon(accepted)
            raise
        if caller.request and not is_bare:
            caller.results += (feed.head.id,)  # the reply may yet be refused, so not released here
        else:
            journal.store.release(feed.head.id)
        return feed.record(feed.settled), is_bare

    async def stream(
        self, caller: Caller, send: Send, cancel_on_leave: bool = False
    ) -> tuple[Cursor, bool]:
        """Accept a turn, run it, and give a cursor on its events. The flag is as for `send`."""
        cursor = self.engine.cursors.admit(caller.principal, _SETTLED)
        try:
            accepted = await self._accept(caller, send)
            if accepted.queue:
                await self._hand_over(caller.waits, accepted.feed.head, accepted.queue)
        except BaseException:
            cursor.close()
            raise
        if accepted.run:
            self.engine.executor.start(accepted.run)

        is_bare = not accepted.journal.lasting
        if is_bare or cancel_on_leave:
            cursor.on_abandon = partial(_abandon, accepted)
        cursor.open(accepted.journal, accepted.feed, accepted.after)
        return cursor, is_bare

    async def cancel(self, waits: Waits, task_id: str, owner: str | None) -> Record:
        """Cancel a task. Its run loses its lease by that commit, and so stops the skill."""
        journal = self.engine.journal
        head = (await self.engine.lookup.read(waits, task_id, owner, log=False)).head
        await journal.commit(waits, head, journal.edits.cancel)
        return await journal.read_whole(waits, task_id)

    async def subscribe(
        self, caller: Caller, task_id: str, after: int | None, across_turns: bool
    ) -> Cursor:
        """Follow a task from a snapshot, or from after the events that the caller has seen."""
        feed = await self.engine.lookup.follow(caller.waits, task_id, caller.principal)
        length = len(feed.log)
        if after is not None and after > length:
            raise invalid("Last-Event-ID", f"is {after}, but the task has {length} events")
        if feed.state in TERMINAL and after in (None, feed.settled):
            message = f"Task {task_id} is already {feed.state}: get it instead"
            raise UnsupportedOperation(message, task_id=task_id)
        cursor = self.engine.cursors.admit(caller.principal, TERMINAL if across_turns else _SETTLED)
        if after is None:
            cursor.open(self.engine.journal, feed, length)
        else:
            cursor.open(self.engine.journal, feed, after, snapshot=False)
        return cursor

    async def replay(self, caller: Caller, task_id: str) -> Cursor:
        """Follow a task from its start, up to the end of its present turn."""
        feed = await self.engine.lookup.follow(caller.waits, task_id, caller.principal)
        log = feed.log[:]
        cursor = self.engine.cursors.admit(caller.principal, _SETTLED)
        cursor.earliest_end = len(log)
        if feed.head.restarts:
            kept = {
                id(event)
                for event in without_restarted_output(log)
                if not (type(event) is Status and event.restarted)
            }
            cursor.void = {seq for seq, event in enumerate(log, 1) if id(event) not in kept}
        cursor.open(self.engine.journal, feed, 0, snapshot=False)
        return cursor

    async def get(self, caller: Caller, task_id: str) -> Record:
        """One of the caller's tasks. If it is finished, they have its result now."""
        record = await self.engine.lookup.read(caller.waits, task_id, caller.principal)
        if record.head.state in TERMINAL and caller.request:
            caller.results += (task_id,)
        elif record.head.state in TERMINAL:
            self.engine.journal.store.release(task_id)
        self._note_expiry(record)
        return record

    async def list(self, caller: Caller, query: Query, logs: bool = True) -> Page:
        """A page of the caller's tasks."""
        page = await self.engine.lookup.page(caller.waits, query, logs)
        for record in page.records:
            self._note_expiry(record)
        return page

    async def stats(self, waits: Waits, owner: str | None) -> dict[str, Any]:
        """The number of tasks in each state and of open streams, for one owner or `ANYONE`."""
        access = self.engine.journal.access
        query = None if owner is ANYONE else Query(owner)
        census = await access.scan(waits, access.store.census, query)
        stream_owners = self.engine.cursors.owners()
        return {
            "counts": {state.value: census.counts.get(state, 0) for state in TaskState},
            "total": census.total,
            "active_streams": sum(owner in (ANYONE, other) for other in stream_owners),
            "last_task_at": census.last_update,
        }

    def push_configs(self) -> PushConfigs:
        """The operations on push configs, if the agent sends notifications."""
        if self.engine.push is None:
            raise PushNotificationNotSupported("This agent does not send push notifications")
        return self.engine.push

    async def _hand_over(self, waits: Waits, head: Head, queue: Queue) -> None:
        queueing = self.engine.queueing
        queueing.hand_over(head, queue, running_loop() if waits.on_loop else None)
        await queueing.wait(waits, HAND_OVER_SECONDS, [head])

    def _note_expiry(self, record: Record) -> None:
        if record.head.state in TERMINAL:
            record.kept_until = self.engine.journal.store.kept_until(record.head)

    async def _accept(self, caller: Caller, send: Send) -> Accepted:
        engine = self.engine
        if engine.rates and not caller.is_trusted:
            engine.rates.count(caller.principal)
        _note_sender(send.turn, caller)
        if engine.lifespan:
            await engine.prepare(caller.waits)
        if task_id := send.turn.messages[-1].task_id:
            return await self._accept_answer(caller, send, task_id)

        skill = await engine.chooser.choose(caller, send, engine.background)
        try:
            engine.chooser.check_modes(skill, send)
            arguments = await self._read_arguments(caller, send, skill) if skill.contract else None
            if send.webhook:
                await self.push_configs().check(caller, send.webhook)
            acceptor = engine.acceptor
            if not (skill.task or send.needs_task):
                acceptor = engine.scratch_acceptor
                caller.await_message()
            accepted = await acceptor.new_task(caller, send, skill)
        except A2AError as refusal:
            refusal.skill = skill.id
            raise
        if accepted.run:
            accepted.run.checked_arguments = arguments
        return accepted

    async def _read_arguments(self, caller: Caller, send: Send, skill: Skill) -> dict[str, Any]:
        assert skill.contract
        engine = self.engine
        read = partial(skill.contract.arguments.read, send.turn)
        if caller.body_size <= _LARGE_BODY:
            return read(engine.limits)
        # The loop serves others meanwhile.
        arguments: dict[str, Any] = await engine.background.call(caller.waits, read, engine.limits)
        return arguments

    async def _accept_answer(self, caller: Caller, send: Send, task_id: str) -> Accepted:
        engine = self.engine
        feed = await engine.lookup.follow(caller.waits, task_id, caller.principal)
        known = len(feed.log)
        retry = engine.acceptor.check_answer(send.turn, feed)
        skill = await engine.chooser.named(caller, feed.head.skill, engine.background)
        if retry:
            return retry
        if send.turn.trace is None:
            question = feed.log[last_turn(feed.log)]
            send.turn.trace = question.trace if type(question) is Turn else None
        engine.chooser.check_modes(skill, send)
        arguments = None
        if engine.journal.shared and not skill.queue:
            arguments = stored_arguments(skill, feed, engine.limits)
        if send.webhook:
            await self.push_configs().put(caller, task_id, send.webhook)
        accepted = await engine.acceptor.answer(caller, send.turn, skill, feed, known)
        if accepted.run:
            accepted.run.checked_arguments = arguments
        return accepted


def _note_sender(turn: Turn, caller: Caller) -> None:
    """Keep with a turn what a later run needs to know of its sender."""
    turn.origin = caller.origin
    if caller.identity:
        turn.scopes = sorted(caller.identity.scopes)
        turn.claims = dict(caller.identity.claims)
    if "traceparent" in caller.headers:
        turn.trace = trace_of(caller.headers)
    # An answer that came with no trace goes on with its question's.
    if caller.span and (turn.trace or not turn.messages[-1].task_id):
        turn.trace = trace_of(caller.span.headers)


def _abandon(accepted: Accepted) -> None:
    """Cancel without waiting, for a caller who has left."""
    journal = accepted.journal
    with suppress(A2AError):  # it has finished meanwhile
        journal.submit(accepted.feed.head, journal.edits.cancel, persists=True)
