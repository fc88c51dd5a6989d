"""A web process and workers, as several agents on one database. The interoperability tests use real queues."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import Agent, InputRequired, Limits, Principal, Push, errors
from a2a_core.support.waiting import ON_LOOP
from a2a_core.workers import shared_engine

from ..wire import NOW, Clock, echo, engine, eventually, state_of, stop_ticking, stored_head, text_of, v1

pytestmark = [pytest.mark.stores("shared"), pytest.mark.both_hosts]


@pytest.fixture
def team(serve, new_store):
    """Makes a web host, and gives it `queued`, `clock`, and `worker()` for more agents like its own."""
    workers = []

    def make(skill, queue=None, skill_options=None, **options):
        queued = []
        clock = Clock()
        options = {"queue": queue or queued.append, "clock": clock, **options}
        web = serve(**options)
        web.agent.skill(skill, id="work", **skill_options or {})

        def worker(skill=skill, **changes):
            workers.append(Agent("Test agent", store=new_store(), **options | changes))
            workers[-1].skill(skill, id="work", **skill_options or {})
            return workers[-1]

        web.queued, web.clock, web.worker = queued, clock, worker
        return web

    yield make
    for agent in workers:
        agent.close(0)


def submit(web, **options):
    return web.send(v1(configuration=NOW), **options)["id"]


def pass_time(web, seconds):
    web.clock.now += seconds
    web.agent.tasks.sweep()


async def async_echo(ctx):
    return ctx.text


@pytest.mark.parametrize("skill", [echo, async_echo])
@pytest.mark.parametrize("run", [Agent.run, lambda *arguments: asyncio.run(Agent.run_async(*arguments))])
def test_a_turn_waits_for_its_worker_and_runs_once(team, skill, run):
    web = team(skill)
    task = web.send(v1(configuration=NOW))
    assert (state_of(task), web.queued) == ("submitted", [task["id"]])
    worker = web.worker()
    assert run(worker, task["id"]) is True
    assert text_of(web.task(task["id"])) == "hi"
    assert run(worker, task["id"]) is False


def test_an_async_queue_function_runs_on_the_hosts_loop(team):
    seen = []

    async def queue(task_id):
        await asyncio.sleep(0.01)
        seen.append((task_id, threading.current_thread()))

    for function in (queue, lambda task_id: queue(task_id)):
        web = team(echo, function)
        task_id = submit(web)
        assert seen[-1] == (task_id, getattr(web, "thread", seen[-1][1]))


def test_waiting_sends_streams_questions_and_claims_cross_the_queue(team):
    def work(ctx, city: str):
        yield f"{ctx.step('once', os.urandom, 6)} {city} {ctx.claims['org']} {sorted(ctx.scopes)} {ctx.text};"
        if not ctx.resumed:
            yield InputRequired("Sure?")

    with ThreadPoolExecutor() as pool:
        web = team(work, lambda task_id: pool.submit(worker.run, task_id))
        worker = web.worker()
        task = web.send(v1("Rome"), principal=Principal("ann", ["a"], {"org": "acme"}))
        assert state_of(task) == "input-required"
        answer = v1("yes", taskId=task["id"])
        frames = web.call("SendStreamingMessage", answer, principal=Principal("ann", ["b"], {"org": "new"})).results()
    assert (state_of(frames[0]["task"]), state_of(frames[-1]["statusUpdate"])) == ("working", "completed")
    token = text_of(task).split()[0]
    expected = f"{token} Rome acme ['a'] Rome;{token} Rome new ['b'] yes;"
    assert text_of(web.task(task["id"], principal="ann")) == expected


def test_a_queued_turn_takes_no_second_answer(team):
    web = team(lambda ctx: InputRequired("?"))
    task_id = submit(web)
    web.worker().run(task_id)
    assert state_of(web.send(v1(taskId=task_id, configuration=NOW))) == "working"
    assert web.error("SendMessage", v1(taskId=task_id))["code"] == -32004
    assert web.queued == [task_id] * 2


def test_of_racing_deliveries_one_runs(team):
    runs = []
    web = team(lambda ctx: runs.append(1))
    task_id = submit(web)
    workers = [web.worker() for _ in range(3)] * 2
    all_have_read = threading.Barrier(len(workers))

    async def read_ahead(*arguments):
        all_have_read.wait(10)

    for worker in workers:
        engine(worker).executor.conversations.read_ahead = read_ahead
    with ThreadPoolExecutor(len(workers)) as pool:
        assert sum(pool.map(lambda worker: worker.run(task_id), workers)) == 1
    assert runs == [1]


def test_a_canceled_task_does_not_run_and_a_running_one_is_stopped(team):
    runs, begun = [], threading.Event()

    def wait(ctx):
        begun.set()
        runs.append(ctx.wait(20))

    web = team(wait)
    worker = web.worker()
    early, late = submit(web), submit(web)
    web.result("CancelTask", {"id": early})
    assert worker.run(early) is False
    with ThreadPoolExecutor() as pool:
        ran = pool.submit(worker.run, late)
        web.task(late, "working")
        assert begun.wait(10)
        web.result("CancelTask", {"id": late})
        assert (ran.result(10), runs) == (True, [True])
    pass_time(web, 1000)
    assert web.queued == [early, late]


def test_a_skills_failure_is_no_failure_of_run(team):
    web = team(lambda ctx: 1 / 0)
    task_id = submit(web)
    assert web.worker().run(task_id) is True
    assert state_of(web.task(task_id)) == "failed"


def test_run_says_why_it_cannot(team, caplog):
    web = team(echo)
    worker = web.worker()
    task_id = submit(web)
    assert worker.run("unknown") is False and "this worker's store or agent name" in caplog.text
    with pytest.raises(TypeError, match="as a str"):
        worker.run(task_id.encode())
    worker.skills.unregister("work")
    with pytest.raises(errors.UnknownSkill, match="stays queued"):
        worker.run(task_id)
    closed = web.worker()
    closed.close()
    with pytest.raises(errors.Unavailable, match="shutting down"):
        closed.run(task_id)
    assert web.worker().run(task_id)


def test_a_queue_needs_a_shared_store_and_a_task(new_store):
    with pytest.raises(ValueError, match="SQLiteStore"):
        Agent("Desk", queue=print)
    with pytest.raises(ValueError, match="SQLiteStore"):
        Agent("Desk").skill(echo, queue=print)
    with pytest.raises(ValueError, match="SQL store"):
        Agent("Desk").run("id")
    with pytest.raises(ValueError, match="needs a task"):
        Agent("Desk", store=new_store()).skill(echo, queue=print, task=False)
    with pytest.raises(TypeError, match="function"):
        Agent("Desk", store=new_store(), queue="celery")


def test_some_skills_run_here_though_the_agent_has_a_queue(team):
    web = team(echo)
    own = []
    web.agent.skill(echo, id="here", queue=None)
    web.agent.skill(echo, id="bare", task=False)
    web.agent.skill(echo, id="apart", queue=own.append)
    assert [web.agent.send("hi", skill=name).text for name in ("here", "bare")] == ["hi", "hi"]
    assert "apart" in web.agent.send("", skill="list-capabilities").text
    assert ([web.agent.send("", skill="apart", wait=False).id], []) == (own, web.queued)


def test_hand_overs_are_repeated_with_growing_pauses_by_one_worker(team):
    web = team(echo)
    other = web.worker()
    task_id = submit(web)
    counts = []
    for seconds in (29, 1, 119, 1, 479, 1):
        pass_time(web, seconds)
        other.tasks.sweep()
        counts.append(len(web.queued))
    assert counts == [1, 2, 2, 3, 3, 4]
    assert state_of(web.task(task_id)) == "submitted"  # well past the TTL
    assert other.run(task_id)
    pass_time(web, 5000)
    assert len(web.queued) == 4


def test_racing_sweeps_hand_over_once(team):
    web = team(echo)
    task_id = submit(web)
    head = stored_head(web, task_id)
    sweepers = [engine(web.worker()) for _ in range(2)]
    web.agent.close(0)
    web.clock.now += 30

    async def both():
        for sweeper in sweepers:
            sweeper.journal.start()
            await sweeper.tasks.attend(ON_LOOP, [head])
            await sweeper.queueing.wait(ON_LOOP, 5)

    asyncio.run(both())
    assert web.queued == [task_id] * 2


def test_a_broker_that_is_down_loses_nothing(team, caplog):
    calls = []

    def queue(task_id):
        calls.append(task_id)
        if len(calls) < 4:
            raise ConnectionError("refused")

    web = team(echo, queue)
    task_id = submit(web)
    for failures, pause in enumerate((2, 4, 8), 1):
        eventually(lambda failures=failures: stored_head(web, task_id).ticket.failures == failures)
        pass_time(web, pause - 1)
        assert len(calls) == failures
        pass_time(web, 1)
    assert (len(calls), "Could not hand task" in caplog.text) == (4, True)
    assert web.worker().run(task_id)


def test_a_call_that_hangs_is_repeated_and_one_that_fails_late_is_repeated_soon(team, monkeypatch):
    monkeypatch.setattr(shared_engine, "HAND_OVER_SECONDS", 0.01)
    timed_out = threading.Event()
    calls = []
    web = team(echo, lambda task_id: calls.append(task_id) or len(calls) == 1 and timed_out.wait(20) / 0)
    task_id = submit(web)
    eventually(lambda: calls)  # one that has not begun would be replaced, and not repeated
    pass_time(web, 30)
    eventually(lambda: calls == [task_id] * 2)
    timed_out.set()
    eventually(lambda: stored_head(web, task_id).ticket.due == web.clock.now + 1.875)


def test_an_async_call_that_hangs_is_canceled(team, monkeypatch):
    monkeypatch.setattr(shared_engine, "HAND_OVER_SECONDS", 0.01)
    canceled = threading.Event()

    async def hang(task_id):
        try:
            await asyncio.sleep(30)
        finally:
            canceled.set()

    submit(team(echo, hang, limits=Limits(lease=0.1)))
    assert canceled.wait(10)


def test_an_old_worker_leaves_a_task_with_a_new_argument_to_the_others(team):
    def new(city: str, days: int = 1):
        return f"{days} days in {city}"

    def old(city: str):
        return city

    web = team(new)
    task_id = web.agent.send(data={"city": "Rome", "days": 3}, wait=False).id
    with pytest.raises(errors.Unavailable, match="cannot take the arguments"):
        web.worker(old).run(task_id)
    assert web.worker().run(task_id) is True
    assert text_of(web.task(task_id)) == "3 days in Rome"


@pytest.mark.parametrize("spoil", [Agent.close, lambda worker: worker.skills.unregister("work")])
def test_a_delivery_that_a_worker_refuses_is_repeated_soon(team, spoil):
    web = team(echo)
    task_id = submit(web)
    worker = web.worker()
    spoil(worker)
    with pytest.raises(errors.A2AError):
        worker.run(task_id)
    pass_time(web, 2)
    eventually(lambda: web.queued == [task_id] * 2)


def test_a_broker_that_hangs_delays_a_reply_only_briefly(team, monkeypatch):
    monkeypatch.setattr(shared_engine, "HAND_OVER_SECONDS", 0.01)
    back = threading.Event()
    web = team(echo, lambda task_id: back.wait(20))
    assert state_of(web.send(v1(configuration=NOW))) == "submitted"
    back.set()


def test_a_web_process_that_dies_before_the_call_loses_nothing(team):
    web = team(echo)
    engine(web.agent).queueing.hand_over = lambda *arguments: None
    task_id = submit(web)
    stop_ticking(web.agent, "sweep")
    web.clock.now += 30
    web.worker().tasks.sweep()
    assert web.queued == [task_id]


def test_waiting_has_its_own_limit_and_counts_as_unfinished(team):
    web = team(echo, limits=Limits(queue_ttl=1000, unfinished=1, running=1))
    task_id = submit(web)
    assert web.call("SendMessage", v1()).status == 503
    pass_time(web, 1000)
    assert "no worker took it for 1000 s" in str(web.task(task_id, "failed")["status"])
    assert web.worker().run(task_id) is False


@pytest.mark.parametrize("restartable", [True, False])
def test_when_a_worker_dies(team, restartable):
    def stuck(ctx):
        yield ctx.step("a", str, "saved")
        ctx.wait(30)

    web = team(lambda ctx: ctx.step("a", lambda text: "again", "saved"), skill_options={"restartable": restartable})
    task_id = submit(web)
    with ThreadPoolExecutor() as pool:
        pool.submit(web.worker(stuck, clock=Clock()).run, task_id)  # its clock stands still
        eventually(lambda: text_of(web.task(task_id)) == "saved")
        assert web.worker().run(task_id) is False
        pass_time(web, 16)
        pass_time(web, 11)
        assert len(web.queued) == 1 + restartable
        assert web.worker().run(task_id) is restartable
    task = web.task(task_id)
    assert (state_of(task), text_of(task)) == ("completed" if restartable else "failed", "saved")


def test_a_canceled_run_async_gives_the_task_back(team):
    async def work(ctx):
        await asyncio.sleep(30)

    web = team(work, skill_options={"restartable": True})
    task_id = submit(web)

    async def impatient():
        running = asyncio.create_task(web.worker().run_async(task_id))
        await asyncio.to_thread(web.task, task_id, "working")
        await asyncio.sleep(0.05)
        running.cancel()
        await asyncio.wait([running])
        return running.cancelled()

    assert asyncio.run(impatient())
    pass_time(web, 1)
    eventually(lambda: web.queued == [task_id] * 2)
    assert stored_head(web, task_id).crashes == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_an_interrupted_run_keeps_its_task_until_its_step_has_ended(team, is_async):
    begun = threading.Event()
    leases = []

    def slow(task_id):
        begun.set()
        threading.Event().wait(0.1)
        leases.append(stored_head(web, task_id).lease_id)

    def work(ctx):
        return ctx.step("slow", slow, ctx.task_id)

    async def async_work(ctx):
        return await work(ctx)

    web = team(async_work if is_async else work, skill_options={"restartable": True})
    task_id = submit(web)

    async def impatient():
        running = asyncio.create_task(web.worker().run_async(task_id))
        await asyncio.to_thread(begun.wait, 10)
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(impatient())
    assert len(leases) == 1 and leases[0] != stored_head(web, task_id).lease_id


def test_a_worker_runs_only_what_it_is_given(team):
    web = team(lambda ctx: ctx.wait(30) and None, skill_options={"restartable": True, "queue": None})
    orphan = submit(web)
    web.agent.close(0)
    worker = web.worker()
    worker.run(orphan)
    web.clock.now += 100
    engine(worker).sweep()
    assert worker.tasks.store.read({orphan: 0})[orphan].head.restarts == 0


def test_turns_of_a_skill_that_has_lost_its_queue_still_run(team):
    web = team(echo)
    task_id = submit(web)
    web.agent.close(0)
    web.clock.now += 30
    deployed = web.worker(queue=None)
    deployed.tasks.sweep()
    eventually(lambda: deployed.tasks.get(task_id).state == "completed")


def test_run_returns_only_when_the_end_is_stored_and_told(team, mock):
    def slowly(notice):
        threading.Event().wait(0.03)
        notices.append(notice.state)

    def receive(handler):
        threading.Event().wait(0.03)
        posts.append(handler.body)
        handler.reply({})

    notices = []
    posts = []
    receiver = mock(receive)
    web = team(echo, push=Push(allow=[receiver.url]))
    task_id = web.send(v1(configuration={**NOW, "taskPushNotificationConfig": {"url": receiver.url}}))["id"]
    web.agent.close(0)
    worker = web.worker(observer=slowly)
    worker.run(task_id)
    assert (notices, b"COMPLETED" in posts[-1]) == (["working", "completed"], True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_that_exits_at_once_loses_nothing(team):
    web = team(lambda ctx: iter(["x"] * 500))
    worker = web.worker()
    first, second = submit(web), submit(web)
    worker.run(first)
    if not (child := os.fork()):
        try:
            worker.run(second)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    task = web.task(second)
    assert (state_of(task), text_of(task)) == ("completed", "x" * 500)
