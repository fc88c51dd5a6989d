"""PostgreSQL at a distance: round trips, slow links, lost replies and racing workers."""

import asyncio
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psycopg
import pytest

from a2a_core import Agent, InputRequired, Limits, Message, Part, PostgresStore
from a2a_core.errors import TaskNotCancelable, Unavailable
from a2a_core.model.events import Head
from a2a_core.stores.base import Write
from a2a_core.stores.sql.drivers import DatabaseError
from a2a_core.support.threads import Ticker
from a2a_core.workers import store_calls

from ..fake_hosts import WsgiHost
from ..proxy import Proxy
from ..wire import Clock, echo, engine, eventually, text_of

WRITE = b"json_to_recordset"


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def worker(proxy):
    """Makes an agent that reaches the database through the proxy, or at the URL given."""
    with ExitStack() as stack:

        def make(skill, url=proxy.url, once=False, restartable=False, **options):
            agent = Agent("Far", store=PostgresStore(lambda: psycopg.connect(url)), **options)
            agent.skill(skill, id="work", once=once, restartable=restartable, default=True)
            stack.callback(agent.close, 0)
            agent.start()
            return agent

        yield make


@pytest.fixture
def no_timers(monkeypatch):
    """No poll, sweep or renewal runs by itself, so no call can lean on them and all is counted."""
    monkeypatch.setattr(Ticker, "add", lambda ticker, method: None)


def round_trips(proxy, call):
    before = proxy.round_trips
    call()
    return proxy.round_trips - before


def order(message_id="order"):
    return Message([Part(message_id)], message_id=message_id)


@pytest.mark.parametrize("once", [False, True])
def test_a_lone_send_takes_two_round_trips(proxy, worker, no_timers, once):
    agent = worker(echo, once=once)
    assert round_trips(proxy, lambda: agent.send("hi")) == 2


def test_an_async_skills_conversation_takes_one_more(proxy, worker, no_timers):
    async def chat(ctx):
        return str(len(ctx.conversation))

    agent = worker(chat, limits=Limits(conversation=200))
    context_id = agent.send("hi").context_id
    for _ in range(59):
        agent.send("hi", context_id=context_id)
    answers = []
    assert round_trips(proxy, lambda: answers.append(agent.send("hi", context_id=context_id))) == 3
    assert answers[0].text == "120"


def test_a_late_turn_moves_no_more_bytes_than_an_early_one(proxy, worker, no_timers):
    async def ask(ctx):
        return InputRequired(str(len(ctx.conversation)))

    agent = worker(ask)
    task_id = agent.send("hi").id
    sizes = []
    for _ in range(200):
        before = sum(proxy.bytes.values())
        task = agent.send("hi", task_id=task_id)
        sizes.append(sum(proxy.bytes.values()) - before)
    assert (sizes[-1] <= sizes[0], task.status.text) == (True, str(Limits.conversation))


def test_a_page_of_100_takes_two_round_trips(proxy, worker, no_timers):
    host = WsgiHost(worker(echo, auth=lambda request: "alice"))
    for _ in range(101):
        host.agent.send("hi", principal="alice")
    before = proxy.round_trips
    page = host.result("ListTasks", {"pageSize": 100, "includeArtifacts": True})
    assert proxy.round_trips - before == 2
    assert (list(map(text_of, page["tasks"])), page["totalSize"]) == (["hi"] * 100, 101)


def test_one_round_trip_follows_200_streams(url, proxy, worker, no_timers):
    runner = worker(echo, url)
    follower = WsgiHost(worker(echo))
    ids = [runner.tasks.create("hi").id for _ in range(200)]
    streams = [follower.call("SubscribeToTask", {"id": task_id}) for task_id in ids]
    for stream, task_id in zip(streams, ids, strict=True):
        stream.next()
        runner.tasks.add_artifact(task_id, task_id)
    assert round_trips(proxy, engine(follower.agent).journal._poll) == 1
    updates = [stream.next()["result"]["artifactUpdate"] for stream in streams]
    assert [update["artifact"]["parts"][0]["text"] for update in updates] == ids


@pytest.mark.parametrize("restartable", [False, True])
@pytest.mark.parametrize("total", [40, 400])
def test_recovery_works_in_batches(url, proxy, worker, no_timers, total, restartable):
    async def hang(ctx):
        await asyncio.Event().wait()

    clock = Clock()
    doomed = worker(hang, url, restartable=restartable, clock=clock)
    for _ in range(total):
        doomed.send("hi", wait=False)
    runs = []

    def wait(ctx):
        runs.append(ctx.task_id)
        ctx.wait(60)

    survivor = worker(wait, restartable=restartable, clock=clock)
    proxy.delay = 0.2  # long enough for the rest of a batch to queue behind its first write
    before = proxy.round_trips
    for _ in range(2):  # the lease, and the grace period
        clock.now += 20
        survivor.tasks.sweep()
    assert proxy.round_trips - before <= 12
    proxy.delay = 0
    eventually(lambda: len(runs) + survivor.stats()["counts"]["failed"] == total)
    assert len(set(runs)) == total * restartable


