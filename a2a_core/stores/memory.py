"""Tasks in this process's memory.

An older finished task is packed into a flat tuple with its log as bytes, which the garbage
collector ignores. As objects, the tasks of a full store would be most of the heap, and each full
collection would stop the process to visit them all.
"""

from __future__ import annotations

import marshal
import os
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Mapping, Reversible, Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import chain
from math import inf
from operator import itemgetter
from typing import Any, Generic, Literal, TypeVar

from ..errors import A2AError, not_found
from ..model import TERMINAL, UNSUCCESSFUL, TaskState
from ..model.events import HEAD_FIELDS, Event, Head
from ..model.limits import Limits, reserve
from ..model.snapshots import Record
from . import codec
from .base import TICK, Census, Query, Refusal, Store, Write

_DAY = 24 * 3600
Conversation = tuple[str | None, str]  # an owner and a context
T = TypeVar("T")
Row = tuple[Any, ...]  # the fields of a head, and then its log: packed, or the list itself
ID = HEAD_FIELDS.index("id")
CONTEXT = HEAD_FIELDS.index("context_id")
OWNER = HEAD_FIELDS.index("owner")
SKILL = HEAD_FIELDS.index("skill")
CREATED = HEAD_FIELDS.index("created")
UPDATED = HEAD_FIELDS.index("updated")
STATE = HEAD_FIELDS.index("state")
_SEQ = HEAD_FIELDS.index("seq")
SIZE = HEAD_FIELDS.index("size")
ONCE_KEY = HEAD_FIELDS.index("once_key")
_RECENT = 16  # finished tasks that are not packed yet, since most reads come soon after the end


