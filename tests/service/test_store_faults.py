"""The database is the truth, nothing waits on it for ever, and clocks decide no order."""

import pickle
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from typing import Literal

import pytest

from a2a_core import Agent, InputRequired, Limits, SQLiteStore, errors
from a2a_core.errors import NotCommitted
from a2a_core.stores.sql import connections
from a2a_core.workers import store_calls

from ..envs import ROOT
from ..scenes import Puppet, before_each_write, recall
from ..wire import NOW, Clock, echo, engine, eventually, stop_ticking, stored_head, text_of, v1

shared = pytest.mark.stores("shared")


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


@pytest.mark.parametrize("restartable", [True, False])
def test_when_the_database_goes_back_in_time_the_task_restarts_or_fails(serve, tmp_path, restartable):
    puppet = Puppet()
    runs = []

    def work(ctx):
        runs.append(ctx)
        yield from puppet(ctx) if len(runs) == 1 else "again"

    host = serve(store=SQLiteStore(tmp_path / "tasks.db"), limits=Limits(lease=0.3))
    host.agent.skill(work, restartable=restartable)
    task_id = host.send(v1(configuration=NOW))["id"]
    copy_database(tmp_path / "tasks.db", tmp_path / "backup.db")
    puppet.give("lost")
    eventually(lambda: text_of(host.task(task_id)) == "lost")
    copy_database(tmp_path / "backup.db", tmp_path / "tasks.db")
    eventually(lambda: runs[0].canceled)
    puppet.give("too late", None)
    assert text_of(host.task(task_id, "completed" if restartable else "failed")) == "again" * restartable


def test_a_reader_believes_a_database_that_went_back_and_then_on(serve, tmp_path):
    one, other = (serve(store=SQLiteStore(tmp_path / "tasks.db")) for _ in range(2))
    for host in (one, other):
        host.agent.skill(lambda ctx: InputRequired(ctx.text), id="ask")
    task_id = one.send(v1())["id"]
    for _ in range(20):  # enough for the worker to keep the log
        one.send(v1(taskId=task_id))
    copy_database(tmp_path / "tasks.db", tmp_path / "backup.db")
    one.send(v1("lost", taskId=task_id))
    copy_database(tmp_path / "backup.db", tmp_path / "tasks.db")
    other.send(v1("kept", taskId=task_id))
    assert one.task(task_id) == other.task(task_id)


@shared
def test_a_write_that_can_never_land_fails_its_task(serve, monkeypatch):
    monkeypatch.setattr(store_calls, "STORE_TIMEOUT", 1)

    def refuse(writes):
        if any("poison" in repr(write.events) for write in writes):
            raise NotCommitted

    host = serve()
    host.agent.skill(lambda ctx: "poison", id="work")
    before_each_write(host.agent, refuse)
    task = host.task(host.send(v1(configuration=NOW))["id"], "failed")
    assert "does not take this write" in task["status"]["message"]["parts"][0]["text"]


@shared
def test_a_bug_in_a_store_is_not_taken_for_an_outage(serve, monkeypatch):
    host = serve(recall)
    calls = []
    monkeypatch.setattr(host.agent.tasks.store, "find", lambda query: calls.append(query) + 1)
    assert (host.agent.send("hi", context_id="c" * 32).state, len(calls)) == ("failed", 1)
    before_each_write(host.agent, lambda writes: None + 1)
    with pytest.raises(errors.InternalError, match="The task store failed"):
        host.agent.send("hi")


def test_limits_are_whole_numbers_from_the_start():
    assert type(Limits(conversation=1e2).conversation) is int
    with pytest.raises(ValueError, match="Limits.running must be a whole number"):
        Limits(running=2.5)


