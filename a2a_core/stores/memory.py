"""Tasks in this process's memory."""

from __future__ import annotations

import os
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain
from math import inf
from operator import itemgetter
from typing import Any, Generic, TypeVar

from ..errors import Unavailable
from ..model import TERMINAL, TaskState
from ..model.events import Event, Head, Record
from ..model.limits import Limits
from .base import Census, Query, Store
from .packing import COLUMNS, Row, pack_head, pack_log, unpack_head, unpack_log

T = TypeVar("T")
_RECENT = 64  # finished tasks that are not packed yet, since most reads come soon after the end
_ID, _OWNER, _SKILL, _STATE, _CREATED, _UPDATED, _CONTEXT, _KEY, _SIZE, _LOG = map(
    COLUMNS.index, ("id", "owner", "skill", "state", "created", "updated", "context_id", "once_key", "size", "log")
)


@dataclass(slots=True)
class _Entry:
    head: Head
    log: list[Event]
    size: int = 0  # as counted in the store's total
    over: bool = False  # finished, with nothing due


class _Shards(Generic[T]):
    """A large dict in pieces. As tasks come and go, a whole one is rebuilt in long pauses, each in new memory."""

    def __init__(self) -> None:
        self.all: list[dict[str, T]] = [{} for _ in range(64)]

    def of(self, key: str) -> dict[str, T]:
        return self.all[hash(key) % 64]


