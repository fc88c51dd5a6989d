"""The store on the older driver. test_postgres.py runs this in an environment that has it."""

import psycopg2
import pytest

from a2a_core import PostgresStore, TaskManager
from a2a_core.errors import Unavailable
from a2a_core.stores.contract import StoreContract

from ..test_bad_input import test_any_text_comes_back_whole  # noqa: F401
from ..test_workers import (  # noqa: F401
    test_a_restartable_skill_runs_again_without_doubled_output,
    test_any_worker_follows_and_cancels,
    test_once_on_any_worker,
)


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def new_store(url):
    return lambda: PostgresStore(lambda: psycopg2.connect(url))


class TestPostgresStore(StoreContract):
    @pytest.fixture(autouse=True)
    def database(self, new_store):
        self.new_store = new_store


def test_a_write_that_the_server_rolled_back_is_a_plain_refusal(postgres, url, new_store):
    tasks = TaskManager(new_store())
    tasks.create("hi")
    postgres.run(url, "ALTER TABLE a2a_tasks ADD CHECK (skill = '')")
    with pytest.raises(Unavailable) as refusal:
        tasks.create("hi", skill="refused")
    assert refusal.value.task_id is None
    tasks.close()
