"""A run leaves work to the loop on which its caller waits. Nothing may be late or lost for that."""

import asyncio
import gc
import threading

import pytest

from a2a_core import Agent

from ..wire import eventually


@pytest.fixture
def agent():
    agent = Agent("A")
    yield agent
    agent.close()


def sizes_of_writes(agent):
    """A list that gets the number of events in each write to the store."""
    sizes, store = [], agent.tasks.store
    write = store.write

    def counted(writes):
        sizes.extend(len(each.events) for each in writes)
        return write(writes)

    store.write = counted
    return sizes


def test_chunks_up_to_a_pause_share_a_commit_and_are_there_during_the_pause(agent, monkeypatch):
    monkeypatch.setattr("a2a_core.skills.calling._LOOP_SHARE", 60)
    sizes, seen = sizes_of_writes(agent), []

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


class Slow:
    """A plain skill that returns when it is told to."""

    def __init__(self, agent):
        self.agent, self.task_id, self.may_return = agent, None, threading.Event()
        agent.skill(self.work)

    def work(self, ctx):
        self.task_id = ctx.task_id
        self.may_return.wait(10)
        return "done"

    async def begin(self):
        self.sending = asyncio.create_task(self.agent.send_async())
        while self.task_id is None:
            await asyncio.sleep(0.001)

    async def give_up(self):
        self.sending.cancel()
        await asyncio.wait([self.sending])

    def close_the_loop_under_its_caller(self):
        loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda loop, context: None)  # it would report the send that never ends
        loop.run_until_complete(self.begin())
        loop.close()

    def finish(self):
        self.may_return.set()
        eventually(lambda: self.agent.running == 0)
        return self.agent.tasks.get(self.task_id)


def test_a_result_is_kept_when_its_caller_has_left_and_the_loop_stands_still(agent):
    slow = Slow(agent)
    with asyncio.Runner() as runner:
        runner.run(slow.begin())
        runner.run(slow.give_up())
        assert slow.finish().text == "done"


def test_a_result_is_kept_when_the_loop_was_closed_under_its_caller(agent):
    slow = Slow(agent)
    slow.close_the_loop_under_its_caller()
    assert slow.finish().text == "done"


def test_a_result_is_kept_when_its_caller_leaves_just_as_it_comes(agent, monkeypatch):
    monkeypatch.setattr("a2a_core.service.run.call_on", lambda loop, commit: True)  # the loop stops before it
    slow = Slow(agent)
    with asyncio.Runner() as runner:
        runner.run(slow.begin())
        slow.finish()
        runner.run(slow.give_up())
    assert agent.tasks.get(slow.task_id).text == "done"


def test_the_garbage_collector_does_not_write_for_a_caller_that_it_frees(agent, monkeypatch):
    monkeypatch.setattr("a2a_core.service.run.call_on", lambda loop, commit: True)
    slow, writes = Slow(agent), []
    slow.close_the_loop_under_its_caller()
    slow.finish()
    agent.tasks.store.write = lambda group: writes.append(group) or 1 / 0
    del slow.sending
    gc.collect()
    assert writes == []
