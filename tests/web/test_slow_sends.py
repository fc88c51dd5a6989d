"""A send that outlasts a heartbeat begins its reply, and keeps it alive with white space."""

import json
import threading
from contextlib import contextmanager

import pytest

from a2a_core import Agent, Client, Limits, RateLimited

from ..agents import served
from ..wire import echo, eventually, omni, rpc, text_of, v03, v1

QUICK = Limits(heartbeat=0.01)


@pytest.fixture
def go():
    go = threading.Event()
    yield go
    go.set()


@pytest.fixture
def slow(go):
    def slow(ctx):
        while not (go.is_set() or ctx.wait(0.002)):
            pass
        if ctx.text == "limit":
            raise RateLimited("Later", retry_after=20)
        return ctx.text

    return slow


@pytest.mark.stores("memory", "shared")
@pytest.mark.parametrize(("method", "params"), [("SendMessage", v1), ("message/send", v03)])
def test_the_reply_begins_and_ends_as_json(serve, slow, go, method, params):
    reply = serve(slow, limits=QUICK).call(method, params("hi"))
    assert (reply.status, reply.headers["content-type"], reply.headers["x-accel-buffering"]) == (
        200,
        "application/json",
        "no",
    )
    assert [next(reply.chunks) for _ in range(3)] == [b" "] * 3
    go.set()
    result = reply.json["result"]
    assert text_of(result.get("task", result)) == "hi"


def test_a_quick_send_has_a_plain_reply(serve):
    assert "content-length" in serve(echo).call("SendMessage", v1()).headers


@pytest.mark.parametrize(
    ("path", "body", "options"),
    [
        ("/a2a", rpc("message/send", omni("limit")), {}),
        ("/a2a", [rpc("SendMessage", v1("limit"))], {}),
        ("/a2a/rest/message:send", v1("limit"), {}),
        ("/a2a", rpc("SendMessage", v1("limit")), {"streaming": False}),
    ],
)
def test_other_sends_keep_their_http_status(serve, slow, go, path, body, options):
    threading.Timer(0.1, go.set).start()
    assert serve(slow, limits=QUICK, **options).post(body, path).status == 429


def test_a_later_error_is_in_the_body_with_its_time(serve, slow, go):
    spans = []

    @contextmanager
    def tracer(span):
        yield
        spans.append(span.attributes)

    reply = serve(slow, limits=QUICK, tracer=tracer).call("SendMessage", v1("limit"))
    assert (next(reply.chunks), spans) == (b" ", [])
    go.set()
    info, retry = reply.json["error"]["data"]
    assert (info["reason"], retry["retryDelay"]) == ("RATE_LIMITED", "20s")
    assert (spans[0]["error.type"], spans[0]["a2a.task.id"]) == ("RATE_LIMITED", info["metadata"]["taskId"])


@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_the_client_reads_a_later_error(slow, go, dialect):
    agent = Agent("Slow", limits=QUICK)
    agent.skill(slow)
    with served(agent) as url, Client(url, dialect=dialect) as client, pytest.raises(RateLimited) as caught:
        threading.Timer(0.2, go.set).start()
        client.send("limit")
    assert caught.value.retry_after == 20


@pytest.mark.parametrize("task", [True, False])
def test_leaving_stops_only_a_skill_that_has_no_task(serve, slow, task):
    host = serve(limits=QUICK)
    host.agent.skill(slow, task=task)
    reply = host.call("SendMessage", v1())
    next(reply.chunks)
    reply.leave()
    eventually(lambda: host.agent.running == host.agent.stats()["counts"]["working"] == task)


def test_a_wait_for_a_signal_is_kept_alive_and_gives_its_place_back(serve):
    ids = []
    host = serve(limits=QUICK)
    host.agent.skill(lambda ctx: ids.append(ctx.task_id) or ctx.receive("go", str), id="wait")
    reply = host.call("SendMessage", v1())
    eventually(lambda: next(reply.chunks) and host.agent.stats()["active_streams"] == 1)
    host.agent.signal(ids[0], "go", "now")
    assert text_of(json.loads(reply.body)["result"]["task"]) == "now"
    assert host.agent.stats()["active_streams"] == 0
