import json
import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from a2a_core import Agent, MemoryStore, SQLiteStore, TaskManager
from a2a_core.errors import Unavailable
from a2a_core.stores.contract import StoreContract
from a2a_core.stores.sql import sqlite
from a2a_core.workers import store_calls

from ..scenes import Puppet
from ..wire import Clock, echo, eventually, streamed_text, text_of, v1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tasks.db"


class TestMemoryStore(StoreContract):
    new_store = MemoryStore


class TestSQLiteStore(StoreContract):
    @pytest.fixture(autouse=True)
    def database(self, path):
        self.new_store = lambda: SQLiteStore(path)


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_workers_that_start_together_make_one_private_file(path):
    managers = [TaskManager(SQLiteStore(path)) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert len({task.id for task in pool.map(lambda tasks: tasks.create("hi"), managers)}) == 8
    if os.name == "posix":
        assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    settings = [managers[0].store._select(f"PRAGMA {name}")[0][0] for name in ("journal_mode", "synchronous")]
    assert settings == ["wal", 2]
    for tasks in managers:
        tasks.close()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE a2a_schema (a2a_core_version); INSERT INTO a2a_schema VALUES (3)", "version 3, newer"),
        ("CREATE TABLE a2a_tasks (name)", r"did not make \(a2a_tasks\)"),
        (b"notes " * 100, "not a SQLite database"),
        (b"1", "not a SQLite database"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_and_untouched(path, script, cause):
    execute(path, script) if isinstance(script, str) else path.write_bytes(script)
    before = path.read_bytes()
    agent = Agent("a", store=SQLiteStore(path))
    agent.skill(echo)
    with pytest.raises(Unavailable, match=cause):
        agent.send("hi")
    agent.close()
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_it_shares_a_file_with_other_tables_and_keeps_tasks_until_a_retention_is_set(path):
    execute(path, "CREATE TABLE tasks (name)")
    clock = Clock()
    tasks = TaskManager(SQLiteStore(path), clock=clock)
    tasks.cancel(tasks.create("hi").id)
    clock.now += 10**8
    tasks.sweep()
    assert tasks.stats()["total"] == 1
    tasks.close()
    tasks = TaskManager(SQLiteStore(path, retention=60), clock=clock)
    tasks.sweep()
    assert (tasks.stats()["total"], tasks.store._select("SELECT * FROM a2a_events")) == (0, [])
    tasks.close()


def test_a_locked_database_gives_503_and_loses_nothing(serve, path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_WAIT", 0.05)
    puppet = Puppet()
    host = serve(puppet, echo, store=SQLiteStore(path))
    stream = host.call("SendStreamingMessage", v1(skill="Puppet"))
    task_id = stream.next()["result"]["task"]["id"]
    with closing(sqlite3.connect(path, isolation_level=None)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        puppet.give("kept", None)
        reply = host.call("SendMessage", v1(skill="echo"))
        assert (reply.status, reply.headers["retry-after"], reply.json["error"]["code"]) == (503, "1", -32000)
        assert text_of(host.task(task_id)) == ""  # nothing shows before it is committed
    assert streamed_text(stream.results()) == "kept"
    assert (text_of(host.send(v1(skill="echo"))), host.agent.stats()["total"]) == ("hi", 2)


def test_a_full_database_gives_503_never_a_false_success(serve, path, monkeypatch):
    monkeypatch.setattr(store_calls, "STORE_TIMEOUT", 1.5)
    pages = [40]

    class SmallDisk(SQLiteStore):
        def _execute(self, connection, sql, parameters=()):
            if sql == "BEGIN IMMEDIATE":
                connection.execute(f"PRAGMA max_page_count = {pages[0]}")
            return super()._execute(connection, sql, parameters)

    host = serve(store=SmallDisk(path))
    host.agent.skill(lambda ctx: ctx.text * 500_000, id="grow")
    assert host.call("SendMessage", v1("x" * 500_000)).status == 503
    reply = host.call("SendMessage", v1("x"))
    assert reply.status == 503
    assert len(text_of(host.send(v1("")))) == 0  # the write that cannot succeed holds up no other
    pages[0] = 10_000
    task_id = reply.json["error"]["data"][0]["metadata"]["taskId"]
    assert len(text_of(host.task(task_id, "completed"))) == 500_000


def test_an_unreachable_database_is_tried_again(serve, tmp_path, caplog):
    host = serve(echo, store=SQLiteStore(tmp_path / "later" / "tasks.db"))
    for reply in (host.call("SendMessage", v1()), host.call("GetTask", {"id": "x"})):
        assert (reply.status, b"later" in reply.body) == (503, False)
    assert "later" in caplog.text
    (tmp_path / "later").mkdir()
    eventually(lambda: host.call("SendMessage", v1()).status == 200)


def test_once_in_memory(serve):
    host = serve()
    host.agent.skill(echo, once=True)
    assert len({host.send(v1(messageId=letter * 32))["id"] for letter in "aab"}) == 2


def test_a_backlog_is_committed_in_pieces(path):
    agent = Agent("a", store=SQLiteStore(path))
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as lock:

        @agent.skill
        def burst(ctx):
            lock.execute("BEGIN IMMEDIATE")
            yield from ["x"] * 5000 + ["y" * 600_000] * 5
            lock.execute("ROLLBACK")

        assert len(agent.send().text) == 3_005_000
        sizes = [(len(json.loads(row)), len(row)) for (row,) in lock.execute("SELECT events FROM a2a_events")]
    assert max(count for count, _ in sizes) <= 2000 and max(size for _, size in sizes) < 2_000_000
    agent.close()
