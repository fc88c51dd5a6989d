"""`ctx.step`: what is saved, what runs again, and when a run must stop."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import date

import pytest

from a2a_core import Agent, InputRequired, Limits
from a2a_core.checkpoints import reaching
from a2a_core.model.events import Step

from ..fake_hosts import AsgiHost
from ..wire import NOW, Clock, engine, eventually, state_of, stop_ticking, stored_head, text_of, v1

pytestmark = pytest.mark.stores("memory", "shared")


@pytest.fixture
def host_kind():
    return AsgiHost


@pytest.fixture
def worker(serve):
    """Makes workers on one database. Each one's clock is past the leases of those before it."""
    clocks = []

    def make(skill, **limits):
        clock = Clock()
        clock.now += 100 * len(clocks)
        clocks.append(clock)
        host = serve(clock=clock, limits=Limits(**limits))
        host.agent.skill(skill, id="work", restartable=True)
        host.clock = clock
        host.agent.tasks.sweep()
        clock.now += 10
        host.agent.tasks.sweep()
        return host

    return make


@dataclass
class Quote:
    day: date
    seats: tuple


def steps_of(host, task_id):
    return [event.name for event in host.agent.tasks.events(task_id) if type(event) is Step]


def as_async(function):
    async def wrapper(*args, **kwargs):
        await asyncio.sleep(0)
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize("async_skill", [False, True])
@pytest.mark.parametrize("async_step", [False, True])
def test_code_before_a_question_is_not_repeated(serve, async_skill, async_step):
    calls = []
    seen = []

    def quote(day, name):
        calls.append(threading.current_thread())
        return Quote(day, (1, name))

    def go_on(ctx, value):
        seen.append(value)
        return "done" if ctx.resumed else InputRequired("Pay?")

    def step(ctx):
        return ctx.step("quote", as_async(quote) if async_step else quote, date(2030, 1, 2), name="a")

    async def book(ctx):
        return go_on(ctx, await step(ctx))

    host = serve()
    host.agent.skill(book if async_skill else lambda ctx: go_on(ctx, step(ctx)), id="book")
    assert text_of(host.send(v1(taskId=host.send(v1())["id"]))) == "done"
    assert seen == [{"day": "2030-01-02", "seats": [1, "a"]}] * 2
    assert [thread is host.thread for thread in calls] == [async_step]


def test_a_step_is_committed_before_it_returns_and_is_never_shown(serve):
    host = serve()

    @host.agent.skill
    def work(ctx):
        ctx.step("hidden-name", lambda argument: "hidden-result", "hidden-argument")
        return str(steps_of(host, ctx.task_id) == ["hidden-name"])

    frames = host.call("SendStreamingMessage", v1()).results()
    task_id = frames[0]["task"]["id"]
    assert text_of(host.task(task_id)) == "True"
    paths = [f"/a2a/tasks/{task_id}/stream", f"/api/a2a/tasks/{task_id}", f"/a2a/rest/tasks/{task_id}"]
    assert "hidden" not in str([frames, *(host.get(path).body for path in paths)])
    assert "hidden-argument" not in str(host.agent.tasks.events(task_id))


def test_gathered_steps_keep_their_own_results(serve):
    calls = []

    async def slow(number, pause):
        calls.append(number)
        await asyncio.sleep(pause)
        return number

    async def work(ctx):
        order = [2, 1, 0] if ctx.resumed else [0, 1, 2]
        results = await asyncio.gather(*(ctx.step(f"n:{n}", slow, n, 0.02 - n / 100) for n in order))
        return str(results) if ctx.resumed else InputRequired("?")

    host = serve(work)
    assert text_of(host.send(v1(taskId=host.send(v1())["id"]))) == "[2, 1, 0]"
    assert sorted(calls) == [0, 1, 2]


def test_a_name_is_used_once_in_a_run_unless_its_step_failed(serve, caplog):
    def work(ctx):
        with pytest.raises(ZeroDivisionError):
            ctx.step("a", lambda: 1 / 0)
        yield ctx.step("a", str, "first")
        yield ctx.step("a", str, "first")

    task = serve(work).send(v1())
    assert (state_of(task), text_of(task)) == ("failed", "first")
    assert "has had a step called a already" in caplog.text


