"""The file of a SQLite database."""

import errno
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from ..errors import UnusableStore
from .logs import log_failure

WAL_BYTES = 4 << 20
_SPARE_BYTES = 1 << 18
# The pragmas for every connection that writes. They leave checkpoints to `checkpoint_if_due`.
CHECKPOINT_SETTINGS = ("wal_autocheckpoint = 0", f"journal_size_limit = {WAL_BYTES}")
Connect = Callable[[], AbstractContextManager[Any]]
Execute = Callable[[Any, str], object]


def claim_file(path: str | os.PathLike[str]) -> None:
    """Make the file for its owner alone, unless it exists. SQLite's -wal and -shm files follow."""
    # Only a new file is opened: closing one would drop the locks that SQLite holds on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if os.path.getsize(path) == 1:  # SQLite would take it for empty, and overwrite it
        raise not_a_database()


def reserve_room(path: str, size: int) -> None:
    """Before a commit, hold the disk space that the database needs to grow to `size` bytes.

    A log that cannot be copied into its database takes no further commit, not even a deletion. So
    a file beside the database keeps that space until the checkpoint. Raises OSError without it.
    """
    growth = size - os.path.getsize(path)
    if growth <= 0:
        return
    if sys.platform != "win32":
        import resource

        if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < size:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    with open(path + "-room", "ab", opener=_open_privately) as room:
        if room.tell() < growth:
            room.write(bytes(growth + _SPARE_BYTES - room.tell()))


def release_room(path: str) -> None:
    """Give back what `reserve_room` holds."""
    with suppress(OSError):
        os.remove(path + "-room")


def checkpoint_if_due(path: str, connect: Connect, execute: Execute) -> None:
    """After a commit, make a checkpoint if the write-ahead log is long."""
    with suppress(FileNotFoundError):  # the database has no such log now
        if os.path.getsize(path + "-wal") > WAL_BYTES:
            checkpoint(path, connect, execute)


def checkpoint(path: str, connect: Connect, execute: Execute) -> None:
    """Copy the write-ahead log into the database, while no one can write.

    Before 3.51.3, 3.50.7 and 3.44.6, a checkpoint can miss that another connection's commit has
    just reset the log, and corrupt the file (https://sqlite.org/wal.html#walresetbug).
    SQLite's automatic checkpoints take no write lock. The one at the last close is exclusive.
    """
    try:
        with connect() as guard, connect() as connection:
            execute(guard, "BEGIN IMMEDIATE")
            release_room(path)
            execute(connection, "PRAGMA wal_checkpoint(PASSIVE)")
            execute(guard, "ROLLBACK")
    except Exception as error:  # the commits stand, and the next one tries again
        log_failure(error, "Could not checkpoint the database")


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def not_a_database() -> UnusableStore:
    """The error for a file of another kind."""
    return UnusableStore("The store's file is not a SQLite database")
