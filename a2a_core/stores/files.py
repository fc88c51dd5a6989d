"""The file of a SQLite database."""

import os
from contextlib import suppress

from .base import UnusableStore


def claim_file(path: str | os.PathLike[str]) -> None:
    """Make the file for its owner alone, unless it exists. SQLite's -wal and -shm files follow."""
    # Only a new file is opened: closing one would drop the locks that SQLite holds on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if os.path.getsize(path) == 1:  # SQLite would take it for empty, and overwrite it
        raise not_a_database()


def not_a_database() -> UnusableStore:
    """The error for a file of another kind."""
    return UnusableStore("The store's file is not a SQLite database")
