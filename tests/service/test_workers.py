"""Several agents on one database, standing in for workers. The interoperability tests use real processes."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import Artifact, BearerAuth, InputRequired, Limits, Metadata

from ..scenes import Deaths, Puppet, count, recall
from ..wire import NOW, Clock, echo, eventually, omni, state_of, stored_head, streamed_text, text_of, v03, v1

pytestmark = pytest.mark.stores("shared")


def test_any_worker_follows_and_cancels(serve):
    puppet, stopped = Puppet(), threading.Event()

    def work(ctx):
        threading.Thread(target=lambda: ctx.wait(20) and stopped.set()).start()
        yield from puppet(ctx)

    one, two = serve(work), serve(work)
    task_id = one.send(v1(configuration=NOW))["id"]
    stream = two.call("SubscribeToTask", {"id": task_id})
    stream.next()
    for text in "abc":
        puppet.give(text)
        assert streamed_text([stream.next()["result"]]) == text
    assert text_of(two.result("CancelTask", {"id": task_id})) == "abc"
    assert stopped.wait(10)
    puppet.give("late", None)
    assert state_of(stream.results()[-1]["statusUpdate"]) == "canceled"
    assert text_of(one.task(task_id)) == "abc"


def test_turns_move_between_workers_and_survive_a_restart(serve):
    one, two = serve(count), serve(count)
    task_id = one.send(v1("a"))["id"]
    two.send(v1("b", taskId=task_id))
    one.send(v1("c", taskId=task_id))
    one.agent.close()
    two.agent.close()
    assert text_of(serve(count).send(v1(".", taskId=task_id))) == "abc."


def test_of_racing_answers_one_is_taken(serve):
    hosts = [serve(count) for _ in range(4)]
    task_id = hosts[0].send(v1("a"))["id"]
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda host: host.call("SendMessage", v1(".", taskId=task_id)).json, hosts)
    assert sorted(reply.get("error", {}).get("code", 0) for reply in replies) == [-32004] * 3 + [0]


def test_two_agents_do_not_see_each_other(serve):
    one, other = serve(echo), serve(echo, name="Other")
    assert other.error("GetTask", {"id": one.send(v1())["id"]})["code"] == -32001
    assert (one.agent.stats()["total"], other.agent.stats()["total"]) == (1, 0)


def test_all_streams_are_followed_with_one_read(serve, monkeypatch):
    host = serve(count)
    streams = [host.call("SubscribeToTask", {"id": host.send(v1())["id"]}) for _ in range(10)]
    store, reads = host.agent.tasks.store, []
    read = store.read
    monkeypatch.setattr(store, "read", lambda *args: reads.append((len(args[0]), read(*args))) or reads[-1][1])
    eventually(lambda: reads[-3:] == [(10, {})] * 3)
    assert all(state_of(stream.next()["result"]["task"]) == "input-required" for stream in streams)


def test_a_dead_workers_task_fails_with_its_output_and_cannot_be_overwritten(serve):
    deaths = Deaths(serve)
    frozen = deaths.worker()
    stream = frozen.call("SendStreamingMessage", v1())
    frozen.give("so far")
    task_id = [stream.next() for _ in range(3)][0]["result"]["task"]["id"]
    survivor = deaths.worker()
    survivor.agent.tasks.sweep()
    frozen.give("late", None)
    assert "worker that ran this task stopped" in str(stream.results())
    task = survivor.task(task_id)
    assert (state_of(task), text_of(task)) == ("failed", "so far")


def test_a_restartable_skill_runs_again_without_doubled_output(serve):
    deaths = Deaths(serve, restartable=True)
    first = deaths.worker()
    task_id = first.send(v1("job", configuration=NOW))["id"]
    first.give("a", "b", Artifact("void"), Metadata(void=True))
    eventually(lambda: "metadata" in first.task(task_id))
    second = deaths.worker()
    assert text_of(second.task(task_id)) == "abvoid"  # it stands until the new run differs
    first.give("late", None)
    second.give("a", "b", "c", None)
    task = second.task(task_id, "completed")
    assert (text_of(task), "metadata" in task, len(task["history"])) == ("abc", False, 1)
    assert [(ctx.text, ctx.resumed) for ctx in deaths.runs] == [("job", False)] * 2


def test_void_output_does_not_count_against_the_limit(serve):
    deaths = Deaths(serve, Limits(output=100_000), restartable=True)
    first = deaths.worker()
    task_id = first.send(v1(configuration=NOW))["id"]
    first.give("x" * 60_000)
    eventually(lambda: text_of(first.task(task_id)))
    second = deaths.worker()
    second.give("y" * 60_000, None)
    assert text_of(second.task(task_id, "completed")) == "y" * 60_000


def test_a_worker_that_was_only_kept_from_the_database_gets_a_last_chance(serve):
    puppet, clock, later = Puppet(), Clock(), Clock()
    live, other = serve(puppet, clock=clock), serve(puppet, clock=later)
    task_id = live.send(v1(configuration=NOW))["id"]
    later.now += 100
    assert state_of(other.task(task_id)) == "working"
    clock.now = later.now
    puppet.give("back")
    eventually(lambda: text_of(other.task(task_id)))
    later.now += 10
    assert state_of(other.task(task_id)) == "working"


def test_a_caller_does_not_wait_for_a_task_that_was_purged(serve):
    puppet = Puppet()
    host = serve(puppet)
    stream = host.call("SendStreamingMessage", v1())
    host.agent.tasks.store._select("DELETE FROM @tasks")
    puppet.give("lost", None)
    assert stream.rest()[-1]["error"]["code"] == -32001


def test_ids_that_are_not_strings_are_named_or_refused(serve):
    agent = serve(echo, recall).agent
    agent.send("mine", skill="echo", principal=7, context_id="c")
    assert [agent.send(skill="recall", principal=who, context_id="c").text for who in (8, "7")] == [
        "nothing",
        "user:mine|agent:mine",
    ]
    for options in ({"context_id": 1001}, {"task_id": 1}, {"principal": object()}):
        with pytest.raises(TypeError):
            agent.send("hi", skill="echo", **options)


def test_restarts_are_bounded(serve):
    deaths = Deaths(serve, restartable=True)
    task_id = deaths.worker().send(v1(configuration=NOW))["id"]
    for runs, state in enumerate(["working", "working", "failed"], 1):
        eventually(lambda runs=runs: len(deaths.runs) == runs)
        assert state_of(deaths.worker().task(task_id)) == state


@pytest.mark.parametrize("how", ["close", "its loop ends"])
def test_a_closing_worker_hands_a_restartable_task_over(serve, how):
    async def work(ctx):
        began.set()
        await asyncio.sleep(20)

    async def leave():
        task = await old.agent.send_async(wait=False)
        await asyncio.to_thread(began.wait, 10)
        return task.id

    old, new, began = serve(), serve(), threading.Event()
    old.agent.skill(work, restartable=True)
    new.agent.skill(lambda ctx: "new", id="work", restartable=True)
    if how == "close":
        stream = old.call("message/stream", omni())
        task_id = stream.next()["params"]["task"]["id"]
        old.agent.close(0)
        assert "shutting down" in stream.rest()[-1]["error"]["message"]
    else:
        task_id = asyncio.run(leave())
    assert text_of(new.task(task_id, "completed")) == "new"


def test_a_blocked_loop_keeps_its_lease(serve):
    opened, release = threading.Event(), threading.Event()

    async def block(ctx):
        await asyncio.to_thread(opened.wait, 20)
        release.wait(20)
        return "done"

    busy, other = (serve(block, limits=Limits(lease=1)) for _ in range(2))
    stream = busy.call("SendStreamingMessage", v1())
    task_id = stream.next()["result"]["task"]["id"]
    opened.set()
    other.agent.start()
    first_lease = stored_head(other, task_id).lease_end
    eventually(lambda: time.time() > first_lease + 0.3)
    assert state_of(other.task(task_id)) == "working"
    release.set()
    assert streamed_text(stream.results()) == "done"


def test_a_commit_whose_outcome_was_lost_is_not_doubled(serve, monkeypatch):
    puppet = Puppet()
    host = serve(puppet)
    stream = host.call("SendStreamingMessage", v1())
    store = host.agent.tasks.store
    write, failures = store.write, ["after", "before", "after"]

    def unreliable(writes):
        failure = failures.pop() if failures else None
        outcomes = None if failure == "before" else write(writes)
        if failure:
            raise OSError(f"the connection broke {failure} the commit")
        return outcomes

    monkeypatch.setattr(store, "write", unreliable)
    puppet.give("a")
    eventually(lambda: len(failures) < 3)
    puppet.give("b", None)
    assert streamed_text(stream.results()) == "ab"


def test_once_on_any_worker(serve):
    payments = []

    def pay(ctx):
        payments.append(ctx.text)
        return "paid" if ctx.resumed else InputRequired("Sure?")

    hosts = [serve(auth=BearerAuth({"a": "alice", "b": "bob"})) for _ in range(3)]
    for host in hosts:
        host.agent.skill(pay, once=True)

    def everywhere(params):
        with ThreadPoolExecutor(6) as pool:
            return {(task["id"], state_of(task)) for task in pool.map(lambda h: h.send(params, token="a"), hosts * 2)}

    ((task_id, state),) = everywhere(v1("5", messageId="m"))
    assert (state, everywhere(v1("yes", taskId=task_id))) == ("input-required", {(task_id, "completed")})
    assert hosts[0].result("message/send", v03("5", messageId="m"), token="a")["id"] == task_id
    assert (
        hosts[0].call("SendStreamingMessage", v1("5", messageId="m"), token="a").next()["result"]["task"]["id"]
        == task_id
    )
    assert "other content" in hosts[1].error("SendMessage", v1("6", messageId="m"), token="a")["message"]
    assert payments == ["5", "yes"]
    assert hosts[2].send(v1("5", messageId="m"), token="b")["id"] != task_id
