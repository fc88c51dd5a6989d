"""The store contract and the default tests of a shared store, on a real PostgreSQL."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest
from psycopg.rows import dict_row

from a2a_core import PostgresStore, TaskManager
from a2a_core.errors import Unavailable
from a2a_core.stores.contract import StoreContract

from ..envs import ROOT


@pytest.fixture(params=["direct", "pgbouncer", "sql_ascii"])
def url(request, postgres):
    if request.param == "sql_ascii":
        yield postgres.new_database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    elif request.param == "pgbouncer":
        with postgres.pooled(postgres.new_database()) as pooled:
            yield pooled
    else:
        yield postgres.new_database()


@pytest.fixture
def new_store(url):
    """With the factory that the manual shows."""
    connect = partial(psycopg.connect, url, connect_timeout=5, tcp_user_timeout=10_000)
    return lambda: PostgresStore(connect)


class TestPostgresStore(StoreContract):
    @pytest.fixture(autouse=True)
    def database(self, new_store):
        self.new_store = new_store


def test_workers_that_start_together_make_one_schema(new_store):
    managers = [TaskManager(new_store()) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert len({task.id for task in pool.map(lambda tasks: tasks.create("hi"), managers)}) == 8
    for tasks in managers:
        tasks.close()


def test_a_connection_as_an_application_sets_it_up(postgres):
    url = postgres.new_database()

    def connect():
        connection = psycopg.connect(url, row_factory=dict_row)
        connection.execute("CREATE SCHEMA IF NOT EXISTS mine; SET search_path = mine")
        return connection

    tasks = TaskManager(PostgresStore(connect))
    task_id = tasks.create("hi").id
    tasks.close()
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT id FROM mine.a2a_tasks").fetchall() == [(task_id,)]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE a2a_schema AS SELECT 3 AS a2a_core_version", "version 3, newer"),
        ("CREATE TABLE a2a_events (name TEXT)", "did not make"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_and_untouched(url, new_store, script, cause):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(script)
        tasks = TaskManager(new_store())
        with pytest.raises(Unavailable, match=cause):
            tasks.create("hi")
        tasks.close()
        assert connection.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").fetchone() == (1,)


def run_default_tests(python, url, *arguments):
    command = [python, "-m", "pytest", "-q", "--postgres", url, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_default_tests_of_a_shared_store(url):
    run_default_tests(sys.executable, url)


def test_the_older_driver(postgres):
    run_default_tests(sys.executable, postgres.new_database(), "--driver", "psycopg2")
