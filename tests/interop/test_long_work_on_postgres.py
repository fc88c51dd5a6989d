"""The tests of steps and queues, on a real PostgreSQL."""

from functools import partial

import psycopg
import pytest

from a2a_core import PostgresStore

from ..test_queues import *  # noqa: F403
from ..test_steps import *  # noqa: F403


@pytest.fixture
def new_store(postgres):
    connect = partial(psycopg.connect, postgres.new_database())
    return lambda: PostgresStore(connect)


@pytest.fixture
def shared_store(new_store):
    return new_store