def test_health_is_false_while_the_database_refuses_writes(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(store_calls, "_FRESH_SECONDS", 0)
    agent = serve(echo, store=SQLiteStore(tmp_path / "tasks.db")).agent
    assert agent.health()
    with closing(sqlite3.connect(tmp_path / "tasks.db", isolation_level=None)) as other:
        other.execute("CREATE TRIGGER no BEFORE INSERT ON a2a_events BEGIN SELECT RAISE(FAIL, 'no'); END")
        assert (agent.stats()["total"], agent.health()) == (0, False)
        other.execute("DROP TRIGGER no")
    assert agent.health()


FULL_DISK = """
import resource, signal, sys, time
from a2a_core import A2AError, Agent, SQLiteStore
from tests.wire import Clock, eventually

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (6 << 20, 6 << 20))
clock = Clock()
agent = Agent("Full", store=SQLiteStore(sys.argv[1], retention=3600), clock=clock)
agent.skill(lambda ctx: "ok", id="job")
try:
    while True:
        agent.send("x" * 100_000)
except A2AError:
    assert not agent.health()
clock.now += 7200
eventually(lambda: agent.stats()["total"] < 5 and agent.health(), 30)
print(agent.send("x" * 100_000).text)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_retention_frees_a_full_disk(tmp_path):
    done = subprocess.run([sys.executable, "-c", FULL_DISK, tmp_path / "t.db"], cwd=ROOT, capture_output=True)
    assert done.stdout == b"ok\n", done.stderr.decode()[-2000:]


def test_tenants_on_one_store_share_its_threads(tmp_path):
    store = SQLiteStore(tmp_path / "tasks.db")
    before = set(threading.enumerate())
    agents = [Agent(f"Tenant {number}", store=store) for number in range(40)]
    for agent in agents:
        agent.skill(echo)
        assert agent.send("hi").text == "hi"
    assert len(set(threading.enumerate()) - before) < 20
    for agent in agents:
        agent.close(0)


@shared
def test_a_live_worker_has_time_to_connect_again_after_an_outage(serve):
    clock = Clock()
    first = serve(clock=Clock())
    first.agent.skill(lambda ctx: ctx.wait(20), id="work")
    task_id = first.send(v1(configuration=NOW))["id"]
    stop_ticking(first.agent, "lease")
    second = serve(clock=clock)
    for seconds in (20, 9):  # the outage, and the manual's timeout for connecting with time to spare
        clock.now += seconds
        second.agent.tasks.sweep()
    assert stored_head(second, task_id).state == "working"


@shared
@pytest.mark.parametrize("is_async", [False, True])
def test_a_conversation_is_in_order_whatever_the_clocks(serve, is_async):
    async def recall_async(ctx):
        return recall(ctx)

    early, late = Clock(), Clock()
    late.now += 2
    ahead, behind = (serve(recall_async if is_async else recall, clock=clock).agent for clock in (late, early))
    context_id = ahead.send("a").context_id
    for agent, text in (behind, "b"), (ahead, "c"), (behind, "d"):
        task = agent.send(text, context_id=context_id)
    answers = task.text.split("|")
    assert list(dict.fromkeys(word for word in answers if word.startswith("user:"))) == ["user:a", "user:b", "user:c"]


@pytest.mark.stores("memory", "shared")
def test_a_step_of_the_systems_clock_ends_no_task(serve, monkeypatch):
    real, step = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + step[0])
    puppet = Puppet()
    host = serve(clock=time.time)
    host.agent.skill(puppet, id="work")
    task_id = host.send(v1(configuration=NOW))["id"]
    step[0] = 3600
    engine(host.agent).sweep()
    puppet.give("done", None)
    assert text_of(host.task(task_id, "completed")) == "done"


def test_a_clock_that_is_set_back_and_then_corrected_ends_no_task(serve, monkeypatch):
    real, step = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + step[0])
    host = serve(clock=time.time)
    host.agent.skill(lambda ctx: ctx.wait(20), id="work")
    step[0] = -3600
    task_id = host.send(v1(configuration=NOW))["id"]
    engine(host.agent).sweep()
    step[0] = 0
    engine(host.agent).sweep()
    assert stored_head(host, task_id).state == "working"


def test_a_connect_that_hangs_is_repeated_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "_CONNECT_DEADLINE", 0.1)
    hangs, over = [True], threading.Event()

    class Hanging(SQLiteStore):
        def _connect(self):
            if hangs and hangs.pop():
                over.wait(20)
            return super()._connect()

    agent = Agent("Shop", store=Hanging(tmp_path / "tasks.db"))
    agent.skill(echo)
    assert agent.send("hi").text == "hi"
    over.set()
    agent.close()


def test_a_store_that_was_used_can_be_pickled(serve, tmp_path):
    store = SQLiteStore(tmp_path / "tasks.db")
    task_id = serve(echo, store=store).send(v1())["id"]
    assert text_of(serve(store=pickle.loads(pickle.dumps(store))).task(task_id)) == "hi"


def test_with_no_other_worker_a_task_whose_arguments_fit_no_more_fails(serve):
    def ask(days: int):
        return InputRequired("Sure?")

    def changed(city: Literal["Rome"]):
        return city

    agent = serve(ask).agent
    task_id = agent.send(data={"days": 1}).id
    agent.skills.unregister("ask")
    agent.skill(changed, id="ask")
    assert agent.send("yes", task_id=task_id).state == "failed"
