"""Tasks in a SQLite file, for any number of processes on one machine."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from ..files import claim_file, not_a_database
from .store import Rows, SQLStore

_LOCK_WAIT = 3.0


class SQLiteStore(SQLStore):
    """It keeps finished tasks for `retention` seconds, or for good. `namespace` defaults to the agent's name."""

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
            raise ValueError("SQLiteStore needs the path of a file; to keep tasks in memory, use MemoryStore")
        self.path = os.path.realpath(os.path.expanduser(path))

    def _connect(self) -> sqlite3.Connection:
        claim_file(self.path)
        return sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)

    def _configure(self, connection: Any) -> None:
        for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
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
            # SQLite's own wait backs off to 100 ms, in which a busy worker takes the lock again and again.
            time.sleep(0.001)

    def _begin(self, connection: Any, for_schema: bool = False) -> None:
        self._execute(connection, "BEGIN IMMEDIATE")

    def _columns(self, connection: Any, table: str) -> list[str]:
        return [row[0] for row in self._execute(connection, "SELECT name FROM pragma_table_info(?)", (table,))]
