"""Who recovers a task, when and where, and what must not stop that."""

import asyncio
import functools
import logging
import threading

import pytest

from a2a_core import Agent, BearerAuth, InputRequired, Limits, SQLiteStore
from a2a_core.errors import NotCommitted, Unavailable, UnusableStore
from a2a_core.model import snapshots
from a2a_core.model.events import UnknownEvent
from a2a_core.stores.sql import store as sql
from a2a_core.support.waiting import ON_THREAD, complete

from ..scenes import Deaths, Puppet, before_each_write, count, held_at_its_next_write, recall
from ..wire import NOW, Clock, echo, engine, eventually, has_no_feeds, state_of, stored_head, text_of, v1

pytestmark = pytest.mark.stores("shared")


@pytest.fixture
def orphan(serve):
    """A restartable task of the skill `work`, whose worker has given it up."""
    host = Deaths(serve, restartable=True).worker()
    task_id = host.send(v1(configuration=NOW))["id"]
    host.agent.close(0)
    return task_id


def later(seconds):
    clock = Clock()
    clock.now += seconds
    return clock


def test_a_restartable_task_outlives_an_outage_longer_than_its_ttl(serve):
    deaths = Deaths(serve, restartable=True)
    task_id = deaths.worker().send(v1(configuration=NOW))["id"]
    deaths.now += 10 * Limits().ttl
    second = deaths.worker()
    second.give("again", None)
    assert text_of(second.task(task_id, "completed")) == "again"


def test_a_worker_without_the_skill_leaves_the_task_to_one_that_has_it(serve, orphan):
    stranger = serve(echo, clock=later(3600))
    stranger.agent.tasks.sweep()
    assert state_of(stranger.task(orphan)) == "working"
    able = serve(clock=later(3600))
    able.agent.skill(echo, id="work", restartable=True)
    assert text_of(able.task(orphan, "completed")) == "hi"


def test_a_task_whose_skill_no_worker_has_ends_at_last(serve, orphan):
    stranger = serve(echo, clock=later(Limits().input_ttl + 100))
    assert state_of(stranger.task(orphan)) == "failed"


def test_a_restart_waits_for_the_wrapped_app_and_runs_on_its_loop(new_store, orphan):
    clock, resources = later(100), {}
    agent = Agent("Test agent", store=new_store(), clock=clock)

    @agent.skill(restartable=True)
    async def work(ctx):
        return str(resources["loop"] is asyncio.get_running_loop())

    async def app(scope, receive, send):
        await receive()
        await asyncio.to_thread(agent.tasks.get, orphan)  # it uses the agent as it starts
        clock.now += 100
        await asyncio.to_thread(engine(agent).sweep)
        resources["loop"] = asyncio.get_running_loop()
        await send({"type": "lifespan.startup.complete"})
        await asyncio.to_thread(eventually, lambda: agent.tasks.get(orphan).state != "working")

    async def main():
        events = asyncio.Queue()
        for kind in ("startup", "shutdown"):
            events.put_nowait({"type": f"lifespan.{kind}"})
        await agent.asgi.wrap(app)({"type": "lifespan"}, events.get, asyncio.Queue().put)

    asyncio.run(main())
    assert agent.tasks.get(orphan).text == "True"
    agent.close()


def test_a_restart_runs_on_the_loop_that_serves_requests(serve, orphan):
    host = serve(clock=later(100))

    @host.agent.skill(restartable=True)
    async def work(ctx):
        return str(asyncio.get_running_loop() is host.loop)

    asyncio.run(host.agent.send_async("a warm-up, on a loop of its own"))
    assert text_of(host.task(orphan, "completed")) == "True"


async def never_reads(ctx):
    return f"{ctx.text}{ctx.principal}" if ctx.text else ctx.emit("conversation")


async def takes_no_context(text: str):
    return text


async def seldom_reads(ctx):
    return ctx.text or len(ctx.conversation)


async def passes_it_on(ctx):
    text = ctx.text
    return text or max(ctx, text)


async def closes_over_it(ctx):
    return (lambda: ctx.text)()


@functools.wraps(never_reads)
async def decorated(*arguments):
    return await never_reads(*arguments)


@pytest.mark.parametrize(
    "skill", [never_reads, takes_no_context, seldom_reads, passes_it_on, closes_over_it, decorated]
)
def test_a_conversation_is_read_ahead_unless_the_skill_has_no_use_for_it(serve, monkeypatch, skill):
    host = serve(skill)
    store, searches = host.agent.tasks.store, []
    find_each = store.find_each
    monkeypatch.setattr(store, "find_each", lambda queries: searches.append(queries) or find_each(queries))
    host.send(v1(contextId="c" * 32))
    assert len(searches) == (skill not in (never_reads, takes_no_context))


def test_a_program_without_a_host_restarts_tasks_once_it_has_run_for_a_while(serve, orphan):
    clock = later(100)
    agent = serve(clock=clock).agent
    agent.skill(echo, id="work", restartable=True)
    assert len(agent.tasks.events(orphan)) == 2
    clock.now += Limits().lease
    eventually(lambda: agent.tasks.get(orphan).state == "completed")


