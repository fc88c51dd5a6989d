import asyncio
import gc
import json
import os
import signal
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import (
    Agent,
    BearerAuth,
    Forbidden,
    InputRequired,
    Limits,
    Part,
    Principal,
    Progress,
    Request,
    SkillError,
    TaskFailed,
    Unauthorized,
)
from a2a_core.errors import Unavailable
from a2a_core.support import threads

from ..envs import ROOT
from ..wire import Clock, echo, eventually, rpc, sse_events, text_of, v1


@pytest.fixture
def agent():
    agent = Agent("Test agent")
    agent.skill(echo, default=True)

    @agent.skill
    async def words(ctx):
        yield Progress(10)
        for word in ctx.text.split():
            if word == "fail":
                raise SkillError("Not today")
            yield word

    yield agent
    agent.close(0)


def test_send(agent):
    agent.skill(
        lambda ctx: [ctx.data, ctx.files[0].filename, ctx.params, ctx.metadata, ctx.principal],
        id="show",
    )
    assert agent.send("Ada").text == "Ada"
    options = {
        "files": [Part(raw=b"", filename="f")],
        "params": {"p": 1},
        "metadata": {"m": 2},
        "principal": "al",
    }
    assert agent.send(data={"d": 0}, skill="show", **options).data == [
        {"d": 0},
        "f",
        {"p": 1},
        {"m": 2},
        "al",
    ]
    agent.enabled = False
    with pytest.raises(Unavailable):
        agent.send("Ada")


def test_a_second_turn_and_a_bare_message(agent):
    agent.skill(lambda ctx: ctx.text if ctx.resumed else InputRequired("Who?"), id="ask")
    agent.skill(echo, id="bare", task=False)
    task = agent.send("hi", skill="ask")
    assert (task.state, task.text) == ("input-required", "Who?")
    assert agent.send("Ada", task_id=task.id).text == "Ada"
    assert [update.text for update in agent.stream("x", skill="bare")] == [agent.send("x", skill="bare").text]


def test_stream(agent):
    stream = agent.stream("a b", skill="words")
    updates = list(stream)
    assert "".join(update.text for update in updates) == stream.result.text == "ab"
    assert [update.status.percent for update in updates if update.status] == [None, None, 10, None]
    with pytest.raises(TaskFailed, match="Not today") as failure:
        list(agent.stream("a fail", skill="words"))
    assert (failure.value.task.output, agent.stats()["active_streams"]) == ("a", 0)


def test_async_skills_run_on_the_callers_loop(agent):
    @agent.skill
    async def where(ctx):
        return str(id(asyncio.get_running_loop()))

    async def main():
        assert (await agent.send_async(skill="where")).text == str(id(asyncio.get_running_loop()))
        return [update.text async for update in agent.stream("a b", skill="words") if update.text]

    assert asyncio.run(main()) == ["a", "b"]


def test_a_loop_that_ends_fails_its_tasks(agent):
    @agent.skill
    async def forever(ctx):
        await asyncio.sleep(20)

    task = asyncio.run(agent.send_async(skill="forever", wait=False))
    assert agent.tasks.get(task.id).state == "failed"


def test_a_call_that_would_deadlock_is_refused(agent, caplog):
    @agent.skill
    async def nested(ctx):
        return agent.send("a", skill="words").text

    assert agent.send(skill="nested").state == "failed"
    assert "use send_async" in caplog.text


def test_handle_and_handle_async(agent):
    def request(method):
        return Request(
            "POST",
            "/a2a",
            {"Content-Type": "application/json"},
            json.dumps(rpc(method, v1())).encode(),
        )

    async def stream():
        return b"".join([chunk async for chunk in await agent.handle_async(request("SendStreamingMessage"))])

    assert text_of(json.loads(agent.handle(request("SendMessage")).body)["result"]["task"]) == "hi"
    assert (
        len(sse_events(asyncio.run(stream())))
        == len(sse_events(b"".join(agent.handle(request("SendStreamingMessage")))))
        == 4
    )


