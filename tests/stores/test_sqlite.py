"""What only the SQLite store has: query plans, checks of a write, and checkpoints."""

import os
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from a2a_core import SQLiteStore, TaskManager
from a2a_core.stores.base import Refusal, Write
from a2a_core.support.sqlite_files import WAL_BYTES

from .. import plans

KEY = "a2a_tasks_pkey"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tasks.db"


@pytest.mark.parametrize("analysed", [False, True])
def test_each_statement_uses_its_index(path, analysed):
    steps = []

    class Explaining(SQLiteStore):
        def _execute(self, connection, sql, parameters=()):
            if sql.split()[0] in ("WITH", "SELECT", "UPDATE", "DELETE"):
                rows = connection.execute("EXPLAIN QUERY PLAN " + sql, parameters)
                steps.extend(row[-1] for row in rows)
            return super()._execute(connection, sql, parameters)

    copies = plans.seed(SQLiteStore(path))
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(copies(20_000) + "ANALYZE" * analysed)
    for name, indexes, call in plans.hot_calls(Explaining(path)):
        steps.clear()
        call()
        plan = re.sub(r"sqlite_autoindex_(\w+)_1", r"\1_pkey", "\n".join(steps))
        assert set(re.findall(r"INDEX (a2a_\w+)", plan)) - {KEY} == indexes - {KEY}, (name, plan)
        assert not re.search(r"SCAN (TABLE )?(a2a_\w+|t|e)\b", plan), (name, plan)


def test_a_damaged_row_refuses_only_its_own_write(path):
    tasks = TaskManager(SQLiteStore(path))
    ids = [tasks.create("hi").id for _ in range(2)]
    heads = [tasks.store.read({task_id: 0})[task_id].head for task_id in ids]
    tasks.store._select("UPDATE @tasks SET fields = CAST(x'ff' AS TEXT) WHERE id = ?", ids[0])
    assert tasks.store.write([Write(head, head) for head in heads]) == [Refusal.STALE, heads[1]]
    tasks.close()


def write_much(tasks, path):
    """Write 18 MB, and give the largest size that the log had."""
    sizes = []
    for _ in range(60):
        tasks.create("x" * 300_000)
        sizes.append(os.path.getsize(f"{path}-wal"))
    return max(sizes)


def test_the_log_is_short_again_after_several_writers_and_readers(path):
    workers = [TaskManager(SQLiteStore(path)) for _ in range(4)]
    task_id = workers[0].create("x" * 20_000).id
    stop = threading.Event()

    def keep_reading(tasks):
        while not stop.is_set():
            tasks.get(task_id)

    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(keep_reading, tasks) for tasks in workers]
        try:
            list(pool.map(write_much, workers, [path] * 4))
        finally:
            stop.set()
    assert not any(reader.exception() for reader in readers)
    # While reads overlap, SQLite cannot reset the log. How long they do is up to the scheduler.
    for tasks in workers:
        tasks.create("x" * 300_000)
    assert write_much(workers[0], path) < 1.5 * WAL_BYTES
    assert workers[0].store._select("PRAGMA integrity_check") == [("ok",)]
    for tasks in workers:
        tasks.close()


def test_the_database_changes_only_in_checkpoints_under_the_write_lock(path):
    """The WAL-reset bug takes a commit during a checkpoint."""
    was_locked = []
    sizes = []

    class Watched(SQLiteStore):
        def _execute(self, connection, sql, parameters=()):
            if "wal_checkpoint" not in sql:
                return super()._execute(connection, sql, parameters)
            is_unchanged = os.path.getsize(path) == sizes[-1]
            was_locked.append(is_unchanged and is_locked(path))
            rows = super()._execute(connection, sql, parameters)
            sizes.append(os.path.getsize(path))
            return rows

    tasks = TaskManager(Watched(path))
    tasks.create("hi")
    sizes.append(os.path.getsize(path))
    for _ in range(15):
        tasks.create("x" * 1_000_000)
    assert len(was_locked) >= 2 and all(was_locked)
    tasks.close()


def is_locked(path):
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False
