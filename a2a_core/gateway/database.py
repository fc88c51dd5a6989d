"""The SQLite database behind the ledger: in a file, or else in memory."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from ..stores.base import UnusableStore
from ..stores.files import claim_file

VERSION = 1
_TABLES = {
    "a2a_gateway_format": "(version INTEGER NOT NULL)",
    "a2a_gateway_pauses": "(provider TEXT PRIMARY KEY, until REAL NOT NULL)",
    "a2a_gateway_usage": """(
        span TEXT NOT NULL, start INTEGER NOT NULL, provider TEXT NOT NULL, model TEXT NOT NULL,
        requests INTEGER DEFAULT 0, served INTEGER DEFAULT 0, fallbacks INTEGER DEFAULT 0,
        tokens INTEGER DEFAULT 0, cost REAL DEFAULT 0, estimated_cost REAL DEFAULT 0,
        held_tokens INTEGER DEFAULT 0, held_cost REAL DEFAULT 0,
        PRIMARY KEY (span, start, provider, model))""",
}


class LedgerError(Exception):
    """The ledger's file cannot be used."""


class Database:
    """The ledger's tables, made if they are missing. Raises `LedgerError` if it cannot be used."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._lock = threading.Lock()
        self._path = (
            None if path is None or path == ":memory:" else Path(path).expanduser().absolute()
        )
        self._memory = None if self._path else sqlite3.connect(":memory:", check_same_thread=False)
        try:
            if self._path:
                claim_file(self._path)
            with self.transaction(write=True) as db:
                _prepare(db)
        except (OSError, sqlite3.Error, UnusableStore, LedgerError) as error:
            raise LedgerError(
                f"Cannot use {path} as a ledger: {getattr(error, 'strerror', error)}"
            ) from None

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """A writer excludes other processes' from its first read.

        No file stays open, so a fork is safe.
        """
        with (
            self._lock,
            nullcontext(self._memory) if self._memory else closing(self._connect()) as db,
            db,
        ):
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db

    def _connect(self) -> sqlite3.Connection:
        assert self._path
        return sqlite3.connect(f"{self._path.as_uri()}?mode=rw", timeout=10, uri=True)


def _prepare(db: sqlite3.Connection) -> None:
    present = _TABLES.keys() & {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    if not present:
        for name, columns in _TABLES.items():
            db.execute(f"CREATE TABLE {name} {columns}")
        db.execute("INSERT INTO a2a_gateway_format VALUES (?)", (VERSION,))
        return
    row = (
        db.execute("SELECT version FROM a2a_gateway_format").fetchone()
        if "a2a_gateway_format" in present
        else None
    )
    if row and type(row[0]) is int and row[0] > VERSION:
        raise LedgerError(
            f"its format is version {row[0]}, and this release reads only version {VERSION}"
        )
    if row != (VERSION,) or present != _TABLES.keys():
        raise LedgerError("it has a2a_gateway_ tables that this gateway did not make")
