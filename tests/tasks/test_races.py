"""Each test holds one thread at the point of a race, and fails without the guard against it."""

import asyncio
import contextvars
from functools import partial

import pytest

from a2a_core import Agent, Artifact, InputRequired, Part, TaskManager
from a2a_core.support.waiting import ON_THREAD, complete
from a2a_core.workers import store_calls

from ..scenes import Deaths, Puppet, before_each_write, count, held_at_its_next_write
from ..wire import NOW, engine, eventually, state_of, stop_ticking, stored_head, text_of, v1

pytestmark = pytest.mark.stores("shared")


def test_a_cancel_between_the_commit_and_the_run_stops_the_run():
    runs = []
    agent = Agent("A", observer=lambda notice: notice.state == "working" and agent.tasks.cancel(notice.task_id))

    @agent.skill
    async def work(ctx):
        runs.append(ctx)

    assert agent.send("hi").state == "canceled"
    agent.close()
    assert runs == []


def test_a_new_run_of_a_task_stops_the_one_before_it(serve):
    deaths = Deaths(serve, restartable=True)
    first = deaths.worker()
    first.send(v1(configuration=NOW))
    stop_ticking(first.agent, "poll")  # so it does not hear that it has lost the task
    second = deaths.worker()
    second.agent.tasks.sweep()
    eventually(lambda: len(deaths.runs) == 2)
    second.agent.close(0)
    first.clock.now = deaths.now
    first.agent.tasks.sweep()
    eventually(lambda: len(deaths.runs) == 3)
    assert [ctx.canceled for ctx in deaths.runs] == [True, True, False]


def test_a_follower_learns_of_a_task_that_was_purged_between_two_polls(serve):
    host = serve(count)
    stream = host.call("SubscribeToTask", {"id": host.send(v1())["id"]})
    stream.next()
    host.agent.tasks.store._select("DELETE FROM @tasks")
    assert '"code":-32001' in stream.next_event(comments=True).get("data", "")


def test_a_write_that_cannot_succeed_is_parted_from_its_group(serve):
    puppets = {"good": Puppet(), "bad": Puppet()}
    host = serve()
    host.agent.skill(lambda ctx: puppets[ctx.text](ctx), id="work")
    good, bad = (host.send(v1(name, configuration=NOW))["id"] for name in puppets)
    failed = set()

    def fail(writes):
        ids = {write.head.id for write in writes}
        if bad in ids or bad not in failed:
            failed.update(ids)
            raise OSError("no")

    before_each_write(host.agent, fail)
    puppets["good"].give("a", None)
    eventually(lambda: good in failed)
    puppets["bad"].give("b", None)
    assert text_of(host.task(good, "completed")) == "a"
    del host.agent.tasks.store.write


def test_a_send_that_was_refused_while_it_waited_never_runs(serve, monkeypatch):
    runs = []
    host = serve()
    host.agent.skill(lambda ctx: runs.append(ctx.text), id="note")
    host.send(v1("first"))
    with held_at_its_next_write(host, lambda: host.call("SendMessage", v1("held"))):
        monkeypatch.setattr(store_calls, "STORE_TIMEOUT", 0.1)
        assert host.call("SendMessage", v1("refused")).status == 503
        monkeypatch.undo()
    host.send(v1("last"))
    assert host.agent.stats()["total"] == 3  # a stored task could be restarted later
    host.agent.close()
    assert sorted(runs) == ["first", "held", "last"]


def test_an_answer_to_one_question_is_not_taken_for_the_next(serve):
    slow, quick = (serve() for _ in range(2))
    for host in (slow, quick):
        host.agent.skill(lambda ctx: InputRequired(f"After {ctx.text}?"), id="ask")
    task_id = quick.send(v1("a"))["id"]
    with held_at_its_next_write(slow, lambda: slow.call("SendMessage", v1("late", taskId=task_id)).json) as reply:
        assert state_of(quick.send(v1("b", taskId=task_id))) == "input-required"
    assert reply.result().get("error", {}).get("code") == -32004


def come_back_just_in_time(deaths):
    """A worker that seemed dead writes just before another's sweep does. Gives the task as the other sees it."""
    first = deaths.worker()
    task_id = first.send(v1(configuration=NOW))["id"]
    second = deaths.worker()
    with held_at_its_next_write(second, second.agent.tasks.sweep):
        first.clock.now = deaths.now
        first.give("back")
        eventually(lambda: text_of(first.task(task_id)))
    return second.task(task_id)


def test_a_worker_that_comes_back_just_in_time_is_not_restarted(serve):
    deaths = Deaths(serve, restartable=True)
    assert (text_of(come_back_just_in_time(deaths)), len(deaths.runs)) == ("back", 1)


