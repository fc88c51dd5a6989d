"""Tasks in a SQLite file, for any number of processes on one machine."""

from __future__ import annotations

import os
import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import NotCommitted
from ...model.events import Head
from ...support.sqlite_files import (
    CHECKPOINT_SETTINGS,
    checkpoint,
    checkpoint_if_due,
    claim_file,
    not_a_database,
    release_room,
    reserve_room,
)
from .. import codec
from ..base import TICK, Refusal, Write
from .rows import (
    CHANGING,
    DAMAGE,
    HEAD_COLUMNS,
    Rows,
    batches,
    insert,
    key,
    marks,
    owner_key,
    to_head,
    to_row,
    to_text,
)
from .schema import CREATE_NAMESPACES, CREATE_TASKS, IS_OPEN, Run, migrated_tasks
from .store import SQLStore

_LOCK_WAIT = 3.0
_ONE_BY_ONE = 50
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # then a commit is not in the log
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_SETTINGS = ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", *CHECKPOINT_SETTINGS)
_UPSERT = "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f"{c} = excluded.{c}" for c in CHANGING)


class SQLiteStore(SQLStore):
    """Tasks in a SQLite file.

    SQLite before 3.51.3 (or 3.50.7, or 3.44.6) can corrupt a file when a checkpoint races with
    another connection's commit: see https://sqlite.org/wal.html#walresetbug. The store makes its
    own checkpoints, and only while it holds the write lock, so they cannot race. If another program
    writes to the same file, use one of those versions.

    When the disk is full, retention still deletes tasks. For that, a file that ends in `-room`
    holds some space beside the database.

    Args:
        path: The file, which is made if it is missing.
        retention: Seconds for which a finished task is kept, or None for good.
        prefix: What the names of the tables begin with.
        namespace: What tells this agent's tasks from others'. The default is the agent's name.

    Raises:
        ValueError: `path` names no file, or another option is not valid.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        retention: float | None = None,
        prefix: str = "a2a_",
        namespace: str | None = None,
    ) -> None:
        super().__init__(retention, prefix, namespace)
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError(
                "SQLiteStore needs the path of a file; to keep tasks in memory, use MemoryStore"
            )
        self.path = os.path.realpath(os.path.expanduser(path))

    def write(self, writes: Sequence[Write]) -> list[Head | Refusal]:
        # A group takes a few statements, not some for each write: each one gives up the GIL.
        with self._transaction() as run:
            outcomes = self._decide(run, writes)
            tasks: Rows = []
            logs: Rows = []
            for write, head in zip(writes, outcomes, strict=True):
                if isinstance(head, Head):
                    tasks.append(tuple(to_row(self._agent, head).values()))
                    if write.events:
                        logs.append((key(head.id), head.seq, codec.write_events(write.events)))
            self._put_tasks(run, tasks)
            for statement, parameters in insert("@events", logs):
                run(statement, *parameters)
        return outcomes

    def probe(self, size: int) -> None:
        with self._transaction() as run:
            run("INSERT INTO @events VALUES ('', 0, zeroblob(?))", size)
            run("DELETE FROM @events WHERE task = ''")

    def renew(self, leases: Mapping[str, str], until: float) -> None:
        with self._transaction() as run:
            for ids in batches(list(leases), 450):
                sql = f"""
                    UPDATE @tasks SET lease_end = ?, expiry = ?, in_grace_period = FALSE
                    WHERE id IN ({marks(ids)}) AND lease_id IN ({marks(ids)})"""
                run(sql, until, until, *map(key, ids), *map(leases.get, ids))

    def _decide(self, run: Run, writes: Sequence[Write]) -> list[Head | Refusal]:
        new = [write.head for write in writes if not write.base.revision]
        sql = f"SELECT id, agent, {HEAD_COLUMNS} FROM @tasks WHERE id IN ({{}})"
        rows = _among(run, sql, [key(write.head.id) for write in writes])
        stored = {row[0]: row[1:] for row in rows}
        sql = "SELECT once FROM @tasks WHERE agent = ? AND once IN ({})"
        keys = [key(head.once_key) for head in new if head.once_key]
        taken = {once for (once,) in _among(run, sql, keys, self._agent)}
        sql = f"""
            SELECT owner || '', count(*) FROM @tasks
            WHERE agent = ? AND owner || '' IN ({{}}) AND {IS_OPEN} GROUP BY 1"""
        owners = list({owner_key(head.owner) for head in new})
        unfinished: Counter[str] = Counter(dict(_among(run, sql, owners, self._agent)))

        last_created = self._last_created(run, new)

        def decide(write: Write) -> Head | Refusal:
            head = write.head
            if row := stored.get(key(head.id)):
                if row[0] != self._agent:
                    return Refusal.STALE
                try:
                    return write.applied_to(to_head(row[1:])) or Refusal.STALE
                except DAMAGE:  # the writer reads the task again, and learns of it then
                    return Refusal.STALE
            if write.base.revision or (head.once_key and key(head.once_key) in taken):
                return Refusal.STALE
            if unfinished[owner_key(head.owner)] >= self._limits.unfinished and not write.repeated:
                return Refusal.TOO_MANY
            unfinished[owner_key(head.owner)] += 1
            if head.once_key:
                taken.add(key(head.once_key))
            last = last_created.get((key(head.context_id), owner_key(head.owner)))
            if type(last) is float and head.created <= last:
                return replace(head, created=last + TICK)
            return head

        return [decide(write) for write in writes]

    def _last_created(self, run: Run, new: Sequence[Head]) -> dict[tuple[str, str], Any]:
        """For the context and owner of each, when their last task was created."""
        found = {}
        pairs = {(key(head.context_id), owner_key(head.owner)) for head in new}
        for values, parameters in self._pairs(pairs):
            sql = f"""
                SELECT column1, column2, (
                    SELECT max(created) FROM @tasks
                    WHERE context = column1 AND owner || '' = column2 AND agent = ?
                ) FROM ({values})"""
            for context, owner, created in run(sql, self._agent, *parameters):
                found[context, owner] = created
        return found

    def _migrate_tables(self, run: Run) -> None:
        """By copies: SQLite drops a column only since 3.35."""
        run("ALTER TABLE @namespaces RENAME TO @agents_1")
        run(CREATE_NAMESPACES)
        run("INSERT INTO @namespaces SELECT agent FROM @agents_1")
        run("DROP TABLE @agents_1")
        run("ALTER TABLE @tasks RENAME TO @tasks_1")
        run(CREATE_TASKS)
        for tasks in migrated_tasks(run, "@tasks_1", "seq"):
            self._put_tasks(run, tasks)
        run("DROP TABLE @tasks_1")

    def _put_tasks(self, run: Run, tasks: Rows) -> None:
        for statement, parameters in insert("@tasks", tasks):
            run(f"{statement} {_UPSERT}", *parameters)

    def _delete(self, ids: Sequence[str]) -> None:
        """A deletion needs room in the log. On a full disk, there may be enough for a small one."""
        try:
            self._delete_now(ids)
        except NotCommitted:
            for task_id in ids[:_ONE_BY_ONE]:
                # Some builds write zeros over all that is deleted, and so log as much.
                self._delete_now([task_id], "PRAGMA secure_delete = FAST")
                checkpoint(self.path, self._connections.use, self._execute)

    def _delete_now(self, ids: Sequence[str], *settings: str) -> None:
        with self._transaction() as run:
            for setting in settings:
                run(setting)
            _among(run, "DELETE FROM @events WHERE task IN ({})", ids)
            _among(run, "DELETE FROM @tasks WHERE id IN ({})", ids)

    def _pairs(self, pairs: Collection[tuple[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
        for batch in batches(list(pairs), 450):
            values = ",".join(["(?,?)"] * len(batch))
            yield f"VALUES {values}", [value for pair in batch for value in pair]

    @contextmanager
    def _transaction(self) -> Iterator[Run]:
        try:
            with self._connection() as connection:
                run = partial(self._run, connection)
                try:
                    run("BEGIN IMMEDIATE")
                    yield run
                    reserve_room(self.path, run(_SIZE)[0][0])
                except (sqlite3.Error, OSError) as error:
                    raise NotCommitted("The database refused the write") from error
                run("COMMIT")
        except (NotCommitted, sqlite3.Error) as error:
            self._connections.distrust()  # one that was opened on a read-only file stays so
            cause = error.__cause__ or error
            if isinstance(cause, OSError) or getattr(cause, "sqlite_errorcode", 0) in _NO_ROOM:
                # After this, the next write can use the log from its start.
                checkpoint(self.path, self._connections.use, self._execute)
                raise NotCommitted("The disk is full, or cannot be written") from cause
            raise
        checkpoint_if_due(self.path, self._connections.use, self._execute)

    def close(self) -> None:
        super().close()
        release_room(self.path)

    def _connect(self) -> sqlite3.Connection:
        claim_file(self.path)
        connection = sqlite3.connect(
            self.path, timeout=0, isolation_level=None, check_same_thread=False
        )
        connection.text_factory = to_text
        return connection

    def _configure(self, connection: Any) -> None:
        for setting in _SETTINGS:
            self._execute(connection, f"PRAGMA {setting}")

    def _execute(self, connection: Any, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        deadline = time.monotonic() + _LOCK_WAIT
        while True:
            try:
                return list(connection.execute(sql, parameters))
            except sqlite3.DatabaseError as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code == sqlite3.SQLITE_NOTADB:
                    raise not_a_database() from None
                if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            # SQLite's own wait backs off to 100 ms, while a busy worker takes the lock many times.
            time.sleep(0.001)

    def _lock_schema(self, connection: Any) -> None:
        self._execute(connection, "BEGIN IMMEDIATE")

    def _columns(self, connection: Any, tables: Sequence[str]) -> Rows:
        sql = f"""
            SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
            WHERE t.name IN ({marks(tables)})"""
        return self._execute(connection, sql, tables)


def _among(run: Run, sql: str, values: Sequence[str], *first: Any) -> Rows:
    """Run `sql` for all `values`, which go in its `{}`, after the `first` parameters."""
    rows: Rows = []
    for batch in batches(values, 900):
        rows += run(sql.format(marks(batch)), *first, *batch)
    return rows
