"""One caller cannot use up what the others need."""

import asyncio
import gc
import json
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from a2a_core import Agent, ApiKeyAuth, BearerAuth, InputRequired, Limits, Request, SQLiteStore

from ..fake_hosts import WsgiHost
from ..wire import NOW, Clock, echo, eventually, rpc, state_of, stored_head, text_of, v1

GREEDY = {"principal": "greedy"}
MODEST = {"principal": "modest"}
KIB = 1024


async def slow(ctx):
    await ctx.wait(60)


def ask(ctx):
    return InputRequired("?")


def accepted(host, skill, times, text="hi", **how):
    batch = [rpc("SendMessage", v1(text, skill, NOW))] * times
    return sum("result" in reply for reply in host.post(batch, **how).json)


def test_running_tasks_leave_places_for_others(serve):
    host = serve(slow, echo, limits=Limits(running=100))
    assert sum(accepted(host, "slow", 100, **GREEDY) for _ in range(3)) == 84
    refusal = host.call("SendMessage", v1(skill="slow"), **GREEDY)
    assert (refusal.status, refusal.headers["retry-after"]) == (503, "1")
    assert text_of(host.send(v1(skill="echo"), **MODEST)) == "hi"
    assert accepted(host, "slow", 100, principal="second") == 14
    assert text_of(host.send(v1(skill="echo"), **MODEST)) == "hi"


def test_without_authentication_the_whole_limit_is_there(serve):
    assert accepted(serve(slow, limits=Limits(running=20)), "slow", 30) == 20


@pytest.mark.parametrize("limits", [{"stored_bytes": 1000 * KIB}, {"stored_tasks": 24}])
def test_a_caller_who_fills_the_store_is_refused_alone(serve, limits):
    host = serve(ask, limits=Limits(**limits))
    go_on = []

    @host.agent.skill
    def report(ctx):
        eventually(lambda: go_on)
        return "x" * 50 * KIB

    running = host.send(v1(skill="report", configuration=NOW), **MODEST)["id"]
    assert 18 <= accepted(host, "ask", 80, "x" * 40 * KIB, **GREEDY) <= 20
    accepted(host, "ask", 100, **GREEDY)  # small ones get no further
    go_on.append(True)
    assert len(text_of(host.task(running, "completed", **MODEST))) == 50 * KIB
    assert state_of(host.send(v1(skill="ask"), **MODEST)) == "input-required"


def test_a_callers_share_comes_back_when_their_tasks_are_done_with(serve):
    host = serve(ask, limits=Limits(stored_tasks=12))
    for _ in range(3):
        assert accepted(host, "ask", 20, **GREEDY) == 10
        for task in host.result("ListTasks", {}, **GREEDY)["tasks"]:
            host.call("CancelTask", {"id": task["id"]}, **GREEDY)
            host.task(task["id"], **GREEDY)


@pytest.mark.parametrize("heavy", ["ask", "echo", "chat"])
def test_a_heavy_caller_does_not_cost_others_their_conversations(serve, heavy):
    host = serve(ask, echo, limits=Limits(stored_bytes=1000 * KIB))
    host.agent.skill(lambda ctx: str(len(ctx.conversation)), id="chat")

    def chat():
        return text_of(host.send(v1(skill="chat", contextId="c"), **MODEST))

    assert [chat(), chat()] == ["0", "2"]
    for _ in range(60):
        host.call("SendMessage", v1("x" * 40 * KIB, heavy), **GREEDY)
    assert chat() == "4"


def test_restarts_pass_over_a_caller_who_has_their_share(serve, tmp_path):
    def worker(**limits):
        host = serve(store=SQLiteStore(tmp_path / "tasks.db"), limits=Limits(**limits))
        host.agent.skill(slow, restartable=True)
        return host

    first = worker()
    assert accepted(first, "slow", 20, **GREEDY) == 20
    task_id = first.send(v1(configuration=NOW), **MODEST)["id"]
    first.agent.close(0)
    second = worker(running=6)
    second.agent.start()
    second.agent.tasks.sweep()
    eventually(lambda: stored_head(second, task_id).restarts == 1, 3)


def test_open_streams_leave_room_for_others(serve):
    host = serve(ask, limits=Limits(streams=30))
    task_id = host.send(v1(), **GREEDY)["id"]
    streams = [host.call("SubscribeToTask", {"id": task_id}, **GREEDY) for _ in range(40)]
    assert [stream.status for stream in streams] == [200] * 25 + [503] * 15
    assert host.call("SendStreamingMessage", v1(), **MODEST).status == 200


@pytest.mark.parametrize("how", [{}, GREEDY])
def test_finished_and_fetched_tasks_make_room(serve, how):
    host = serve(echo, limits=Limits(stored_tasks=10))
    for _ in range(40):
        task_id = host.send(v1(configuration=NOW), **how)["id"]
        assert text_of(host.task(task_id, "completed", **how)) == "hi"


