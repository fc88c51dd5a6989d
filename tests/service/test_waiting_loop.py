"""A run leaves work to the loop on which its caller waits. Nothing may be late or lost for that."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import Agent
from a2a_core.support import threads
from a2a_core.support.threads import Ticker

from ..scenes import before_each_write
from ..wire import Clock, echo, eventually


@pytest.fixture
def agent():
    agent = Agent("A")
    yield agent
    agent.close()


def test_chunks_up_to_a_pause_share_a_commit_and_are_there_during_the_pause(agent, monkeypatch):
    monkeypatch.setattr("a2a_core.skills.calling._LOOP_SHARE", 60)
    sizes, seen = [], []
    before_each_write(agent, lambda writes: sizes.extend(len(write.events) for write in writes))

    @agent.skill
    async def spell(ctx):
        for word in ("ab", "cde"):
            for letter in word:
                yield letter
            await asyncio.sleep(0)
            seen.append(agent.tasks.get(ctx.task_id).output)

    assert asyncio.run(agent.send_async()).text == "abcde"
    assert (seen, sizes) == (["ab", "abcde"], [2, 2, 3, 1])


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


@pytest.mark.parametrize("from_another_thread", [False, True])
def test_a_cancel_keeps_the_chunks_that_wait_for_a_pause(agent, from_another_thread):
    @agent.skill
    async def work(ctx):
        yield "so far"
        if from_another_thread:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(agent.tasks.cancel, ctx.task_id).result()
        else:
            agent.tasks.cancel(ctx.task_id)

    task = asyncio.run(agent.send_async())
    assert (task.state, task.output) == ("canceled", "so far")


@pytest.mark.parametrize("helper", ["sweep", "close"])
def test_a_plain_skill_runs_though_its_callers_loop_is_blocked_at_once(agent, monkeypatch, helper):
    monkeypatch.setattr(Ticker, "start", lambda self: None)  # no sweep but the test's
    agent.skill(echo)

    async def block():
        sending = asyncio.create_task(agent.send_async("hi"))
        await asyncio.sleep(0)
        if helper == "sweep":
            agent.tasks.sweep()
        else:
            agent.close(5)
        eventually(lambda: agent.stats()["counts"]["completed"] == 1)
        return await sending

    assert asyncio.run(block()).text == "hi"


def test_plain_skills_that_share_a_wake_up_do_not_wait_for_each_other(agent, monkeypatch):
    monkeypatch.setattr(Ticker, "start", lambda self: None)
    together = threading.Barrier(5)
    agent.skill(lambda ctx: str(together.wait(10)), id="meet")

    async def send_all():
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
