"""The observer may use the agent, and misses nothing."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from a2a_core import Agent, SQLiteStore

from .wire import echo


def test_it_runs_under_no_lock():
    contexts, waited = [], []

    def observer(notice):
        if notice.state == "completed":  # another thread uses the same run and task meanwhile
            work = pool.submit(lambda: (contexts[0].emit("late"), agent.tasks.get(notice.task_id)))
            waited.append(work.result(5)[1].state)

    agent = Agent("A", observer=observer)
    agent.skill(lambda ctx: contexts.append(ctx), id="work")
    with ThreadPoolExecutor(1) as pool:
        agent.send("hi")
        agent.close()
    assert waited == ["completed"]


def test_closing_waits_for_the_notices_that_are_queued(tmp_path):
    seen, sent = [], threading.Event()

    def observer(notice):
        sent.wait(10)
        time.sleep(0.01)
        seen.append(notice.state)

    agent = Agent("A", store=SQLiteStore(tmp_path / "tasks.db"), observer=observer)
    agent.skill(echo)
    for _ in range(3):
        agent.send("hi")
    sent.set()
    agent.close()
    assert seen == ["submitted", "working", "completed"] * 3


def test_what_it_causes_comes_after_what_it_was_being_told():
    seen = []

    def observer(notice):
        seen.append(notice.state)
        if notice.state == "submitted":
            agent.tasks.cancel(notice.task_id)

    agent = Agent("A", observer=observer)
    agent.skill(echo)
    assert (agent.send("hi").state, seen) == ("canceled", ["submitted", "working", "canceled"])
    agent.close()


def test_one_that_exits_harms_no_task():
    agent = Agent("A", observer=lambda notice: sys.exit(1))
    agent.skill(echo)
    assert agent.send("hi").text == "hi"
    agent.close()