def test_a_restarted_async_skill_adds_one_query_for_its_context(url, proxy, worker, no_timers):
    async def hang(ctx):
        runs.append(len(ctx.conversation))
        await asyncio.Event().wait()

    runs = []
    clock = Clock()
    doomed = worker(hang, url, restartable=True, clock=clock)
    for _ in range(100):
        doomed.send("hi", wait=False)
    survivor = worker(hang, restartable=True, clock=clock)
    proxy.delay = 0.05
    before = proxy.round_trips
    for _ in range(2):
        clock.now += 20
        survivor.tasks.sweep()
    assert proxy.round_trips - before <= 100 + 40  # batches, and opening more connections
    eventually(lambda: len(runs) == 200)


def test_a_large_file_on_a_slow_link_holds_up_nothing_and_costs_no_lease(proxy, worker):
    file = random.Random(1).randbytes(7_000_000)
    finish = threading.Event()

    def work(ctx):
        if ctx.text == "wait":
            finish.wait(120)
        return Part(raw=ctx.files[0].raw) if ctx.files else "done"

    def while_others_send(call):
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(call)
            sends = 0
            while not result.done():
                assert [agent.send("hi").text for agent in (one, two)] == ["done", "done"]
                sends += 1
        assert sends > 10
        return result.result()

    one, two = (worker(work, limits=Limits(lease=3)) for _ in range(2))
    bystanders = [agent.send("wait", wait=False).id for agent in (one, two)]
    proxy.bandwidth = 2_000_000  # each copy takes longer than a lease
    task = while_others_send(lambda: one.send("copy", files=[Part(raw=file)]))
    fetched = while_others_send(lambda: two.tasks.get(task.id))
    assert fetched.state == "completed"
    assert fetched.artifacts[0].parts[0].raw == fetched.history[0].parts[1].raw == file
    finish.set()
    for task_id in bystanders:
        eventually(lambda: one.tasks.get(task_id).state == "completed")  # noqa: B023


@pytest.fixture
def runs():
    return []


@pytest.fixture
def pay(runs):
    def pay(ctx):
        runs.append(ctx.text)
        return "paid"

    return pay


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize("marker", [WRITE, b"paid"], ids=["turn", "output"])
def test_a_lost_commit_is_repeated_and_not_doubled(proxy, worker, pay, runs, once, lost, marker):
    agent = worker(pay, once=once)
    held = proxy.hold(lost, marker)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(agent.send, order())
        held.drop()
    assert (sending.result().text, runs, agent.stats()["total"]) == ("paid", ["order"], 1)
    assert len(agent.tasks.events(sending.result().id)) == 4


@pytest.mark.parametrize("marker", [WRITE, b"paid"], ids=["turn", "output"])
def test_a_commit_that_lands_after_its_repeat_changes_nothing(proxy, worker, pay, runs, marker):
    agent = worker(pay, once=True)
    held = proxy.hold("request", marker)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(agent.send, order())
        held.cut_client()
    task = sending.result()
    held.release()
    assert agent.tasks.get(task.id) == agent.send(order()) == task
    assert (task.text, runs) == ("paid", ["order"])


@pytest.mark.parametrize("retried_first", [False, True])
def test_a_once_message_that_lands_after_its_caller_gave_up_runs_once(
    url, proxy, worker, pay, runs, monkeypatch, retried_first
):
    far = worker(pay, once=True)
    near = worker(pay, url, once=True)
    held = proxy.hold("request", WRITE)
    proxy.refusing = True
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(store_calls, "STORE_TIMEOUT", 1)
        sending = pool.submit(far.send, order())
        held.cut_client()
        named = sending.exception().task_id
    assert (bool(named), runs) == (True, [])

    if retried_first:
        assert near.send(order()).id != named
    held.release()
    proxy.refusing = False
    task = near.send(order())
    assert (task.text, task.id == named) == ("paid", not retried_first)
    eventually(lambda: not engine(far).executor._runs)
    assert (runs, near.stats()["total"]) == (["order"], 1)


