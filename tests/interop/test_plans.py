"""On large tables, each frequent statement uses its index, whatever the statistics say."""

import psycopg
import pytest

from a2a_core import Limits, PostgresStore
from a2a_core.model import COMPLETED
from a2a_core.model.events import Head
from a2a_core.stores.base import Write

from .. import plans

TASKS = 200_000
NO_AUTOVACUUM = """
    ALTER TABLE a2a_tasks SET (autovacuum_enabled = off);
    ALTER TABLE a2a_events SET (autovacuum_enabled = off)"""


class Explaining(PostgresStore):
    """It rehearses each statement in a transaction that it rolls back, and keeps the plan."""

    def __init__(self, url):
        super().__init__(lambda: psycopg.connect(url))
        self.plans = []

    def _execute(self, connection, sql, parameters=()):
        if sql.split()[0] in ("WITH", "SELECT", "UPDATE"):
            connection.execute("BEGIN")
            explain = "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) "
            self.plans.append(super()._execute(connection, explain + sql, parameters)[0][0][0])
            connection.execute("ROLLBACK")
        return super()._execute(connection, sql, parameters)


def nodes(node):
    yield node
    for child in node.get("Plans", ()):
        yield from nodes(child)


def pages(plan):
    return plan["Plan"]["Shared Hit Blocks"] + plan["Plan"]["Shared Read Blocks"]


@pytest.mark.parametrize("analysed", ["never", "while small", "while large"])
def test_each_statement_uses_its_index_and_is_not_compiled(postgres, analysed):
    url = postgres.new_database()
    copies = plans.seed(PostgresStore(lambda: psycopg.connect(url)))
    postgres.run(url, NO_AUTOVACUUM)
    if analysed == "while small":
        postgres.run(url, "ANALYZE")
    postgres.run(url, copies(TASKS))
    if analysed == "while large":
        postgres.run(url, "ANALYZE")
    jit_cost = float(postgres.run(url, "SHOW jit_above_cost"))

    store = Explaining(url)
    for name, indexes, call in plans.hot_calls(store):
        store.plans.clear()
        call()
        steps = [node for plan in store.plans for node in nodes(plan["Plan"])]
        assert indexes <= {node.get("Index Name") for node in steps}, name
        assert "Seq Scan" not in {node["Node Type"] for node in steps}, name
        # Without statistics, costs grow with the tables. This leaves room for a million tasks.
        assert max(plan["Plan"]["Total Cost"] for plan in store.plans) < jit_cost / 5, name
        if (name, analysed) != ("page", "never"):  # that one sorts all that its census counts
            most = 8000 if name in ("group", "poll", "renew", "purge") else 600
            assert max(map(pages, store.plans)) < most, name


def test_a_write_does_not_visit_the_tasks_that_finished_since_the_last_vacuum(postgres):
    url = postgres.new_database()
    explaining = Explaining(url)
    store = explaining.open("tasks", Limits())

    def make(ids):
        bases = [Head(str(number), "c", "alice", "s", number, 60) for number in ids]
        return store.write([Write(base, revised(base)) for base in bases])

    def revised(base, state=None):
        head = base.copy()
        head.revision += 1
        head.state = state or base.state
        return head

    heads = make(range(500))
    postgres.run(url, NO_AUTOVACUUM + "; ANALYZE")  # the planner expects many open tasks
    for start in range(500, 20_000, 500):
        store.write([Write(head, revised(head, COMPLETED)) for head in heads])
        heads = make(range(start, start + 500))
    store.write([Write(head, revised(head, COMPLETED)) for head in heads])
    make([-1])
    make([-2])
    assert pages(explaining.plans[-1]) < 200
    store.close()
