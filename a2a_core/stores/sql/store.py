"""The SQL and the logic that the SQLite and PostgreSQL stores share."""

from __future__ import annotations

import hashlib
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from math import inf
from typing import Any, Self

from ...model import TERMINAL, TaskState
from ...model.events import Event, Head, Record
from ...model.limits import Limits
from ...support.jsontext import dumps_exact
from .. import codec
from ..base import Census, Query, Store, UnusableStore
from .connections import Connections

VERSION = 1
Rows = list[tuple[Any, ...]]

# `@` stands for the prefix of the tables. `head` and `events` hold the data; the other columns only find it.
_TABLES = ("schema", "agents", "tasks", "events")
_SCHEMA = (
    "CREATE TABLE @schema (a2a_core_version INTEGER NOT NULL)",
    f"INSERT INTO @schema VALUES ({VERSION})",
    "CREATE TABLE @agents (agent TEXT PRIMARY KEY, version BIGINT NOT NULL)",
    """CREATE TABLE @tasks (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, owner TEXT NOT NULL, context TEXT NOT NULL, skill TEXT NOT NULL,
        once TEXT, created DOUBLE PRECISION NOT NULL, state TEXT NOT NULL, updated DOUBLE PRECISION NOT NULL,
        due DOUBLE PRECISION, seq BIGINT NOT NULL, version BIGINT NOT NULL, head TEXT NOT NULL)""",
    "CREATE INDEX @tasks_updated ON @tasks (agent, owner, updated, id)",
    "CREATE INDEX @tasks_context ON @tasks (agent, owner, context, created, id)",
    "CREATE INDEX @tasks_version ON @tasks (agent, version)",
    "CREATE INDEX @tasks_due ON @tasks (agent, due) WHERE due IS NOT NULL",
    "CREATE INDEX @tasks_open ON @tasks (agent, owner, state, due) WHERE due IS NOT NULL",
    "CREATE UNIQUE INDEX @tasks_once ON @tasks (agent, once) WHERE once IS NOT NULL",
    # A row holds the events of one commit; `seq` is the number of its last.
    "CREATE TABLE @events (task TEXT NOT NULL, seq BIGINT NOT NULL, events TEXT NOT NULL, PRIMARY KEY (task, seq))",
)
_CHANGING = ("state", "updated", "due", "seq", "version", "head")
_UPSERT = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in _CHANGING)
_ROWS_PER_STATEMENT = 64  # older SQLite takes 999 parameters
_BYTES_PER_STATEMENT = 1 << 24