@dataclass
class Order:
    client: object
    amount: int


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (1, 2, False),
        ("1", 1, False),
        ({"client": object(), "amount": 5}, {"amount": 5, "client": object()}, True),
        ({"client": object(), "amount": 5}, {"client": object(), "amount": 6}, False),
        (Order(object(), 5), Order(object(), 6), False),
        (date(2030, 1, 1), date(2030, 1, 2), False),
        (b"a", b"b", False),
        ({8, 0}, {0, 8}, True),
        ((1, float("nan")), [1, float("nan")], True),
        (threading.Lock(), threading.Lock(), True),
    ],
)
def test_a_replay_with_other_arguments_is_an_error(first, second, is_same, caplog):
    agent = Agent("Desk")

    @agent.skill
    def work(ctx):
        result = ctx.step("pay", lambda value: "paid", value=second if ctx.resumed else first)
        return result if ctx.resumed else InputRequired("?")

    task = agent.send("", task_id=agent.send("").id)
    assert (task.state == "completed", "other arguments" in caplog.text) == (is_same, not is_same)
    agent.close()


def test_arguments_are_taken_as_they_were_before_the_call(serve):
    def work(ctx):
        items = [1]
        ctx.step("grow", list.append, items, 2)
        return "done" if ctx.resumed else InputRequired("?")

    host = serve(work)
    assert text_of(host.send(v1(taskId=host.send(v1())["id"]))) == "done"


def test_a_result_that_is_not_json_names_its_step(serve, caplog):
    host = serve()
    host.agent.skill(lambda ctx: ctx.step("open", object), id="work")
    task = host.send(v1())
    assert (state_of(task), steps_of(host, task["id"])) == ("failed", [])
    assert "open" in caplog.text and "not JSON" in caplog.text


def test_results_count_towards_the_limit_on_output(serve):
    after = []
    host = serve(limits=Limits(output=10_000))
    host.agent.skill(lambda ctx: after.append(ctx.step("large", str, "x" * 20_000)), id="work")
    assert "Limits.output" in str(host.send(v1())["status"])
    eventually(lambda: not engine(host.agent).executor._runs)
    assert after == []


def test_a_finished_step_is_a_sign_of_life(serve):
    clock = Clock()
    host = serve(clock=clock)

    def take_long():
        clock.now += 200
        host.agent.tasks.sweep()

    host.agent.skill(lambda ctx: str([ctx.step(name, take_long) for name in "abc"]), id="work")
    assert state_of(host.send(v1())) == "completed"


def test_a_canceled_run_starts_no_further_step(serve):
    calls = []
    host = serve()

    @host.agent.skill
    def work(ctx):
        host.agent.tasks.cancel(ctx.task_id)
        for name in "ab":
            try:
                ctx.step(name, calls.append, name)
            except Exception:
                calls.append("caught")

    assert state_of(host.send(v1())) == "canceled"
    eventually(lambda: not engine(host.agent).executor._runs)
    assert calls == []


@pytest.mark.stores("shared")
def test_a_run_asks_the_store_before_a_step_and_does_not_trust_its_poll(worker, monkeypatch):
    monkeypatch.setattr(reaching, "_JUST_NOW", 0)
    calls = []
    go_on = threading.Event()
    first = worker(lambda ctx: go_on.wait(10) and ctx.step("pay", calls.append, 1))
    task_id = first.send(v1(configuration=NOW))["id"]
    stop_ticking(first.agent, "poll")  # as in a process that was frozen
    second = worker(lambda ctx: "taken over")
    assert text_of(second.task(task_id, "completed")) == "taken over"
    go_on.set()
    eventually(lambda: not engine(first.agent).executor._runs)
    assert calls == []


