"""The memory store's tasks, by id, context and once key. Its owner does the locking.

An older finished task is packed into a flat tuple with its log as bytes, which the garbage
collector ignores. As objects, the tasks of a full store would be most of the heap, and each full
collection would stop the process to visit them all.
"""

from __future__ import annotations

import marshal
from collections import deque
from collections.abc import Iterable, Reversible, Sequence
from itertools import chain
from math import inf
from operator import itemgetter
from typing import Any, Generic, TypeVar

from ..model.events import HEAD_FIELDS, Event, Head
from ..model.snapshots import Record
from . import codec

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


class _Shards(Generic[T]):
    """A large dict in pieces. As keys come and go, a whole one would be rebuilt in long pauses."""

    def __init__(self) -> None:
        self.all: list[dict[str, T]] = [{} for _ in range(64)]

    def of(self, key: str) -> dict[str, T]:
        return self.all[hash(key) % 64]


class _Contexts:
    """The ids of each context's tasks, oldest first."""

    def __init__(self, rows: Iterable[Row]) -> None:
        # Most contexts have one task, and a bare id is smaller than a collection.
        self.shards = _Shards[str | dict[str, None]]()
        for row in rows:
            self.add(row[CONTEXT], row[ID])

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
    """Heads and logs, with their number and total size."""

    def __init__(self) -> None:
        self.count = 0
        self.size = 0
        self._unpacked: dict[str, Record] = {}
        self._packed = _Shards[Row]()
        self._recent: deque[str] = deque()
        self._contexts: _Contexts | None = None  # many agents never look a context up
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
        return list(map(self.row, self._context_index().tasks(context_id)))

    def _context_index(self) -> _Contexts:
        if self._contexts is None:  # once: a tenth of a second, if the store is full by now
            self._contexts = _Contexts(sorted(self.rows(), key=itemgetter(CREATED)))
        return self._contexts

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
        rows = map(self.row, reversed(self._context_index().tasks(context_id)))
        return next((row[CREATED] for row in rows if row[OWNER] == owner), -inf)

    def add(self, head: Head, events: Sequence[Event]) -> None:
        """Keep a new task."""
        self._unpacked[head.id] = Record(head, list(events))
        self.count += 1
        self.size += head.size
        if self._contexts:
            self._contexts.add(head.context_id, head.id)
        if head.once_key:
            self._by_key[head.once_key] = head.id

    def save(self, head: Head, events: Sequence[Event]) -> None:
        """Keep the new head of a task that is here, and add `events` to its log."""
        if record := self._unpacked.get(head.id):
            self.size += head.size - record.head.size
            record.head = head
            record.log += events
        else:  # it is packed, so only its webhooks can change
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
        if self._contexts:
            self._contexts.remove(row[CONTEXT], task_id)

    def shrink(self) -> None:
        """Free the dicts that are empty: until it is cleared, a dict keeps its largest table."""
        tables: list[dict[str, Any]] = [self._unpacked, self._by_key, *self._packed.all]
        if self._contexts:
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
