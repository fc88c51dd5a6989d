"""The file of a SQLite database."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from ..support.logs import log_failure
from .base import UnusableStore

WAL_BYTES = 4 << 20
# The pragmas for every connection that writes. They leave checkpoints to `checkpoint_if_due`.
CHECKPOINT_SETTINGS = ("wal_autocheckpoint = 0", f"journal_size_limit = {WAL_BYTES}")


def claim_file(path: str | os.PathLike[str]) -> None:
    """Make the file for its owner alone, unless it exists. SQLite's -wal and -shm files follow."""
    # Only a new file is opened: closing one would drop the locks that SQLite holds on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if os.path.getsize(path) == 1:  # SQLite would take it for empty, and overwrite it
        raise not_a_database()


def checkpoint_if_due(
    path: str,
    connect: Callable[[], AbstractContextManager[Any]],
    execute: Callable[[Any, str], object],
) -> None:
    """After a commit, copy a long write-ahead log into the database, while no one can write.

    Before 3.51.3, 3.50.7 and 3.44.6, a checkpoint can miss that another connection's commit has
    just reset the log, and corrupt the file (https://sqlite.org/wal.html#walresetbug).
    SQLite's automatic checkpoints take no write lock. The one at the last close is exclusive.
    """
    try:
        if os.path.getsize(path + "-wal") > WAL_BYTES:
            with connect() as guard, connect() as connection:
                execute(guard, "BEGIN IMMEDIATE")
                execute(connection, "PRAGMA wal_checkpoint(PASSIVE)")
                execute(guard, "ROLLBACK")
    except FileNotFoundError:
        return  # the database has no such log now
    except Exception as error:  # the commit stands, and the next one tries again
        log_failure(error, "Could not checkpoint the database")


def not_a_database() -> UnusableStore:
    """The error for a file of another kind."""
    return UnusableStore("The store's file is not a SQLite database")