def test_the_asgi_lifespan_closes_the_agent(agent):
    async def main():
        incoming = asyncio.Queue()
        sent = asyncio.Queue()
        for kind in ("startup", "shutdown"):
            incoming.put_nowait({"type": f"lifespan.{kind}"})
        await agent.asgi({"type": "lifespan"}, incoming.get, sent.put)
        return [sent.get_nowait()["type"] for _ in range(2)]

    assert asyncio.run(main()) == ["lifespan.startup.complete", "lifespan.shutdown.complete"]
    with pytest.raises(Unavailable, match="shutting down"):
        agent.send("hi")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_agent_survives_a_fork(agent):
    def works():
        reply = agent.handle(Request(body=json.dumps(rpc("SendMessage", v1("c"))).encode()))
        texts = [text_of(json.loads(reply.body)["result"]["task"]), agent.send("a").text]
        return [*texts, agent.send("b", skill="words").text] == ["c", "a", "b"]

    assert works()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(10)
            os._exit(0 if works() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_an_agent_starts_no_thread_until_used_and_leaves_no_loop_behind():
    before = set(threading.enumerate())
    agent = Agent("Test agent")
    agent.skill(lambda ctx: asyncio.sleep(0, "done"), id="nap")
    assert set(threading.enumerate()) <= before
    assert agent.send().text == "done"
    (loop,) = [thread for thread in set(threading.enumerate()) - before if thread.name == "a2a-loop"]
    alive = weakref.ref(agent)
    del agent
    eventually(lambda: gc.collect() >= 0 and not alive() and not loop.is_alive())


def test_the_memory_of_finished_tasks_is_returned(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.05)  # without the GIL, a thread that sleeps holds back some frees
    clock = Clock()
    agent = Agent("Test agent", clock=clock)
    agent.skill(echo)

    def held():
        gc.collect()
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, str(ROOT / "a2a_core" / "*"))])
        return sum(trace.size for trace in ours.traces)

    agent.send("warm up")
    tracemalloc.start()
    try:
        assert all(agent.send("hi").text == "hi" for _ in range(300))
        assert held() > 200_000
        clock.now += 301
        agent.tasks.sweep()
        eventually(lambda: held() < 100_000)  # free lists may keep some
    finally:
        tracemalloc.stop()
        agent.close()


def test_a_failure_that_cannot_be_put_into_words_frees_its_place():
    class Speechless(SkillError):
        __str__ = None

    agent = Agent("Test agent", limits=Limits(running=1))

    @agent.skill
    def fail(ctx):
        raise Speechless

    for _ in range(2):
        assert agent.send("hi").state == "failed"
    agent.close()


def test_a_task_factory_may_wrap_the_skills_coroutine_as_tracers_do(agent):
    async def traced(coroutine):
        return await coroutine

    def factory(loop, coroutine, **options):
        return asyncio.Task(traced(coroutine), loop=loop, **options)

    @agent.skill
    async def work(ctx):
        return "done"

    with asyncio.Runner() as runner:
        runner.get_loop().set_task_factory(factory)
        assert runner.run(asyncio.wait_for(agent.send_async(skill="work"), 10)).text == "done"


def test_an_untrusted_call_is_checked_as_one_over_the_network():
    agent = Agent("Desk", auth=BearerAuth({"t": Principal("ann", ["read"])}))
    agent.skill(lambda ctx: f"{ctx.principal} {ctx.origin}", id="read", scopes=["read"])
    agent.skill(lambda ctx: "", id="wipe", scopes=["admin"])
    token = {"trusted": False, "headers": {"Authorization": "Bearer t"}}
    assert agent.send(skill="read", **token).text == "ann network"
    with pytest.raises(Forbidden):
        asyncio.run(agent.send_async(skill="wipe", **token))
    with pytest.raises(Forbidden):
        next(agent.stream(skill="read", principal="bob", trusted=False))
    with pytest.raises(Unauthorized):
        agent.send(skill="read", trusted=False)


def test_a_closed_agent_refuses_work_until_its_next_lifespan():
    async def lifespan():
        agent.close_on_signal()
        task = await agent.send_async("hi")
        await agent.close_async()
        return task.text

    agent = Agent("Desk")
    agent.skill(lambda ctx: ctx.text, id="echo")
    with ThreadPoolExecutor(1) as other_thread:  # as under a test client, where no signal is watched
        for _ in range(2):
            assert other_thread.submit(asyncio.run, lifespan()).result() == "hi"
            with pytest.raises(Unavailable):
                agent.send("hi")
