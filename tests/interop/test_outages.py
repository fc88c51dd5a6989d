"""PostgreSQL as it is really run: with a replica, timeouts and few connections."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from a2a_core import Agent, Limits, PostgresStore

from ..databases import running_postgres
from ..proxy import Proxy
from ..scenes import Puppet
from ..wire import echo, engine, eventually


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(store, skill=echo, name="Shop", restartable=False, **options):
            agent = Agent(name, store=store, **options)
            agent.skill(skill, id="work", restartable=restartable)
            stack.callback(agent.close, 0)
            agent.start()
            return agent

        yield start


def store_at(url):
    return PostgresStore(lambda: psycopg.connect(url, connect_timeout=5))


@pytest.mark.parametrize("restartable", [True, False])
def test_after_a_failover_to_a_replica_that_is_behind_the_task_restarts_or_fails(start, restartable):
    puppet = Puppet()
    runs = []

    def work(ctx):
        runs.append(ctx)
        yield from puppet(ctx) if len(runs) == 1 else ["again"]

    with running_postgres() as primary:
        urls = [primary.url()]
        store = PostgresStore(lambda: psycopg.connect(urls[-1], connect_timeout=5))
        agent = start(store, work, restartable=restartable, limits=Limits(lease=2))
        task_id = agent.send("go", wait=False).id
        with running_postgres(primary=primary) as replica:
            replica.crash()
            puppet.give("lost")
            eventually(lambda: agent.tasks.get(task_id).artifacts)
            primary.crash()
            replica.start()
            urls.append(replica.url())
            eventually(lambda: not agent.health())
            assert agent.stats()["total"] == 1  # a standby takes reads
            assert not agent.health()
            replica.run(replica.url(), "SELECT pg_promote()")
            eventually(agent.health, 20)
            eventually(lambda: runs[0].canceled)
            puppet.give("too late", None)
            state = "completed" if restartable else "failed"
            eventually(lambda: replica.run(replica.url(), "SELECT state FROM a2a_tasks") == state, 20)
            assert agent.tasks.get(task_id).output == "again" * restartable
            agent.close(0)


def test_one_silent_connection_stops_no_writes_for_good(postgres, start):
    with Proxy(postgres.new_database()) as proxy:
        agent = start(store_at(proxy.url))
        held = proxy.hold("request", b"json_to_recordset")
        assert agent.send("hi").text == "hi"
        assert held.caught.is_set() and not held.answered.is_set()
        held.release()  # it comes late, and changes nothing
        assert agent.stats()["total"] == 1


SLOW_WRITES = """
    CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN IF NEW.events LIKE ''%poison%'' THEN PERFORM pg_sleep(5); END IF; RETURN NEW; END';
    CREATE TRIGGER slow BEFORE INSERT ON a2a_events FOR EACH ROW EXECUTE FUNCTION slow()"""


def test_a_write_that_always_times_out_fails_its_task_alone(postgres, start):
    url = postgres.new_database()
    agent = start(store_at(f"{url}?options=-cstatement_timeout%3D300"), lambda ctx: ctx.text[::-1])
    postgres.run(url, SLOW_WRITES)
    task_id = agent.send("nosiop", wait=False).id
    eventually(lambda: engine(agent).journal.calls.refused_bytes)
    assert (agent.send("ko").text, agent.health()) == ("ok", True)
    eventually(lambda: agent.tasks.get(task_id).state == "failed", 30)


def test_good_connections_are_kept_while_new_ones_are_refused(postgres, start):
    with Proxy(postgres.new_database(), delay=0.01) as proxy:
        agent = start(store_at(proxy.url))
        proxy.refusing = True
        with ThreadPoolExecutor(8) as pool:
            texts = pool.map(lambda _: agent.tasks.get(agent.send("hi").id).text, range(40))
            assert list(texts) == ["hi"] * 40


def test_more_tenants_than_the_database_has_connections(postgres, start):
    url = postgres.new_database()
    store = store_at(url)
    threads = threading.active_count()
    agents = [start(store, name=f"Tenant {number}") for number in range(150)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda agent: agent.send("hi").text, agents)) == {"hi"}
    sessions = postgres.run(url, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
    assert (int(sessions) <= 15, threading.active_count() - threads < 50) == (True, True)


def test_health_is_false_for_a_role_that_may_not_write_tasks(postgres, start):
    url = postgres.new_database()
    role = url.rpartition("/")[2]
    store_at(url).migrate()
    postgres.run(url, f"CREATE ROLE {role} LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    agent = start(store_at(url.replace("postgres@", f"{role}@")))
    assert agent.health()
    postgres.run(url, f"REVOKE UPDATE ON a2a_tasks FROM {role}")
    eventually(lambda: not agent.health())
