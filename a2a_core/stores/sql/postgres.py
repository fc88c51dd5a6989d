"""Tasks in PostgreSQL, for any number of machines.

Each call is one statement. So no lock is held across a round trip, a worker that is slow or
frozen holds up no other, and a pooler in transaction mode works.

DB-API has no timeout, so each runs on another thread, and is left there if it takes too long.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from ...errors import NotCommitted, UnusableStore
from ...model.events import Head
from ...model.limits import MIB
from ...support.jsontext import dumps_exact
from .. import codec
from ..base import TICK, Refusal, Write
from .drivers import DatabaseError, DriverSession
from .rows import CHANGING, FIXED, Rows, key, to_row
from .schema import IS_OPEN, Run, migrated_tasks
from .store import SQLStore

_DEADLINE = 5  # seconds after which a connection counts as silent
_SECONDS_PER_MIB = 8  # more for a large write, which may be on a slow link
_READ_ONLY = "25006"
_NOT_ALLOWED = "42501"
_SCHEMA_LOCK = int.from_bytes(b"a2a_core")
_TRY_AGAIN = ("40001", "40P01")  # a serialization failure, and a deadlock
# With these SQLSTATEs the server has rolled the statement back. With others, such as that of a
# shutdown or a pooler's lost connection, it may have committed.
_ROLLED_BACK = (*_TRY_AGAIN, "22", "23", "25", "42", "53", "54", "55", "57014", "P0")
_COLUMNS = ", ".join((*FIXED, *CHANGING))
_IN_ORDER = f"CASE WHEN last >= created THEN last + {TICK} ELSE created END"
_NEW_ROW = _COLUMNS.replace("created", _IN_ORDER)

# `Write.applied_to`, for a group. Against deadlocks, rows are locked in the order of their ids,
# and only then are new ones inserted: without the once keys that exist, and in the keys' order.
# `unfinished` has an order and an opaque limit to get a plain index scan. Unlike a bitmap scan,
# that marks the entries of finished tasks as dead, so the next write need not visit them again.
_WRITE = f"""
    WITH writes AS (
        SELECT * FROM json_to_recordset(?::json) AS w (
            id text, agent text, owner text, context text, skill text, once text, created float8,
            state text, updated float8, expiry float8, push_due float8, revision bigint,
            seq bigint, size bigint, lease_id text, lease_end float8, in_grace_period boolean,
            fields text, events text, base_revision bigint, base_seq bigint, base_size bigint,
            base_lease_id text, at_end boolean, keeps_lease boolean, repeated boolean
        )
    ), locked AS (
        SELECT id FROM @tasks WHERE id = ANY (?::text[]) ORDER BY id FOR UPDATE
    ), changed AS (
        UPDATE @tasks t SET
            state = w.state,
            updated = w.updated,
            push_due = w.push_due,
            revision = w.revision,
            seq = t.seq + w.seq - w.base_seq,
            size = t.size + w.size - w.base_size,
            lease_id = w.lease_id,
            expiry = CASE WHEN w.keeps_lease THEN t.expiry ELSE w.expiry END,
            lease_end = CASE WHEN w.keeps_lease THEN t.lease_end ELSE w.lease_end END,
            in_grace_period =
                CASE WHEN w.keeps_lease THEN t.in_grace_period ELSE w.in_grace_period END,
            fields = w.fields
        FROM writes w
        WHERE t.id = ANY (ARRAY(SELECT id FROM locked))
            AND t.id = w.id
            AND t.agent || '' = w.agent
            AND t.revision = w.base_revision
            AND t.lease_id IS NOT DISTINCT FROM w.base_lease_id
            AND (w.at_end OR t.seq = w.base_seq)
        RETURNING t.id, t.created, t.seq, t.size, t.lease_end, t.in_grace_period
    ), unfinished AS (
        SELECT name AS owner, count(*) FROM unnest(?::text[]) AS name, LATERAL (
            SELECT FROM @tasks WHERE owner || '' = name AND agent = ? AND {IS_OPEN}
            ORDER BY created LIMIT (SELECT ?::bigint)
        ) AS counted
        GROUP BY name
    ), fresh AS (
        SELECT w.*, w.repeated OR
            coalesce(u.count, 0) + row_number() OVER (PARTITION BY owner) <= ? AS admitted,
            (
                SELECT created FROM @tasks t
                WHERE t.context = w.context AND t.owner || '' = w.owner AND t.agent = w.agent
                ORDER BY created DESC LIMIT 1
            ) AS last
        FROM writes w LEFT JOIN unfinished u USING (owner)
        WHERE base_revision = 0 AND (once IS NULL OR once <> ALL (ARRAY(
            SELECT once FROM @tasks WHERE agent = ? AND once = ANY (?::text[])
        )))
    ), inserted AS (
        INSERT INTO @tasks SELECT {_NEW_ROW} FROM fresh WHERE admitted ORDER BY once, id
        ON CONFLICT DO NOTHING
        RETURNING id, created, seq, size, lease_end, in_grace_period
    ), saved AS (
        SELECT * FROM changed UNION ALL SELECT * FROM inserted
    ), logged AS (
        INSERT INTO @events
        SELECT id, saved.seq, events FROM saved JOIN writes USING (id) WHERE events IS NOT NULL
    )
    SELECT * FROM saved
    UNION ALL
    SELECT id, NULL, NULL, NULL, NULL, NULL FROM fresh WHERE NOT admitted"""
# A row that is locked is being written, and the next renewal will find it free.
_RENEW = """
    UPDATE @tasks SET lease_end = ?, expiry = ?, in_grace_period = FALSE
    WHERE id = ANY (ARRAY(
        SELECT id FROM @tasks WHERE id = ANY (?::text[]) AND lease_id = ANY (?::text[])
        FOR UPDATE SKIP LOCKED
    ))"""
_DELETE = """
    WITH deleted AS (
        DELETE FROM @tasks WHERE id = ANY (ARRAY(
            SELECT id FROM @tasks WHERE id = ANY (?::text[]) FOR UPDATE SKIP LOCKED
        ))
        RETURNING id
    )
    DELETE FROM @events WHERE task = ANY (ARRAY(SELECT id FROM deleted))"""
# It needs every right that a write does.
_PROBE = """
    WITH inserted AS (INSERT INTO @tasks SELECT * FROM @tasks LIMIT 0),
        changed AS (UPDATE @tasks SET seq = seq WHERE FALSE)
    INSERT INTO @events VALUES ('', ?, ?)"""
# In place, so that the tables keep their owner, grants and publications. The columns get the order
# that a new table has.
_BEFORE_MIGRATION = (
    "ALTER TABLE @schema REPLICA IDENTITY FULL",  # without a key, a published row cannot change
    "ALTER TABLE @namespaces DROP COLUMN version",
    "ALTER TABLE @tasks RENAME COLUMN seq TO seq_1",
    """DROP INDEX IF EXISTS
        @tasks_updated, @tasks_context, @tasks_version, @tasks_due, @tasks_open, @tasks_once""",
    """ALTER TABLE @tasks
        ADD expiry float8, ADD push_due float8, ADD revision bigint, ADD seq bigint,
        ADD size bigint, ADD lease_id text, ADD lease_end float8, ADD in_grace_period boolean,
        ADD fields text""",
)
_MIGRATE_ROWS = f"""
    UPDATE @tasks t SET {", ".join(f"{name} = new.{name}" for name in CHANGING)}
    FROM json_populate_recordset(NULL::@tasks, ?::json) new WHERE t.id = new.id"""
_AFTER_MIGRATION = """
    ALTER TABLE @tasks
        DROP due, DROP seq_1, DROP version, DROP head,
        ALTER revision SET NOT NULL, ALTER seq SET NOT NULL, ALTER size SET NOT NULL,
        ALTER lease_end SET NOT NULL, ALTER in_grace_period SET NOT NULL,
        ALTER fields SET NOT NULL"""


class PostgresStore(SQLStore):
    """Tasks in PostgreSQL.

    Start-up refuses a wrapper around a connection that cannot commit. Each worker may exceed
    `Limits.unfinished` by the tasks in one commit, whereas in SQLite that limit is exact.

    Args:
        connect: Returns a DB-API connection, such as `lambda: psycopg.connect(url)`, a pool's
            `getconn` or a SQLAlchemy engine's `raw_connection`.
        retention: Seconds for which a finished task is kept, or None for good.
        prefix: What the names of the tables begin with.
        namespace: What tells this agent's tasks from others'. The default is the agent's name.

    Raises:
        TypeError: `connect` is not a function.
        ValueError: Another option is not valid.
    """

    def __init__(
        self,
        connect: Callable[[], Any],
        *,
        retention: float | None = None,
        prefix: str = "a2a_",
        namespace: str | None = None,
    ) -> None:
        super().__init__(retention, prefix, namespace)
        if not callable(connect):
            raise TypeError(
                "PostgresStore takes a function that connects, such as lambda: psycopg.connect(url)"
            )
        self._factory = connect

    def write(self, writes: Sequence[Write]) -> list[Head | Refusal]:
        rows = [self._write_row(write) for write in writes]
        new = [row for row in rows if not row["base_revision"]]
        text = dumps_exact(rows)
        parameters = (
            text,
            [row["id"] for row in rows if row["base_revision"]],
            list({row["owner"] for row in new}),
            self._agent,
            self._limits.unfinished,
            self._limits.unfinished,
            self._agent,
            [row["once"] for row in new if row["once"]],
        )
        found = self._commit(_WRITE, parameters, len(text))
        saved = {task_id: columns for task_id, *columns in found}
        return [_outcome(write, saved.get(key(write.head.id))) for write in writes]

    def renew(self, leases: Mapping[str, str], until: float) -> None:
        self._select(_RENEW, until, until, list(map(key, leases)), list(leases.values()))

    def probe(self, size: int) -> None:
        padding = os.urandom(size // 2).hex()  # which the database cannot compress
        number = int.from_bytes(os.urandom(7))  # so that two workers' probes do not meet
        self._commit(_PROBE, [number, padding], size)
        self._commit("DELETE FROM @events WHERE task = '' AND seq = ?", [number], 0)

    def _write_row(self, write: Write) -> dict[str, Any]:
        return {
            **to_row(self._agent, write.head),
            "events": codec.write_events(write.events) if write.events else None,
            "base_revision": write.base.revision,
            "base_seq": write.base.seq,
            "base_size": write.base.size,
            "base_lease_id": write.base.lease_id,
            "at_end": write.at_end,
            "keeps_lease": write.at_end and write.head.lease_id is not None,
            "repeated": write.repeated,
        }

    def _commit(self, sql: str, parameters: Sequence[Any], size: int) -> Rows:
        attempts = 0
        while True:
            attempts += 1
            try:
                return self._run_in_time(sql, parameters, _DEADLINE + _SECONDS_PER_MIB * size / MIB)
            except DatabaseError as error:
                if error.code == _READ_ONLY:  # after a failover, a new one may lead elsewhere
                    self._connections.distrust()
                if not error.code.startswith(_ROLLED_BACK):
                    raise
                if error.code not in _TRY_AGAIN or attempts == 5:
                    raise NotCommitted("The database refused the write") from error

    def _run_in_time(self, sql: str, parameters: Sequence[Any], seconds: float) -> Rows:
        sending: Future[None] = Future()  # to cancel it makes sure that nothing is sent

        def run() -> Rows:
            with self._connection() as connection:
                may_send = sending.set_running_or_notify_cancel()
                return self._run(connection, sql, *parameters) if may_send else []

        call = self._connections.threads.future(run)
        if wait([call], seconds).done:
            return call.result()
        call.cancel()
        if sending.cancel():
            raise NotCommitted("No connection to the database came in time")
        self._connections.distrust()
        raise TimeoutError(f"The database has not answered a write in {seconds:.0f} s")

    def _select(self, sql: str, *parameters: Any) -> Rows:
        """A slow read may only be large. So it is repeated beside itself, and the first wins."""
        calls = []
        for doublings in range(6):
            calls.append(self._connections.threads.future(super()._select, sql, *parameters))
            for call in wait(calls, _DEADLINE * 2**doublings, FIRST_COMPLETED).done:
                return call.result()
            if calls[-1].cancel():  # it has not even got a thread
                break
            self._connections.distrust()
        raise TimeoutError("The database has not answered a read")

    def _survives(self, error: Exception) -> bool:
        return isinstance(error, DatabaseError) and error.code.startswith(_ROLLED_BACK)

    def _migrate_tables(self, run: Run) -> None:
        for statement in _BEFORE_MIGRATION:
            run(statement)
        for tasks in migrated_tasks(run, "@tasks", "seq_1"):
            objects = [dict(zip((*FIXED, *CHANGING), row, strict=True)) for row in tasks]
            run(_MIGRATE_ROWS, dumps_exact(objects))
        run(_AFTER_MIGRATION)

    def _delete(self, ids: Sequence[str]) -> None:
        self._select(_DELETE, list(ids))

    def _pairs(self, pairs: Collection[tuple[str, int]]) -> Iterator[tuple[str, list[Any]]]:
        columns = [[name for name, _ in pairs], [number for _, number in pairs]]
        yield "SELECT * FROM unnest(?::text[], ?::bigint[])", columns

    def _connect(self) -> DriverSession:
        return DriverSession(self._factory)

    def _prepare(self, connection: DriverSession) -> None:
        connection.begin()
        try:
            super()._prepare(connection)
            self._run(connection, "SELECT FROM @namespaces, @tasks, @events LIMIT 0")
        except DatabaseError as error:
            if error.code != _NOT_ALLOWED:
                raise
            tables = "@schema, @namespaces, @tasks, @events".replace("@", self._prefix)
            raise UnusableStore(
                "The store's role may not make, migrate or use its tables. As their owner, run "
                f"PostgresStore(connect, prefix={self._prefix!r}).migrate() in Python. If the role "
                f"still lacks rights: GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO the_role"
            ) from error

    def _execute(self, connection: DriverSession, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        return connection.execute(sql, parameters)

    def _lock_schema(self, connection: Any) -> None:
        self._execute(connection, "BEGIN ISOLATION LEVEL READ COMMITTED")
        # A worker that freezes here loses its session, and the next one starts over.
        self._execute(connection, "SET LOCAL idle_in_transaction_session_timeout = '30s'")
        self._execute(connection, "SET LOCAL statement_timeout = 0")
        self._execute(connection, f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        # Waiting for that lock does not refresh what the session knows of the tables. This does.
        self._execute(connection, "SELECT FROM pg_namespace LIMIT 0")

    def _columns(self, connection: Any, tables: Sequence[str]) -> Rows:
        sql = """
            SELECT relname::text, attname::text
            FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
            WHERE relname = ANY (?::text[]) AND attnum > 0 AND pg_table_is_visible(pg_class.oid)"""
        return self._execute(connection, sql, [list(tables)])


def _outcome(write: Write, columns: Sequence[Any] | None) -> Head | Refusal:
    if columns is None:
        return Refusal.STALE
    if columns[0] is None:
        return Refusal.TOO_MANY
    head = write.head.copy()
    head.created, head.seq, head.size, head.lease_end, head.in_grace_period = columns
    return head
