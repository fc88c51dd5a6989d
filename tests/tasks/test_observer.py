"""The observer may use the agent, and misses nothing."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import Agent, BearerAuth, InputRequired, Limits, Notice, Progress, SQLiteStore

from ..wire import NOW, Clock, echo, eventually, rpc, v1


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


def test_a_state_comes_with_the_time_in_the_one_before(serve, tmp_path):
    notices = []
    clock = Clock()
    host = serve(store=SQLiteStore(tmp_path / "tasks.db"), clock=clock, observer=notices.append, queue=bool)

    @host.agent.skill
    def work(ctx):
        clock.now += 2
        yield Progress(50)
        eventually(lambda: host.agent.tasks.get(ctx.task_id).status.percent)
        clock.now += 3
        yield InputRequired("?")

    task_id = host.send(v1(configuration=NOW))["id"]
    clock.now += 7
    host.agent.run(task_id)
    clock.now += 11
    host.result("CancelTask", {"id": task_id})
    host.agent.close()
    assert [(notice.previous, notice.duration, notice.state) for notice in notices] == [
        (None, None, "submitted"),
        ("submitted", 7, "working"),
        ("working", 5, "input-required"),
        ("input-required", 11, "canceled"),
    ]


@pytest.mark.parametrize(
    ("skill", "error"),
    [
        (lambda ctx: 1 / 0, "ZeroDivisionError"),
        (lambda ctx: ctx.params["missing"], "MissingParameter"),
        (lambda ctx: "x" * 20_000, "output"),
        (lambda ctx: ctx.wait(20) and None, "ttl"),
        (lambda ctx: InputRequired("?"), "input-ttl"),
        (echo, None),
    ],
)
def test_a_failure_comes_with_its_kind(skill, error):
    notices = []
    clock = Clock()
    agent = Agent("A", observer=notices.append, clock=clock, limits=Limits(output=10_000))
    agent.skill(skill, id="work")
    task_id = agent.send("hi", wait=error != "ttl").id
    clock.now += Limits.input_ttl
    agent.tasks.sweep()
    assert (notices[-1].task_id, notices[-1].error) == (task_id, error)
    agent.close()


def test_a_skill_with_no_task_gives_one_notice(serve):
    notices = []
    clock = Clock()
    host = serve(observer=notices.append, clock=clock)

    @host.agent.skill(task=False)
    def halve(ctx):
        clock.now += 4
        return str(1 / int(ctx.text))

    host.call("SendMessage", v1("2"))
    host.call("SendMessage", v1("0"))
    assert notices == [
        Notice("message", None, "completed", "halve", None, duration=4),
        Notice("message", None, "failed", "halve", None, duration=4, error="ZeroDivisionError"),
    ]


def test_each_refusal_is_told_once(serve):
    notices = []
    host = serve(observer=notices.append, auth=BearerAuth({"t": "ann"}), limits=Limits(rate=3))
    host.agent.skill(echo, id="admin", scopes=["admin"])
    host.agent.skill(echo, id="images", input_modes=["image/*"])
    host.call("SendMessage", v1())
    host.call("SendMessage", v1(skill="admin"), token="t")
    host.post(v1(skill="images"), "/a2a/rest/message:send", token="t")
    host.post(rpc("admin", {}), "/a2a/tasks", token="t")
    host.post([rpc("SendMessage", v1())] * 2, token="t")
    host.get("/favicon.ico")
    assert {notice.kind for notice in notices} == {"refused"}
    assert [(notice.principal, notice.skill, notice.error) for notice in notices] == [
        (None, "", "UNAUTHENTICATED"),
        ("ann", "admin", "PERMISSION_DENIED"),
        ("ann", "images", "CONTENT_TYPE_NOT_SUPPORTED"),
        ("ann", "admin", "PERMISSION_DENIED"),
        ("ann", "", "RATE_LIMITED"),
        ("ann", "", "RATE_LIMITED"),
    ]
