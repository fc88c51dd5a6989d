"""The SQLite database behind the ledger, in a file or in memory, and its formats."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .. import UnusableStore
from ..support.sqlite_files import CHECKPOINT_SETTINGS, checkpoint_if_due, claim_file

VERSION = 2
_LOCK_WAIT = 10  # seconds
_TABLES = {
    1: {"a2a_gateway_format", "a2a_gateway_usage", "a2a_gateway_pauses"},
    2: {"a2a_gateway_format", "a2a_gateway_usage", "a2a_gateway_holds", "a2a_gateway_conditions"},
}
_AMOUNTS = """
    requests INTEGER NOT NULL, served INTEGER NOT NULL, fallbacks INTEGER NOT NULL,
    tokens INTEGER NOT NULL, cost REAL NOT NULL, estimated_cost REAL NOT NULL,
    margin_tokens INTEGER NOT NULL, margin_cost REAL NOT NULL"""
_CREATE = (
    "CREATE TABLE a2a_gateway_format (version INTEGER NOT NULL)",
    f"INSERT INTO a2a_gateway_format VALUES ({VERSION})",
    f"""CREATE TABLE a2a_gateway_usage (
        span TEXT NOT NULL, start INTEGER NOT NULL,
        provider TEXT NOT NULL, model TEXT NOT NULL, principal TEXT NOT NULL, {_AMOUNTS},
        PRIMARY KEY (span, start, provider, model, principal))""",
    "CREATE INDEX a2a_gateway_usage_principal ON a2a_gateway_usage (principal, span, start)",
    f"""CREATE TABLE a2a_gateway_holds (
        id TEXT PRIMARY KEY, at REAL NOT NULL, lease_end REAL NOT NULL,
        provider TEXT NOT NULL, model TEXT NOT NULL, principal TEXT NOT NULL,
        likely_tokens INTEGER NOT NULL, held_tokens INTEGER NOT NULL, held_cost REAL NOT NULL,
        {_AMOUNTS})""",
    """CREATE TABLE a2a_gateway_conditions (
        provider TEXT NOT NULL, model TEXT NOT NULL,
        paused_until REAL DEFAULT 0, exhausted_until REAL DEFAULT 0,
        failures INTEGER DEFAULT 0, refusals INTEGER DEFAULT 0, reason TEXT DEFAULT '',
        last_failure REAL DEFAULT 0, last_success REAL DEFAULT 0,
        extra_reasoning INTEGER DEFAULT 0, last_reasoning REAL DEFAULT 0,
        PRIMARY KEY (provider, model))""",
)
# Format 1 knew no principals. Its holds were sums, with nothing to estimate from, so they stay
# taken, as a margin.
_FROM_VERSION_1 = (
    "CREATE TEMP TABLE old_usage AS SELECT * FROM a2a_gateway_usage",
    "DROP TABLE a2a_gateway_usage",
    "DROP TABLE a2a_gateway_format",
    *_CREATE,
    """INSERT INTO a2a_gateway_usage
        SELECT span, start, provider, model, '', requests, served, fallbacks,
            tokens, cost, estimated_cost, held_tokens, held_cost
        FROM old_usage""",
    """INSERT INTO a2a_gateway_usage
        SELECT 'month', strftime('%s', start, 'unixepoch', 'start of month'), provider, model, '',
            sum(requests), sum(served), sum(fallbacks),
            sum(tokens), sum(cost), sum(estimated_cost), sum(held_tokens), sum(held_cost)
        FROM old_usage WHERE span = 'day' GROUP BY 2, provider, model""",
    """INSERT INTO a2a_gateway_conditions (provider, model, paused_until)
        SELECT provider, '', until FROM a2a_gateway_pauses""",
    "DROP TABLE a2a_gateway_pauses",
)


class LedgerError(Exception):
    """The ledger's file cannot be used."""


class Database:
    """The ledger's tables, made or migrated. Raises `LedgerError` if that cannot be done."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._lock = threading.Lock()
        self._path = ""
        self._memory = None
        if path is None or path == ":memory:":
            self._memory = sqlite3.connect(":memory:", check_same_thread=False)
        else:
            self._path = os.path.realpath(os.path.expanduser(path))
        try:
            if self._path:
                claim_file(self._path)
            with self.transaction() as db:
                _prepare(db)
        except (OSError, sqlite3.Error, UnusableStore, LedgerError) as error:
            cause = getattr(error, "strerror", error)
            raise LedgerError(f"Cannot use {path} as a ledger: {cause}") from None

    @property
    def is_shared(self) -> bool:
        """Whether other processes may use it, now or later."""
        return bool(self._path)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """It excludes other writers from its first read. An exception rolls it back."""
        with self._lock:
            with self._connection() as db, db:
                db.execute("BEGIN IMMEDIATE")
                yield db
            if self._path:  # a task store in the same file gives it a write-ahead log
                checkpoint_if_due(self._path, self._connection, sqlite3.Connection.execute)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """No file stays open, so a fork is safe."""
        if self._memory:
            yield self._memory
            return
        uri = f"{Path(self._path).as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, timeout=_LOCK_WAIT, uri=True)) as db:
            for setting in CHECKPOINT_SETTINGS:
                db.execute(f"PRAGMA {setting}")
            yield db


def _prepare(db: sqlite3.Connection) -> None:
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    present = names & set().union(*_TABLES.values())
    version = None
    if "a2a_gateway_format" in present:
        (version,) = db.execute("SELECT max(version) FROM a2a_gateway_format").fetchone()
    if type(version) is int and version > VERSION:
        raise LedgerError(
            f"its format is version {version}, and this release reads up to {VERSION}"
        )
    if present != _TABLES.get(version or 0, set()):
        raise LedgerError("it has a2a_gateway_ tables that this gateway did not make")
    if version != VERSION:
        for statement in _FROM_VERSION_1 if version == 1 else _CREATE:
            db.execute(statement)