def test_a_result_that_nobody_has_fetched_is_kept(serve):
    host = serve(echo, limits=Limits(stored_tasks=10))
    unread = host.send(v1("mine", configuration=NOW), **MODEST)["id"]
    eventually(lambda: stored_head(host, unread).state == "completed")
    assert host.error("GetTask", {"id": unread}, **GREEDY)["code"] == -32001
    for _ in range(40):
        host.send(v1(), **GREEDY)
    assert text_of(host.task(unread, **MODEST)) == "mine"


def test_the_rate_is_for_each_principal_and_counts_each_call_of_a_batch(serve):
    clock = Clock()
    host = serve(echo, limits=Limits(rate=3), clock=clock)
    task_id = host.send(v1(), **GREEDY)["id"]
    clock.now += 20
    assert accepted(host, "echo", 5, **GREEDY) == 2
    for reply in (
        host.call("SendMessage", v1(), **GREEDY),
        host.call("echo", {}, **GREEDY),
        host.post(v1(), "/a2a/rest/message:stream", **GREEDY),
        host.post([rpc("SendMessage", v1())], **GREEDY),
    ):
        assert (reply.status, reply.headers["retry-after"], b"Limits.rate" in reply.body) == (429, "40", True)
    assert host.agent.stats()["total"] == 3
    assert text_of(host.task(task_id, **GREEDY)) == text_of(host.send(v1(), **MODEST)) == "hi"
    assert host.agent.send("hi", **GREEDY).text == "hi"
    clock.now += 40
    assert accepted(host, "echo", 5, **GREEDY) == 1


def test_the_rate_is_off_by_default():
    assert Limits().rate is None


class Upload:
    """A body that arrives as the test lets it."""

    def __init__(self, agent, size, **request):
        self.body = json.dumps(rpc("SendMessage", v1("x" * size, configuration={"historyLength": 0}))).encode()
        self.blocks = asyncio.Queue()
        self.reads = 0
        self.reply = asyncio.create_task(agent.handle_async(Request(**request), self.read))

    async def read(self):
        self.reads += 1
        return await self.blocks.get()

    async def all_but_the_end(self):
        """Returns once the agent has refused the body, or asks for the rest."""
        self.blocks.put_nowait((self.body[:-1], True))
        while self.reads < 2 and not self.reply.done():
            await asyncio.sleep(0.001)
        return self

    async def finish(self):
        self.blocks.put_nowait((self.body[-1:], False))
        return (await self.reply).status


def uploading(test, **options):
    agent = Agent("Desk", **options)
    agent.skill(lambda ctx: "ok", id="take")
    asyncio.run(test(agent))
    agent.close(0)


@pytest.mark.parametrize("with_tenant", [False, True])
def test_a_bad_token_is_refused_before_the_body_is_read(with_tenant):
    async def test(agent):
        upload = Upload(agent, 10, headers={"authorization": "Bearer wrong"})
        assert ((await upload.reply).status, upload.reads) == (401, 0)

    tenants = [Agent("Other", tenant="other", auth=BearerAuth("o"))] if with_tenant else []
    uploading(test, auth=[BearerAuth("t"), ApiKeyAuth("k")], tenants=tenants)


def test_a_custom_auth_sees_the_body(serve):
    host = serve(echo, auth=lambda request: "ann" if b"signed" in request.body else None)
    assert [host.call("SendMessage", v1(text)).status for text in ("signed", "forged")] == [200, 401]


def test_bodies_in_flight_have_a_total():
    async def test(agent):
        uploads = [await Upload(agent, 300 * KIB).all_but_the_end() for _ in range(5)]
        assert [upload.reply.done() for upload in uploads] == [False] * 3 + [True] * 2
        assert b"Limits.transfer_bytes" in uploads[-1].reply.result().body
        assert await (await Upload(agent, 10).all_but_the_end()).finish() == 200
        assert [await upload.finish() for upload in uploads] == [200] * 3 + [503] * 2
        assert await (await Upload(agent, 2000 * KIB).all_but_the_end()).finish() == 200  # it is alone

    uploading(test, limits=Limits(transfer_bytes=1000 * KIB))


async def by_header(request):
    return request.headers.get("authorization")


async def by_header_and_body(request):
    try:
        return request.body and request.headers.get("authorization")
    except Exception:
        return None


@pytest.mark.parametrize("auth", [by_header, by_header_and_body, BearerAuth({"greedy": "greedy", "modest": "modest"})])
def test_one_callers_uploads_leave_room_for_others(auth):
    def upload(agent, name):
        return Upload(agent, 200 * KIB, headers={"authorization": f"Bearer {name}"}).all_but_the_end()

    async def test(agent):
        uploads = [await upload(agent, "greedy") for _ in range(20)]
        assert sum(not upload.reply.done() for upload in uploads) == 12
        assert await (await upload(agent, "modest")).finish() == 200

    uploading(test, auth=auth, limits=Limits(transfer_bytes=3000 * KIB))


