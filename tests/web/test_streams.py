"""Streams and subscriptions, on both hosts."""

import asyncio
import json
import threading

import pytest

from a2a_core import InputRequired, Limits, Progress
from a2a_core.support.waiting import ON_THREAD, complete

from ..scenes import Puppet
from ..wire import (
    NOW,
    echo,
    engine,
    eventually,
    has_no_feeds,
    omni,
    rpc,
    sse_events,
    state_of,
    streamed_text,
    text_of,
    v03,
    v1,
)

pytestmark = pytest.mark.stores("memory", "shared")


def chunks(ctx):
    yield Progress(50)
    yield from ("a", "b\n\ndata: x")


def test_a_stream_in_1_0(serve):
    reply = serve(chunks).call("SendStreamingMessage", v1())
    assert (reply.headers["content-type"], reply.headers["x-accel-buffering"]) == ("text/event-stream", "no")
    task, working, progress, first, second, last = (next(iter(result.values())) for result in reply.results())
    assert [state_of(item) for item in (task, working, progress, last)] == [
        "submitted",
        "working",
        "working",
        "completed",
    ]
    assert (first["append"], second["append"]) == (False, True)
    assert second["artifact"] == {"artifactId": first["artifact"]["artifactId"], "parts": [{"text": "b\n\ndata: x"}]}
    assert (last["taskId"], last["contextId"]) == (task["id"], task["contextId"])


def test_a_stream_in_0_3(serve):
    results = serve(chunks).call("message/stream", v03()).results()
    assert [(result["kind"], result.get("final")) for result in results] == [
        ("task", None),
        *[("status-update", False)] * 2,
        *[("artifact-update", None)] * 2,
        ("status-update", True),
    ]


def test_ids_and_chunks_that_look_like_placeholders_stay_text(serve):
    odd = '%(text)b %(seq)d %s "1" {0}'
    host = serve()
    host.agent.skill(lambda ctx: iter(["first", odd, "3"]), id="odd")
    events = sse_events(host.post(rpc("SendStreamingMessage", v1(contextId=odd), id=odd)).body)
    frames = [json.loads(event["data"]) for event in events]
    assert [event["id"] for event in events] == list("123456")
    assert {(frame["id"], next(iter(frame["result"].values()))["contextId"]) for frame in frames} == {(odd, odd)}
    assert streamed_text(frame["result"] for frame in frames) == f"first{odd}3"


def test_a_task_that_is_purged_as_a_subscription_begins_is_still_served(serve, monkeypatch):
    host = serve(echo)
    task_id, journal = host.send(v1())["id"], engine(host.agent).journal
    eventually(lambda: has_no_feeds(host.agent))
    follow = journal.follow
    monkeypatch.setattr(journal, "follow", lambda record: journal.store.purge(float("inf")) or follow(record))
    stream = host.call("SubscribeToTask", {"id": task_id}, headers={"last-event-id": "1"})
    assert streamed_text(stream.results()) == "hi"  # it was read whole


@pytest.mark.parametrize("is_async", [False, True])
def test_the_first_token_arrives_before_the_second_is_made(serve, is_async):
    received = threading.Event()

    def slow(ctx):
        yield "first"
        yield "second" if received.wait(5) else "too early"

    async def slow_async(ctx):
        yield "first"
        if host.agent.tasks.store.shared:  # the token leaves after its commit, and for that the loop must turn
            await asyncio.to_thread(received.wait, 5)
        yield "second" if received.wait(5) else "too early"  # this blocks the loop, the worst case

    host = serve(slow_async if is_async else slow)
    stream = host.call("SendStreamingMessage", v1())
    assert streamed_text([stream.next()["result"] for _ in range(3)]) == "first"
    received.set()
    assert streamed_text(stream.results()) == "second"


@pytest.mark.parametrize(("method", "params"), [("SendStreamingMessage", v1()), ("message/stream", omni())])
def test_heartbeats_fill_what_the_caller_sees_as_silence(serve, method, params):
    async def unseen(ctx):
        while True:
            yield Progress() if method == "message/stream" else None
            await asyncio.sleep(0.002)

    stream = serve(unseen, limits=Limits(heartbeat=0.02)).call(method, params)
    eventually(lambda: stream.next_event(comments=True).get("comment", "").startswith("heartbeat 2"))
    stream.leave()


def test_subscribers_start_from_a_snapshot_and_see_one_order(serve):
    puppet = Puppet()
    host = serve(puppet)
    task_id = host.send(v1(configuration=NOW))["id"]
    streams = []
    for number in range(30):
        puppet.give(f"{number},")
        streams.append(host.call("SubscribeToTask", {"id": task_id}))
    puppet.give(None)
    for stream in streams:
        first, *updates = stream.results()
        assert text_of(first["task"]) + streamed_text(updates) == "".join(f"{number}," for number in range(30))


