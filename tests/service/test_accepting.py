"""The outcome of a send is never a guess: a refusal means that the skill does not run."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import Agent, Limits, Message, Part
from a2a_core.errors import NotCommitted, Unavailable
from a2a_core.workers import store_calls

from ..wire import eventually, state_of, v1

pytestmark = pytest.mark.stores("shared")


@pytest.fixture
def runs():
    return []


@pytest.fixture
def agent(new_store, runs):
    agent = Agent("A", store=new_store())
    agent.skill(lambda ctx: runs.append(ctx.text), id="note", once=True)
    agent.start()
    yield agent
    agent.close()


def intercept(agent, first_write):
    """Have the store's next write go through `first_write(write)`, which may call the real one."""
    store = agent.tasks.store
    real = store.write

    def once(writes):
        store.write = real
        return first_write(lambda: real(writes))

    store.write = once


def lose_the_reply(write):
    write()
    raise OSError("the connection broke after the commit")


def lose_the_request(write):
    raise OSError("the connection broke before the commit")


@pytest.mark.parametrize("fault", [lose_the_reply, lose_the_request])
def test_a_commit_of_unknown_fate_is_repeated_and_runs_once(agent, runs, fault):
    intercept(agent, fault)
    message = Message([Part("pay")], message_id="m")
    task = agent.send(message)
    assert (task.state, agent.send(message).id, runs) == ("completed", task.id, ["pay"])
    assert len(agent.tasks.events(task.id)) == 3


def test_a_commit_that_lands_after_its_repeat_changes_nothing(agent, runs):
    late = []
    intercept(agent, lambda write: late.append(write) or lose_the_request(write))
    task = agent.send("pay")
    late[0]()
    assert (agent.tasks.get(task.id), agent.stats()["total"], runs) == (task, 1, ["pay"])


def test_a_refusal_names_no_task_and_nothing_runs(agent, runs):
    def refuse(write):
        raise NotCommitted

    intercept(agent, refuse)
    with pytest.raises(Unavailable, match="try again") as refusal:
        agent.send("refused")
    agent.send("next")
    assert (refusal.value.task_id, runs, agent.stats()["total"]) == (None, ["next"], 1)


def test_a_commit_that_takes_too_long_names_its_task_which_then_runs(agent, runs, monkeypatch):
    released = threading.Event()
    intercept(agent, lambda write: released.wait(20) and write())
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="may still") as error:
        patch.setattr(store_calls, "STORE_TIMEOUT", 0.2)
        agent.send("slow")
    released.set()
    eventually(lambda: runs == ["slow"] and agent.tasks.get(error.value.task_id).state == "completed")


def test_a_caller_who_is_canceled_in_mid_commit_leaves_no_task_without_a_run(agent, runs):
    reached, released = threading.Event(), threading.Event()
    intercept(agent, lambda write: reached.set() or (released.wait(20) and write()))

    async def leave():
        send = asyncio.create_task(agent.send_async("left"))
        await asyncio.to_thread(reached.wait, 10)
        send.cancel()

    asyncio.run(leave())
    released.set()
    eventually(lambda: agent.stats()["counts"]["completed"] == 1)
    assert runs == ["left"]


def test_in_a_burst_against_a_slow_store_just_the_named_tasks_run(agent, runs, monkeypatch):
    released = threading.Event()
    intercept(agent, lambda write: released.wait(20) and write())
    monkeypatch.setattr(store_calls, "STORE_TIMEOUT", 0.3)
    with ThreadPoolExecutor(30) as pool:
        sends = {str(number): pool.submit(agent.send, str(number)) for number in range(30)}
    named = {text for text, send in sends.items() if send.exception().task_id}
    monkeypatch.undo()
    released.set()
    agent.send("last")
    agent.close()
    assert named and sorted(runs) == sorted({*named, "last"})


def test_without_a_thread_a_send_is_refused_before_it_has_a_task(serve, monkeypatch):
    def refuse_skill_threads(thread):
        if thread.name == "a2a-skill":
            raise RuntimeError("can't start new thread")
        start(thread)

    host = serve()
    host.agent.skill(lambda ctx: ctx.wait(20), id="hold")
    running = host.send(v1(configuration={"returnImmediately": True}))
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", refuse_skill_threads)
    reply = host.call("SendMessage", v1())
    assert (reply.status, "thread" in reply.json["error"]["message"]) == (503, True)
    assert (host.agent.stats()["total"], state_of(host.task(running["id"]))) == (1, "working")


def test_a_retry_gets_its_task_though_the_agent_is_full(serve):
    host = serve(limits=Limits(running=1))
    host.agent.skill(lambda ctx: ctx.wait(20), id="hold", once=True)
    params = v1(configuration={"returnImmediately": True})
    assert host.send(params)["id"] == host.send(params)["id"]
    assert host.call("SendMessage", v1()).status == 503
