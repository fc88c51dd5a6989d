"""What the SQLite and PostgreSQL stores share: all reading, and opening the database."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from functools import partial
from time import monotonic
from typing import Any, Literal, Self

from ...errors import A2AError, InternalError, NotCommitted, UnusableStore, not_found
from ...model.events import Event
from ...model.limits import Limits
from ...model.snapshots import Record
from ...support.logs import log_failure
from ...support.threads import PER_PROCESS, per_process
from .. import codec
from ..base import BUGS, Census, Query, Store
from . import schema
from .connections import MOST_IDLE, Connections
from .rows import DAMAGE, HEAD, HEAD_COLUMNS, Rows, key, marks, owner_key, to_head

# Heads and events come in one statement, so that they agree. A row is (id, place, head columns).
# For events, the place is -1, `seq` is the number of the last, and `fields` holds them.
_EVENT_COLUMNS = "0, 0, e.seq, 0, NULL, 0, FALSE, e.events"
# The `|| ''` keeps the planner from preferring an index on `agent` to the key.
# PostgreSQL expects `with_log = 1` to be rare. So it looks up each log by its key, where a plain
# condition may have it scan all events, or spend longer on compiling the query than on running it.
_READ = f"""
    WITH wanted (id, skipped) AS ({{wanted}}), found AS (
        SELECT w.id, skipped, {HEAD_COLUMNS}, CASE WHEN seq > skipped THEN 1 END AS with_log
        FROM wanted w LEFT JOIN @tasks t ON t.id = w.id AND t.agent || '' = ?
        WHERE t.id IS NULL OR seq <> skipped OR ?
    )
    SELECT id, 0, {HEAD_COLUMNS} FROM found
    UNION ALL
    SELECT id, -1, {_EVENT_COLUMNS}
    FROM found CROSS JOIN @events e WHERE with_log = 1 AND e.task = id AND e.seq > skipped"""
_FIND = f"""
    WITH page AS (
        SELECT id, {HEAD_COLUMNS}, row_number() OVER earlier AS place, CASE
            WHEN ? AND (row_number() OVER earlier = 1 OR sum(size) OVER earlier <= ?) THEN 1
        END AS with_log
        FROM (SELECT * FROM @tasks WHERE {{where}} ORDER BY {{order}} LIMIT ? OFFSET ?) AS matching
        WINDOW earlier AS (ORDER BY {{order}})
    )
    SELECT id, place, {HEAD_COLUMNS} FROM page
    UNION ALL
    SELECT id, -1, {_EVENT_COLUMNS}
    FROM page CROSS JOIN @events e WHERE with_log = 1 AND e.task = id"""
_opened_here: set[str] = set()  # the namespaces of this process's agents


class SQLStore(Store):
    """A store in four tables, which any number of processes may share."""

    shared = True
    _agent: str
    _limits: Limits
    _connections: Connections
    _is_claimed = False  # its namespace is in the database
    _damaged: set[str]  # the tasks that were logged as unreadable

    def __init__(self, retention: float | None, prefix: str, namespace: str | None) -> None:
        super().__init__(retention)
        if not re.fullmatch("[a-z_][a-z0-9_]{0,39}", prefix):
            raise ValueError(
                "prefix must be up to 40 lower-case letters, digits and underscores, "
                f"not {prefix!r}"
            )
        self._prefix = prefix
        self._namespace = namespace

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as for a process that is spawned, has threads and connections of its own."""
        return {name: item for name, item in vars(self).items() if not name.startswith(PER_PROCESS)}

    @abstractmethod
    def _connect(self) -> Any:
        """A connection that commits each statement, unless a transaction was begun."""

    @abstractmethod
    def _execute(self, connection: Any, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        """Run a statement whose placeholders are question marks."""

    @abstractmethod
    def _lock_schema(self, connection: Any) -> None:
        """Begin a transaction in which no other worker changes the tables."""

    @abstractmethod
    def _columns(self, connection: Any, tables: Sequence[str]) -> Rows:
        """The pairs of table and column, for those of `tables` that exist."""

    @abstractmethod
    def _pairs(self, pairs: Collection[tuple[str, int]]) -> Iterator[tuple[str, list[Any]]]:
        """Queries that together give `pairs` as rows, each with its parameters."""

    @abstractmethod
    def _migrate_tables(self, run: schema.Run) -> None:
        """Give `@namespaces` and `@tasks` their new columns, and drop the old indexes."""

    @abstractmethod
    def _delete(self, ids: Sequence[str]) -> None:
        """Delete these tasks and their events, in one transaction."""

    def _configure(self, connection: Any) -> None:
        """Make the settings that must wait until the database is known to be ours."""

    def _survives(self, error: Exception) -> bool:
        """Whether a connection is still good after this error."""
        return False

    def migrate(self) -> None:
        """Make the tables, or bring them to this release's format. Workers do so if they may.

        Release 0.1 wrote format 1. If its migration is killed, nothing has changed, and the next
        worker starts over. Afterwards, a 0.1 worker can neither read nor write. In PostgreSQL the
        tables are changed in place, so they keep their grants and publications.

        Raises:
            UnusableStore: The database is another program's or a newer release's, or this role
                may not change it.
            Exception: The database cannot be reached.
        """
        self._ready_connection().close()

    def open(self, agent: str, limits: Limits) -> Self:
        store = copy(self)
        store._agent = key(self._namespace or agent)
        store._limits = limits
        pool = partial(Connections, self._ready_connection, self._survives)
        store._connections = per_process(self, "connections", pool)
        store._damaged = set()
        _opened_here.add(store._agent)
        return store

    def close(self) -> None:
        self._connections.close()

    def read(
        self, after: Mapping[str, int], news_only: bool = False
    ) -> dict[str, Record | A2AError]:
        ids = {key(task_id): task_id for task_id in after}
        found = {}
        for wanted, values in self._pairs([(name, after[ids[name]]) for name in ids]):
            rows = self._select(_READ.format(wanted=wanted), *values, self._agent, not news_only)
            for name, head, log in _by_task(rows):
                task_id = ids[name]
                found[task_id] = self._record(task_id, head, log, after[task_id])
        return found

    def find(self, query: Query) -> list[Record | A2AError]:
        return self.find_each([query])[0]

    def find_each(self, queries: Sequence[Query]) -> list[list[Record | A2AError]]:
        selects = []
        values: list[Any] = []
        for number, query in enumerate(queries):
            where, filters = self._where(query)
            column = "created" if query.order == "created" else "updated"
            if query.before:
                where += f" AND ({column}, id) < (?, ?)"
                filters += [query.before[0], key(query.before[1])]
            values += [query.log_bytes > 0, query.log_bytes, *filters, query.limit, query.offset]
            one = _FIND.format(where=where, order=f"{column} DESC, id DESC")
            selects.append(f"SELECT {number}, found.* FROM ({one}) AS found")
        rows: list[list[Any]] = [[] for _ in queries]
        for number, *row in self._select(" UNION ALL ".join(selects), *values):
            rows[number].append(row)
        return [
            [self._record(name, head, log, 0 if log else None) for name, head, log in _by_task(own)]
            for own in rows
        ]

    def census(self, query: Query | None = None) -> Census:
        where, values = self._where(query) if query else ("agent = ?", [self._agent])
        sql = f"SELECT state, count(*), max(updated) FROM @tasks WHERE {where} GROUP BY state"
        rows = self._select(sql, *values)
        rows = [row for row in rows if row[0] in codec.STATES]  # the others are damaged
        counts = {codec.STATES[state]: count for state, count, _ in rows}
        return Census(counts, max((updated for _, _, updated in rows), default=None))

    def due(self, kind: Literal["expiry", "push_due"], now: float) -> list[str]:
        column = "expiry" if kind == "expiry" else "push_due"
        sql = f"SELECT id FROM @tasks WHERE agent = ? AND {column} <= ? ORDER BY {column}"
        return [task_id for (task_id,) in self._select(sql, self._agent, now)]

    def purge(self, before: float) -> None:
        oldest = """
            SELECT id FROM @tasks
            WHERE agent = ? AND expiry IS NULL AND push_due IS NULL AND updated < ?
            ORDER BY updated LIMIT 500"""
        deadline = monotonic() + 1  # the next sweep goes on, after it has expired what is due
        while monotonic() < deadline and (rows := self._select(oldest, self._agent, before)):
            self._delete([task_id for (task_id,) in rows])

    def _where(self, query: Query) -> tuple[str, list[Any]]:
        where = "agent = ? AND owner = ?"
        values: list[Any] = [self._agent, owner_key(query.owner)]
        if query.once_key is not None or query.context_id is not None:
            where = "agent = ? AND owner || '' = ?"  # those have better indexes than the owner
        texts = {"context": query.context_id, "skill": query.skill, "once": query.once_key}
        for column, text in texts.items():
            if text is not None:
                where += f" AND {column} = ?"
                values.append(key(text))
        if query.states is not None:
            where += f" AND state IN ({marks(query.states) or 'NULL'})"
            values += [state.value for state in query.states]
        if query.updated_since is not None:
            where += " AND updated >= ?"
            values.append(query.updated_since)
        if query.created is not None:
            where += " AND created >= ? AND created < ?"
            values += query.created
        return where, values

    def _record(
        self, task_id: str, columns: Sequence[Any], log_rows: list[str], after: int | None
    ) -> Record | A2AError:
        """`after` is None where the log was not asked for."""
        if columns[0] is None:
            return not_found(task_id)
        try:
            head = to_head(columns)
            wanted = 0 if after is None else max(head.seq - after, 0)
            log: list[Event] = []
            for text in log_rows:
                log += codec.read_events(text)
            if len(log) < wanted:
                raise ValueError(f"{wanted - len(log)} of its events are missing")
            return Record(head, log[len(log) - wanted :])
        except DAMAGE as error:
            if task_id not in self._damaged:
                self._damaged.add(task_id)
                log_failure(error, "Task %s is damaged in the database", task_id)
            return InternalError(f"Task {task_id} is damaged in the store", task_id=task_id)

    def _select(self, sql: str, *parameters: Any) -> Rows:
        """Run a statement that is safe to repeat, again if an idle connection fails at once."""
        attempt = 0
        while True:
            attempt += 1
            was_idle = self._connections.has_idle
            started = monotonic()
            try:
                with self._connection() as connection:
                    return self._run(connection, sql, *parameters)
            except Exception as error:
                is_stale = was_idle and attempt <= MOST_IDLE and monotonic() - started < 1
                if not is_stale or isinstance(error, UnusableStore) or self._survives(error):
                    raise

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with self._connections.use() as connection:
            if not self._is_claimed:
                with _before_any_write():
                    self._claim_namespace(partial(self._run, connection))
                self._is_claimed = True
            yield connection

    def _run(self, connection: Any, sql: str, *parameters: Any) -> Rows:
        return self._execute(connection, sql.replace("@", self._prefix), parameters)

    def _ready_connection(self) -> Any:
        with _before_any_write(), ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(self._connect()))
            self._prepare(connection)
            on_failure.pop_all()
            return connection

    def _prepare(self, connection: Any) -> None:
        version = self._version(connection)
        self._configure(connection)
        if version == schema.VERSION:
            return
        run = partial(self._run, connection)
        self._lock_schema(connection)
        version = self._version(connection)  # another worker may have been first
        if version == 0:
            schema.create(run)
        elif version == 1:
            schema.migrate_from_1(run, self._migrate_tables)
        run("COMMIT")

    def _version(self, connection: Any) -> int:
        columns = defaultdict(set)
        tables = [self._prefix + table for table in schema.TABLES]
        for table, column in self._columns(connection, tables):
            columns[table].add(column)
        return schema.version(partial(self._run, connection), self._prefix, columns)

    def _claim_namespace(self, run: schema.Run) -> None:
        """Record this agent's name, unless that might hide the tasks it had under another."""
        names = {name for (name,) in run("SELECT agent FROM @namespaces")}
        if self._agent in names:
            return
        if self._namespace is None and not names & _opened_here:
            has_tasks = "SELECT 1 FROM @tasks WHERE agent = ? LIMIT 1"
            others = sorted(name for name in names if run(has_tasks, name))
            if others:
                error = UnusableStore(
                    "This agent's name is new to its database, which holds tasks under another "
                    "name. If the agent was renamed, give its store namespace=<the old name>. "
                    "If it is a new agent, give its store namespace=<its own name>"
                )
                error.add_note(f"The names in the database: {', '.join(others)}")  # not for callers
                raise error
        run("INSERT INTO @namespaces VALUES (?) ON CONFLICT DO NOTHING", self._agent)


@contextmanager
def _before_any_write() -> Iterator[None]:
    try:
        yield
    except NotCommitted:
        raise
    except BUGS as error:
        raise UnusableStore("The store's connect function has a bug; the log has it") from error
    except Exception as error:
        raise NotCommitted("Cannot connect to the database") from error


def _by_task(rows: Rows) -> Iterator[tuple[str, Sequence[Any], list[str]]]:
    """Each task's id, head columns and rows of events, in the order of their places."""
    heads = []
    logs = defaultdict(list)
    for task_id, place, *columns in rows:
        if place < 0:
            values = dict(zip(HEAD, columns, strict=True))
            logs[task_id].append((values["seq"], values["fields"]))
        else:
            heads.append((place, task_id, columns))
    for _, task_id, columns in sorted(heads):
        yield task_id, columns, [text for _, text in sorted(logs[task_id])]