class MemoryStore(Store):
    """For one worker. It keeps nothing across a restart.

    While there is room, it keeps for a day the tasks that someone may come back for: those of
    `once` skills, and those with notifications that could not be delivered in time.

    It keeps a conversation that a skill has read on the same terms: unless the store is full and
    has nothing else to drop. Listing tasks and `Agent.stats` scan every task in the store.

    Args:
        retention: Seconds for which a finished task is kept, or None for as long as there is room.
        conversations: Seconds after its last turn for which a conversation's tasks are kept, if a
            skill has read it.

    Raises:
        ValueError: One of them is not a number of seconds.
    """

    def __init__(self, retention: float | None = 300, *, conversations: float = _DAY) -> None:
        super().__init__(retention)
        if not conversations >= 0:
            raise ValueError(f"conversations must be a number of seconds, not {conversations!r}")
        self._conversation_retention = conversations
        self._process: int | None = None
        self._table = Table()
        self._unfinished: dict[str | None, int] = {}  # by owner
        # By principal, the tasks that may not be dropped, and their size; and the sums of those.
        self._held: dict[str, tuple[int, int]] = {}
        self._held_count = 0
        self._held_size = 0
        # A finished task is in one of these, oldest first.
        self._unread: OrderedDict[str, None] = OrderedDict()
        self._released: deque[str] = deque()  # these make room in a full store
        self._outlived = KeptTasks()  # and then these
        self._last_turns: OrderedDict[Conversation, float] = OrderedDict()  # of those, oldest first
        self._for_a_day: OrderedDict[str, None] = OrderedDict()  # the others of those
        self._last_created = -inf
        self._next_due: dict[str, float] = {}  # by kind, if nothing was written since a search

    def open(self, agent: str, limits: Limits) -> MemoryStore:
        """This same store. It serves one agent, and raises ValueError for a second."""
        if self._process == os.getpid():
            raise ValueError("This MemoryStore is in use: give each Agent or TaskManager its own")
        self._process = os.getpid()
        self._limits = limits
        self._lock = threading.Lock()  # never held during a call out of the store
        return self

    def write(self, writes: Sequence[Write]) -> list[Head | Refusal]:
        outcomes: list[Head | Refusal] = []
        with self._lock:
            self._next_due = {}
            for write in writes:
                outcomes.append(self._write(write))
        return outcomes

    def read(
        self, after: Mapping[str, int], news_only: bool = False
    ) -> dict[str, Record | A2AError]:
        found: dict[str, Record | A2AError] = {}
        for task_id, skipped in after.items():
            with self._lock:
                record = self._table.record(task_id, skipped)
            if record is None:
                found[task_id] = not_found(task_id)
            elif record.head.seq != skipped or not news_only:
                found[task_id] = record
        return found

    def find(self, query: Query) -> list[Record | A2AError]:
        place = itemgetter(CREATED if query.order == "created" else UPDATED, ID)
        rows = self._matching(query)
        if query.before:
            rows = [row for row in rows if place(row) < query.before]
        found: list[Record | A2AError] = []
        size = 0
        for row in nlargest(query.offset + query.limit, rows, place)[query.offset :]:
            head = self._table.head_of(row)
            size += head.size
            if query.log_bytes and (size <= query.log_bytes or not found):
                found.append(Record(head, self._table.log_of(row)))
            else:
                found.append(Record(head, []))
        return found

    def census(self, query: Query | None = None) -> Census:
        if query:
            rows = self._matching(query)
        else:
            with self._lock:
                rows = self._table.rows()
        counts = Counter(map(itemgetter(STATE), rows))
        last_update = max(map(itemgetter(UPDATED), rows), default=None)
        return Census({TaskState(state): count for state, count in counts.items()}, last_update)

    def due(self, kind: Literal["expiry", "push_due"], now: float) -> list[str]:
        with self._lock:
            next_due = self._next_due
            if now < next_due.get(kind, -inf):
                return []
            heads = self._table.unpacked_heads()
        times = [(getattr(head, kind), head.id) for head in heads]
        next_due[kind] = min(times)[0] if times else inf
        return [task_id for _, task_id in sorted(entry for entry in times if entry[0] <= now)]

    def purge(self, before: float) -> None:
        with self._lock:
            while self._unread and self._finished_at(next(iter(self._unread))) < before:
                task_id = self._unread.popitem(last=False)[0]
                self._let_go(task_id)
                self._retire(task_id)
            while self._released and self._finished_at(self._released[0]) < before:
                self._retire(self._released.popleft())
            now = before + (self.retention or 0)
            while self._for_a_day and self._finished_at(next(iter(self._for_a_day))) < now - _DAY:
                self._drop_unless_kept(self._for_a_day.popitem(last=False)[0])
            self._forget_conversations(now)
            self._table.shrink()

    def release(self, task_id: str) -> None:
        with self._lock:
            if task_id in self._unread and self._table.row(task_id)[ONCE_KEY] is None:
                del self._unread[task_id]
                self._released.append(task_id)
                self._let_go(task_id)

    def kept_until(self, head: Head) -> float:
        until = super().kept_until(head)
        if head.once_key or head.id in self._for_a_day:
            until = max(until, head.updated + _DAY)
        last_turn = self._last_turns.get((head.owner, head.context_id), -inf)
        return max(until, last_turn + self._conversation_retention)

    def remember(self, head: Head) -> None:
        with self._lock:
            self._note_turn((head.owner, head.context_id), head.updated)

    def _write(self, write: Write) -> Head | Refusal:
        stored = self._table.head(write.head.id)
        head = write.applied_to(stored)
        if head is None:
            return Refusal.STALE
        if stored is None:
            refusal = self._admit(head)
            if refusal:
                return refusal
            head = self._in_order(head)
            self._table.add(head, write.events)
        else:
            growth = head.size - stored.size
            is_stopped = head.state in UNSUCCESSFUL and write.events  # that is always possible
            if not (growth <= 0 or is_stopped or self._make_room(head, 0, growth)):
                return Refusal.FULL
            if head.owner is not None and self._is_held(stored):
                self._hold(head.owner, 0, growth)
            self._table.save(head, write.events)
        if head.state in TERMINAL:
            self._finished(head, stored)
        return head

    def _admit(self, head: Head) -> Refusal | None:
        unfinished = self._unfinished.get(head.owner, 0)
        if head.once_key and self._table.id_with_key(head.once_key):
            return Refusal.STALE
        if unfinished >= self._limits.unfinished:
            return Refusal.TOO_MANY
        if not self._make_room(head, 1, head.size):
            return Refusal.FULL
        if head.owner is not None:
            self._hold(head.owner, 1, head.size)
        self._unfinished[head.owner] = unfinished + 1
        return None

    def _in_order(self, head: Head) -> Head:
        if head.created <= self._last_created:  # only then is its context worth a look
            last = self._table.last_created(head.owner, head.context_id)
            if head.created <= last:
                head = replace(head, created=last + TICK)
        self._last_created = max(self._last_created, head.created)
        return head

    def _finished(self, head: Head, before: Head | None) -> None:
        if before is None or before.state not in TERMINAL:
            if others := self._unfinished.pop(head.owner) - 1:
                self._unfinished[head.owner] = others
            if self._last_turns and (head.owner, head.context_id) in self._last_turns:
                self._note_turn((head.owner, head.context_id), head.updated)
            self._unread[head.id] = None
        elif not _has_work_left(before):
            return  # it is closed already
        if not _has_work_left(head):
            self._table.close(head.id)

    def _is_held(self, head: Head) -> bool:
        return head.state not in TERMINAL or head.id in self._unread

    def _is_awaited(self, task_id: str) -> bool:
        """Whether a retry of its message may come, or work is left to do for it."""
        head = self._table.head(task_id)
        return head is not None and (head.once_key is not None or _has_work_left(head))

    def _hold(self, owner: str, count: int, size: int) -> None:
        self._held_count += count
        self._held_size += size
        held_count, held_size = self._held.pop(owner, (0, 0))
        if held_count + count:
            self._held[owner] = (held_count + count, held_size + size)

    def _let_go(self, task_id: str) -> None:
        if self._held and (head := self._table.head(task_id)) and head.owner is not None:
            self._hold(head.owner, -1, -head.size)

    def _make_room(self, head: Head, count: int, size: int) -> bool:
        """Drop tasks that nobody waits for, until so much more fits. False if it may not."""
        if head.owner is not None and not self._is_within_share(head.owner, count, size):
            return False
        table = self._table
        limits = self._limits
        while table.size + size > limits.stored_bytes or table.count + count > limits.stored_tasks:
            if size > limits.stored_bytes or not self._drop_one(head):
                return False
        return True

    def _is_within_share(self, owner: str, count: int, size: int) -> bool:
        own_count, own_size = self._held.get(owner, (0, 0))
        limits = self._limits
        if count and self._held_count + 1 + reserve(owner, own_count + 1) > limits.stored_tasks:
            return False
        return self._held_size + size + reserve(owner, own_size + size) <= limits.stored_bytes

    def _drop_one(self, written: Head) -> bool:
        """A task that is kept beyond its retention goes only when there is no other."""
        if self._released and self._released[0] != written.id:
            self._retire(self._released.popleft())
            return True
        if not self._outlived:
            return False
        task_id = self._outlived.first_to_go(written.owner)
        if task_id == written.id:
            return False
        self._for_a_day.pop(task_id, None)
        self._outlived.remove(task_id)
        self._table.drop(task_id)
        return True

    def _finished_at(self, task_id: str) -> float:
        updated: float = self._table.row(task_id)[UPDATED]
        return updated

    def _retire(self, task_id: str) -> None:
        row = self._table.row(task_id)
        if self._is_awaited(task_id):
            self._for_a_day[task_id] = None
        if task_id in self._for_a_day or (row[OWNER], row[CONTEXT]) in self._last_turns:
            self._outlived.add(task_id, row[OWNER], row[SIZE])
        else:
            self._table.drop(task_id)

    def _drop_unless_kept(self, task_id: str) -> None:
        row = self._table.row(task_id)
        if not (task_id in self._for_a_day or (row[OWNER], row[CONTEXT]) in self._last_turns):
            self._outlived.remove(task_id)
            self._table.drop(task_id)

    def _note_turn(self, conversation: Conversation, time: float) -> None:
        self._last_turns[conversation] = time
        self._last_turns.move_to_end(conversation)
        if len(self._last_turns) > self._limits.stored_tasks:
            self._forget_oldest_conversation()

    def _forget_conversations(self, now: float) -> None:
        before = now - self._conversation_retention
        while self._last_turns and next(iter(self._last_turns.values())) < before:
            self._forget_oldest_conversation()

    def _forget_oldest_conversation(self) -> None:
        (owner, context_id), _ = self._last_turns.popitem(last=False)
        for row in self._table.rows(context_id):
            if row[OWNER] == owner and row[ID] in self._outlived:
                self._drop_unless_kept(row[ID])

    def _matching(self, query: Query) -> list[Row]:
        with self._lock:
            if query.once_key is None:
                rows = self._table.rows(query.context_id)
            elif task_id := self._table.id_with_key(query.once_key):
                rows = [self._table.row(task_id)]
            else:
                rows = []
        return [
            row
            for row in rows
            if row[OWNER] == query.owner
            and query.skill in (None, row[SKILL])
            and (query.states is None or row[STATE] in query.states)
            and (query.updated_since is None or row[UPDATED] >= query.updated_since)
            and (query.created is None or query.created[0] <= row[CREATED] < query.created[1])
        ]