class SQLStore(Store):
    """Writers take turns on the agent's row in `@agents`, whose version then tells readers what has changed."""

    shared = True

    def __init__(self, retention: float | None, prefix: str, namespace: str | None) -> None:
        super().__init__(retention)
        if not re.fullmatch("[a-z_][a-z0-9_]{0,39}", prefix):
            raise ValueError(f"prefix must be up to 40 lower-case letters, digits and underscores, not {prefix!r}")
        self._prefix, self._namespace = prefix, namespace

    @abstractmethod
    def _connect(self) -> Any:
        """A connection that commits each statement unless a transaction was begun."""

    @abstractmethod
    def _execute(self, connection: Any, sql: str, parameters: Sequence[Any] = ()) -> Rows: ...

    @abstractmethod
    def _begin(self, connection: Any, for_schema: bool = False) -> None: ...

    @abstractmethod
    def _columns(self, connection: Any, table: str) -> list[str]: ...

    def _configure(self, connection: Any) -> None:
        """Settings that change the database, and so must wait until it is known to be ours."""

    def open(self, agent: str, limits: Limits) -> Self:
        store = copy(self)
        store._agent = _key(self._namespace or agent)
        store._connections = Connections(store._ready_connection)
        return store

    _agent: str
    _connections: Connections

    def check(self) -> None:
        self._select("SELECT 1")

    def close(self) -> None:
        self._connections.close()

    @contextmanager
    def transaction(self, task_ids: Collection[str]) -> Iterator[_Transaction]:
        with self._connections.use(self._begin, writing=True) as (connection, _):
            tx = _Transaction(self, connection, task_ids)
            yield tx
            tx.flush()
            self._run(connection, "COMMIT")

    def read(self, task_id: str, after: int = 0) -> Record | None:
        rows = self._select("SELECT head FROM @tasks WHERE id = ? AND agent = ?", _key(task_id), self._agent)
        if not rows:
            return None
        head = codec.read_head(rows[0][0])
        if after >= head.seq:
            return Record(head, [])
        sql = "SELECT events FROM @events WHERE task = ? AND seq > ? AND seq <= ? ORDER BY seq"
        log = [
            event for (text,) in self._select(sql, _key(task_id), after, head.seq) for event in codec.read_events(text)
        ]
        return Record(head, log[after - head.seq :]) if log else None  # it may have been purged meanwhile

    def find(self, query: Query) -> list[Head]:
        where, values = self._where(query)
        order = "created" if query.order == "created" else "updated"
        if query.before:
            where += f" AND ({order}, id) < (?, ?)"
            values += [query.before[0], _key(query.before[1])]
        sql = f"SELECT head FROM @tasks WHERE {where} ORDER BY {order} DESC, id DESC LIMIT ? OFFSET ?"
        return [codec.read_head(text) for (text,) in self._select(sql, *values, query.limit, query.offset)]

    def census(self, query: Query | None = None) -> Census:
        where, values = self._where(query) if query else ("agent = ?", [self._agent])
        rows = self._select(f"SELECT state, count(*), max(updated) FROM @tasks WHERE {where} GROUP BY state", *values)
        return Census({TaskState(row[0]): row[1] for row in rows}, max((row[2] for row in rows), default=None))

    def due(self, now: float) -> list[str]:
        return [row[0] for row in self._select("SELECT id FROM @tasks WHERE agent = ? AND due <= ?", self._agent, now)]

    def purge(self, before: float) -> None:
        # Finished tasks lie in the order of their versions, so the oldest are at the front.
        oldest = "SELECT id, updated FROM @tasks WHERE agent = ? AND due IS NULL ORDER BY version LIMIT 250"
        for _ in range(100):  # the next sweep goes on
            ids = [task_id for task_id, updated in self._select(oldest, self._agent) if updated < before]
            if not ids:
                return
            with self.transaction(()) as tx:
                tx.run(f"DELETE FROM @events WHERE task IN ({_marks(ids)})", *ids)
                tx.run(f"DELETE FROM @tasks WHERE id IN ({_marks(ids)})", *ids)

    def changes(self, since: int | None) -> tuple[int, dict[str, int]]:
        if since is None:
            return max(self._select("SELECT version FROM @agents WHERE agent = ?", self._agent), default=(0,))[0], {}
        rows = self._select("SELECT id, seq, version FROM @tasks WHERE agent = ? AND version > ?", self._agent, since)
        return max((row[2] for row in rows), default=since), {row[0]: row[1] for row in rows}

    def _where(self, query: Query) -> tuple[str, list[Any]]:
        where, values = "agent = ? AND owner = ?", list[Any]([self._agent, _owner_key(query.owner)])
        for column, text in (("context", query.context_id), ("skill", query.skill)):
            if text is not None:
                where += f" AND {column} = ?"
                values.append(_key(text))
        if query.states is not None:
            where += f" AND state IN ({_marks(query.states) or 'NULL'})"
            values += [state.value for state in query.states]
        if query.updated_since is not None:
            where += " AND updated >= ?"
            values.append(query.updated_since)
        if query.created is not None:
            where += " AND created >= ? AND created < ?"
            values += query.created
        return where, values

    def _select(self, sql: str, *parameters: Any) -> Rows:
        with self._connections.use(lambda connection: self._run(connection, sql, *parameters)) as (_, rows):
            return list(rows)

    def _run(self, connection: Any, sql: str, *parameters: Any) -> Rows:
        return self._execute(connection, sql.replace("@", self._prefix), parameters)

    def _ready_connection(self) -> Any:
        connection = self._connect()
        try:
            has_schema = self._has_schema(connection)
            self._configure(connection)
            if not has_schema:
                self._begin(connection, for_schema=True)
                if not self._has_schema(connection):  # another worker may have been first
                    for statement in _SCHEMA:
                        self._run(connection, statement)
                self._run(connection, "COMMIT")
        except BaseException:
            connection.close()
            raise
        return connection

    def _has_schema(self, connection: Any) -> bool:
        # The schema table is read last: if another worker creates them all meanwhile, it is the one that shows.
        columns = {table: self._columns(connection, self._prefix + table) for table in reversed(_TABLES)}
        if not any(columns.values()):
            return False
        ours = "a2a_core_version" in columns["schema"]
        versions = self._run(connection, "SELECT a2a_core_version FROM @schema") if ours else []
        if len(versions) != 1:
            taken = ", ".join(self._prefix + table for table in _TABLES if columns[table])
            raise UnusableStore(f"The database has tables that a2a_core did not make ({taken}); choose another prefix")
        if versions[0][0] != VERSION:
            raise UnusableStore(
                f"The database has schema version {versions[0][0]}, newer than {VERSION}; upgrade a2a_core"
            )
        return True