class MemoryStore(Store):
    """For one worker. It keeps finished tasks for `retention` seconds, and nothing across a restart."""

    def __init__(self, retention: float | None = 300) -> None:
        super().__init__(retention)
        self._process: int | None = None
        self._entries: dict[str, _Entry] = {}
        self._packed = _Shards[Row]()  # the other tasks
        self._count = self._bytes = 0
        self._editing = ""  # the task that must not be dropped to make room for itself
        self._by_context = _Shards[str | dict[str, None]]()  # most contexts have one task: a bare id is smaller
        self._by_key: dict[str, str] = {}
        self._unfinished: dict[str | None, set[str]] = {}
        self._recent: deque[str] = deque()
        # A task that is over stands in one of these two, oldest first.
        self._kept: OrderedDict[str, bool] = OrderedDict()  # True if it may be released
        self._released: deque[str] = deque()

    def open(self, agent: str, limits: Limits) -> MemoryStore:
        if self._process == os.getpid():
            raise ValueError("This MemoryStore is in use: give each Agent or TaskManager its own")
        self._process = os.getpid()
        self._limits = limits
        self._lock = threading.RLock()
        return self

    def transaction(self, task_ids: Collection[str]) -> MemoryStore:
        return self

    def __enter__(self) -> MemoryStore:
        self._lock.acquire()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._editing = ""
        self._lock.release()

    def head(self, task_id: str) -> Head | None:
        self._editing = task_id
        if entry := self._entries.get(task_id):
            return entry.head
        return unpack_head(row) if (row := self._packed.of(task_id).get(task_id)) else None

    def head_by_key(self, once_key: str) -> Head | None:
        return self.head(self._by_key[once_key]) if once_key in self._by_key else None

    def unfinished(self, owner: str | None) -> int:
        return len(self._unfinished.get(owner, ()))

    def reserve(self, size: int, new_task: bool) -> None:
        limits, released = self._limits, self._released
        while self._bytes + size > limits.stored_bytes or self._count + new_task > limits.stored_tasks:
            oldest = 1 if released and released[0] == self._editing else 0
            if len(released) <= oldest or size > limits.stored_bytes:
                raise Unavailable("The task store is full (Limits.stored_tasks, Limits.stored_bytes)")
            self._drop(released[oldest])
            del released[oldest]

    def save(self, head: Head, events: Sequence[Event]) -> None:
        entry = self._entries.get(head.id)
        if entry is None:
            if row := self._packed.of(head.id).get(head.id):  # its log is complete, but its webhooks can change
                self._bytes += head.size - row[_SIZE]
                self._packed.of(head.id)[head.id] = pack_head(head, row[_LOG])
                return
            entry = self._add(head)
        entry.head = head
        entry.log += events
        self._bytes += head.size - entry.size
        entry.size = head.size
        if head.state in TERMINAL and not entry.over:
            self._finish(entry)

    def read(self, task_id: str, after: int = 0) -> Record | None:
        with self._lock:
            if entry := self._entries.get(task_id):
                return Record(entry.head, entry.log[after:])
            row = self._packed.of(task_id).get(task_id)
        if row is None:
            return None
        head = unpack_head(row)
        return Record(head, unpack_log(row[_LOG])[after:] if after < head.seq else [])

    def find(self, query: Query) -> list[Head]:
        place = itemgetter(COLUMNS.index(query.order), _ID)
        rows = [row for row in self._matching(query) if query.before is None or place(row) < query.before]
        return list(map(unpack_head, nlargest(query.offset + query.limit, rows, place)[query.offset :]))

    def census(self, query: Query | None = None) -> Census:
        rows = self._matching(query) if query else self._rows(None)
        counts = {TaskState(state): count for state, count in Counter(map(itemgetter(_STATE), rows)).items()}
        return Census(counts, max(map(itemgetter(_UPDATED), rows), default=None))

    def due(self, now: float) -> list[str]:
        with self._lock:
            return [task_id for task_id, entry in self._entries.items() if entry.head.due <= now]

    def purge(self, before: float) -> None:
        with self._lock:
            while self._kept and self._row(next(iter(self._kept)))[_UPDATED] < before:
                self._drop(self._kept.popitem(last=False)[0])
            while self._released and self._row(self._released[0])[_UPDATED] < before:
                self._drop(self._released.popleft())
            tables: list[dict[str, Any]] = [self._entries, self._by_key, self._kept]
            for table in tables + self._packed.all + self._by_context.all:
                if not table:
                    table.clear()  # until then, a dict keeps its largest table

    def release(self, task_id: str) -> None:
        with self._lock:
            if self._kept.get(task_id):
                del self._kept[task_id]
                self._released.append(task_id)

    def _add(self, head: Head) -> _Entry:
        self._count += 1
        contexts = self._by_context.of(head.context_id)
        siblings = contexts.setdefault(head.context_id, head.id)
        if isinstance(siblings, dict):
            siblings[head.id] = None
        elif siblings != head.id:
            contexts[head.context_id] = {siblings: None, head.id: None}
        if head.once_key:
            self._by_key[head.once_key] = head.id
        self._unfinished.setdefault(head.owner, set()).add(head.id)
        entry = self._entries[head.id] = _Entry(head, [])
        return entry

    def _finish(self, entry: _Entry) -> None:
        head = entry.head
        if unfinished := self._unfinished.get(head.owner):
            unfinished.discard(head.id)
            if not unfinished:
                del self._unfinished[head.owner]
        if head.webhooks and head.due < inf:
            return
        entry.over = True
        self._kept[head.id] = not head.once_key  # a retry of a `once` message must still find its task
        self._recent.append(head.id)
        if len(self._recent) > _RECENT and (oldest := self._entries.get(self._recent.popleft())):
            self._pack(oldest)

    def _pack(self, entry: _Entry) -> None:
        head = entry.head
        try:
            self._packed.of(head.id)[head.id] = pack_head(head, pack_log(entry.log))
        except Exception:  # a value of a program's own type, or far too deep: it stays as it is
            return
        del self._entries[head.id]

    def _drop(self, task_id: str) -> None:
        row = self._packed.of(task_id).pop(task_id, None) or pack_head(self._entries.pop(task_id).head)
        self._count -= 1
        self._bytes -= row[_SIZE]
        self._by_key.pop(row[_KEY], None)
        contexts = self._by_context.of(row[_CONTEXT])
        siblings = contexts[row[_CONTEXT]]
        if isinstance(siblings, dict) and len(siblings) > 1:
            del siblings[task_id]
        else:
            del contexts[row[_CONTEXT]]

    def _row(self, task_id: str) -> Row:
        return self._packed.of(task_id).get(task_id) or pack_head(self._entries[task_id].head)

    def _rows(self, context_id: str | None) -> list[Row]:
        with self._lock:
            if context_id is None:
                return [*chain.from_iterable(map(dict.values, self._packed.all)), *map(self._row, self._entries)]
            ids = self._by_context.of(context_id).get(context_id, ())
            return list(map(self._row, [ids] if isinstance(ids, str) else ids))

    def _matching(self, query: Query) -> list[Row]:
        return [
            row
            for row in self._rows(query.context_id)
            if row[_OWNER] == query.owner
            and query.skill in (None, row[_SKILL])
            and (query.states is None or row[_STATE] in query.states)
            and (query.updated_since is None or row[_UPDATED] >= query.updated_since)
            and (query.created is None or query.created[0] <= row[_CREATED] < query.created[1])
        ]
