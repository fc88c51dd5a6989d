"""Accepting a turn: admit its run, commit it, and then start the run. A retry gets its original."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..errors import TaskNotFound, Unavailable, UnsupportedOperation, invalid
from ..model import WAITING, Delivery, Webhook
from ..model.caller import Caller
from ..model.events import Event, Head, Turn
from ..model.snapshots import Record, leading_turn
from ..skills.registry import Skill
from ..stores.base import Query
from ..support.waiting import running_loop
from ..tasks.edits import TURN_EVENTS, busy
from ..tasks.feeds import Feed
from ..tasks.journal import Journal
from ..tasks.leases import Lease
from .conversation import UNGUESSABLE
from .executor import Executor, NoPlace
from .run import Job, Run


@dataclass(slots=True)
class Accepted:
    """A turn that is committed. Its outcome will appear in `feed`, after event number `after`."""

    journal: Journal
    feed: Feed
    after: int


class Acceptor:
    """Commits turns to one journal. A refusal from here means that the skill will not run.

    The one exception is an error that names the task and says that the store has not answered.
    """

    def __init__(self, journal: Journal, executor: Executor) -> None:
        self._journal = journal
        self._executor = executor

    async def new_task(self, job: Job, webhook: Webhook | None = None) -> Accepted:
        """Make a task, unless the message is a retry of one that has."""
        skill, turn, caller = job.skill, job.turn, job.caller
        context_id = turn.messages[-1].context_id
        head = self._journal.new_head(context_id, caller.principal, skill.id, skill.ttl)
        head.restartable = skill.restartable
        if webhook:
            # The turn itself is no news, and a web process that is frozen next must not hold it.
            head.webhooks = (replace(webhook, delivery=Delivery(seq=1)),)
        if skill.once:
            _check_once_id(caller, turn)
            head.once_key = _once_key(caller.principal, turn)
        try:
            return await self._commit(job, self._journal.feeds.new(head), 0)
        except TaskNotFound:  # the store refused the write as stale, so its once key is taken
            turn.messages[-1].context_id = context_id
            if original := await self._find_original(caller, turn, head):
                return original
            raise Unavailable("This message's task was deleted just now; try again") from None
        except NoPlace:  # a retry needs none
            if skill.once and (original := await self._find_original(caller, turn, head)):
                return original
            raise

    async def answer(self, job: Job, feed: Feed, known: int) -> Accepted:
        """Commit the answer to the question in the first `known` events, and to no later one."""
        try:
            return await self._commit(job, feed, known)
        except UnsupportedOperation:  # a retry may have raced with its original
            record = await self._journal.read_whole(job.caller.waits, feed.head.id)
            if retry := self._as_retry(job.turn, self._journal.follow(record)):
                return retry
            raise

    def arguments_of(self, skill: Skill, feed: Feed) -> dict[str, Any] | None:
        """A waiting task's arguments, if they must be checked before its answer is taken."""
        return None

    def check_answer(self, turn: Turn, feed: Feed) -> Accepted | None:
        """Refuse a turn that the task cannot take. For a retry, give its original."""
        if turn.messages[-1].context_id not in (None, feed.head.context_id):
            raise invalid("message.contextId", "is not the context of that task")
        retry = self._as_retry(turn, feed)
        if retry is None and feed.state not in WAITING:
            raise busy(feed.head)
        return retry

    async def _commit(self, job: Job, feed: Feed, known: int) -> Accepted:
        """`known` is the length of the log that the turn follows."""
        journal = self._journal
        executor = self._executor
        turn = job.turn
        waits = job.caller.waits
        earlier = feed.recap_at(leading_turn(feed.log[:known]) if turn.answers else known)
        lease = Lease(known + TURN_EVENTS)
        surroundings = executor.surroundings(running_loop() if waits.on_loop else None)
        run = Run(journal, feed, lease, earlier, job, surroundings)
        if not (known or turn.messages[-1].context_id):
            run.other_tasks = []  # the context is new
        elif earlier.turns >= journal.limits.conversation:
            run.other_tasks = []  # its own turns fill the conversation, and would all be read again
        else:
            await executor.conversations.read_ahead(waits, [run])

        executor.admit(run)
        commit = None
        try:
            commit = journal.submit(feed.head, partial(journal.edits.take_turn, turn, lease))
            await journal.wait(waits, commit, feed.head.id, turn)
        except BaseException:
            # The caller has stopped waiting. If the commit still lands, the turn must still run.
            executor.start_after(commit, run)
            raise
        executor.start(run)
        return Accepted(journal, feed, lease.start if known else 1)

    async def _find_original(self, caller: Caller, turn: Turn, head: Head) -> Accepted | None:
        journal = self._journal
        query = Query(head.owner, once_key=head.once_key, log_bytes=1)
        found = await journal.calls.read(caller.waits, journal.store.find, query)
        if not found:
            return None
        if not isinstance(found[0], Record):
            raise found[0]
        feed = journal.follow(found[0])
        if feed.head.skill != head.skill or not _place_of_original(turn, feed.log):
            raise _reused_id()
        return Accepted(journal, feed, 1)

    def _as_retry(self, turn: Turn, feed: Feed) -> Accepted | None:
        if feed.head.once_key and (number := _place_of_original(turn, feed.log)):
            return Accepted(self._journal, feed, number + 1)
        return None


def _check_once_id(caller: Caller, turn: Turn) -> None:
    """Callers without authentication count as one, so only a hard id keeps their tasks apart."""
    is_anonymous = not caller.is_trusted and caller.principal is None
    if is_anonymous and len(turn.messages[-1].message_id) < UNGUESSABLE:
        raise invalid(
            "message.messageId",
            f"needs {UNGUESSABLE} characters or more, such as a UUID: this skill takes a repeated "
            "id for a retry, and without authentication anyone who used the same id would get "
            "your task",
        )


def _once_key(principal: str | None, turn: Turn) -> str:
    """What no two tasks may share."""
    return _hash([principal, turn.messages[-1].message_id])


def _place_of_original(turn: Turn, log: list[Event]) -> int | None:
    """The number of the event that has this turn's message id. Other content is an error."""
    message = turn.messages[-1]
    for number, event in enumerate(log, 1):
        if type(event) is Turn and event.messages[-1].message_id == message.message_id:
            same_context = message.context_id in (None, event.messages[-1].context_id)
            if not same_context or _content(event) != _content(turn):
                raise _reused_id()
            return number
    return None


def _reused_id() -> Exception:
    """The error for a message that has an earlier one's id, but is no retry of it."""
    return invalid("message.messageId", "was already used for a message with other content")


def _content(turn: Turn) -> str:
    message = turn.withheld or turn.messages[-1]
    parts = [
        [p.text, p.data, p.raw and p.raw.hex(), p.url, p.filename, p.media_type, p.metadata]
        for p in message.parts
    ]
    return _hash([parts, message.metadata or None, turn.params or None, turn.metadata or None])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