def _has_work_left(finished: Head) -> bool:
    """Whether a notification is still to be sent, or another agent's task to be canceled."""
    return bool(finished.calls) or finished.push_due < inf


class KeptTasks:
    """Their ids in order of age, and how much each owner has. The store does the locking."""

    def __init__(self) -> None:
        self._owners: OrderedDict[str, str | None] = OrderedDict()
        self._by_owner: dict[str | None, OrderedDict[str, int]] = {}
        self._sizes: dict[str | None, int] = {}

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._owners

    def __len__(self) -> int:
        return len(self._owners)

    def add(self, task_id: str, owner: str | None, size: int) -> None:
        """Keep a task, as the newest."""
        self._owners[task_id] = owner
        self._by_owner.setdefault(owner, OrderedDict())[task_id] = size
        self._sizes[owner] = self._sizes.get(owner, 0) + size

    def remove(self, task_id: str) -> None:
        """Forget a task that is here."""
        owner = self._owners.pop(task_id)
        self._sizes[owner] -= self._by_owner[owner].pop(task_id)
        if not self._by_owner[owner]:
            del self._by_owner[owner]
            del self._sizes[owner]

    def first_to_go(self, writer: str | None) -> str:
        """The oldest, unless the one who needs the room has more than its owner: then their own."""
        oldest, owner = next(iter(self._owners.items()))
        if self._sizes.get(writer, 0) > self._sizes[owner]:
            return next(iter(self._by_owner[writer]))
        return oldest


