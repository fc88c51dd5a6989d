"""Each operation, written once for all dialects and bindings."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from ..errors import (
    A2AError,
    ContentTypeNotSupported,
    InternalError,
    InvalidParams,
    PushNotificationNotSupported,
    Unavailable,
    UnsupportedOperation,
    brief,
    invalid,
)
from ..model import TERMINAL, WAITING, JSONObject, Message, Part, Status, Task, TaskState, Webhook
from ..model.events import Head, Record, Turn, standing
from ..skills.context import Caller, Context
from ..skills.registry import Skill, SkillRegistry
from ..stores.base import Query
from ..support.logs import logger
from ..support.threads import Background
from ..support.waiting import ON_THREAD, Waits, complete, running_loop
from ..tasks import Cursor, Feed, TaskManager
from ..tasks.rules import refusal
from . import once
from .conversation import earlier_tasks
from .push_configs import PushConfigs
from .run import MessageRun, Run, Runner

SETTLED = TERMINAL | WAITING
GRACE = 10.0
_USUAL_TYPES = {"text": "text/plain", "data": "application/json", "file": "application/octet-stream"}
_NO_CHOICE = (
    "The agent has several skills (%s) and no default. Agent frameworks name no skill, so their "
    "calls will fail. Mark one with @agent.skill(default=True), or pass Agent(choose_skill=...)."
)
Loop = asyncio.AbstractEventLoop


@dataclass(slots=True)
class Send:
    turn: Turn
    skill: str | None = None
    wait: bool = True
    history_length: int | None = None
    needs_task: bool = False  # the reply cannot be a bare message
    has_content: bool = True  # False if the message only stands in for a call's params
    webhook: Webhook | None = None


@dataclass(slots=True)
class Page:
    records: list[Record]
    total: int
    more: bool


# Where the outcome of a send will appear: a feed, after that many events. A run that makes no task comes with it.
Started = tuple[Feed, int, MessageRun | None]


class Service:
    """One agent's work in one process."""

    def __init__(
        self,
        skills: SkillRegistry,
        tasks: TaskManager,
        choose_skill: Callable[[Context], Any] | None,
        around: Callable[[Context], Any] | None,
        input_modes: Sequence[str],
    ) -> None:
        self.push: PushConfigs | None = None
        self._input_modes = input_modes
        self.skills = skills
        self.tasks = tasks
        self.background = Background()
        self.runner = Runner(tasks, self.background, around)
        self.host_loop: Loop | None = None  # where a restarted async skill belongs
        self._choose_skill = choose_skill
        self._warned = False
        tasks.adopt = self._adopt

    async def send(self, caller: Caller, send: Send) -> tuple[Record, bool]:
        """The task, and whether it only stands in for a bare message."""
        feed, after, message_run = await self._start(caller, send)
        if message_run:
            try:
                return await feed.outcome(caller.waits, after, min(1, feed.head.ttl)), True
            finally:
                message_run.fail("The caller left")
        if not send.wait:
            return feed.record(), False
        if caller.waits.on_loop:
            await asyncio.sleep(0)  # enough for a quick skill, and cheaper than being woken
        record = await feed.outcome(caller.waits, after, 1 if self.tasks.store.shared else None)
        self.tasks.store.release(feed.head.id)
        return record, False

    async def stream(self, caller: Caller, send: Send, cancel_on_leave: bool = False) -> tuple[Cursor, bool]:
        cursor = self.tasks.new_cursor(SETTLED)
        try:
            feed, after, message_run = await self._start(caller, send)
        except BaseException:
            cursor.close()
            raise
        if message_run:
            cursor.on_abandon = partial(message_run.fail, "The caller left")
        elif cancel_on_leave:
            cursor.on_abandon = partial(self.tasks.abandon, feed.head.id)
        self.tasks.place(cursor, feed, after)
        return cursor, message_run is not None

    def get(self, caller: Caller, task_id: str) -> Awaitable[Record]:
        return self.tasks.load(caller.waits, task_id, caller.principal)

    async def cancel(self, caller: Caller, task_id: str) -> Record:
        return await self.tasks.stop(caller.waits, task_id, caller.principal)

    async def subscribe(self, caller: Caller, task_id: str, after: int | None, across_turns: bool) -> Cursor:
        """Follow a task from a snapshot or, for a caller who has seen the events up to `after`, from there."""
        feed = await self.tasks.watch(caller.waits, task_id, caller.principal)
        length, finished = len(feed.log), feed.state in TERMINAL
        if after is not None and after > length:
            raise invalid("Last-Event-ID", f"is {after}, but the task has {length} events")
        if finished and (after is None or after == feed.settled):
            raise UnsupportedOperation(f"Task {task_id} is already {feed.state}: get it instead", task_id=task_id)
        cursor = self.tasks.new_cursor(TERMINAL if across_turns else SETTLED)
        self.tasks.place(cursor, feed, length if after is None else after, snapshot=after is None)
        return cursor

    async def replay(self, caller: Caller, task_id: str) -> Cursor:
        """Follow a task from its start, up to the end of its present turn."""
        feed = await self.tasks.watch(caller.waits, task_id, caller.principal)
        cursor = self.tasks.new_cursor(SETTLED)
        log = feed.log[:]
        cursor.earliest_end = len(log)
        if feed.head.restarts:
            kept = {id(event) for event in standing(log) if not getattr(event, "restarted", False)}
            cursor.void = {seq for seq, event in enumerate(log, 1) if id(event) not in kept}
        self.tasks.place(cursor, feed, 0, snapshot=False)
        return cursor

    async def list(self, caller: Caller, query: Query, logs: bool = True) -> Page:
        if query.owner is None:
            raise UnsupportedOperation("Listing tasks needs authentication: without it, a task's id is its only key")
        return await self.tasks.journal.read(caller.waits, self._page, query, logs, scans=True)

    async def stats(self, caller: Caller) -> dict[str, Any]:
        count = partial(self.tasks.stats, owner=caller.principal)
        return await self.tasks.journal.read(caller.waits, count, scans=True)

    def webhooks(self) -> PushConfigs:
        if self.push is None:
            raise PushNotificationNotSupported("This agent does not send push notifications")
        return self.push

    def start(self) -> None:
        self.host_loop = running_loop() or self.host_loop
        self.runner.closing = False
        self.tasks.start()
        if self.skills.needs_choice and not self._choose_skill and not self._warned:
            self._warned = True
            logger.warning(_NO_CHOICE, ", ".join(skill.id for skill in self.skills))

    async def close(self, waits: Waits, grace: float) -> None:
        await self.runner.close(waits, grace)
        await self.tasks.shut_down(waits)

    def _page(self, query: Query, logs: bool) -> Page:
        store = self.tasks.store
        heads = store.find(replace(query, limit=query.limit + 1))
        page = Page([], store.census(query).total, len(heads) > query.limit)
        size = 0
        for head in heads[: query.limit]:
            size += head.size if logs else 0
            if page.records and size > self.tasks.limits.output:  # large tasks make a short page
                page.more = True
                break
            # The task as it was when it matched, so that the page keeps to its filter and its order.
            if record := store.read(head.id) if logs else Record(head, []):
                page.records.append(Record(head, record.log[: head.seq]))
        return page

    def _check_modes(self, skill: Skill, send: Send) -> None:
        accepted = skill.input_modes or self._input_modes
        if not (accepted and send.has_content):
            return
        for index, part in enumerate(send.turn.messages[-1].parts):
            media_type = (part.media_type or _USUAL_TYPES[part.kind]).partition(";")[0].strip().lower()
            if not any(fnmatchcase(media_type, mode.partition(";")[0].strip().lower()) for mode in accepted):
                message = f"Skill {skill.id} does not take {brief(media_type)}, only {', '.join(accepted)}"
                raise ContentTypeNotSupported(message, field=f"message.parts[{index}]")

    async def _start(self, caller: Caller, send: Send) -> Started:
        waits, turn, tasks = caller.waits, send.turn, self.tasks
        message = turn.messages[-1]
        loop = asyncio.get_running_loop() if waits.on_loop else None
        if message.task_id:
            return await self._continue(caller, send, message.task_id, loop)
        name = _named_skill(send)
        if name is None and self._choose_skill:
            name = await self.background.call(waits, self._choose_skill, Context(turn, caller))
        skill = self.skills.choose(name)
        self._check_modes(skill, send)
        context_id = message.context_id
        head = tasks.new_head(context_id, caller.principal, skill.id, skill.ttl)
        if send.webhook:
            await self.webhooks().check(caller, send.webhook)
            head.webhooks = (send.webhook,)
        kind = Run if skill.task or send.needs_task else MessageRun
        if context_id:
            run = await self._new_run(waits, kind, skill, Context(turn, caller), head, loop)
        else:
            run = kind(self.runner, skill, Context(turn, caller), loop)
            run.earlier_tasks = []
        if isinstance(run, MessageRun):
            run.begin(head, turn)
            return run.feed, 1, run
        head.once_key = once.key(caller.principal, turn) if skill.once else None
        first = (await tasks.begin(waits, head, turn, run)).head
        if first.id == head.id:
            return run.feed, 1, None
        feed = await tasks.watch(waits, first.id)
        if first.skill != skill.id or not once.is_retry(turn, feed.log):
            raise once.reused_id()
        return feed, 1, None

    async def _continue(self, caller: Caller, send: Send, task_id: str, loop: Loop | None) -> Started:
        turn = send.turn
        feed = await self.tasks.watch(caller.waits, task_id, caller.principal)
        if turn.messages[-1].context_id not in (None, feed.head.context_id):
            raise invalid("message.contextId", "is not the context of that task")
        repeats = feed.head.once_key is not None
        if repeats and (place := once.is_retry(turn, feed.log)):
            return feed, place + 1, None
        if feed.state not in WAITING:
            raise refusal(feed.head)
        skill = self.skills.choose(feed.head.skill)
        self._check_modes(skill, send)
        known = len(feed.log)
        if send.webhook:
            await self.webhooks().put(caller, task_id, send.webhook)
        run = await self._new_run(caller.waits, Run, skill, Context(turn, caller), feed.head, loop)
        try:
            await self.tasks.resume(caller.waits, feed, known, turn, run)
        except UnsupportedOperation:
            # A retry may have raced with its original.
            if repeats and (place := once.is_retry(turn, (await self.tasks.watch(caller.waits, task_id)).log)):
                return feed, place + 1, None
            raise
        return feed, run.run, None

    def _adopt(self, head: Head) -> bool:
        """Run a dead worker's task again, if its skill allows that. False leaves the task to fail."""
        skill = self.skills.get(head.skill)
        if not (skill and skill.restartable):
            return False
        feed = self.tasks.journal.watch(head)
        log = feed.log[:]
        place, turn = [(index, event) for index, event in enumerate(log) if type(event) is Turn][-1]
        if sum(type(event) is Status and event.restarted for event in log[place:]) >= self.tasks.limits.restarts:
            return False
        ctx = Context(turn, Caller.local(ON_THREAD, head.owner))
        others = earlier_tasks(self.tasks.store, head, self.tasks.clock(), self.tasks.limits)
        loop = self.host_loop if self.host_loop and self.host_loop.is_running() else None
        with suppress(Unavailable, UnsupportedOperation):  # this worker is full, or another was first
            # The variables of whichever request noticed the death must not reach the skill.
            run = contextvars.Context().run(Run, self.runner, skill, ctx, loop)
            run.earlier_tasks = others
            complete(self.tasks.resume(ON_THREAD, feed, len(log), None, run))
        return True

    async def _new_run(
        self, waits: Waits, kind: type[Run], skill: Skill, ctx: Context, head: Head, loop: Loop | None
    ) -> Run:
        """A run in a context that may have other tasks."""
        tasks, others = self.tasks, None
        if skill.is_async and tasks.store.shared:  # `ctx.conversation` must not block the loop
            others = await tasks.journal.read(waits, earlier_tasks, tasks.store, head, tasks.clock(), tasks.limits)
        run = kind(self.runner, skill, ctx, loop)
        run.earlier_tasks = others
        return run


def as_message(task: Task) -> Message:
    """The answer of a skill that makes no task. Its failure becomes an error."""
    if task.state is not TaskState.COMPLETED:
        raise failure_of(task.status, None)
    parts = task.output_parts()
    return Message(parts or [Part("")], "agent", context_id=task.context_id, metadata=task.metadata or None)


def failure_of(status: Status, task_id: str | None) -> A2AError:
    if status.error_code == InvalidParams.code:
        return InvalidParams(status.text, task_id=task_id)
    return InternalError(f"Skill execution failed: {status.text}", task_id=task_id)


def _named_skill(send: Send) -> str | None:
    if send.skill is not None:
        return send.skill
    for metadata in (send.turn.metadata, send.turn.messages[-1].metadata):
        if metadata and (name := _skill_in(metadata)) is not None:
            return name
    return None


def _skill_in(metadata: JSONObject) -> str | None:
    for key in ("skill", "skillId", "skill_id"):
        name = metadata.get(key)
        if isinstance(name, str):
            if name:
                return name
        elif name is not None:
            raise invalid(f"metadata.{key}", "must be a string")
    return None
