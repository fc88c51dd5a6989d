"""Bounded abuse, on loopback. Linux only: it reads /proc."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from a2a_core import Limits

from ..envs import ROOT
from ..wire import NOW, eventually, numbers, rpc, state_of, streamed_text, text_of, v1
from .loading import connect, every_server, serving, vitals


def back_to(server, before):
    """Idle threads take a few seconds to end."""
    names = ("active_streams", "threads", "descriptors", "feeds")
    with suppress(AssertionError):
        eventually(lambda: all(now[name] <= before[name] for now in [vitals(server)] for name in names), 30)
    now = vitals(server)
    assert {name: (before[name], now[name]) for name in names if now[name] > before[name]} == {}


MANY_TASKS = """
import asyncio, json, sys, threading, time
from a2a_core import Request
from tests.interop.load_app import agent, vitals
from tests.wire import rpc, v1

async def main(total):
    seen = [await vitals(None)]
    bodies = [json.dumps(rpc("SendMessage", v1("1 0", skill))).encode() for skill in ["count"] * 90 + ["echo"] * 10]
    for done in range(100, total + 1, 100):
        replies = await asyncio.gather(*(agent.handle_async(Request(body=body)) for body in bodies))
        assert all(b"TASK_STATE_COMPLETED" in reply.body for reply in replies)
        if done % (total // 4) == 0:
            seen.append(await vitals(None))
    agent.tasks.store.purge(float("inf"))
    await agent.close_async()
    deadline = time.monotonic() + 30  # idle threads take up to ten seconds to end
    while threading.active_count() > seen[0]["threads"] and time.monotonic() < deadline:
        await asyncio.sleep(0.2)
    print(json.dumps([*seen, await vitals(None)]))

asyncio.run(main(int(sys.argv[1])))
"""


def test_memory_levels_off_and_threads_and_descriptors_return(capsys):
    total = int(os.environ.get("TASKS", 50_000))
    env = {**os.environ, "LIMITS": json.dumps({"stored_tasks": min(total // 5, Limits.stored_tasks)})}
    output = subprocess.check_output([sys.executable, "-c", MANY_TASKS, str(total)], cwd=ROOT, env=env, timeout=3000)
    start, _, half, _, end, after = seen = json.loads(output)
    with capsys.disabled():
        print(f"\n{total} tasks, MiB at the start, each quarter, and once all are purged:", *(at["mib"] for at in seen))
    assert end["mib"] <= half["mib"] * 1.05
    assert after["blocks"] <= start["blocks"] + 5000  # a block for each task would be ten times that, or more
    assert (after["threads"], after["descriptors"], after["feeds"]) == (start["threads"], start["descriptors"], 0)


@every_server
def test_a_thousand_callers_vanish_in_mid_stream(kind):
    with serving(kind, {"running": 2000}) as server:
        before = vitals(server)
        with ExitStack() as stack:
            for _ in range(1000):
                assert connect(server, rpc("SendStreamingMessage", v1("3 1", "count")), stack).recv(12).endswith(b"200")
            assert text_of(server.send(v1())) == "hi"
        back_to(server, before)
        assert vitals(server)["counts"]["completed"] == 1001
        server.process.terminate()
        assert server.process.stderr.read() == b""


@every_server
def test_a_subscriber_stops_reading_during_50_000_chunks(kind):
    with serving(kind) as server, ExitStack() as stack:
        before = vitals(server)
        stalled = connect(server, rpc("SendStreamingMessage", v1("50000 0", "count")), stack)
        task_id = eventually(lambda: re.search(rb'"id":"([0-9a-f-]{36})"', stalled.recv(2000, socket.MSG_PEEK)))[
            1
        ].decode()
        reader = server.call("SubscribeToTask", {"id": task_id}, headers={"Last-Event-ID": "1"})
        assert text_of(server.send(v1())) == "hi"
        assert streamed_text(reader.results()) == numbers(50_000)
        assert vitals(server)["active_streams"] == 1
        assert vitals(server)["mib"] < before["mib"] + 25
        stack.close()
        back_to(server, before)


@every_server
def test_skills_that_never_return_or_never_await(kind):
    with serving(kind, {"ttl": 2}) as server:
        ids = [server.send(v1(skill=skill, configuration=NOW))["id"] for skill in ["stuck"] * 200 + ["spin"] * 2]
        assert [text_of(server.send(v1(str(number)))) for number in range(5)] == list("01234")
        eventually(lambda: vitals(server)["counts"]["failed"] == len(ids), 30)
        server.process.terminate()
        assert server.process.wait(8) in (0, -signal.SIGTERM)  # stuck threads do not keep the process


@every_server
def test_ten_times_the_admission_limit(kind):
    with serving(kind, {"running": 50}) as server, ThreadPoolExecutor(500) as pool:

        def call(_):
            reply = server.call("SendMessage", v1("2 1", "count"))
            return reply.status, reply.headers.get("retry-after"), text_of(reply.json.get("result", {}).get("task", {}))

        outcomes = Counter(pool.map(call, range(500)))
        assert outcomes.keys() == {(200, None, "0,1,"), (503, "1", "")}
        assert vitals(server)["total"] == outcomes[200, None, "0,1,"] >= 50
        assert call(None)[0] == 200


@every_server
def test_sizes_just_below_and_far_above_each_limit(kind):
    def nested(depth):
        return (
            json.dumps(rpc("SendMessage", v1(metadata={"a": "X"}))).replace('"X"', "[" * depth + "]" * depth).encode()
        )

    with serving(kind, CAP_MIB=1024) as server, ExitStack() as stack:
        text = "x" * (Limits.body - 1000)
        assert text_of(server.send(v1(text))) == text
        assert state_of(server.send(v1(parts=[{"text": ""}] * 10_000))) == "completed"
        assert "at most 10000" in server.error("SendMessage", v1(parts=[{"text": ""}] * 50_000))["message"]
        assert "Limits.values" in server.error("SendMessage", v1(parts=[{"data": [[]] * 2_500_000}]))["message"]
        huge = connect(server, None, stack)
        huge.sendall(b"POST /a2a HTTP/1.1\r\nHost: x\r\nContent-Length: 10000000000\r\n\r\n")
        assert huge.recv(12).endswith(b"413")
        assert "result" in server.post(nested(96)).json
        assert ["deeper" in server.post(nested(depth)).json["error"]["message"] for depth in (97, 100_000)] == [
            True
        ] * 2
        assert len(server.post([rpc("SendMessage", v1())] * 100).json) == 100
        assert "batch" in server.post([1] * 200_000).json["error"]["message"]
        assert state_of(server.send(v1("63 0 1048576", "count"))) == "completed"
        assert "Limits.output" in str(server.send(v1("100000 0 1048576", "count"))["status"])
        for _ in range(30):  # together, several times Limits.stored_bytes
            assert server.send(v1(text, configuration={"historyLength": 0}))["artifacts"]
        assert text_of(server.send(v1())) == "hi"


@pytest.mark.parametrize("limit", ["streams", "unfinished", "stored_tasks"])
def test_counts_just_below_and_far_above_each_limit(limit):
    with serving("uvicorn", {limit: 200}, CAP_MIB=512) as server, ExitStack() as stack:
        task_id = server.send(v1(skill="ask"))["id"]
        request = rpc("SubscribeToTask", {"id": task_id}) if limit == "streams" else rpc("SendMessage", v1(skill="ask"))
        statuses = [connect(server, request, stack).recv(12)[-3:] for _ in range(2000)]
        room = 200 if limit == "streams" else 199
        assert statuses == [b"200"] * room + [b"503"] * (2000 - room)
        assert state_of(server.result("CancelTask", {"id": task_id})) == "canceled"


@pytest.mark.parametrize("kind", ["wsgiref", "asyncio"])
def test_slow_and_half_sent_requests(kind):
    with serving(kind, READ_SECONDS=2) as server, ExitStack() as stack:
        before = vitals(server)
        starts = [
            b"",
            b"POST /a2a HT",
            b"POST /a2a HTTP/1.1\r\nX: ",
            b"POST /a2a HTTP/1.1\r\nContent-Length: 99999\r\n\r\n{",
        ]
        connections = [connect(server, None, stack) for _ in range(400)]
        for number, connection in enumerate(connections):
            connection.sendall(starts[number % 4])
        assert text_of(server.send(v1())) == "hi"
        with pytest.raises(OSError):  # a trickle does not extend its time
            eventually(lambda: not connections[-1].send(b" "), 20)
        back_to(server, before)


@every_server
def test_sigterm_under_load(kind):
    with serving(kind) as server:
        asked = server.send(v1(skill="ask"))["id"]
        calls = [("SendStreamingMessage", v1("2 60", "count")), ("SubscribeToTask", {"id": asked})] * 50
        streams = [server.call(*call) for call in calls + [("SendStreamingMessage", v1("30 0.1", "count"))] * 100]
        server.process.terminate()
        states = Counter(state_of(stream.results()[-1]["statusUpdate"]) for stream in streams)
        assert states == {"completed": 100, "failed": 50, "input-required": 50}
        assert server.process.wait(10) in (0, -signal.SIGTERM)
        assert server.process.stderr.read() == b""