class _Shards(Generic[T]):
    """A large dict in pieces. As keys come and go, a whole one would be rebuilt in long pauses."""

    def __init__(self) -> None:
        self.all: list[dict[str, T]] = [{} for _ in range(64)]

    def of(self, key: str) -> dict[str, T]:
        return self.all[hash(key) % 64]


class _Contexts:
    """The ids of each context's tasks, oldest first."""

    def __init__(self) -> None:
        # Most contexts have one task, and a bare id is smaller than a collection.
        self.shards = _Shards[str | dict[str, None]]()

    def tasks(self, context_id: str) -> Reversible[str]:
        ids = self.shards.of(context_id).get(context_id, ())
        return [ids] if isinstance(ids, str) else ids

    def add(self, context_id: str, task_id: str) -> None:
        shard = self.shards.of(context_id)
        siblings = shard.setdefault(context_id, task_id)
        if isinstance(siblings, dict):
            siblings[task_id] = None
        elif siblings != task_id:
            shard[context_id] = {siblings: None, task_id: None}

    def remove(self, context_id: str, task_id: str) -> None:
        shard = self.shards.of(context_id)
        siblings = shard[context_id]
        if isinstance(siblings, dict) and len(siblings) > 1:
            del siblings[task_id]
        else:
            del shard[context_id]


