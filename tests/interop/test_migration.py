"""Databases that a real worker of release 0.1 wrote, opened by the present release."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import psycopg
import pytest

from a2a_core import UnusableStore

from ..envs import ROOT, released
from ..fake_hosts import WsgiHost
from ..processes import environment, listening, running
from ..receiver import receiver
from ..stored_formats import VERSION_1, check_version_1_is_whole
from ..wire import NOW, Clock, eventually, state_of, text_of, v1
from . import archive_app

APP = "tests.interop.archive_app"
EVERYTHING = {"includeArtifacts": True}


def released_worker(database):
    command = (sys.executable, "-m", "uvicorn", "--factory", f"{APP}:asgi", "--port", "{port}")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return listening(*command, cwd=released(), env={"DATABASE": database}, **quiet)


def execute(database, sql, *parameters):
    if "://" in database:
        connection = psycopg.connect(database, autocommit=True)
        sql = sql.replace("?", "%s")
    else:
        connection = sqlite3.connect(database, isolation_level=None)
    with closing(connection):
        cursor = connection.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else None


def contents(database):
    tables = ("schema", "tasks", "events")
    return [set(execute(database, f"SELECT * FROM a2a_{table}")) for table in tables]


@pytest.fixture
def old(database, request):
    """What a killed worker of release 0.1 left. On PostgreSQL, it is a restored dump."""
    with receiver() as hook:
        with released_worker(database) as worker:
            paid = worker.send(v1("5 \0 é", "pay", messageId="order"))
            waiting = worker.send(v1("Rome", "ask", contextId=paid["contextId"]))
            pushed = worker.send(v1("6", "pay", {"taskPushNotificationConfig": {"url": hook.url}}))
            work, rework = (worker.send(v1("go", skill, NOW))["id"] for skill in ("work", "rework"))
            eventually(lambda: text_of(worker.task(work)) and text_of(worker.task(rework)))
            eventually(lambda: hook.refused)
            listed = worker.result("ListTasks", EVERYTHING)
        if "://" in database:
            postgres = request.getfixturevalue("postgres")
            dump = postgres.dump(database)
            database = postgres.new_database()
            postgres.run(database, dump)
        assert execute(database, "SELECT * FROM a2a_schema") == [(1,)]
        clock = Clock()
        clock.now = time.time()
        ids = {"paid": paid["id"], "waiting": waiting["id"], "pushed": pushed["id"]}
        ids |= {"work": work, "rework": rework}
        yield SimpleNamespace(database=database, listed=listed, hook=hook, clock=clock, **ids)


@pytest.fixture
def new_worker(old):
    with ExitStack() as stack:

        def make():
            agent = archive_app.new_agent(old.database, clock=old.clock)
            stack.callback(agent.close, 0)
            return WsgiHost(agent)

        yield make


def check_that_all_goes_on(old, host):
    assert host.result("ListTasks", EVERYTHING) == old.listed
    retry = host.send(v1("5 \0 é", "pay", messageId="order"))
    assert retry["id"] == old.paid and retry in old.listed["tasks"]
    assert text_of(host.send(v1("May", taskId=old.waiting))) == "Rome, May, after 4 messages"

    old.hook.is_up = True
    for _ in range(2):  # the lease, and the grace period
        old.clock.now += 60
        host.agent.tasks.sweep()
    assert text_of(host.task(old.work, "failed")) == "begun"
    assert text_of(host.task(old.rework, "completed")) == "begun and done"
    eventually(lambda: any(b"COMPLETED" in body for body in old.hook.taken))
    updates = [update for body in old.hook.taken for update in json.loads(body).values()]
    assert {update["taskId"] for update in updates} == {old.pushed}
    assert sum("artifact" in update for update in updates) == 1


def test_running_waiting_once_and_undelivered_tasks_go_on(old, new_worker):
    check_that_all_goes_on(old, new_worker())


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_owner_migrates_for_a_role_that_only_reads_and_writes(old, new_worker):
    role = old.database.rpartition("/")[2]
    execute(old.database, f"CREATE ROLE {role} LOGIN")
    execute(old.database, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    execute(old.database, "CREATE PUBLICATION copy FOR TABLE a2a_schema, a2a_agents, a2a_tasks, a2a_events")
    owner = archive_app.new_store(old.database)
    old.database = old.database.replace("postgres@", f"{role}@")
    with pytest.raises(UnusableStore, match=r"As their owner, run PostgresStore\(.*\).migrate\(\)"):
        new_worker().agent.start()
    owner.migrate()
    check_that_all_goes_on(old, new_worker())
    assert execute(old.database, "SELECT count(*) FROM pg_publication_tables") == [(4,)]


def test_workers_that_start_together_migrate_once(old, new_worker):
    hosts = [new_worker() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        pages = list(pool.map(lambda host: host.result("ListTasks", EVERYTHING), hosts))
    assert pages == [old.listed] * 8
    check_that_all_goes_on(old, hosts[0])


def test_a_kill_before_any_statement_of_the_migration_changes_nothing(old, new_worker):
    before = contents(old.database)
    for statement in range(1, 100):
        command = [sys.executable, "-m", APP, "crash", str(statement)]
        done = subprocess.run(command, cwd=ROOT, env=environment(DATABASE=old.database))
        assert done.returncode == -signal.SIGKILL
        if execute(old.database, "SELECT * FROM a2a_schema") == [(2,)]:
            break
        assert contents(old.database) == before
        assert len(execute(old.database, "SELECT * FROM a2a_agents")) == 1
    assert statement > 20
    check_that_all_goes_on(old, new_worker())


def test_open_connections_of_the_old_release_can_neither_write_nor_purge(old, new_worker):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = (sys.executable, "-m", APP, "damage", old.paid)
    with running(*command, cwd=released(), env={"DATABASE": old.database}, **pipes) as process:
        assert process.stdout.readline() == "connected\n"
        host = new_worker()
        host.agent.stats()
        before = contents(old.database)
        errors = process.communicate("go\n", 30)[0].splitlines()
    assert len(errors) == 3 and contents(old.database) == before
    check_that_all_goes_on(old, host)


def test_a_busy_worker_of_the_old_release_is_shut_out(old, new_worker):
    with released_worker(old.database) as worker:
        ids = [worker.send(v1("chatter", "rework", NOW))["id"] for _ in range(10)]
        eventually(lambda: "." in text_of(worker.task(ids[-1])))
        host = new_worker()
        migrated = [eventually(lambda: host.call("GetTask", {"id": ids[0]}).json.get("result"))]
        migrated += map(host.task, ids[1:])
        assert worker.call("SendMessage", v1("7", "pay")).status == 503
        assert worker.call("CancelTask", {"id": old.waiting}).status == 503
        assert list(map(host.task, ids)) == migrated
        for _ in range(2):
            old.clock.now += 60
            host.agent.tasks.sweep()
        assert {text_of(host.task(task_id, "completed")) for task_id in ids} == {"begun and done"}
    assert state_of(host.task(old.waiting)) == "input-required"


def test_more_tasks_than_one_batch(old, new_worker):
    execute(
        old.database,
        """
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2500)
        INSERT INTO a2a_tasks
        SELECT
            'Copy-' || n, agent, owner, context, skill, NULL, created, state, updated, due, seq,
            version, head
        FROM numbers, a2a_tasks WHERE id = ?""",
        old.paid,
    )
    query = "SELECT id, owner, created, state, updated, seq FROM a2a_tasks"
    before = set(execute(old.database, query))
    assert new_worker().agent.stats()["total"] == 2505
    assert set(execute(old.database, query)) == before


def with_fields(**fields):
    return lambda head: json.dumps(json.loads(head) | fields)


@pytest.mark.parametrize(
    "damage",
    [
        lambda head: head[:40],
        lambda head: "[]",
        with_fields(state="lost"),
        with_fields(size=None),
        with_fields(seq=10**30),
        with_fields(size=1.5),
        with_fields(updated="soon"),
    ],
    ids=["cut", "array", "state", "null", "huge", "fraction", "text"],
)
def test_a_damaged_row_does_not_stop_the_migration(old, new_worker, damage):
    ((head,),) = execute(old.database, "SELECT head FROM a2a_tasks WHERE id = ?", old.work)
    execute(old.database, "UPDATE a2a_tasks SET head = ? WHERE id = ?", damage(head), old.work)
    host = new_worker()
    assert "damaged" in host.error("GetTask", {"id": old.work})["message"]
    others = [task for task in old.listed["tasks"] if task["id"] != old.work]
    assert host.result("ListTasks", EVERYTHING)["tasks"] == others
    ((fields,),) = execute(old.database, "SELECT fields FROM a2a_tasks WHERE id = ?", old.work)
    assert json.loads(fields) == {"damaged": damage(head)}


def test_bytes_that_are_not_text_do_not_stop_the_migration(postgres, tmp_path):
    file = shutil.copy(VERSION_1, tmp_path)
    url = copy_of(file, postgres.new_database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"))
    for database, garbage in ((file, "CAST(x'ff' AS TEXT)"), (url, r"E'\xff'")):
        execute(database, f"UPDATE a2a_tasks SET head = {garbage} WHERE state = 'failed'")
        agent = archive_app.new_agent(database, clock=Clock())
        assert len(WsgiHost(agent).result("ListTasks", {})["tasks"]) == 3
        agent.close(0)


def copy_of(file, url):
    """In format 1 the two databases have one schema."""
    with closing(sqlite3.connect(file)) as source, psycopg.connect(url) as target:
        objects = "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY type DESC"
        for kind, name, sql in source.execute(objects).fetchall():
            target.execute(sql)
            for row in source.execute(f"SELECT * FROM {name}") if kind == "table" else ():
                target.execute(f"INSERT INTO {name} VALUES ({','.join(['%s'] * len(row))})", row)
    return url


@pytest.fixture
def version_1(postgres, tmp_path):
    url = copy_of(shutil.copy(VERSION_1, tmp_path), postgres.new_database())
    return archive_app.new_store(url)


def test_a_version_1_database_opens_whole(serve, version_1):
    check_version_1_is_whole(serve, version_1)