def test_a_plain_refusal_means_that_the_skill_never_runs(proxy, worker, pay, runs, monkeypatch):
    def refusal(message_id):
        with pytest.raises(Unavailable) as error:
            agent.send(order(message_id))
        return error.value

    agent = worker(pay, once=True)
    held = proxy.hold("request", WRITE)
    with monkeypatch.context() as patch:
        patch.setattr(store_calls, "STORE_TIMEOUT", 1)
        assert refusal("held").task_id
        assert refusal("queued behind it").task_id is None
    held.release()
    eventually(lambda: agent.stats()["counts"]["completed"])

    proxy.refusing = True
    proxy.cut()
    with pytest.raises(Unavailable):
        agent.stats()
    assert refusal("not connected").task_id is None
    proxy.refusing = False
    assert agent.send(order("later")).text == "paid"
    assert (runs, agent.stats()["total"]) == (["held", "later"], 2)


def test_a_cancel_gets_through_a_stream_that_never_pauses(url, proxy, worker, no_timers):
    stopped = threading.Event()

    async def chatter(ctx):
        try:
            while True:
                yield "x"
                await asyncio.sleep(0)
        finally:
            stopped.set()

    runner = worker(chatter, url)  # next to the database, so it writes many times in a round trip
    canceller = worker(chatter)
    proxy.delay = 0.01
    task_id = runner.send("go", wait=False).id
    eventually(lambda: runner.tasks.get(task_id).output)
    assert round_trips(proxy, lambda: canceller.tasks.cancel(task_id)) == 3
    assert stopped.wait(10)
    task = runner.tasks.get(task_id)
    assert (task.state, task) == ("canceled", canceller.tasks.get(task_id))


def test_workers_that_race_with_once_keys_and_cancels(url, worker, runs):
    async def work(ctx):
        runs.append(ctx.text)
        await asyncio.sleep(0.01)

    async def race(agent, seed):
        async def call(name):
            task = await agent.send_async(order(name), wait=False)
            with suppress(TaskNotCancelable):
                await asyncio.to_thread(agent.tasks.cancel, task.id)
            return name, task.id

        pairs = []
        for batch in range(10):
            names = [f"{batch}-{number}" for number in range(40)]
            random.Random(seed).shuffle(names)
            pairs += await asyncio.gather(*map(call, names))
        return dict(pairs)

    agents = [worker(work, url, once=True) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(asyncio.run, map(race, agents, range(6)))
    assert others == [first] * 5
    assert (agents[0].stats()["total"], max(Counter(runs).values())) == (400, 1)


def each_row_first(postgres, url, statement):
    postgres.run(
        url,
        f"""
        CREATE FUNCTION first() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {statement}; RETURN NEW; END $$;
        CREATE TRIGGER first BEFORE INSERT OR UPDATE ON a2a_tasks
            FOR EACH ROW EXECUTE FUNCTION first()""",
    )


def next_write(base):
    head = base.copy()
    head.revision += 1
    return Write(base, head)


def new_write(task_id, once_key=None):
    return next_write(Head(task_id, "c", None, "s", 1, 60, once_key=once_key))


@pytest.fixture
def errors():
    return []


@pytest.fixture
def store(url, errors):
    """It notes the SQLSTATE of each statement that fails."""

    class Noting(PostgresStore):
        def _execute(self, *arguments):
            try:
                return super()._execute(*arguments)
            except DatabaseError as error:
                errors.append(error.code)
                raise

    store = Noting(lambda: psycopg.connect(url)).open("tasks", Limits())
    store.census()
    yield store
    store.close()


@pytest.mark.parametrize("shared", ["tasks", "once keys", "tasks and their keys"])
def test_groups_in_opposite_orders_do_not_deadlock(postgres, url, store, errors, shared):
    a, b = map(next_write, store.write([new_write("a", "key a"), new_write("b", "key b")]))
    groups = {
        "tasks": [[a, b], [b, a]],
        "once keys": [
            [new_write("1", "x"), new_write("2", "y")],
            [new_write("3", "y"), new_write("4", "x")],
        ],
        "tasks and their keys": [[a, new_write("1", "key b")], [b, new_write("2", "key a")]],
    }[shared]
    each_row_first(postgres, url, "PERFORM pg_sleep(0.3)")  # so that the two overlap
    with ThreadPoolExecutor(2) as pool:
        outcomes = [outcome for group in pool.map(store.write, groups) for outcome in group]
    assert (errors, sum(isinstance(outcome, Head) for outcome in outcomes)) == ([], 2)


def test_the_victim_of_a_deadlock_tries_again(postgres, url, store, errors):
    postgres.run(url, "CREATE SEQUENCE tries")
    each_row_first(postgres, url, "IF nextval('tries') < 3 THEN RAISE deadlock_detected; END IF")
    write = new_write("a")
    assert (store.write([write]), errors) == ([write.head], ["40P01"] * 2)
