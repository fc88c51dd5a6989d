"""The store contract and the tests of several workers, on a real PostgreSQL."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from psycopg.rows import dict_row

from a2a_core import PostgresStore, TaskManager
from a2a_core.errors import Unavailable
from a2a_core.stores.contract import StoreContract

from ..test_bad_input import test_any_text_comes_back_whole  # noqa: F401
from ..test_races import *  # noqa: F403
from ..test_stored_formats import VERSION_1, test_a_version_1_database_opens_whole  # noqa: F401
from ..test_workers import *  # noqa: F403


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def new_store(url):
    return lambda: PostgresStore(lambda: psycopg.connect(url))


@pytest.fixture
def version_1(url, new_store, tmp_path):
    """The stored file's own tables and rows: the two databases have one schema."""
    with closing(sqlite3.connect(shutil.copy(VERSION_1, tmp_path))) as source, psycopg.connect(url) as target:
        for kind, name, sql in source.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY type DESC"
        ).fetchall():
            target.execute(sql)
            for row in source.execute(f"SELECT * FROM {name}") if kind == "table" else ():
                target.execute(f"INSERT INTO {name} VALUES ({','.join(['%s'] * len(row))})", row)
    return new_store()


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


def test_a_connection_as_an_application_sets_it_up(url):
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
