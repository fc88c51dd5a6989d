"""An acknowledgement follows a commit, and a refusal is recognised, whatever gives the connections."""

from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

import pg8000.dbapi
import psycopg
import psycopg2
import psycopg2.pool
import psycopg_pool
import pytest
import sqlalchemy

from a2a_core import Agent, PostgresStore, UnusableStore
from a2a_core.errors import A2AError, Unavailable

from ..wire import eventually

END_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()"""


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture(
    params=[
        *("psycopg", "psycopg2", "pg8000", "psycopg_pool", "psycopg2_pool"),
        *("sqlalchemy+psycopg", "sqlalchemy+psycopg2", "sqlalchemy+pg8000"),
    ]
)
def connect(request, url):
    name, _, driver = request.param.partition("+")
    with ExitStack() as stack:
        if driver:
            engine = sqlalchemy.create_engine(url.replace("postgresql", f"postgresql+{driver}"))
            stack.callback(engine.dispose)
            yield engine.raw_connection
        elif name == "psycopg_pool":
            yield stack.enter_context(psycopg_pool.ConnectionPool(url, min_size=1, max_size=3)).getconn
        elif name == "psycopg2_pool":
            pool = psycopg2.pool.ThreadedConnectionPool(1, 3, url)
            stack.callback(pool.closeall)
            yield pool.getconn
        elif name == "pg8000":
            parts = urlsplit(url)
            yield partial(pg8000.dbapi.connect, "postgres", "127.0.0.1", parts.path[1:], parts.port)
        else:
            yield partial({"psycopg": psycopg, "psycopg2": psycopg2}[name].connect, url)


@pytest.fixture
def agent(connect):
    agent = Agent("Shop", store=PostgresStore(connect))
    agent.runs = []
    agent.skill(lambda ctx: agent.runs.append(ctx.text) or ctx.text, id="echo")
    agent.start()
    yield agent
    agent.close(0)


def sends(agent):
    try:
        return agent.send("hi").text == "hi"
    except A2AError:
        return False


def test_what_is_acknowledged_is_committed(agent, postgres, url):
    task = agent.send("100% é ? %s")
    assert postgres.run(url, "SELECT id, state FROM a2a_tasks") == f"{task.id}|completed"
    assert agent.tasks.get(task.id).text == "100% é ? %s"


def test_a_refusal_is_recognised_and_its_send_never_runs(agent, postgres, url):
    postgres.run(url, "ALTER TABLE a2a_tasks ADD CONSTRAINT closed CHECK (false)")
    with pytest.raises(Unavailable) as refusal:
        agent.send("refused")
    assert refusal.value.task_id is None
    postgres.run(url, "ALTER TABLE a2a_tasks DROP CONSTRAINT closed")
    assert (agent.send("hi").text, agent.runs) == ("hi", ["hi"])


def test_it_outlives_more_lost_sessions_than_a_pool_has(agent, postgres, url):
    for _ in range(5):
        postgres.run(url, END_SESSIONS)
        eventually(lambda: sends(agent), 10)


def test_a_connection_goes_back_to_its_pool_as_it_came(url):
    with psycopg_pool.ConnectionPool(url, min_size=2, max_size=2) as pool:
        agent = Agent("Shop", store=PostgresStore(pool.getconn))
        agent.start()
        agent.close()
        with pool.connection(5) as one, pool.connection(5) as other:
            assert (one.autocommit, other.autocommit) == (False, False)


def test_a_wrapper_that_would_never_commit_is_refused_at_start_up(url):
    class Wrapper:
        def __init__(self):
            self.inner = psycopg.connect(url)

        def __getattr__(self, name):
            return getattr(self.inner, name)

    agent = Agent("Shop", store=PostgresStore(Wrapper))
    with pytest.raises(UnusableStore, match="autocommit"):
        agent.start()
    agent.close(0)


def test_a_pool_that_could_not_get_its_connections_back_is_refused_at_start_up(url):
    pool = psycopg2.pool.ThreadedConnectionPool(1, 3, url)
    agent = Agent("Shop", store=PostgresStore(lambda: pool.getconn()))
    with pytest.raises(UnusableStore, match="pool.getconn"):
        agent.start()
    agent.close(0)
    pool.closeall()
