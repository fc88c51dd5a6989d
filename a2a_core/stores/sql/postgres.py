"""Tasks in PostgreSQL, for any number of machines.

Each call is one statement. So no lock is held across a round trip, a worker that is slow or
frozen holds up no other, and a pooler in transaction mode works.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from ...model.events import Head
from ...support.jsontext import dumps_exact
from .. import codec
from ..base import NotCommitted, Refusal, Write
from .rows import CHANGING, FIXED, Rows, key, to_row, to_text
from .schema import IS_OPEN, Run
from .store import SQLStore

_SCHEMA_LOCK = int.from_bytes(b"a2a_core")
_TRY_AGAIN = ("40001", "40P01")  # a serialization failure, and a deadlock
# With these SQLSTATEs the server has rolled the statement back. With others, such as that of a
# shutdown or a pooler's lost connection, it may have committed.
_ROLLED_BACK = (*_TRY_AGAIN, "22", "23", "25", "42", "53", "54", "55", "57014", "P0")
_COLUMNS = ", ".join((*FIXED, *CHANGING))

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
            at_end boolean, keeps_lease boolean, repeated boolean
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
            AND (w.at_end OR t.seq = w.base_seq)
        RETURNING t.id, t.seq, t.size, t.lease_end, t.in_grace_period
    ), unfinished AS (
        SELECT name AS owner, count(*) FROM unnest(?::text[]) AS name, LATERAL (
            SELECT FROM @tasks WHERE owner || '' = name AND agent = ? AND {IS_OPEN}
            ORDER BY created LIMIT (SELECT ?::bigint)
        ) AS counted
        GROUP BY name
    ), fresh AS (
        SELECT w.*, w.repeated OR
            coalesce(u.count, 0) + row_number() OVER (PARTITION BY owner) <= ? AS admitted
        FROM writes w LEFT JOIN unfinished u USING (owner)
        WHERE base_revision = 0 AND (once IS NULL OR once <> ALL (ARRAY(
            SELECT once FROM @tasks WHERE agent = ? AND once = ANY (?::text[])
        )))
    ), inserted AS (
        INSERT INTO @tasks SELECT {_COLUMNS} FROM fresh WHERE admitted ORDER BY once, id
        ON CONFLICT DO NOTHING
        RETURNING id, seq, size, lease_end, in_grace_period
    ), saved AS (
        SELECT * FROM changed UNION ALL SELECT * FROM inserted
    ), logged AS (
        INSERT INTO @events
        SELECT id, saved.seq, events FROM saved JOIN writes USING (id) WHERE events IS NOT NULL
    )
    SELECT * FROM saved
    UNION ALL
    SELECT id, NULL, NULL, NULL, NULL FROM fresh WHERE NOT admitted"""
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


class PostgresStore(SQLStore):
    """Tasks in PostgreSQL.

    Args:
        connect: Returns a new DB-API connection, such as `lambda: psycopg.connect(url)`.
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
        parameters = (
            dumps_exact(rows),
            [row["id"] for row in rows if row["base_revision"]],
            list({row["owner"] for row in new}),
            self._agent,
            self._limits.unfinished,
            self._limits.unfinished,
            self._agent,
            [row["once"] for row in new if row["once"]],
        )
        saved = {task_id: columns for task_id, *columns in self._commit(_WRITE, *parameters)}
        return [_outcome(write, saved.get(key(write.head.id))) for write in writes]

    def renew(self, leases: Mapping[str, str], until: float) -> None:
        self._select(_RENEW, until, until, list(map(key, leases)), list(leases.values()))

    def _write_row(self, write: Write) -> dict[str, Any]:
        return {
            **to_row(self._agent, write.head),
            "events": codec.write_events(write.events) if write.events else None,
            "base_revision": write.base.revision,
            "base_seq": write.base.seq,
            "base_size": write.base.size,
            "at_end": write.at_end,
            "keeps_lease": write.at_end and write.head.lease_id is not None,
            "repeated": write.repeated,
        }

    def _commit(self, sql: str, *parameters: Any) -> Rows:
        attempts = 0
        while True:
            attempts += 1
            try:
                with self._connections.use() as connection:
                    return self._run(connection, sql, *parameters)
            except Exception as error:
                # psycopg has the one name, and psycopg2 the other.
                code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""
                if not code.startswith(_ROLLED_BACK):
                    raise
                if code not in _TRY_AGAIN or attempts == 5:
                    raise NotCommitted("The database refused the write") from error

    def _put_tasks(self, run: Run, tasks: Rows) -> None:
        objects = [dict(zip((*FIXED, *CHANGING), row, strict=True)) for row in tasks]
        sql = "INSERT INTO @tasks SELECT * FROM json_populate_recordset(NULL::@tasks, ?::json)"
        run(sql, dumps_exact(objects))

    def _delete(self, ids: Sequence[str]) -> None:
        self._select(_DELETE, list(ids))

    def _pairs(self, pairs: Mapping[str, int]) -> Iterator[tuple[str, list[Any]]]:
        yield "SELECT * FROM unnest(?::text[], ?::bigint[])", [list(pairs), list(pairs.values())]

    def _connect(self) -> Any:
        connection = self._factory()
        connection.commit()  # whatever the factory has set up
        connection.autocommit = True
        if hasattr(connection, "prepare_threshold"):  # a pooler loses prepared statements
            connection.prepare_threshold = None
        return connection

    def _execute(self, connection: Any, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        with closing(connection.cursor()) as cursor:
            if parameters:
                cursor.execute(sql.replace("?", "%s"), parameters)
            else:
                cursor.execute(sql)
            rows = cursor.fetchall() if cursor.description else ()
        return list(map(_plain_row, rows))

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
    head.seq, head.size, head.lease_end, head.in_grace_period = columns
    return head


def _plain_row(row: Any) -> tuple[Any, ...]:
    """A row factory may give mappings, and a SQL_ASCII database gives its text as bytes."""
    values = row.values() if isinstance(row, Mapping) else row
    return tuple([to_text(value) if type(value) is bytes else value for value in values])
