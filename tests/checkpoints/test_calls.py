"""`ctx.call`, with real agents on loopback."""

import asyncio
import gc
import threading
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from a2a_core import (
    A2AError,
    Agent,
    Artifact,
    AsyncClient,
    BearerAuth,
    Client,
    InputRequired,
    Limits,
    Metadata,
    Progress,
    RateLimited,
    SkillError,
    SQLiteStore,
)
from a2a_core.errors import Unavailable
from examples.delegating_server import front_desk

from ..agents import make_agent, served
from ..wire import Clock, engine, eventually


@dataclass
class Choice:
    ok: bool


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def boss(stack):
    def make(skill, **options):
        agent = Agent("Boss", **options)
        agent.skill(skill, id="work", restartable=True)
        stack.callback(agent.close, 0)
        return agent

    return make


def count(agent, state):
    return agent.stats()["counts"][state]


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("streaming", [False, True])
def test_it_returns_the_result_and_forwards_the_output_in_order(stack, boss, kind, is_async, streaming):
    child = make_agent(streaming=streaming)
    client = kind(stack.enter_context(served(child)))

    def plain(ctx):
        yield "Before"
        task = ctx.call("c", client, "a ask", forward=True)
        yield f"After {task.metadata}" + ctx.ask("q", "?")

    async def coroutine(ctx):
        yield "Before"
        task = await ctx.call("c", client, "a ask", forward=True)
        yield f"After {task.metadata}" + await ctx.ask("q", "?")

    agent = boss(coroutine if is_async else plain)
    task = agent.send("")
    assert (task.text, task.output) == ("Why?", "Before\na")
    task = agent.send("!", task_id=agent.send("b", task_id=task.id).id)
    assert (task.text, child.stats()["total"]) == ("Before\na\nb\nAfter {'cost': 1}!", 1)
    assert not any(getattr(event, "restarted", False) for event in agent.tasks.events(task.id))


def test_questions_and_progress_pass_through_three_agents(stack):
    expert = Agent("Expert")

    @expert.skill
    def decide(ctx):
        yield Progress(50, "Thinking")
        choice = ctx.ask("a", ["Pay?", {"euros": 5}], Choice, person=True)
        yield f"{choice.ok} {ctx.ask('b', 'Token?', auth=True) == 's3cret'}"

    url = stack.enter_context(served(expert))
    for _ in range(2):
        url = stack.enter_context(served(front_desk(AsyncClient(url))))
    client = Client(url)
    updates = client.stream("go")
    assert 50 in [update.status.percent for update in updates if update.status]
    task = updates.result
    (marks,) = task.status.message.parts[-1].metadata.values()
    assert (task.data, task.schema["title"]) == ({"euros": 5}, "Choice")
    assert (marks["answer_from"], marks["asked_by"]) == ("person", "Expert")
    assert "A person must" in client.answer(task, Choice(True)).text
    assert "ok is required" in client.answer(task, {}, answered_by="person").text
    second = client.answer(task, Choice(True), answered_by="person")
    assert "another question" in client.answer(task, Choice(False), answered_by="person").text
    done = client.answer(second, "s3cret")
    assert (second.state, done.text, "s3cret" in str(done)) == ("auth-required", "True True", False)


def test_calls_side_by_side_ask_one_after_another_and_wait_for_a_step(stack, boss):
    child = make_agent()
    client = AsyncClient(stack.enter_context(served(child)))
    effects = []

    async def slow():
        effects.append("begun")
        await asyncio.sleep(0.2)
        effects.append("ended")

    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.step("slow", slow))
            calls = [group.create_task(ctx.call(name, client, "ask")) for name in "ab"]
        return str(sorted(call.result().text for call in calls))

    agent = boss(work)
    task = agent.send("2", task_id=agent.send("1", task_id=agent.send("").id).id)
    assert (task.text, effects, child.stats()["total"]) == ("['1', '2']", ["begun", "ended"], 2)


def test_a_failed_task_is_a_result_and_a_refusal_is_an_error(stack, boss):
    client = Client(stack.enter_context(served(make_agent())))

    def work(ctx):
        with pytest.raises(A2AError, match="Unknown skill"):
            ctx.call("a", client, "x", skill="none")
        return ctx.call("b", client, "fail").status.text + ctx.ask("q", "?")

    agent = boss(work)
    assert agent.send("!", task_id=agent.send("").id).text == "Not today!"


