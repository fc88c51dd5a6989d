"""Accepting a turn: commit it, with a run that has its place but has not begun."""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ..errors import RateLimited, TaskNotFound, Unavailable, UnsupportedOperation, invalid
from ..model import WAITING, Delivery
from ..model.events import Head, Turn, estimate_size
from ..model.requests import Send
from ..model.snapshots import Record
from ..skills.context import Caller
from ..skills.registry import Queue, Skill
from ..stores.base import Query
from ..support.waiting import running_loop
from ..tasks.edits import TURN_EVENTS, busy
from ..tasks.feeds import Feed
from ..tasks.journal import Journal
from ..tasks.leases import Lease
from . import once
from .conversation import Conversations
from .executor import Executor, NoPlace, shutting_down
from .run import Run

_MINUTE = 60


@dataclass(slots=True)
class Accepted:
    """A turn that is committed. Its outcome will appear in `feed`, after event number `after`."""

    journal: Journal
    feed: Feed
    after: int
    run: Run | None = None  # none for a retry, whose original has had the run
    queue: Queue | None = None  # in place of a run


class Acceptor:
    """Commits turns to one journal. A refusal from here means that the skill will not run.

    The one exception is an error that names the task and says that the store has not answered.
    """

    def __init__(self, journal: Journal, executor: Executor, conversations: Conversations) -> None:
        self._journal = journal
        self._executor = executor
        self._conversations = conversations

    async def new_task(self, caller: Caller, send: Send, skill: Skill) -> Accepted:
        """Make a task, unless the message is a retry of one that has."""
        turn = send.turn
        context_id = turn.messages[-1].context_id
        head = self._journal.new_head(context_id, caller.principal, skill.id, skill.ttl)
        head.restartable = skill.restartable
        if send.webhook and self._journal.lasting:
            # The turn itself is no news, and a web process that is frozen next must not hold it.
            head.webhooks = (replace(send.webhook, delivery=Delivery(seq=1)),)
        if skill.once:
            once.check_id(caller, turn)
            head.once_key = once.key(caller.principal, turn)
        try:
            return await self._commit(caller, turn, skill, self._journal.feeds.new(head), 0)
        except TaskNotFound:  # the store refused the write as stale, so its once key is taken
            turn.messages[-1].context_id = context_id
            if original := await self._find_original(caller, turn, head):
                return original
            raise Unavailable("This message's task was deleted just now; try again") from None
        except NoPlace:  # a retry needs none
            if skill.once and (original := await self._find_original(caller, turn, head)):
                return original
            raise

    async def answer(
        self, caller: Caller, turn: Turn, skill: Skill, feed: Feed, known: int
    ) -> Accepted:
        """Commit the answer to the question in the first `known` events, and to no later one."""
        try:
            return await self._commit(caller, turn, skill, feed, known)
        except UnsupportedOperation:  # a retry may have raced with its original
            record = await self._journal.read_whole(caller.waits, feed.head.id)
            if retry := self._as_retry(turn, self._journal.follow(record)):
                return retry
            raise

    def check_answer(self, turn: Turn, feed: Feed) -> Accepted | None:
        """Refuse a turn that the task cannot take. For a retry, give its original."""
        if turn.messages[-1].context_id not in (None, feed.head.context_id):
            raise invalid("message.contextId", "is not the context of that task")
        retry = self._as_retry(turn, feed)
        if retry is None and feed.state not in WAITING:
            raise busy(feed.head)
        return retry

    async def _commit(
        self, caller: Caller, turn: Turn, skill: Skill, feed: Feed, known: int
    ) -> Accepted:
        """`known` is the length of the log that the turn follows."""
        if skill.queue:
            return await self._commit_queued(caller, turn, skill.queue, feed, known)
        journal = self._journal
        waits = caller.waits
        head = feed.head
        earlier = feed.checkpoint_at(known)
        lease = Lease(known + TURN_EVENTS, journal.shared)
        run = Run(journal, feed, lease, earlier, skill, turn, caller, caller.copy_variables())
        if not (known or turn.messages[-1].context_id):
            run.other_tasks = []  # the context is new
        elif earlier.turns >= journal.limits.conversation:
            run.other_tasks = []  # its own turns fill the conversation, and would all be read again
        elif self._conversations.must_read_ahead(skill):
            reading = self._conversations.begin_reading(head, is_first_turn=not known)
            run.other_tasks = await self._conversations.other_tasks(waits, head, reading)

        self._executor.admit(run, running_loop() if waits.on_loop else None)
        commit = None
        try:
            commit = journal.submit(head, partial(journal.edits.take_turn, turn, lease))
            if journal.shared:
                await journal.wait(waits, commit, head.id, estimate_size(turn))
        except BaseException:
            # The caller has stopped waiting. If the commit still lands, the turn must still run.
            self._executor.start_after(commit, run)
            raise
        return Accepted(journal, feed, lease.start if known else 1, run)

    async def _commit_queued(
        self, caller: Caller, turn: Turn, queue: Queue, feed: Feed, known: int
    ) -> Accepted:
        """If the caller leaves and the commit still lands, a sweep hands the turn over."""
        if self._executor.closing:
            raise shutting_down()
        journal = self._journal
        commit = journal.submit(feed.head, partial(journal.edits.queue_turn, turn, known))
        await journal.wait(caller.waits, commit, feed.head.id, estimate_size(turn))
        return Accepted(journal, feed, known + TURN_EVENTS if known else 1, queue=queue)

    async def _find_original(self, caller: Caller, turn: Turn, head: Head) -> Accepted | None:
        journal = self._journal
        query = Query(head.owner, once_key=head.once_key, log_bytes=1)
        found = await journal.access.read(caller.waits, journal.store.find, query)
        if not found:
            return None
        if not isinstance(found[0], Record):
            raise found[0]
        feed = journal.follow(found[0])
        if feed.head.skill != head.skill or not once.find_original(turn, feed.log):
            raise once.reused_id()
        return Accepted(journal, feed, 1)

    def _as_retry(self, turn: Turn, feed: Feed) -> Accepted | None:
        if feed.head.once_key and (number := once.find_original(turn, feed.log)):
            return Accepted(self._journal, feed, number + 1)
        return None


class Rates:
    """The times of each principal's sends in the last minute, in this process."""

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
        self._clock = clock
        self._lock = threading.Lock()
        self._sends: OrderedDict[str | None, deque[float]] = OrderedDict()  # the idlest first

    def count(self, principal: str | None) -> None:
        """Count one send, or raise `RateLimited`."""
        now = self._clock()
        with self._lock:
            while self._sends and next(iter(self._sends.values()))[-1] <= now - _MINUTE:
                self._sends.popitem(last=False)
            times = self._sends.setdefault(principal, deque())
            while times and times[0] <= now - _MINUTE:
                times.popleft()
            if len(times) >= self._limit:
                message = f"Too many requests: you may send {self._limit} a minute (Limits.rate)"
                raise RateLimited(message, retry_after=times[0] + _MINUTE - now)
            times.append(now)
            self._sends.move_to_end(principal)
