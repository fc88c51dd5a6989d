"""Tasks in PostgreSQL, for any number of machines."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from .store import Rows, SQLStore

# A worker that freezes in a transaction loses its session, before those who wait for its lock give up.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; "
    "SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL lock_timeout = '5s'"
)
_SCHEMA_LOCK = int.from_bytes(b"a2a_core")


class PostgresStore(SQLStore):
    """`connect` returns a new DB-API connection, such as `lambda: psycopg.connect(url)`. Options as in SQLiteStore."""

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
            raise TypeError("PostgresStore takes a function that connects, such as lambda: psycopg.connect(url)")
        self._factory = connect

    def _connect(self) -> Any:
        connection = self._factory()
        connection.commit()  # whatever the factory has set up
        connection.autocommit = True
        return connection

    def _execute(self, connection: Any, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        with closing(connection.cursor()) as cursor:
            cursor.execute(sql.replace("?", "%s"), parameters) if parameters else cursor.execute(sql)
            rows = cursor.fetchall() if cursor.description else ()
        return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]

    def _begin(self, connection: Any, for_schema: bool = False) -> None:
        self._execute(connection, _BEGIN)
        if for_schema:
            self._execute(connection, f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def _columns(self, connection: Any, table: str) -> list[str]:
        sql = (
            "SELECT attname::text FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid "
            "WHERE relname = ? AND attnum > 0 AND pg_table_is_visible(pg_class.oid)"
        )
        return [row[0] for row in self._execute(connection, sql, (table,))]