def refusing(refusals):
    """A child that answers each request with the next of `refusals`, or as usual for None."""

    def auth(request):
        if refusals and (error := refusals.pop(0)):
            raise error
        return "boss"

    return make_agent(auth=auth)


@pytest.mark.parametrize("passed", range(5))
def test_a_call_outlasts_a_refusal_of_any_request_as_it_resumes(stack, boss, passed):
    refusals = []
    client = Client(stack.enter_context(served(refusing(refusals))))
    agent = boss(lambda ctx: ctx.call("c", client, "a ask", forward=True) and None)
    task = agent.send("")
    refusals += [None] * passed + [Unavailable("Down") if passed % 2 else RateLimited()]
    task = agent.send("b", task_id=task.id)
    assert (task.state, task.output) == ("completed", "a\nb")


def test_a_rate_limit_may_outlast_the_patience_and_an_outage_may_not(stack, boss):
    refusals = []
    client = Client(stack.enter_context(served(refusing(refusals))), patience=0)
    agent = boss(lambda ctx: ctx.call("c", client, "ask").text)
    for error, state in (RateLimited(), "completed"), (Unavailable("Down"), "failed"):
        task = agent.send("")
        refusals.append(error)
        assert agent.send("b", task_id=task.id).state == state


def test_a_cancel_ends_the_wait_for_a_rate_limit(stack, boss):
    refusals = []
    child = refusing(refusals)
    client = Client(stack.enter_context(served(child)))
    agent = boss(lambda ctx: ctx.call("c", client, "ask"))
    task = agent.send("")
    refusals.append(RateLimited(retry_after=3600))
    agent.send("b", task_id=task.id, wait=False)
    checkpoints = eventually(lambda: not refusals and engine(agent).executor.runs()[0].checkpoints)
    agent.tasks.cancel(task.id)
    eventually(lambda: count(child, "canceled") and not checkpoints.busy)


def withdrawing(ending, **options):
    """Its replay drops the draft and the metadata, and does not ask again."""
    child = Agent("Child", **options)
    drafts = [Artifact("Draft", "draft"), Metadata(draft=True)]

    @child.skill
    def work(ctx):
        while drafts:
            yield drafts.pop(0)
        ctx.ask("q", "?")
        yield ending

    return child


@pytest.mark.parametrize("ending", ["Final", None])
@pytest.mark.parametrize("way", ["stream", "poll", "process"])
def test_a_stream_s_result_lacks_what_the_agent_withdrew(stack, ending, way):
    child = withdrawing(ending, streaming=way != "poll")
    client = child if way == "process" else Client(stack.enter_context(served(child)))
    updates = client.stream("a", task_id=client.send("").id)
    assert "".join(update.text for update in updates).endswith(ending or "")
    stored = child.tasks.get(updates.result.id)
    assert (updates.result.artifacts, updates.result.metadata) == (stored.artifacts, {})
    assert updates.result.text == (ending or "")


@pytest.mark.parametrize("ending", ["Final", None])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_call_keeps_nothing_that_the_other_agent_withdrew(stack, boss, ending, streaming):
    client = Client(stack.enter_context(served(withdrawing(ending, streaming=streaming))))
    results = []
    agent = boss(lambda ctx: results.append(ctx.call("c", client, "", forward=True)))
    task = agent.send("")
    assert task.output == "Draft"
    assert (agent.send("a", task_id=task.id).text, results[0].text) == (ending or "",) * 2


@pytest.mark.parametrize("skill", [None, "act"])
@pytest.mark.parametrize("streaming", [False, True])
def test_it_calls_and_answers_in_omniroute_s_dialect(stack, boss, skill, streaming):
    client = Client(stack.enter_context(served(make_agent(streaming=streaming))), dialect="omniroute")
    agent = boss(lambda ctx: ctx.call("c", client, "ask", skill=skill).text)
    task = agent.send("")
    assert (task.text, agent.send("b", task_id=task.id).text) == ("Why?", "b")


