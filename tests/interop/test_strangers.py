"""Greedy and slow callers, against servers with default limits and a cap on their memory. Linux only."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from a2a_core import Limits

from ..wire import NOW, eventually, rpc, state_of, text_of, v1
from .loading import connect, every_server, head, serving, vitals

TEN_MB = 10_000_000
MODEST = {"token": "modest"}
GREEDY = {"token": "greedy"}


def capped(kind, **env):
    if kind == "wsgiref":  # a cap would count each thread's unused stack, and each would keep what it frees
        return serving(kind, MALLOC_ARENA_MAX=1, **env)
    return serving(kind, CAP_MIB=512, **env)


@contextmanager
def meanwhile_served(server, capsys, what):
    """Another caller sends all the while. It prints their longest wait, and the server's peak memory."""
    waits = []
    done = []

    def call():
        while not done:
            start = time.monotonic()
            assert text_of(server.send(v1(), **MODEST)) == "hi"
            waits.append(time.monotonic() - start)
            time.sleep(0.01)

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(call)
        try:
            yield
        finally:
            done.append(True)
        caller.result()
    with capsys.disabled():
        peak = vitals(server, **MODEST)["peak_mib"]
        print(f"\n{what}: others waited at most {max(waits) * 1000:.0f} ms; peak {peak} MiB")


def upload_all_but_the_end(server, stack):
    connection = connect(server, None, stack)
    connection.sendall(head(TEN_MB + 1))
    with suppress(ConnectionError):
        connection.sendall(bytes(TEN_MB))
    return connection


def status_of(connection):
    """None if the server still waits for the body."""
    connection.setblocking(False)
    with suppress(BlockingIOError):
        return int(connection.recv(12)[-3:])
    return None


@every_server
@pytest.mark.parametrize(("auth", "refusal"), [("token", 401), ("custom", 401), ("signed", 503)])
def test_800_unfinished_uploads_of_10_mb(kind, auth, refusal, capsys):
    with capped(kind, AUTH=auth) as server, ExitStack() as stack:
        with meanwhile_served(server, capsys, f"{kind}, uploads with {auth} auth"):
            uploads = [upload_all_but_the_end(server, stack) for _ in range(800)]
        statuses = Counter(map(status_of, uploads))
        assert statuses.keys() <= {refusal, None} and statuses[refusal] > 700
        assert vitals(server, **MODEST)["peak_mib"] < 320


def test_unfinished_uploads_are_ended_and_make_room():
    with serving("uvicorn", {"transfer_time": 3}, AUTH="none") as server, ExitStack() as stack:
        uploads = [upload_all_but_the_end(server, stack) for _ in range(20)]
        large = v1("x" * 9_000_000, "ask", {"historyLength": 0})
        eventually(lambda: server.call("SendMessage", large, **MODEST).status == 200)
        assert status_of(uploads[0]) == 408


@every_server
@pytest.mark.parametrize("method", ["GetTask", "SubscribeToTask"])
def test_600_unread_replies_of_10_mb(kind, method, capsys):
    with capped(kind, AUTH="token") as server, ExitStack() as stack:
        task_id = server.send(v1("x" * TEN_MB, "ask"), **GREEDY)["id"]
        with meanwhile_served(server, capsys, f"{kind}, unread replies to {method}"):
            for _ in range(600):
                assert connect(server, rpc(method, {"id": task_id}), stack, "greedy").recv(12)[-3:] in (b"200", b"503")
        assert len(text_of(server.send(v1("x" * 1_000_000), **MODEST))) == 1_000_000
        assert vitals(server, **MODEST)["peak_mib"] < 320
        stack.close()
        eventually(lambda: server.call("GetTask", {"id": task_id}, **GREEDY).status == 200)


def with_data(item, times):
    template = json.dumps(rpc("SendMessage", v1(parts=[{"data": "X"}], configuration={"historyLength": 0})))
    return template.replace('"X"', f"[{','.join([item] * times)}]").encode()


@pytest.mark.parametrize(
    ("item", "times", "expected"),
    [
        ("[]", 3_300_000, b"Limits.values"),
        ("[" * 90 + "]" * 90, 55_000, b"Limits.values"),
        ("7" * 4300, 2300, b"100 digits or more"),
        ("[]", Limits.values // 3 - 100, b"COMPLETED"),
        ("[" * 90 + "]" * 90, Limits.values // 181 - 10, b"COMPLETED"),
        ("0.12345678901234567", Limits.values - 100, b"COMPLETED"),
        ("1.2345678901234567e-300", Limits.values // 5 - 100, b"COMPLETED"),
        ("7" * 99, 100_000, b"COMPLETED"),
    ],
    ids=["arrays", "nested", "digits", "most arrays", "most nested", "most floats", "most tiny floats", "most digits"],
)
def test_ten_bodies_of_costly_json(item, times, expected, capsys, request):
    body = with_data(item, times)
    with serving("uvicorn", CAP_MIB=1024, AUTH="token") as server, meanwhile_served(server, capsys, request.node.name):
        assert all(expected in server.post(body, **GREEDY).body for _ in range(10))


def test_100_batches_of_100_slow_tasks():
    with serving("uvicorn", CAP_MIB=512, AUTH="token") as server:
        batch = [rpc("SendMessage", v1("2 600", "count", NOW))] * 100
        replies = [reply for _ in range(100) for reply in server.post(batch, **GREEDY).json]
        assert sum("result" in reply for reply in replies) == 834
        assert text_of(server.send(v1(), **MODEST)) == "hi"


def test_800_large_messages_that_wait_for_input():
    with serving("uvicorn", CAP_MIB=1024, AUTH="token") as server:
        running = server.call("SendStreamingMessage", v1("40 0.5 100000", "count"), **MODEST)
        body = json.dumps(rpc("SendMessage", v1("x" * TEN_MB, "ask", {"historyLength": 0}))).encode()
        statuses = Counter(server.post(body, **GREEDY).status for _ in range(800))
        assert statuses == {200: 44, 503: 756}
        assert state_of(running.results()[-1]["statusUpdate"]) == "completed"
        assert len(text_of(server.send(v1("x" * TEN_MB), **MODEST))) == TEN_MB


def test_more_tasks_than_the_store_holds_are_sent_and_fetched():
    with serving("uvicorn", {"stored_tasks": 2000}, CAP_MIB=512, AUTH="token") as server:
        for _ in range(200):
            sent = server.post([rpc("SendMessage", v1("1 0", "count", NOW))] * 100, **GREEDY).json
            gets = [rpc("GetTask", {"id": reply["result"]["task"]["id"]}) for reply in sent]
            eventually(lambda gets=gets: server.post(gets, **GREEDY).body.count(b"COMPLETED") == 100)