class _Transaction:
    """It reads the heads once and writes them once, so a group costs few statements however large it is."""

    def __init__(self, store: SQLStore, connection: Any, task_ids: Collection[str]) -> None:
        self._store, self._connection, self._agent = store, connection, store._agent
        self._heads: dict[str, Head | None] = dict.fromkeys(task_ids)
        self._saved: dict[str, list[Event]] = {}
        self._unfinished: dict[str | None, int] = {}  # as stored, for each owner who was asked about
        self._open: dict[str, bool] = {}  # whether a task counts in `_unfinished`
        self._added: Counter[str | None] = Counter()
        self._keys: dict[str, Head] = {}
        turn = "INSERT INTO @agents VALUES (?, 1) ON CONFLICT (agent) DO UPDATE SET version = @agents.version + 1"
        self.run(turn, self._agent)
        self._version = self.run("SELECT version FROM @agents WHERE agent = ?", self._agent)[0][0]
        keys = [_key(task_id) for task_id in task_ids]
        for start in range(0, len(keys), 500):
            self._load(f"id IN ({_marks(keys[start : start + 500])})", *keys[start : start + 500])

    def run(self, sql: str, *parameters: Any) -> Rows:
        return self._store._run(self._connection, sql, *parameters)

    def head(self, task_id: str) -> Head | None:
        if task_id not in self._heads:
            self._load("id = ?", _key(task_id))
        return self._heads.get(task_id)

    def head_by_key(self, once_key: str) -> Head | None:
        if once_key in self._keys:
            return self._keys[once_key]
        rows = self.run("SELECT id FROM @tasks WHERE agent = ? AND once = ?", self._agent, _key(once_key))
        return self.head(rows[0][0]) if rows else None

    def unfinished(self, owner: str | None) -> int:
        if owner not in self._unfinished:
            sql = "SELECT state, count(*) FROM @tasks WHERE agent = ? AND owner = ? AND due IS NOT NULL GROUP BY state"
            rows = self.run(sql, self._agent, _owner_key(owner))
            self._unfinished[owner] = sum(count for state, count in rows if state not in TERMINAL)
        return self._unfinished[owner] + self._added[owner]

    def reserve(self, size: int, new_task: bool) -> None:
        """The database says when it is full."""

    def save(self, head: Head, events: Sequence[Event]) -> None:
        self._heads[head.id] = head
        self._saved.setdefault(head.id, []).extend(events)
        is_open = head.state not in TERMINAL
        self._added[head.owner] += is_open - self._open.get(head.id, False)
        self._open[head.id] = is_open
        if head.once_key:
            self._keys[head.once_key] = head

    def flush(self) -> None:
        tasks: Rows = []
        logs: Rows = []
        for task_id, events in self._saved.items():
            head = self._heads[task_id]
            assert head
            names = _key(task_id), self._agent, _owner_key(head.owner), _key(head.context_id), _key(head.skill)
            once, due = head.once_key and _key(head.once_key), head.due
            changing = head.state.value, head.updated, None if due == inf else due, head.seq, self._version
            tasks.append((*names, once, head.created, *changing, codec.write_head(head)))
            if events:
                logs.append((names[0], head.seq, codec.write_events(events)))
        self._insert("@tasks", tasks, _UPSERT)
        self._insert("@events", logs)

    def _load(self, where: str, *values: Any) -> None:
        # The agent is compared here, so that no query planner prefers one of its indexes to the key.
        for agent, text in self.run(f"SELECT agent, head FROM @tasks WHERE {where}", *values):
            if agent == self._agent:
                head = codec.read_head(text)
                self._heads[head.id], self._open[head.id] = head, head.state not in TERMINAL

    def _insert(self, table: str, rows: Rows, suffix: str = "") -> None:
        while rows:
            count = (
                1
                if sum(len(row[-1]) for row in rows[:_ROWS_PER_STATEMENT]) > _BYTES_PER_STATEMENT
                else _ROWS_PER_STATEMENT
            )
            batch, rows = rows[:count], rows[count:]
            marks = ",".join([f"({_marks(batch[0])})"] * len(batch))
            self.run(f"INSERT INTO {table} VALUES {marks} {suffix}", *[value for row in batch for value in row])


def _marks(values: Collection[object]) -> str:
    return ",".join("?" * len(values))


def _key(text: str) -> str:
    """Any text as a short ASCII key: no NUL or lone surrogate for a driver to refuse, and never too long to index."""
    escaped = dumps_exact(text)[1:-1]
    return escaped if len(escaped) <= 200 else "\\#" + hashlib.sha256(escaped.encode()).hexdigest()


def _owner_key(owner: str | None) -> str:
    return "" if owner is None else "=" + _key(owner)
