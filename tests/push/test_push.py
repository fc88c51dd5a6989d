"""Push notifications. Names resolve only through the tests' own resolver, and only loopback is ever dialled."""

import json
import queue
import re
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from a2a_core import InputRequired, Limits, MemoryStore, Progress, Push, SQLiteStore
from a2a_core.errors import InvalidParams

from ..fake_hosts import AsgiHost
from ..wire import Clock, echo, engine, eventually, state_of, stored_head, text_of, v03, v1

pytestmark = pytest.mark.stores("memory", "shared")

QUICK = Limits(lease=0.2)  # the sweep, which starts retries, runs at a quarter of it


@pytest.fixture
def host_kind():
    return AsgiHost


@pytest.fixture
def receiver(request):
    """`/slow` trickles until the test ends. Other paths answer with `statuses`, then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.attempts.append(self.path)
            if self.path.startswith("/slow"):
                with suppress(OSError):
                    self.wfile.write(b"HTTP/1.1 ")
                    while not over.wait(0.02):
                        self.wfile.write(b"x")
                return
            status = server.statuses.pop(0) if server.statuses else 200
            if status == 200:
                server.taken.put((body, self.headers))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    over, server = threading.Event(), Server(("127.0.0.1", 0), Handler)
    server.attempts, server.statuses, server.taken = [], [], queue.SimpleQueue()
    server.url = f"http://hooks.test:{server.server_port}"
    if "tls" in request.fixturenames:
        server.socket = request.getfixturevalue("tls").server.wrap_socket(server.socket, server_side=True)
        server.url = server.url.replace("http:", "https:")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    over.set()
    server.shutdown()
    server.server_close()


def push(**options):
    return Push(**{"allow": ["127.0.0.1"], "resolver": lambda host: ["127.0.0.1"], "backoff": 0.01, **options})


def until_final(receiver):
    """What a 1.0 receiver took, as states and text."""
    seen = []
    while seen[-1:] not in (["completed"], ["canceled"]):
        body, _ = receiver.taken.get(timeout=10)
        update = body.get("statusUpdate")
        seen.append(state_of(update) if update else body["artifactUpdate"]["artifact"]["parts"][0]["text"])
    return seen


def hooked(url, text="hi", **config):
    return v1(text, configuration={"taskPushNotificationConfig": {"url": url, **config}})


def letters(ctx):
    yield Progress(1) if ctx.text == "hi" else None
    yield from ctx.text


def test_it_names_itself_and_uses_no_proxy(receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "")
    assert push()._post(receiver.url, {}, b"{}") == 200
    assert receiver.taken.get(timeout=10)[1]["User-Agent"].startswith("a2a-core/")


def test_it_is_off_until_turned_on(serve):
    host = serve(echo)
    assert host.error("GetTaskPushNotificationConfig", {"taskId": "x", "id": "y"})["code"] == -32003
    assert (host.error("SendMessage", hooked("https://hooks.test"))["code"], host.agent.stats()["total"]) == (-32003, 0)


def test_https_reaches_only_a_receiver_with_a_trusted_certificate_for_its_name(receiver, tls):
    assert push(ssl_context=tls.trusting)._post(receiver.url + "/in", {}, b"{}") == 200
    assert receiver.taken.get(timeout=10)[1]["Host"] == f"hooks.test:{receiver.server_port}"
    for sender, url in [
        (push(), receiver.url),
        (push(ssl_context=tls.trusting), receiver.url.replace("hooks", "other")),
    ]:
        with pytest.raises(ssl.SSLCertVerificationError):
            sender._post(url, {}, b"{}")
    assert receiver.attempts == ["/in"]


def test_delivery_is_in_order_through_failures_and_follows_no_redirect(serve, receiver):
    receiver.statuses += [500, 200, 307, 429]
    text = "".join(f"{number}," for number in range(200))
    serve(letters, push=push(), limits=QUICK).send(hooked(receiver.url + "/in?k=1", text))
    first, *chunks, last = until_final(receiver)
    assert (first, "".join(chunks), set(receiver.attempts)) == ("working", text, {"/in?k=1"})


def test_credentials_and_the_0_3_form(serve, receiver):
    config = {"url": receiver.url, "token": "t", "authentication": {"schemes": ["Bearer"], "credentials": "c"}}
    task = serve(letters, push=push()).result("message/send", v03(configuration={"pushNotificationConfig": config}))
    (working, _), (completed, headers) = (receiver.taken.get(timeout=10) for _ in range(2))
    assert (state_of(working), completed) == ("working", task)
    expected = {"Authorization": "Bearer c", "X-A2A-Notification-Token": "t", "Host": receiver.url[7:]}
    assert {name: headers[name] for name in expected} == expected


def test_configs_in_both_dialects(serve, receiver):
    host = serve(push=push(), limits=Limits(webhooks=2))
    host.agent.skill(lambda ctx: InputRequired("?"), id="ask")
    task_id = host.send(v1())["id"]
    config = {
        "taskId": task_id,
        "url": receiver.url + "/new",
        "authentication": {"scheme": "Basic", "credentials": "c"},
    }
    new = host.result("CreateTaskPushNotificationConfig", config)
    assert new == {**config, "id": new["id"]} == host.result("GetTaskPushNotificationConfig", new)
    old = host.result(
        "tasks/pushNotificationConfig/set", {"taskId": task_id, "pushNotificationConfig": {"url": receiver.url}}
    )
    default = {"id": task_id, "pushNotificationConfigId": "default"}
    assert (
        old
        == host.result("tasks/pushNotificationConfig/get", default)
        == host.result("tasks/pushNotificationConfig/list", default)[1]
    )
    assert "Limits.webhooks" in host.error("CreateTaskPushNotificationConfig", config)["message"]
    assert [host.result("tasks/pushNotificationConfig/delete", default) for _ in range(2)] == [None, None]
    assert host.error("tasks/pushNotificationConfig/get", default)["code"] == -32001
    assert host.result("ListTaskPushNotificationConfigs", new)["configs"] == [new]
    host.result("CancelTask", {"id": task_id})
    assert (until_final(receiver), receiver.attempts) == (["canceled"], ["/new"])


def test_a_slow_receiver_delays_no_task_and_no_other_receiver(serve, receiver):
    host = serve(echo, push=push(timeout=60))
    other_host = receiver.url.replace("hooks", "other")
    for slow, quick in [
        ([receiver.url + "/slow"] * 40, receiver.url),
        ([f"{receiver.url}/slow?{n}" for n in range(140)], other_host),
    ]:
        assert {text_of(host.send(hooked(url))) for url in slow} == {"hi"}
        host.send(hooked(quick))
        assert until_final(receiver) == ["working", "hi", "completed"]


def test_a_sweep_does_not_read_a_backlog_that_is_queued_already(serve, receiver, monkeypatch):
    host = serve(echo, push=push(timeout=60))
    backlog = {host.send(hooked(receiver.url + "/slow"))["id"] for _ in range(40)}
    store, read_here = engine(host.agent).journal.store, []
    assert backlog & set(store.due("push_due", time.time()))
    read, here = type(store).read, threading.get_ident()

    def noting(self, wanted, *arguments, **options):
        if threading.get_ident() == here:
            read_here.extend(wanted)
        return read(self, wanted, *arguments, **options)

    monkeypatch.setattr(type(store), "read", noting)
    engine(host.agent).push.courier.sweep()
    assert read_here == []


def test_configs_count_against_the_limits_and_never_evict_their_own_task(serve):
    host = serve(echo, push=push(), store=MemoryStore(), limits=Limits(stored_bytes=5000, output=9000))
    task = host.send(v1())
    config = {"taskId": task["id"], "url": "http://hooks.test", "token": "t" * 4000}
    assert host.error("CreateTaskPushNotificationConfig", config)["code"] == -32000
    larger = {**config, "authentication": {"scheme": "s", "credentials": "c" * 4000}}
    assert "Limits.output" in host.error("CreateTaskPushNotificationConfig", larger)["message"]
    assert (
        "at most 8"
        in host.error("CreateTaskPushNotificationConfig", {**config, "authentication": {"schemes": ["s"] * 9}})[
            "message"
        ]
    )
    assert host.task(task["id"]) == task


def test_a_trickle_times_out_and_attempts_are_bounded(serve, receiver, caplog):
    host = serve(echo, push=push(timeout=0.6, attempts=2), limits=QUICK)
    task_id = host.send(hooked(receiver.url + "/slow"))["id"]
    eventually(lambda: stored_head(host, task_id).push_due == float("inf"))
    assert (len(receiver.attempts), caplog.text.count("Gave up")) == (4, 2)  # the first event, and the last


def test_undelivered_notifications_survive_a_restart(serve, receiver, tmp_path):
    receiver.statuses += [200, 503]
    first = serve(echo, push=push(), store=SQLiteStore(tmp_path / "db"), clock=Clock())
    first.send(hooked(receiver.url))
    eventually(lambda: len(receiver.attempts) == 2)
    first.agent.close()
    later = Clock()  # not the first agent's, which may still be noting when to try again
    later.now += 100
    serve(echo, push=push(), store=SQLiteStore(tmp_path / "db"), clock=later).agent.tasks.sweep()
    assert until_final(receiver) == ["working", "hi", "completed"]


def test_the_address_is_checked_again_at_delivery(serve, receiver, caplog):
    answers = [["127.0.0.2"]]
    guard = push(allow=["127.0.0.2"], attempts=1, resolver=lambda host: answers.pop() if answers else ["127.0.0.1"])
    serve(echo, push=guard).send(hooked(receiver.url))
    eventually(lambda: "Gave up" in caplog.text)
    assert receiver.attempts == []


@pytest.mark.parametrize(
    "config",
    [{"token": "a\r\nX: 1"}, {"authentication": {"scheme": "é"}}, {"url": "http://a/\n"}, {"url": "http://a/ b"}],
)
def test_no_text_can_break_a_header(serve, config):
    assert (
        serve(echo, push=push()).error("SendMessage", hooked(**{"url": "http://hooks.test", **config}))["code"]
        == -32602
    )


PUBLIC = "93.184.216.34"  # only ever checked, never dialled
PRIVATE = """127.0.0.1 0.0.0.0 10.1.1.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.9 224.0.0.1 :: ::1 fe80::1
fc00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::"""


@pytest.mark.parametrize(
    ("url", "addresses"),
    [
        *(("https://hooks.test", [PUBLIC, address]) for address in re.split(r"\s", PRIVATE)),
        *(
            (url, [PUBLIC])
            for url in ("http://hooks.test", "ftp://hooks.test", "https://u:p@hooks.test", "https://h:x", "h")
        ),
        ("https://hooks.test", []),
    ],
)
def test_the_default_guard_refuses(url, addresses):
    with pytest.raises(InvalidParams, match="url"):
        Push(resolver=lambda host: addresses)._addresses(url)


def test_what_the_guard_lets_through():
    assert Push(resolver=lambda host: [PUBLIC])._addresses("https://hooks.test/x") == [PUBLIC]
    for entry in ("Hooks.test", "http://hooks.test:81", "127.0.0.0/8"):
        assert push(allow=[entry])._addresses("http://hooks.test:81/x") == ["127.0.0.1"]
    with pytest.raises(InvalidParams):
        push(allow=["http://hooks.test:81"])._addresses("http://hooks.test:82/x")


def test_a_delivery_for_which_no_thread_could_start_is_tried_again(serve, receiver, monkeypatch):
    def refuse_push_threads(thread):
        if thread.name == "a2a-push":
            raise RuntimeError("can't start new thread")
        start(thread)

    host, start = serve(echo, push=push()), threading.Thread.start
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse_push_threads)
        host.send(hooked(receiver.url))
    host.agent.tasks.sweep()
    assert until_final(receiver) == ["working", "hi", "completed"]


def test_a_receiver_that_is_back_within_a_day_gets_everything(serve, receiver):
    clock = Clock()
    host = serve(letters, push=push(backoff=1), clock=clock, limits=QUICK)
    receiver.statuses += [503] * 1000
    task_id = host.send(hooked(receiver.url, "a"))["id"]
    for failures in range(1, 150):
        eventually(lambda: stored_head(host, task_id).webhooks[0].delivery.failures == failures)  # noqa: B023
        if failures == 149:
            receiver.statuses.clear()
        clock.now = stored_head(host, task_id).push_due
        host.agent.tasks.sweep()
        engine(host.agent).push.courier.sweep()
    assert clock.now - Clock().now > 23 * 3600
    assert until_final(receiver)[-2:] == ["a", "completed"]


@pytest.mark.stores("memory")
@pytest.mark.parametrize("pause", [0, 301])
def test_a_receiver_that_never_comes_back_cannot_fill_the_store(serve, receiver, pause):
    clock = Clock()
    host = serve(echo, push=push(backoff=1), clock=clock, limits=Limits(stored_tasks=3))
    receiver.statuses += [503] * 1000
    for _ in range(10):
        assert state_of(host.send(hooked(receiver.url))) == "completed"
        clock.now += pause
        host.agent.tasks.sweep()
    assert host.agent.stats()["total"] == 3
