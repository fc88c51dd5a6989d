"""A caller waits on a loop, which may block or stop. Nothing may be late or lost for that."""

import asyncio
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from a2a_core import Agent, Limits
from a2a_core.support import threads
from a2a_core.support.threads import Ticker

from ..wire import Clock, echo, eventually


@pytest.fixture
def agent():
    agent = Agent("A")
    yield agent
    agent.close()


def test_an_async_skill_that_yields_and_then_blocks_its_loop_expires_with_its_output():
    clock = Clock()
    agent = Agent("A", clock=clock)

    @agent.skill(ttl=5)
    async def work(ctx):
        ctx.emit("so far")
        clock.now += 6
        with ThreadPoolExecutor(1) as pool:
            pool.submit(agent.tasks.sweep).result()
        return "late"

    task = asyncio.run(agent.send_async())
    assert (task.state, task.output) == ("failed", "so far")
    agent.close()


def test_a_full_store_stops_an_async_skill_and_keeps_the_chunks_that_fit():
    agent, numbers = Agent("A", limits=Limits(stored_bytes=200_000)), iter(range(100))

    @agent.skill
    async def flood(ctx):
        for _ in numbers:
            yield "x" * 10_000

    task = asyncio.run(agent.send_async())
    assert (task.state, len(task.output), next(numbers)) == ("failed", 190_000, 20)
    agent.close()


def test_a_streams_first_chunk_reaches_its_reader_before_the_skill_goes_on(agent):
    order = []

    @agent.skill
    async def blocking(ctx):
        yield "a"
        order.append("the skill goes on")

    async def read():
        async for update in agent.stream():
            if update.text:
                order.append(update.text)

    asyncio.run(read())
    assert order == ["a", "the skill goes on"]


def test_a_plain_skills_chunks_do_not_wait_for_the_loop(agent):
    @agent.skill
    def look(ctx):
        release = threading.Event()
        loop.call_soon_threadsafe(release.wait, 10)
        yield "a"
        seen = agent.tasks.get(ctx.task_id).output
        release.set()
        yield f" and {seen}"

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        assert runner.run(agent.send_async()).text == "a and a"


@pytest.mark.parametrize("state", ["completed", "failed", "canceled"])
def test_an_end_from_outside_keeps_what_was_emitted(agent, state):
    @agent.skill
    async def work(ctx):
        ctx.emit("so far")
        agent.tasks.transition(ctx.task_id, state)

    task = asyncio.run(agent.send_async())
    assert (task.state, task.output) == (state, "so far")


def test_a_plain_skill_does_not_wait_for_a_blocked_loop(agent, monkeypatch):
    monkeypatch.setattr(Ticker, "add", lambda ticker, method: None)
    agent.skill(echo)

    async def block():
        sending = asyncio.create_task(agent.send_async("hi"))
        await asyncio.sleep(0)
        eventually(lambda: agent.stats()["counts"]["completed"] == 1)
        return await sending

    assert asyncio.run(block()).text == "hi"


def test_a_sweep_ends_the_runs_of_a_closed_loop(agent, caplog):
    @agent.skill
    async def work(ctx):
        await asyncio.Event().wait()

    with closing(asyncio.new_event_loop()) as loop:
        loop.set_exception_handler(lambda *_: None)  # it would report the task that is left
        task = loop.run_until_complete(agent.send_async(wait=False))
        agent.tasks.sweep()
        assert agent.running == 1  # a loop that has only stopped may go on
    agent.tasks.sweep()
    assert (agent.tasks.get(task.id).state, agent.running) == ("failed", 0)
    gc.collect()
    assert "GeneratorExit" not in caplog.text


def test_a_send_returns_though_its_loop_has_moved_to_another_thread(agent):
    go_on = threading.Event()
    agent.skill(lambda ctx: str(go_on.wait(10)), id="slow")
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as pool:
        sending = loop.create_task(agent.send_async())
        loop.run_until_complete(asyncio.sleep(0))
        go_on.set()
        assert pool.submit(loop.run_until_complete, asyncio.wait_for(sending, 10)).result().text == "True"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
def test_a_send_lets_the_loop_turn_though_an_eager_task_ends_at_once(agent):
    @agent.skill
    async def quick(ctx):
        return "done"

    async def send():
        loop, turned = asyncio.get_running_loop(), asyncio.Event()
        loop.set_task_factory(asyncio.eager_task_factory)
        loop.call_soon(turned.set)
        return (await agent.send_async()).text, turned.is_set()

    assert asyncio.run(send()) == ("done", True)


def test_a_blocked_loop_does_not_hold_up_a_send_from_another(agent, monkeypatch):
    monkeypatch.setattr(Ticker, "add", lambda ticker, method: None)
    agent.skill(echo)

    async def block():
        sending = asyncio.create_task(agent.send_async("blocked"))
        await asyncio.sleep(0)
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(asyncio.run, asyncio.wait_for(agent.send_async("other"), 10)).result()
        return other.text, (await sending).text

    assert asyncio.run(block()) == ("other", "blocked")


def test_an_agent_closes_after_the_loop_of_a_waiting_caller(agent):
    agent.skill(lambda ctx: ctx.wait(60), id="slow")
    with closing(asyncio.new_event_loop()) as loop:
        loop.set_exception_handler(lambda *_: None)  # it would report the task that is left
        loop.run_until_complete(asyncio.wait([loop.create_task(agent.send_async())], timeout=0))
    agent.close(0)
    assert agent.stats()["counts"]["failed"] == 1


def test_plain_skills_that_are_sent_together_do_not_wait_for_each_other(agent, monkeypatch):
    monkeypatch.setattr(Ticker, "add", lambda ticker, method: None)
    together = threading.Barrier(5)
    agent.skill(lambda ctx: str(together.wait(10)), id="meet")

    async def send_all():
        async with asyncio.timeout(10):
            return await asyncio.gather(*(agent.send_async() for _ in range(5)))

    assert {task.text for task in asyncio.run(send_all())} == set("01234")


def test_reserved_threads_outlast_a_gap_between_bursts_and_then_end(monkeypatch):
    clock, timeouts = Clock(), []
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.001)
    monkeypatch.setattr(threads, "monotonic", lambda: timeouts.append(threading.current_thread()) or clock())
    pool = threads.Pool("bursts")
    pool.reserve()
    (thread,) = (each for each in threading.enumerate() if each.name == "a2a-bursts")
    pool.release()
    timeouts.clear()
    eventually(lambda: timeouts.count(thread) > 2)
    clock.now += 1
    eventually(lambda: not thread.is_alive())