@pytest.mark.stores("shared")
def test_a_run_that_is_frozen_just_after_a_commit_starts_no_further_step(worker, monkeypatch):
    monkeypatch.setattr(reaching, "_JUST_NOW", 60)
    calls = []
    go_on = threading.Event()
    first = worker(lambda ctx: ctx.step("a", str, "a") and go_on.wait(10) and ctx.step("pay", calls.append, 1))
    task_id = first.send(v1(configuration=NOW))["id"]
    eventually(lambda: steps_of(first, task_id))
    stop_ticking(first.agent, "poll", "sweep")
    second = worker(lambda ctx: "taken over")
    second.task(task_id, "completed")
    first.clock.now = second.clock.now
    go_on.set()
    eventually(lambda: not engine(first.agent).executor._runs)
    assert calls == []


@pytest.mark.stores("shared")
def test_a_restart_replays_the_steps_and_gives_the_output_once(worker):
    calls = []

    def job(stop_at):
        def work(ctx):
            for name in "abcd":
                if name == stop_at:
                    ctx.wait(30)
                yield ctx.step(name, lambda name=name: calls.append(name) or name)

        return work

    first = worker(job("b"))
    task_id = first.send(v1(configuration=NOW))["id"]
    eventually(lambda: text_of(first.task(task_id)) == "a")
    second = worker(job("d"))
    eventually(lambda: text_of(second.task(task_id)) == "abc")
    assert text_of(worker(job(None)).task(task_id, "completed")) == "abcd"
    assert calls == list("abcd")


@pytest.mark.stores("shared")
def test_clean_hand_overs_do_not_use_up_restarts(worker):
    host = worker(lambda ctx: ctx.wait(30) and None, restarts=1)
    task_id = host.send(v1(configuration=NOW))["id"]
    for _ in range(4):
        host.agent.close(0)
        host = worker(lambda ctx: ctx.wait(30) and None, restarts=1)
    assert (state_of(host.task(task_id)), stored_head(host, task_id).restarts) == ("working", 4)


@pytest.mark.stores("shared")
def test_crashes_use_up_restarts_only_while_no_new_step_finishes(worker):
    def job(steps):
        def work(ctx):
            for number in range(steps):
                ctx.step(f"n:{number}", int)
            yield "stuck"
            ctx.wait(30)

        return work

    host = worker(job(1))
    task_id = host.send(v1(configuration=NOW))["id"]
    eventually(lambda: text_of(host.task(task_id)) == "stuck")
    for steps in (2, 3, 4, 5, 5, 5, 5):
        host = worker(job(steps))
        assert state_of(host.task(task_id)) == "working"
        eventually(lambda host=host, steps=steps: len(steps_of(host, task_id)) == steps)
    assert state_of(worker(job(5)).task(task_id)) == "failed"


@pytest.mark.stores("shared")
def test_a_skill_that_cancels_itself_each_time_still_ends(worker):
    async def work(ctx):
        asyncio.current_task().cancel()
        await asyncio.sleep(30)

    host = worker(work)
    task_id = host.send(v1(configuration=NOW))["id"]
    assert host.task(task_id, "failed")
    assert stored_head(host, task_id).restarts == 2


@pytest.mark.stores("shared")
def test_a_closing_worker_hands_over_between_steps(worker):
    begun = []
    ended = []

    def slow(number):
        begun.append(number)
        threading.Event().wait(0.05)
        ended.append(number)

    host = worker(lambda ctx: [ctx.step(f"n:{number}", slow, number) for number in range(100)])
    task_id = host.send(v1(configuration=NOW))["id"]
    eventually(lambda: begun)
    host.agent.close(0.8)
    assert begun == ended
    assert len(steps_of(worker(lambda ctx: None), task_id)) == len(begun) < 100


@pytest.mark.stores("shared")
def test_a_closing_worker_lets_parallel_steps_finish(worker):
    begun = []
    half_is_over = threading.Event()

    async def slow():
        begun.append("slow")
        await asyncio.to_thread(half_is_over.wait, 10)
        await asyncio.sleep(0.05)

    async def work(ctx):
        async def late():
            while not engine(host.agent).executor.closing:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.05)
            ctx._run.leaves_at = 0
            half_is_over.set()
            await ctx.step("late", begun.append, "late")

        await asyncio.gather(ctx.step("slow", slow), late())

    host = worker(work)
    task_id = host.send(v1(configuration=NOW))["id"]
    eventually(lambda: begun)
    host.agent.close(20)
    assert begun == steps_of(host, task_id) == ["slow"]