@pytest.mark.parametrize("streaming", [False, True])
def test_the_mark_of_a_wait_for_a_signal_goes_up_and_ends_with_it(stack, boss, tmp_path, streaming):
    child = Agent("Child", streaming=streaming)
    go_on = threading.Event()
    stack.callback(go_on.set)
    ids = []

    @child.skill
    def work(ctx):
        ids.append(ctx.task_id)
        ctx.receive("a")
        go_on.wait(20)

    client = Client(stack.enter_context(served(child)))

    def worker():
        agent = boss(lambda ctx: ctx.call("c", client, "").state, store=SQLiteStore(tmp_path / "db"))
        agent.start()
        agent.tasks.sweep()
        return agent

    first = worker()
    task = first.send("", wait=False)
    eventually(lambda: first.tasks.get(task.id).status.is_waiting)
    first.close(0)
    second = worker()
    eventually(lambda: second.running and second.tasks.get(task.id).status.is_waiting)
    child.signal(ids[0], "a")
    eventually(lambda: not second.tasks.get(task.id).status.is_waiting)
    go_on.set()
    eventually(lambda: count(second, "completed"))


def test_a_send_that_waits_on_a_waiting_call_counts_as_a_stream(stack, boss):
    child = Agent("Child")
    child.skill(lambda ctx: ctx.receive("a"), id="work")
    client = Client(stack.enter_context(served(child)))
    agent = boss(lambda ctx: ctx.call("c", client, ""), limits=Limits(streams=1))
    updates = stack.enter_context(agent.stream(""))
    next(update for update in updates if update.status.is_waiting)
    assert asyncio.run(asyncio.wait_for(agent.send_async(""), 10)).status.is_waiting


def test_following_is_no_silence(stack, boss):
    child = make_agent()
    client = Client(stack.enter_context(served(child)))
    clock = Clock()
    agent = boss(lambda ctx: ctx.call("c", client, "hang").state, clock=clock)
    task = agent.send("", wait=False)
    eventually(lambda: count(child, "working"))
    clock.now += 1000
    agent.tasks.sweep()
    assert agent.tasks.get(task.id).state == "working"


@pytest.mark.parametrize("text", ["hang", "ask"])
@pytest.mark.parametrize("end", ["cancel", "expiry", "failure"])
def test_the_end_of_our_task_cancels_the_remote_one(stack, boss, text, end):
    child = make_agent(auth=BearerAuth({"t0ken": "boss"}))
    url = stack.enter_context(served(child))
    clock = Clock()

    async def work(ctx):
        call = ctx.call("c", AsyncClient(url), text, headers={"Authorization": "Bearer t0ken"})
        if end == "cancel" or (end, text) == ("expiry", "ask"):
            await call
        call = asyncio.create_task(call)
        while not child.stats()["total"]:  # at each turn of the loop, so the call cannot have asked yet
            await asyncio.sleep(0)
        if end == "failure":
            raise SkillError("No")
        call.cancel()
        return InputRequired("?")

    agent = boss(work, clock=clock)
    task = agent.send("", wait=False)
    eventually(lambda: child.stats()["total"])
    if end == "cancel":
        agent.tasks.cancel(task.id)
    elif end == "expiry":
        eventually(lambda: count(agent, "input-required"))
        clock.now += 1e6
    eventually(lambda: count(child, "canceled"))


def test_a_deploy_follows_the_same_task_and_a_new_worker_cancels_it(stack, boss, tmp_path):
    child = make_agent(auth=BearerAuth({"t0ken": "boss"}))
    url = stack.enter_context(served(child))

    def worker():
        client = Client(url + "?key=s3cret", token="t0ken")
        agent = boss(lambda ctx: ctx.call("c", client, "a hang", forward=True), store=SQLiteStore(tmp_path / "db"))
        agent.start()
        agent.tasks.sweep()
        return agent

    first = worker()
    task = first.send("", wait=False)
    eventually(lambda: first.tasks.get(task.id).output == "a")
    first.close(0)
    second = worker()
    eventually(lambda: second.running)
    second.close(0)
    gc.collect()
    assert (count(child, "working"), child.stats()["total"]) == (1, 1)
    third = boss(lambda ctx: None, store=SQLiteStore(tmp_path / "db"), limits=Limits(lease=60))
    third.skills.unregister("work")
    assert third.tasks.cancel(task.id).output == "a"
    eventually(lambda: count(child, "canceled"))
    eventually(lambda: not third.tasks.store.due("expiry", 1e18))
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"t0ken" not in stored and b"s3cret" not in stored