def test_output_that_waits_for_the_store_is_not_silence(serve):
    puppet, clock, other_clock = Puppet(), Clock(), Clock()
    host, other = serve(puppet, clock=clock), serve(puppet, clock=other_clock)
    task_id = host.send(v1(configuration=NOW))["id"]
    store = host.agent.tasks.store
    write, refused = store.write, threading.Event()

    def refuse_output(writes):
        if any("yielded" in repr(one.events) for one in writes):
            refused.set()
            raise NotCommitted
        return write(writes)

    store.write = refuse_output
    puppet.give("yielded")
    assert refused.wait(10)
    clock.now = other_clock.now = clock.now + 2 * Limits().ttl
    for worker in (other, host):
        worker.agent.tasks.sweep()
    store.write = write
    puppet.give(None)
    assert text_of(host.task(task_id, "completed")) == "yielded"


def test_a_silent_run_is_failed_by_its_own_worker_though_its_lease_is_renewed(serve):
    clock = Clock()
    host = serve(Puppet(), clock=clock)
    task_id = host.send(v1(configuration=NOW))["id"]
    clock.now += Limits().ttl
    engine(host.agent).journal._renew_leases()
    host.agent.tasks.sweep()
    assert stored_head(host, task_id).state == "failed"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE @tasks SET fields = '{' WHERE id = ?",
        'UPDATE @tasks SET fields = replace(fields, \'"deadline":\', \'"deadline":null,"x":\') WHERE id = ?',
        "UPDATE @tasks SET lease_end = 'text' WHERE id = ?",
        "UPDATE @tasks SET revision = 0, state = 'odd' WHERE id = ?",
        "UPDATE @events SET events = '[{\"Turn\": 1}]' WHERE task = ?",
    ],
)
def test_a_damaged_task_stops_no_sweep_list_or_stream(serve, damage, caplog, pytestconfig):
    if "'text'" in damage and pytestconfig.getoption("postgres"):
        pytest.skip("only SQLite lets text into a column of numbers")
    clock = Clock()
    host = serve(count, clock=clock, auth=BearerAuth("t"))
    bad, good = (host.send(v1(contextId="c"), token="t")["id"] for _ in range(2))
    stream = host.call("SubscribeToTask", {"id": good}, token="t")
    host.agent.tasks.store._select(damage, bad)
    assert "damaged" in host.error("GetTask", {"id": bad}, token="t")["message"]
    assert [task["id"] for task in host.result("ListTasks", {}, token="t")["tasks"]] == [good]
    clock.now += Limits().input_ttl
    host.agent.tasks.sweep()
    assert state_of(stream.results()[-1]["statusUpdate"]) == "failed"
    assert sum("is damaged" in message for message in caplog.messages) == 1


def test_after_a_failed_poll_the_next_asks_only_for_news(serve, monkeypatch):
    host = serve(count)
    task_id = host.send(v1())["id"]
    stream = host.call("SubscribeToTask", {"id": task_id})
    store, asked = host.agent.tasks.store, []
    read = store.read

    def fail_once(*arguments):
        asked.append(arguments)
        if len(asked) == 1:
            raise OSError("away")
        return read(*arguments)

    monkeypatch.setattr(store, "read", fail_once)
    eventually(lambda: len(asked) >= 3)
    assert asked[:3] == [({task_id: len(host.agent.tasks.events(task_id))}, True)] * 3
    assert state_of(stream.next()["result"]["task"]) == "input-required"


def test_what_a_later_release_stored_is_kept(serve):
    host = serve(count)
    task_id = host.send(v1("a"))["id"]
    store = host.agent.tasks.store
    store._select("UPDATE @tasks SET fields = '{\"later\":1,' || substr(fields, 2)")
    store._select('UPDATE @events SET events = replace(events, \'{"Status":{"state":"working",\', ?)', '{"Later":{')
    other = serve(count)
    assert text_of(other.send(v1(".", taskId=task_id))) == "a."
    assert stored_head(other, task_id).unknown == {"later": 1}
    assert type(other.agent.tasks.events(task_id)[1]) is UnknownEvent


def test_a_turn_of_a_long_task_reads_and_folds_only_what_is_new(serve, monkeypatch):
    host = serve()
    host.agent.skill(lambda ctx: InputRequired(str(len(ctx.history))), id="ask")
    task_id = host.send(v1())["id"]
    for _ in range(30):
        host.send(v1(taskId=task_id))
    eventually(lambda: has_no_feeds(host.agent))
    store, lengths = host.agent.tasks.store, []
    read = store.read

    def measured(*arguments):
        found = read(*arguments)
        lengths.extend(len(record.log) for record in found.values())
        return found

    fold = snapshots.fold
    monkeypatch.setattr(store, "read", measured)
    monkeypatch.setattr(snapshots, "fold", lambda task, events: lengths.append(len(events)) or fold(task, events))
    task = host.send(v1(taskId=task_id))
    assert (task["status"]["message"]["parts"][0]["text"], len(task["history"])) == ("63", 64)
    assert max(lengths) <= 3