def test_a_dropped_stream_resumes_after_its_last_id_even_when_the_task_has_ended(serve):
    puppet = Puppet()
    host = serve(puppet)
    stream = host.call("SendStreamingMessage", v1())
    puppet.give("a")
    opening, _, chunk = (stream.next_event() for _ in range(3))
    stream.leave()
    task_id = json.loads(opening["data"])["result"]["task"]["id"]
    puppet.give("b", "c", None)
    host.task(task_id, "completed")
    results = host.call("SubscribeToTask", {"id": task_id}, headers={"Last-Event-ID": chunk["id"]}).results()
    assert (streamed_text(results), state_of(results[-1]["statusUpdate"])) == ("bc", "completed")
    for bad in ("99", "x"):
        assert (
            "Last-Event-ID" in host.error("SubscribeToTask", {"id": task_id}, headers={"Last-Event-ID": bad})["message"]
        )


def test_a_reader_that_is_behind_gets_many_frames_in_one_write(serve):
    def many(ctx):
        yield from "x" * 2000

    host = serve(many)
    stream = host.call("SubscribeToTask", {"id": host.send(v1())["id"]}, headers={"Last-Event-ID": "2"})
    writes = list(stream.chunks)
    assert b"".join(writes).count(b"artifactUpdate") == 2000
    assert len(writes) < 10


def test_a_send_ends_at_a_question_and_a_subscription_goes_on(serve):
    def ask(ctx):
        return "done" if ctx.text == "last" else InputRequired("?")

    host = serve(ask)
    results = host.call("message/stream", v03()).results()
    assert (state_of(results[-1]), results[-1]["final"]) == ("input-required", True)
    task_id = results[0]["id"]
    new, old = host.call("SubscribeToTask", {"id": task_id}), host.call("tasks/resubscribe", {"id": task_id})
    assert (
        state_of(host.call("SendStreamingMessage", v1(taskId=task_id)).results()[-1]["statusUpdate"])
        == "input-required"
    )
    host.send(v1("last", taskId=task_id))
    states = [state_of(result["statusUpdate"]) for result in new.results() if "statusUpdate" in result]
    assert states == ["working", "input-required", "working", "completed"]
    assert [state_of(result) for result in old.results()] == ["input-required", "working", "input-required"]


def test_refusals_come_as_each_client_needs_them(serve):
    host = serve(echo)
    finished = host.send(v1())["id"]
    assert host.error("SubscribeToTask", {"id": finished})["code"] == -32004
    reply = host.call("tasks/resubscribe", {"id": "none"})
    assert (reply.status, reply.headers["content-type"]) == (200, "text/event-stream")
    assert [frame["error"]["code"] for frame in reply.rest()] == [-32001]
    assert host.error("message/stream", omni(skill="none"))["code"] == -32601
    assert host.agent.stats()["active_streams"] == 0


def test_leaving_ends_only_an_omniroute_task(serve):
    def slow(ctx):
        ctx.wait(20)

    host = serve(slow)
    official, private = host.call("SendStreamingMessage", v1()), host.call("message/stream", omni())
    ids = official.next()["result"]["task"]["id"], private.next()["params"]["task"]["id"]
    assert host.agent.stats()["active_streams"] == 2
    official.leave()
    private.leave()
    host.task(ids[1], "canceled")
    assert (state_of(host.task(ids[0])), host.agent.stats()["active_streams"]) == ("working", 0)


def test_the_observer_hears_of_states_and_streams(serve, caplog):
    notices = []

    def observer(notice):
        notices.append((notice.kind, notice.state, notice.skill))
        raise RuntimeError("a broken observer harms nothing")

    puppet = Puppet()
    stream = serve(puppet, observer=observer).call("SendStreamingMessage", v1())
    puppet.give(Progress(1), None)
    assert state_of(stream.results()[-1]["statusUpdate"]) == "completed"
    eventually(lambda: len(notices) == 5)
    assert [state for kind, state, _ in notices if kind == "state"] == ["submitted", "working", "completed"]
    streams = [notice for notice in notices if notice[0] != "state"]
    assert streams == [("stream-opened", "working", "Puppet"), ("stream-closed", "completed", "Puppet")]
    assert "broken observer" in caplog.text


def test_close_gives_grace_and_ends_every_stream_with_a_state(serve):
    def work(ctx):
        if ctx.text == "ask":
            return InputRequired("?")
        if ctx.text == "quick":
            eventually(lambda: host.call("SendMessage", v1("ask")).status == 503)
            return "made it"
        return ctx.wait(20) and None

    host = serve(work)
    streams = [host.call("SendStreamingMessage", v1(text)) for text in ("quick", "stuck")]
    streams.append(host.call("SubscribeToTask", {"id": host.send(v1("ask"))["id"]}))
    host.agent.close(1.5)
    states = [state_of(stream.results()[-1]["statusUpdate"]) for stream in streams]
    assert states == ["completed", "failed", "input-required"]
    host.agent.start()
    assert state_of(host.send(v1("ask"))) == "input-required"


def test_a_new_subscriber_wakes_no_other(serve):
    host = serve()
    host.agent.skill(lambda ctx: InputRequired("?"), id="ask")
    task_id, woken = host.send(v1())["id"], []
    eventually(lambda: has_no_feeds(host.agent))  # the last commit may still be waking readers
    feed = complete(engine(host.agent).tasks.follow(ON_THREAD, task_id, None))
    feed.grew.add(lambda: woken.append(True))
    assert state_of(host.call("SubscribeToTask", {"id": task_id}).next()["result"]["task"]) == "input-required"
    assert not woken
