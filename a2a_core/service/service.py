"""The only door. Every protocol, and every call in process, gets to skills and tasks through here.

So each check is made here, and no protocol can forget one: that the agent is on, that the caller
was admitted, which skills they see and may run, which tasks are theirs, and the limits.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import (
    A2AError,
    PushNotificationNotSupported,
    Unauthorized,
    Unavailable,
    UnsupportedOperation,
    invalid,
)
from ..model import TERMINAL, JSONObject, Status
from ..model.caller import Caller, authorize, note_sender
from ..model.events import Turn
from ..model.limits import MAX_ID
from ..model.requests import Page, Send
from ..model.snapshots import Record, last_turn
from ..model.spans import Span, Tracer, checked_tracer
from ..skills.registry import Skill
from ..stores.base import Query
from ..support.lazy import optional_import
from ..tasks.cursors import Cursor
from ..tasks.repository import SETTLED, Repository
from .accepting import Accepted
from .engine import Engine, Lifecycle
from .profile import Profile
from .run import Job
from .watching import Watch, abandon, noted

if TYPE_CHECKING:
    from ..push.configs import PushConfigs

_LARGE_BODY = 32 * 1024


class Service:
    """An agent's skills and tasks, as one caller may use them. A mounted protocol is given it.

    A method that takes a `caller` raises `A2AError` for a refusal, and waits in the caller's own
    way: under WSGI it blocks, and never suspends.

    Attributes:
        profile: What the agent says of itself: its `name`, `description` and `version`, its
            security `schemes` by name, its card `options`, whether it `streams`, and a `base_url`
            if it was given a `url`.
        limits: Its `Limits`.
        skills: Its `SkillRegistry`, with the hidden skills. To list them, use `skills_for`.
        enabled: Whether it takes calls.
    """

    def __init__(self, lifecycle: Lifecycle, profile: Profile, tracer: Tracer | None) -> None:
        self.profile = profile
        self.limits = lifecycle.engine.journal.limits
        self.skills = lifecycle.engine.chooser.skills
        self.enabled = True
        self._lifecycle = lifecycle
        self._tracer = checked_tracer(tracer)

    # Callers

    def admit(self, caller: Caller) -> None:
        """Let in a `caller` who has been identified, if they have the agent's own scopes.

        That is done before any route is served, unless the route is `public`.
        """
        authorize(caller, "this agent", self.profile.options.get("security", ()))
        caller.is_admitted = True

    def check(self, caller: Caller) -> None:
        """Raise `Unavailable` if the agent is off, or `Unauthorized` unless `caller` is admitted.

        The methods for skills and tasks begin with this.
        """
        if not self.enabled:
            raise disabled()
        _check_admitted(caller)

    async def find_skill(self, caller: Caller, name: str) -> Skill | None:
        """The skill with the id or alias `name`, if it exists for `caller`."""
        engine = self._engine_for(caller)
        return await engine.chooser.find(caller, name, engine.background)

    async def skills_for(self, caller: Caller) -> list[Skill]:
        """The skills that `caller` may run."""
        engine = self._engine_for(caller)
        return await engine.chooser.runnable(caller, engine.background)

    # Tasks

    async def send(self, caller: Caller, send: Send) -> Record:
        """The task for a message, `send`, from `caller`: at its outcome, if they want to wait."""
        with closing(await self.begin(caller, send)) as watch:
            record = await watch.outcome() if send.wait or watch.taskless else None
            return record or watch.record()

    async def begin(self, caller: Caller, send: Send, cancel_on_leave: bool = False) -> Watch:
        """A watch on the turn that a message, `send`, from `caller` has begun.

        With `cancel_on_leave`, to close the watch before an outcome cancels the task.
        """
        engine = self._engine_for(caller)
        accepted = await self._accept(engine, caller, send)
        if not accepted.feed.taskless:
            caller.task_ids += (accepted.feed.head.id,)
        return Watch(caller, accepted, engine.tasks.cursors, cancel_on_leave)

    async def watch(self, caller: Caller, task_id: str) -> Watch:
        """A watch on the task `task_id` of `caller`. Its first outcome may be the present one."""
        tasks = self._tasks_for(caller)
        feed = await tasks.follow(caller.waits, task_id, caller.principal)
        after = len(feed.log) - 1
        return Watch(caller, Accepted(tasks.journal, feed, after), tasks.cursors)

    async def stream(self, caller: Caller, send: Send, cancel_on_leave: bool = False) -> Cursor:
        """A cursor on the events that a message, `send`, from `caller` causes.

        With `cancel_on_leave`, to close the cursor early cancels the task.
        """
        engine = self._engine_for(caller)
        cursor = engine.tasks.cursors.admit(caller.principal, SETTLED)
        try:
            accepted = await self._accept(engine, caller, send)
        except BaseException:
            cursor.close()
            raise
        if accepted.feed.taskless or cancel_on_leave:
            cursor.on_abandon = partial(abandon, accepted)
        cursor.open(accepted.journal, accepted.feed, accepted.after)
        return cursor

    async def subscribe(
        self, caller: Caller, task_id: str, after: int | None = None, across_turns: bool = False
    ) -> Cursor:
        """A cursor on the task `task_id` of `caller`.

        Args:
            after: How many events they have seen. By default it begins with a snapshot.
            across_turns: Whether it goes on when the task asks for input.

        Raises:
            UnsupportedOperation: The task has ended, and they have missed nothing.
        """
        tasks = self._tasks_for(caller)
        feed = await tasks.follow(caller.waits, task_id, caller.principal)
        if feed.state in TERMINAL and after in (None, feed.settled):
            message = f"Task {task_id} is already {feed.state}: get it instead"
            raise UnsupportedOperation(message, task_id=task_id)
        return tasks.subscribe(feed, caller.principal, after, across_turns)

    async def replay(self, caller: Caller, task_id: str) -> Cursor:
        """A cursor on the task `task_id` of `caller`, from its start to the end of its turn."""
        return await self._tasks_for(caller).replay(caller.waits, task_id, caller.principal)

    async def get(self, caller: Caller, task_id: str) -> Record:
        """The task `task_id` of `caller`."""
        tasks = self._tasks_for(caller)
        record = await tasks.read(caller.waits, task_id, caller.principal)
        if record.head.state in TERMINAL:
            caller._when_replied(partial(tasks.journal.store.release, task_id))
        tasks.note_expiry(record)
        return noted(caller, record)

    async def cancel(self, caller: Caller, task_id: str) -> Record:
        """The task `task_id` of `caller`, after it has been canceled."""
        record = await self._tasks_for(caller).cancel(caller.waits, task_id, caller.principal)
        return noted(caller, record)

    async def add_to_draft(self, caller: Caller, task_id: str, pieces: JSONObject) -> JSONObject:
        """All the pieces of an answer that the task `task_id` of `caller` has had, with `pieces`.

        They are kept in its record's `head.draft`, for every worker, until the task moves on.
        """
        tasks = self._tasks_for(caller)
        record = await tasks.read(caller.waits, task_id, caller.principal, log=False)
        edit = partial(tasks.journal.edits.add_to_draft, pieces)
        head = await tasks.journal.commit(caller.waits, record.head, edit)
        return head.draft or {}

    async def task_of(self, caller: Caller, request_id: str) -> str | None:
        """The id of the unfinished task that `caller` began with a `request_id`. It is a search.

        That is JSON text, which a protocol puts in `send.turn.request_id`.
        """
        return await self._tasks_for(caller).begun_by(caller.waits, request_id, caller.principal)

    async def page(self, caller: Caller, query: Query, logs: bool = True) -> Page:
        """The tasks of `caller` that match `query`, whatever its owner, with `logs` or not."""
        query = replace(query, owner=caller.principal)
        return await self._tasks_for(caller).page(caller.waits, query, logs)

    async def stats(self, caller: Caller) -> dict[str, Any]:
        """The figures of `Agent.stats` for the tasks of `caller`, also while the agent is off."""
        _check_admitted(caller)
        return await self._lifecycle.engine.tasks.stats(caller.waits, caller.principal)

    def push_configs(self, caller: Caller) -> PushConfigs:
        """The operations on the push configs of `caller`, or `PushNotificationNotSupported`."""
        push = self._engine_for(caller).push
        if push is None:
            raise PushNotificationNotSupported("This agent does not send push notifications")
        return push

    # For the host, the observer and the tracer

    async def call(self, caller: Caller, function: Callable[[Any], Any], argument: object) -> Any:
        """The result of a sync or async `function` for `argument`. No loop of `caller` blocks."""
        background = self._lifecycle.engine.background
        return await background.call(caller.waits, function, argument, caller.variables)

    async def is_healthy(self, caller: Caller) -> bool:
        """Whether the agent can take work. Any `caller` may ask."""
        return self.enabled and await self._lifecycle.engine.is_healthy(caller.waits)

    def note_refusal(self, caller: Caller, error: A2AError) -> None:
        """Tell the observer and the span of an `error` that is in the reply to `caller`."""
        self._lifecycle.engine.tasks.notices.tell_refusal(caller.principal, error)
        if caller.span:
            caller.span._end(error)

    def begin_span(self, caller: Caller, name: str, attributes: Mapping[str, object]) -> None:
        """Give the request of `caller` a span, if there is a tracer. It ends with the response.

        Args:
            name: The span's.
            attributes: Those that are text are kept, beside the agent's own and the outcome's.
        """
        if self._tracer:
            caller.span = Span(name, "SERVER", caller.header_filter(caller.headers))
            caller.span._begin(self._tracer, vars(self.profile), attributes)

    @property
    def is_traced(self) -> bool:
        """Whether the agent has a tracer."""
        return self._tracer is not None

    def _engine_for(self, caller: Caller) -> Engine:
        self.check(caller)
        return self._lifecycle.engine

    def _tasks_for(self, caller: Caller) -> Repository:
        return self._engine_for(caller).tasks

    async def _accept(self, engine: Engine, caller: Caller, send: Send) -> Accepted:
        if engine.rates and not caller.is_trusted:
            engine.rates.count(caller.principal)
        if len(send.message.context_id or "") > MAX_ID or len(send.message.message_id) > MAX_ID:
            raise invalid("message", f"has an id of more than {MAX_ID} characters")
        note_sender(send.turn, caller)
        if engine.lifespan:
            await engine.prepare(caller.waits)
        if task_id := send.message.task_id:
            return await self._accept_answer(engine, caller, send, task_id)

        skill = await engine.chooser.choose(caller, send, engine.background)
        try:
            engine.chooser.check_modes(skill, send)
            job = Job(skill, send.turn, caller, await self._read_arguments(caller, send, skill))
            if send.webhook:
                await self.push_configs(caller).check(caller, send.webhook)
            if skill.task or send.needs_task:
                return await engine.acceptor.new_task(job, send.webhook)
            caller._expect_taskless()
            return await engine.taskless_acceptor.new_task(job)
        except A2AError as refusal:
            refusal.skill = skill.id
            raise

    async def _read_arguments(self, caller: Caller, send: Send, skill: Skill) -> Any:
        if skill.input is None:
            return None
        read = partial(skill.input.read, send.turn)
        if caller.body_size <= _LARGE_BODY:
            return read(self.limits)
        return await self.call(caller, read, self.limits)  # the loop serves others meanwhile

    async def _accept_answer(
        self, engine: Engine, caller: Caller, send: Send, task_id: str
    ) -> Accepted:
        feed = await engine.tasks.follow(caller.waits, task_id, caller.principal)
        known = len(feed.log)
        retry = engine.acceptor.check_answer(send.turn, feed)
        skill = await engine.chooser.named(caller, feed.head.skill, engine.background)
        if retry:
            return retry
        if send.turn.trace is None:
            before = feed.log[last_turn(feed.log)]
            send.turn.trace = before.trace if type(before) is Turn else None
        question = feed.log[known - 1]
        asked = question.message if type(question) is Status else None
        if send.question and send.question != (asked and asked.message_id):
            raise UnsupportedOperation("That question has been answered", task_id=task_id)
        is_checkpoint = type(question) is Status and question.wait
        if not is_checkpoint:
            engine.chooser.check_modes(skill, send)
        if is_checkpoint or any(type(event) is Turn and event.withheld for event in feed.log):
            with optional_import():
                from ..checkpoints.questions import mark_as_answer
            mark_as_answer(send.turn, feed.log[:known])
        job = Job(skill, send.turn, caller, engine.acceptor.arguments_of(skill, feed))
        if send.webhook:
            await self.push_configs(caller).put(caller, task_id, send.webhook)
        return await engine.acceptor.answer(job, feed, known)


def disabled() -> Unavailable:
    """The error of an agent that is switched off."""
    return Unavailable("A2A endpoint is disabled")


def _check_admitted(caller: Caller) -> None:
    if not (caller.is_admitted or caller.is_trusted):
        raise Unauthorized