class Table:
    """Heads and logs, by id, context and once key. Its owner does the locking."""

    def __init__(self) -> None:
        self.count = 0
        self.size = 0
        self._unpacked: dict[str, Record] = {}
        self._packed = _Shards[Row]()
        self._recent: deque[str] = deque()
        self._contexts = _Contexts()
        self._by_key: dict[str, str] = {}

    def head(self, task_id: str) -> Head | None:
        """A task's head, if it is here."""
        if record := self._unpacked.get(task_id):
            return record.head
        row = self._packed.of(task_id).get(task_id)
        return self.head_of(row) if row else None

    def record(self, task_id: str, after: int) -> Record | None:
        """A task's head, and the events that follow number `after`."""
        if record := self._unpacked.get(task_id):
            return Record(record.head, record.log[after:])
        row = self._packed.of(task_id).get(task_id)
        if row is None:
            return None
        log = self.log_of(row)[after:] if after < row[_SEQ] else []
        return Record(self.head_of(row), log)

    def row(self, task_id: str) -> Row:
        """A task that is here, in the form that is quickest to scan."""
        if record := self._unpacked.get(task_id):
            return (*record.head.values(), record.log)
        return self._packed.of(task_id)[task_id]

    def rows(self, context_id: str | None = None) -> list[Row]:
        """The tasks of one context, or all."""
        if context_id is None:
            packed = chain.from_iterable(map(dict.values, self._packed.all))
            return [*packed, *map(self.row, self._unpacked)]
        return list(map(self.row, self._contexts.tasks(context_id)))

    @staticmethod
    def head_of(row: Row) -> Head:
        """The head in a row."""
        head = Head(*row[:-1])
        head.state = codec.STATES[head.state]
        return head

    @staticmethod
    def log_of(row: Row) -> list[Event]:
        """The log as it was when the row was taken."""
        log: bytes | list[Event] = row[-1]
        if not isinstance(log, bytes):
            return log[: row[_SEQ]]
        return codec.from_entries(marshal.loads(log))

    def unpacked_heads(self) -> list[Head]:
        """The heads of all tasks that were not closed, among others."""
        return [record.head for record in self._unpacked.values()]

    def id_with_key(self, once_key: str) -> str | None:
        """The task that has this once key."""
        return self._by_key.get(once_key)

    def last_created(self, owner: str | None, context_id: str) -> float:
        """When an owner's last task in a context was created."""
        rows = map(self.row, reversed(self._contexts.tasks(context_id)))
        return next((row[CREATED] for row in rows if row[OWNER] == owner), -inf)

    def add(self, head: Head, events: Sequence[Event]) -> None:
        """Keep a new task."""
        self._unpacked[head.id] = Record(head, list(events))
        self.count += 1
        self.size += head.size
        self._contexts.add(head.context_id, head.id)
        if head.once_key:
            self._by_key[head.once_key] = head.id

    def save(self, head: Head, events: Sequence[Event]) -> None:
        """Keep the new head of a task that is here, and add `events` to its log."""
        if record := self._unpacked.get(head.id):
            self.size += head.size - record.head.size
            record.head = head
            record.log += events
        else:  # it is packed, so only its head can change
            row = self.row(head.id)
            self.size += head.size - row[SIZE]
            self._packed.of(head.id)[head.id] = _row(head, row[-1])

    def close(self, task_id: str) -> None:
        """Note that a task's log is complete and delivered, so that it can be packed."""
        self._recent.append(task_id)
        if len(self._recent) > _RECENT:
            self._pack(self._recent.popleft())

    def drop(self, task_id: str) -> None:
        """Delete a task that is here."""
        row = self.row(task_id)
        self._unpacked.pop(task_id, None)
        self._packed.of(task_id).pop(task_id, None)
        self.count -= 1
        self.size -= row[SIZE]
        self._by_key.pop(row[ONCE_KEY], None)
        self._contexts.remove(row[CONTEXT], task_id)

    def shrink(self) -> None:
        """Free the dicts that are empty: until it is cleared, a dict keeps its largest table."""
        tables: list[dict[str, Any]] = [self._unpacked, self._by_key, *self._packed.all]
        tables += self._contexts.shards.all
        for table in tables:
            if not table:
                table.clear()

    def _pack(self, task_id: str) -> None:
        record = self._unpacked.get(task_id)
        if record is None:
            return
        try:
            # The codec's entries never leave this process. As JSON, a send would cost 5% more.
            log = marshal.dumps(codec.to_entries(record.log))
        except ValueError:  # a value of a subclass, such as a time from the program's clock
            return
        self._packed.of(task_id)[task_id] = _row(record.head, log)
        del self._unpacked[task_id]


def _row(head: Head, log: bytes) -> Row:
    fields = [*head.values(), log]
    fields[STATE] = codec.STATE_NAMES[head.state]  # the collector would follow an enum's member
    return tuple(fields)