@pytest.mark.parametrize("auth", [by_header, lambda request: None])
def test_an_auth_that_needs_no_body_refuses_a_large_one_unread(auth):
    async def test(agent):
        upload = Upload(agent, 10, headers={"content-length": "1000000"})
        assert ((await upload.reply).status, upload.reads) == (401, 0)

    uploading(test, auth=auth)


def test_whole_bodies_count_while_they_wait_for_auth():
    async def slow_auth(request):
        return request.body and await asyncio.Future()

    async def test(agent):
        uploads = []
        for _ in range(5):
            uploads.append(await Upload(agent, 300 * KIB).all_but_the_end())
            uploads[-1].blocks.put_nowait((b"}", False))
        assert [upload.reply.done() for upload in uploads] == [False] * 2 + [True] * 3

    uploading(test, auth=slow_auth, limits=Limits(transfer_bytes=1000 * KIB))


def test_an_open_stream_does_not_keep_its_request(serve):
    host = serve(ask)
    call = rpc("SubscribeToTask", {"id": host.send(v1())["id"], "padding": "x" * 1000 * KIB})
    body = json.dumps(call).encode()
    tracemalloc.start()
    try:
        streams = [host.post(body) for _ in range(5)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [stream.status for stream in streams] == [200] * 5
    assert held < 1000 * KIB


def test_a_thread_that_is_stuck_in_a_read_stops_counting_at_its_deadline():
    agent = Agent("Desk", limits=Limits(transfer_bytes=500 * KIB, transfer_time=0.3))
    agent.skill(echo)
    host = WsgiHost(agent)
    stuck = threading.Event()
    blocks = [bytes(100 * KIB)] * 4

    def read(size):
        if blocks:
            return blocks.pop()
        stuck.wait(10)
        return b" "

    environ = {"REQUEST_METHOD": "POST", "PATH_INFO": "/a2a", "CONTENT_LENGTH": "1000000"}
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(agent.wsgi, {**environ, "wsgi.input": SimpleNamespace(read=read)}, lambda *_: None)
        eventually(lambda: not blocks)
        eventually(lambda: host.call("SendMessage", v1("x" * 400 * KIB)).status == 200, 5)
        stuck.set()
        assert slow.result().status == 408
    agent.close(0)


@pytest.mark.parametrize("sends_some", [True, False])
def test_a_body_has_a_deadline(sends_some):
    async def test(agent):
        upload = Upload(agent, 10)
        if sends_some:
            await upload.all_but_the_end()
        reply = await asyncio.wait_for(upload.reply, 5)
        assert (reply.status, b"Limits.transfer_time" in reply.body) == (408, True)

    uploading(test, limits=Limits(transfer_time=0.02))


def large_task(**limits):
    agent = Agent("Desk", limits=Limits(transfer_bytes=1000 * KIB, **limits))
    agent.skill(lambda ctx: iter(["x" * 300 * KIB, InputRequired("?")]), id="large")
    return agent, agent.send("").id


def handle(agent, method, params):
    return agent.handle(Request(body=json.dumps(rpc(method, params)).encode()))


def test_unread_replies_have_a_total():
    agent, task_id = large_task()
    replies = [handle(agent, "GetTask", {"id": task_id}) for _ in range(5)]
    assert [reply.status for reply in replies] == [200] * 3 + [503] * 2
    assert handle(agent, "GetTask", {"id": "small reply"}).status == 200

    error = json.loads(handle(agent, "SendMessage", v1()).body)["error"]
    sent = error["data"]["metadata"]["taskId"]
    assert f"Your message was taken: get task {sent}" in error["message"]

    assert b"".join(replies[0]) == replies[0].body
    replies[1].close()
    assert [reply.status for reply in [handle(agent, "GetTask", {"id": sent}) for _ in range(3)]] == [200, 200, 503]
    agent.close(0)


def test_unread_frames_of_streams_count_too():
    agent, task_id = large_task()
    streams = [iter(handle(agent, "SubscribeToTask", {"id": task_id})) for _ in range(4)]
    firsts = [next(stream) for stream in streams]
    assert [b"Limits.transfer_bytes" in first for first in firsts] == [False] * 3 + [True]
    assert list(streams[3]) == []
    agent.close(0)


def test_a_result_whose_reply_was_refused_is_kept():
    agent, task_id = large_task(stored_tasks=4)
    agent.skill(echo)
    unread = [handle(agent, "GetTask", {"id": task_id}) for _ in range(3)]
    error = json.loads(handle(agent, "SendMessage", v1("x" * 200 * KIB, "echo")).body)["error"]
    query = {"id": error["data"]["metadata"]["taskId"]}
    assert handle(agent, "GetTask", query).status == 503
    assert all(agent.send("hi", skill="echo").text for _ in range(10))
    unread.clear()
    assert b"COMPLETED" in handle(agent, "GetTask", query).body
    agent.close(0)


def test_an_answer_that_no_task_keeps_is_never_refused_after_its_run():
    agent, task_id = large_task()
    runs = []
    agent.skill(lambda ctx: runs.append(1) or "x" * 300 * KIB, id="bare", task=False)
    unread = [handle(agent, "GetTask", {"id": task_id}) for _ in range(3)]
    unread += [handle(agent, "SendMessage", v1(skill="bare")) for _ in range(3)]
    assert ([reply.status for reply in unread[3:]], len(runs)) == ([200, 503, 503], 1)
    agent.close(0)


@pytest.mark.parametrize("pieces_read", [0, 2, 3])
def test_a_reply_that_is_not_read_to_its_end_is_given_up(pieces_read):
    agent, task_id = large_task(transfer_time=0.02)
    events = [{"type": "http.request", "body": json.dumps(rpc("GetTask", {"id": task_id})).encode()}]
    sent = []

    async def receive():
        return events.pop() if events else await asyncio.Future()

    async def send(event):
        sent.append(len(event.get("body", b"")))
        if len(sent) > 1 + pieces_read:
            await asyncio.Future()

    scope = {"type": "http", "method": "POST", "path": "/a2a", "headers": []}
    asyncio.run(asyncio.wait_for(agent.asgi(scope, receive, send), 5))
    assert (sent[:2], len(sent)) == ([0, 128 * KIB], 2 + pieces_read)
    assert [reply.status for reply in [handle(agent, "GetTask", {"id": task_id}) for _ in range(3)]] == [200] * 3
    agent.close(0)


def with_data(text):
    return json.dumps(rpc("SendMessage", v1(parts=[{"data": "X"}]))).replace('"X"', text).encode()


@pytest.mark.parametrize(
    ("item", "times", "cause"),
    [
        ("[]", 300_000, "Limits.values"),
        ("[[[[[[[[[]]]]]]]]]", 30_000, "Limits.values"),
        ('""', 300_000, "Limits.values"),
        ("0", 300_000, "Limits.values"),
        ("1.5E-300", 60_000, "Limits.values"),
        ("7" * 4300, 30, "100 digits or more"),
    ],
    ids=["arrays", "nested", "strings", "numbers", "tiny numbers", "long numbers"],
)
def test_costly_json_is_refused(serve, item, times, cause):
    host = serve(echo)
    body = with_data(f"[{','.join([item] * times)}]")
    assert cause in host.post(body).json["error"]["message"]
    assert cause in host.post(body.decode().encode("utf-16"), "/a2a/rest/message:send").json["error"]["message"]


@pytest.mark.parametrize(
    "data",
    [
        [{"id": number, "name": "a,b", "score": 0.5, "tags": []} for number in range(20_000)],
        [[0.123456] * 1536] * 100,
        ['\\",[{' * 200_000, "\\", "7" * 200_000],
        [int("7" * 4300)] * 20,
    ],
    ids=["rows", "embeddings", "text that looks costly", "a few long numbers"],
)
def test_what_people_really_send_is_served(data):
    agent = Agent("Desk")
    agent.skill(lambda ctx: str(ctx.data == data), id="compare")
    reply = agent.handle(Request(body=with_data(json.dumps(data))))
    assert text_of(json.loads(reply.body)["result"]["task"]) == "True"
    agent.close(0)


@pytest.mark.parametrize("path", ["/a2a", "/a2a/rest/message:send", "/a2a/tasks"])
@pytest.mark.parametrize("text", ["{", '{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {}}'])
def test_a_refused_request_is_freed_without_the_garbage_collector(path, text):
    class Watched(Request):
        pass

    agent = Agent("Desk")
    request = Watched(path=path, body=text.encode())
    watch = weakref.ref(request)
    gc.disable()
    try:
        assert b"error" in agent.handle(request).body
        del request
        assert watch() is None
    finally:
        gc.enable()
    agent.close(0)


def test_large_arguments_are_checked_off_the_loop():
    threads = []

    @dataclass
    class Row:
        text: str

        def __post_init__(self):
            threads.append(threading.current_thread())

    async def take(row: Row):
        return "ok"

    async def test(agent):
        agent.skill(take, id="typed", default=True)
        for size in (10, 100 * KIB):
            await agent.handle_async(Request(body=with_data(json.dumps({"row": {"text": "x" * size}}))))

    uploading(test)
    assert [thread is threading.current_thread() for thread in threads] == [True, False]