def test_a_question_can_be_answered_after_the_program_has_added_output(serve):
    host = serve(count)
    task_id = host.send(v1("a"))["id"]
    host.agent.tasks.add_artifact(task_id, "note ")
    assert text_of(host.send(v1(".", taskId=task_id))) == "note a."


def test_a_cancel_from_another_worker_is_not_starved_by_a_stream(serve):
    puppet = Puppet()
    host, other = serve(puppet), serve(puppet)
    task_id = host.send(v1(configuration=NOW))["id"]
    attempts = []

    def stream_more(writes):
        attempts.append(writes)
        puppet.give("x")
        eventually(lambda: len(text_of(host.task(task_id))) == len(attempts))

    before_each_write(other.agent, stream_more)
    canceled = other.result("CancelTask", {"id": task_id})
    assert (state_of(canceled), text_of(canceled), len(attempts)) == ("canceled", "x", 1)


def test_a_worker_that_closes_as_it_takes_a_task_over_hands_it_on(serve, orphan):
    host = serve(clock=later(100))
    host.agent.skill(Puppet(), id="work", restartable=True)
    with held_at_its_next_write(host, host.agent.tasks.sweep):
        complete(engine(host.agent).executor.close(ON_THREAD, 0))
    host.agent.close()
    last = serve(clock=later(100))
    last.agent.skill(echo, id="work", restartable=True)
    assert text_of(last.task(orphan, "completed")) == "hi"


def test_the_wait_for_a_commit_is_not_silence(serve):
    puppet, clock = Puppet(), Clock()
    host = serve(puppet, clock=clock)
    with held_at_its_next_write(host, lambda: host.send(v1(configuration=NOW))) as task:
        clock.now += Limits().ttl
    assert state_of(host.task(task.result()["id"])) == "working"


def test_a_plain_skill_reads_its_conversation_through_the_pool_and_through_an_outage(serve, monkeypatch):
    host = serve(recall)
    context_id = host.send(v1("a"))["contextId"]
    store, threads = host.agent.tasks.store, []
    find = store.find

    def away_twice(query):
        threads.append(threading.current_thread().name)
        if len(threads) < 3:
            raise OSError("away")
        return find(query)

    monkeypatch.setattr(store, "find", away_twice)
    assert text_of(host.send(v1("b", contextId=context_id))) == "user:a|agent:nothing"
    assert threads == ["a2a-reader"] * 3


def test_a_program_without_a_host_restarts_a_task_on_its_own_loop(serve, orphan):
    clock = later(100)
    agent = serve(clock=clock).agent

    async def main():
        @agent.skill(restartable=True)
        async def work(ctx, loop=asyncio.get_running_loop()):  # noqa: B008
            return str(asyncio.get_running_loop() is loop)

        await agent.send_async()
        clock.now += Limits().lease
        await asyncio.to_thread(eventually, lambda: agent.tasks.get(orphan).state == "completed")

    asyncio.run(main())
    assert agent.tasks.get(orphan).text == "True"


class TestARenamedAgent:
    @pytest.fixture
    def path(self, tmp_path, monkeypatch):
        old = Agent("Old", store=SQLiteStore(tmp_path / "tasks.db"))
        old.skill(echo)
        self.task_id = old.send("hi").id
        old.close()
        monkeypatch.setattr(sql, "_opened_here", set())  # as in a new process
        return tmp_path / "tasks.db"

    def agent(self, name, path, **options):
        agent = Agent(name, store=SQLiteStore(path, **options))
        agent.skill(echo)
        return agent

    def test_is_refused_with_both_ways_out(self, path, caplog):
        caplog.set_level(logging.ERROR)
        agent = self.agent("New", path)
        with pytest.raises(UnusableStore, match="namespace=<the old name>.*namespace=<its own name>"):
            agent.start()
        with pytest.raises(Unavailable, match="namespace=") as refusal:
            agent.send("hi")
        assert ("Old" in caplog.text, "Old" in str(refusal.value)) == (True, False)

    def test_fails_the_lifespan(self, path):
        sent = []

        async def receive():
            return {"type": "lifespan.startup"}

        async def send(event):
            sent.append(event)

        asyncio.run(self.agent("New", path).asgi({"type": "lifespan"}, receive, send))
        assert [(event["type"], "namespace=" in event["message"]) for event in sent] == [
            ("lifespan.startup.failed", True)
        ]

    def test_finds_its_tasks_under_the_old_namespace(self, path):
        agent = self.agent("New", path, namespace="Old")
        assert agent.tasks.get(self.task_id).text == "hi"
        agent.close()

    def test_a_second_agent_is_known_once_it_has_named_its_namespace(self, path):
        for options in ({"namespace": "New"}, {}):
            agent = self.agent("New", path, **options)
            assert agent.send("hi").text == "hi"
            agent.close()

    def test_a_second_agent_beside_the_first_needs_nothing(self, path):
        agents = [self.agent(name, path) for name in ("New", "Old")]
        assert agents[0].send("hi").text == "hi"
        agents[0].close()
