"""One store's tasks, as their owners read, follow and cancel them, and as they expire."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ..errors import A2AError, TaskNotFound, UnsupportedOperation, invalid, not_found
from ..model import ACTIVE, TERMINAL, WAITING, Status, TaskState
from ..model.events import Head
from ..model.limits import Limits
from ..model.requests import Page
from ..model.snapshots import Record, first_turn, without_restarted_output
from ..stores.base import HEAD_ONLY, Query, Store, Write
from ..support.lazy import optional_import
from ..support.logs import logger
from ..support.waiting import ON_THREAD, Waits, complete
from .cursors import Cursor, Cursors
from .edits import Edit
from .feeds import Feed
from .journal import Journal, out_of_threads
from .leases import Lease
from .notices import Notices, Observer

SETTLED = TERMINAL | WAITING
_BATCH = 500
ANYONE: Any = object()  # in place of an owner: do not check
_ID_LENGTH = 36  # an id of another length was never any worker's
_ONE_PROCESS = (
    "This agent keeps its tasks in the memory of one process, for a short time. "
    "With several workers, or across a restart, it needs a SQLiteStore or PostgresStore"
)


def open_repository(
    store: Store, name: str, limits: Limits, clock: Callable[[], float], observer: Observer | None
) -> Repository:
    """The kind that suits the store. It starts no thread, and makes no connection."""
    if not isinstance(store, Store) or not isinstance(limits, Limits):
        raise TypeError("store must be a store such as SQLiteStore(path), and limits a Limits(...)")
    if store.shared:
        with optional_import():
            from ..workers.recovery import SharedRepository
        tasks: Repository = SharedRepository(store, name, limits, clock, observer)
    else:
        tasks = Repository(Journal(store, name, limits, clock), Notices(observer))
    if observer:
        tasks.journal.feeds.listeners.append(tasks.notices.tell_states)
    return tasks


class Repository:
    """To anyone but its owner, a task does not exist. What is due happens before it is read."""

    _least_retention = 0.0

    def __init__(self, journal: Journal, notices: Notices) -> None:
        self.journal = journal
        self.notices = notices
        self.cursors = Cursors(journal.limits.streams, notices)
        self.ticker = journal.threads.ticker("sweep", min(1, journal.limits.lease / 4))
        # Gives runs to the tasks that should go on. Only an agent has skills for that.
        self.go_on: Callable[[Waits, Sequence[Head]], Awaitable[None]] | None = None
        self._has_warned = False

    def start(self, sweep: Callable[[], object]) -> None:
        """Begin the background work, of which the method `sweep` is called every second."""
        try:
            self.journal.start()
            self.ticker.add(sweep)
        except RuntimeError as error:
            raise out_of_threads() from error

    async def close(self, waits: Waits) -> None:
        """Commit what is queued, end every stream, and give up the store's connections."""
        await self.journal.close(waits)
        await self.notices.drain(waits)

    # For owners

    async def read(self, waits: Waits, task_id: str, owner: str | None, log: bool = True) -> Record:
        """A task's head, with its whole log or none."""
        record = await self._read(waits, task_id, log)
        if owner is not ANYONE and record.head.owner != owner:
            raise self._not_found(task_id)
        if self.is_due(record.head):
            await self.attend(waits, [record.head])
            return await self._read(waits, task_id, log)
        return record

    async def follow(self, waits: Waits, task_id: str, owner: str | None) -> Feed:
        """A task's feed."""
        return self.journal.follow(await self.read(waits, task_id, owner))

    async def page(self, waits: Waits, query: Query, logs: bool) -> Page:
        """The tasks that match. Large ones make a short page."""
        if query.owner is None:
            raise UnsupportedOperation(
                "Listing tasks needs authentication: without it, a task's id is its only key"
            )
        calls = self.journal.calls
        log_bytes = self.journal.limits.output if logs else 0
        one_more = replace(query, limit=query.limit + 1, log_bytes=log_bytes)
        found = await calls.scan(waits, calls.store.find, one_more)
        census = await calls.scan(waits, calls.store.census, query)
        readable = [record for record in found[: query.limit] if isinstance(record, Record)]
        records = [record for record in readable if record.log or not logs]
        for record in records:
            self.note_expiry(record)
        return Page(records, census.total, len(found) > query.limit or len(records) < len(readable))

    async def begun_by(self, waits: Waits, request_id: str, owner: str | None) -> str | None:
        """The id of the newest unfinished task whose first turn has this request id."""
        calls = self.journal.calls
        log_bytes = self.journal.limits.output
        query = Query(owner, states=ACTIVE | WAITING, order="created", log_bytes=log_bytes)
        while True:
            found = await calls.scan(waits, calls.store.find, query)
            records = [record for record in found if isinstance(record, Record) and record.log]
            for record in records:
                if first_turn(record.log).request_id == request_id:
                    return record.head.id
            if not records:
                return None
            query = replace(query, before=(records[-1].head.created, records[-1].head.id))

    async def cancel(self, waits: Waits, task_id: str, owner: str | None) -> Record:
        """Cancel a task. The top of leases.py tells how that commit stops its skill."""
        journal = self.journal
        head = (await self.read(waits, task_id, owner, log=False)).head
        await journal.commit(waits, head, journal.edits.cancel)
        return await journal.read_whole(waits, task_id)

    def subscribe(
        self, feed: Feed, owner: str | None, after: int | None, across_turns: bool
    ) -> Cursor:
        """Follow a task from a snapshot, or from after the events that the caller has seen."""
        length = len(feed.log)
        if after is not None and after > length:
            raise invalid("Last-Event-ID", f"is {after}, but the task has {length} events")
        cursor = self.cursors.admit(owner, TERMINAL if across_turns else SETTLED)
        cursor.open(self.journal, feed, length if after is None else after, snapshot=after is None)
        return cursor

    async def replay(self, waits: Waits, task_id: str, owner: str | None) -> Cursor:
        """Follow a task from its start, up to the end of its present turn."""
        feed = await self.follow(waits, task_id, owner)
        log = feed.log[:]
        cursor = self.cursors.admit(owner, SETTLED)
        cursor.earliest_end = len(log)
        if feed.head.restarts:
            kept = {
                id(event)
                for event in without_restarted_output(log)
                if not (type(event) is Status and event.restarted)
            }
            cursor.void = {seq for seq, event in enumerate(log, 1) if id(event) not in kept}
        cursor.open(self.journal, feed, 0, snapshot=False)
        return cursor

    async def stats(self, waits: Waits, owner: str | None) -> dict[str, Any]:
        """The number of tasks in each state and of open streams, for one owner or `ANYONE`."""
        calls = self.journal.calls
        query = None if owner is ANYONE else Query(owner)
        census = await calls.scan(waits, calls.store.census, query)
        stream_owners = self.cursors.owners()
        return {
            "counts": {state.value: census.counts.get(state, 0) for state in TaskState},
            "total": census.total,
            "active_streams": sum(owner in (ANYONE, other) for other in stream_owners),
            "last_task_at": census.last_update,
        }

    def note_expiry(self, record: Record) -> None:
        """Put in the record of a finished task when it is to be deleted."""
        if record.head.state in TERMINAL:
            record.kept_until = self.journal.store.kept_until(record.head)

    async def _read(self, waits: Waits, task_id: str, log: bool) -> Record:
        if not isinstance(task_id, str):
            raise not_found(task_id)
        try:
            if log:
                return await self.journal.read_whole(waits, task_id)
            return await self.journal.read(waits, task_id, HEAD_ONLY)
        except TaskNotFound:
            error = self._not_found(task_id)
            if _ONE_PROCESS in error.message and not self._has_warned:
                self._has_warned = True
                logger.warning("%s", error.message)
            raise error from None

    def _not_found(self, task_id: str) -> TaskNotFound:
        """The same for another's task as for none, so that the text discloses nothing."""
        error = not_found(task_id)
        if not self.journal.shared and len(task_id) == _ID_LENGTH:
            return TaskNotFound(f"{error.message}. {_ONE_PROCESS}", task_id=task_id)
        return error

    # What is due

    def sweep(self) -> None:
        """Attend to every task that is due, and delete those that are past their retention."""
        journal = self.journal
        store = journal.store
        journal.edits.clock_steps.look()  # or a step that is undone would never show
        running_here = [feed.head for feed in journal.feeds.all() if feed.lease]
        due = [head.id for head in running_here if self.is_due(head)]
        due = list(dict.fromkeys(due + journal.calls.call(store.due, "expiry", journal.clock())))
        for start in range(0, len(due), _BATCH):
            wanted = dict.fromkeys(due[start : start + _BATCH], HEAD_ONLY)
            found = journal.calls.call(store.read, wanted).values()
            heads = [record.head for record in found if isinstance(record, Record)]
            self._cancel_calls([head for head in heads if head.state in TERMINAL and head.calls])
            complete(self.attend(ON_THREAD, [head for head in heads if head.state not in TERMINAL]))
        if store.retention is not None:
            kept = max(store.retention, self._least_retention)
            journal.calls.call(store.purge, journal.clock() - kept)

    def is_due(self, head: Head) -> bool:
        """Whether `attend` may have something to do."""
        if head.state in TERMINAL:
            return False
        return (head.deadline if self._own_lease(head) else head.expiry) <= self.journal.clock()

    async def attend(self, waits: Waits, heads: Sequence[Head]) -> None:
        """Fail those of the tasks that have been silent for too long, and go on with others."""
        woken = []
        for head in heads:
            expire = partial(self.journal.edits.expire, self._own_lease(head))
            with suppress(A2AError):  # it is gone, and the others still count
                changed = await self.journal.commit(waits, head, partial(logged, expire))
                if changed.ticket:
                    woken.append(changed)
        if woken and self.go_on:
            await self.go_on(waits, woken)

    def _cancel_calls(self, finished: Sequence[Head]) -> None:
        for head in finished:
            with optional_import():
                from ..checkpoints.remote_cancels import RemoteCancels
            RemoteCancels.of(self.journal).begin(head)

    def _own_lease(self, head: Head) -> Lease | None:
        feed = self.journal.feeds.get(head.id)
        lease = feed.lease if feed else None
        return lease if lease and lease.id == head.lease_id else None


def logged(edit: Edit, base: Head) -> Write | None:
    """An edit that warns if it ends its task."""
    write = edit(base)
    if write and write.head.state in TERMINAL and type(last := write.events[0]) is Status:
        logger.warning("Failing task %s: %s", base.id, last.text)
    return write