def test_a_restarted_skill_does_not_see_the_variables_of_whoever_noticed(serve):
    secret, seen = contextvars.ContextVar("secret", default=None), []
    deaths = Deaths(serve, restartable=True)
    task_id = deaths.worker().send(v1(configuration=NOW))["id"]
    second = deaths.worker()
    second.agent.skills.unregister("work")
    second.agent.skill(lambda ctx: seen.append(secret.get()), id="work", restartable=True)
    contextvars.Context().run(lambda: secret.set("another caller's") and second.agent.tasks.get(task_id))
    second.task(task_id, "completed")
    assert seen == [None]


def test_a_worker_that_comes_back_just_in_time_is_not_failed(serve):
    assert state_of(come_back_just_in_time(Deaths(serve))) == "working"


def test_a_worker_that_closes_late_does_not_give_up_another_workers_lease(serve):
    deaths = Deaths(serve, restartable=True)
    first = deaths.worker()
    task_id = first.send(v1(configuration=NOW))["id"]
    stop_ticking(first.agent, "poll")
    second = deaths.worker()
    second.agent.tasks.sweep()
    held = stored_head(second, task_id)
    first.agent.close(0)
    assert (held.restarts, stored_head(second, task_id).lease_id) == (1, held.lease_id)


def test_a_turn_that_is_committed_as_the_agent_closes_ends_with_a_state(serve):
    host = serve(count)
    with held_at_its_next_write(host, lambda: host.send(v1())) as task:
        complete(engine(host.agent).executor.close(ON_THREAD, 0))
    assert "shut down" in str(task.result()["status"])


def test_a_group_has_one_write_for_each_task(serve):
    host = serve(count)
    task_id = host.send(v1())["id"]
    journal, head = engine(host.agent).journal, stored_head(host, task_id)
    with held_at_its_next_write(host, lambda: host.send(v1())):
        edits = [partial(journal.edits.amend, Artifact([Part(text)], text)) for text in "ab"]
        commits = [journal.submit(head, edit) for edit in edits]
    assert [commit.result(5).seq for commit in commits] == [head.seq + 1, head.seq + 2]


def test_a_run_that_its_loop_cancels_before_its_first_step_ends_its_task():
    agent = Agent("A")

    @agent.skill
    async def work(ctx):
        return "never"

    async def leave():
        task = await agent.send_async(wait=False)
        for other in asyncio.all_tasks() - {asyncio.current_task()}:
            other.cancel()
        return task.id

    task_id = asyncio.run(leave())
    assert (agent.tasks.get(task_id).state, agent.running) == ("failed", 0)
    agent.close()


def test_async_work_that_is_canceled_on_its_way_to_the_loop_does_not_begin():
    begun, agent = [], Agent("A")

    async def work():
        begun.append(True)

    @agent.skill
    def wrapper(ctx):
        agent.tasks.cancel(ctx.task_id)
        return Awaitable(work)

    assert agent.send().state == "canceled"
    eventually(lambda: not engine(agent).executor._runs)
    agent.close()
    assert begun == []


class Awaitable:
    def __init__(self, function):
        self.function = function

    def __await__(self):
        return self.function().__await__()


class TestAFeedOfAPrivateStore:
    """It has no poll, so it must take what threads publish in any order."""

    @pytest.fixture(autouse=True)
    def task(self):
        self.tasks = TaskManager()
        self.id = self.tasks.create("hi").id
        self.journal = self.tasks._tasks.journal
        self.record = complete(self.journal.read(ON_THREAD, self.id))
        yield
        self.tasks.close()

    def test_has_a_write_that_came_between_the_read_and_the_feed(self):
        self.tasks.cancel(self.id)
        assert self.journal.follow(self.record).state == "canceled"

    def test_takes_a_later_write_that_is_published_first(self):
        feed, store, seen = self.journal.follow(self.record), self.tasks.store, []

        def overtaken(writes):
            del store.write
            outcomes = store.write(writes)
            seen.append((self.tasks.cancel(self.id).state, len(feed.log)))
            return outcomes

        store.write = overtaken
        self.tasks.transition(self.id, "working")
        assert seen == [("canceled", 3)]
        assert (feed.state, feed.head.state) == ("canceled", "canceled")

    def test_is_one_for_two_readers_who_come_together(self, monkeypatch):
        feeds, first = self.journal.feeds, self.journal.follow(self.record)
        answers = iter([None])  # as if it were not there yet
        monkeypatch.setattr(feeds, "get", lambda task_id: next(answers, first))
        assert self.journal.follow(self.record) is first
