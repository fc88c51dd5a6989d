"""The client against servers that drop connections, redirect, and answer oddly."""

import json
import threading

import pytest

from a2a_core import Client, errors
from a2a_core.client import ConnectionLost, Unreachable, UntrustedOrigin

from ..mock_servers import agent_with
from ..processes import free_port
from ..scenes import Puppet
from ..wire import echo


def test_connections_are_reused_and_a_closed_one_is_replaced(mock):
    agent = agent_with(echo)
    closed = threading.Event()

    def script(handler):
        handler.relay(agent)
        if b"bye" in handler.body:
            handler.connection.shutdown(2)
            closed.set()

    server = mock(script)
    client = Client(server.url)
    assert [client.send("a").text, [*client.stream("b")][2].text, client.send("bye").text] == [
        "a",
        "b",
        "bye",
    ]
    assert closed.wait(10)
    assert client.send("c").text == "c"
    assert len({port for *_, port in server.seen}) <= 3 < len(server.seen)  # a slow end of stream may cost one


@pytest.mark.parametrize("dialect", ["1.0", "1.0-rest", "0.3"])
@pytest.mark.parametrize("ids", [True, False], ids=["with ids", "without ids"])
def test_a_dropped_stream_resumes_without_gap_or_repeat(mock, dialect, ids):
    puppet = Puppet()
    agent = agent_with(puppet)
    server = mock(lambda handler: handler.relay(agent, cut=1111, ids=ids))
    words = [f"{number}é," for number in range(12)]
    text = ""
    puppet.give(*words[:6])
    stream = Client(server.url, dialect=dialect).stream("go")
    for update in stream:
        text += update.text
        if update.text and text == "".join(words[:6]):
            puppet.give(*words[6:], {"n": 1}, None)
    assert text == stream.result.text == "".join(words)
    assert (stream.result.data, agent.stats()["total"]) == ({"n": 1}, 1)
    assert any("subscribe" in name.lower() for name, *_ in server.seen) == ids
    if ids:  # the first subscription was trusted, or there would be no second
        assert sum("Last-Event-ID" in headers for headers in server.headers) > 1


def test_a_send_that_may_have_arrived_is_never_repeated_but_a_get_is(mock):
    agent = agent_with(echo)
    drops = []

    def script(handler):
        if drops:
            handler.close_connection = drops.pop()
        else:
            handler.relay(agent)

    server = mock(script)
    client = Client(server.url)
    for call in (lambda: client.send("a"), lambda: list(client.stream("a"))):
        task = client.send("a")
        drops.append(True)
        with pytest.raises(ConnectionLost, match="may have arrived"):
            call()
    assert (len(server.seen), agent.stats()["total"]) == (5, 2)
    client.get(task)
    drops.append(True)
    assert client.get(task).text == "a"


def test_credentials_stay_with_the_origin_that_the_user_named(mock):
    agent = agent_with(echo)
    other = mock(lambda handler: handler.relay(agent))
    by_card = mock(lambda handler: handler.relay(agent_with(echo, url=other.url)))
    by_card_redirect = mock(lambda handler: handler.reply(b"", 302, Location=other.url + handler.path))
    by_redirect = mock(lambda h: h.reply(b"", 307, Location=other.url + h.path) if h.rpc else h.relay(agent))
    for server in (by_card, by_card_redirect, by_redirect):
        other.seen.clear()
        for options in ({"token": "t"}, {"headers": {"Authorization": "t"}}):
            with pytest.raises(UntrustedOrigin, match=f'trusted_origins=\\["{other.url}"\\]'):
                Client(server.url, **options).send("a")
        assert Client(server.url).send("a").text == "a"
        assert {authorization for _, authorization, _ in other.seen} == {None}
        assert Client(server.url, token="t", trusted_origins=[other.url]).send("a").text == "a"
        assert other.seen[-1][1] == "Bearer t"


def test_tls_is_verified_and_never_left_for_plain_http(mock, tls):
    secure = mock(lambda handler: handler.relay(agent_with(echo, url=secure.url)), tls.server)
    assert Client(secure.url, ssl_context=tls.trusting).send("a").text == "a"
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        Client(secure.url).send("a")
    downgrading = mock(lambda handler: handler.relay(agent_with(echo)), tls.server)
    with pytest.raises(UntrustedOrigin, match="without TLS"):
        Client(downgrading.url, ssl_context=tls.trusting).send("a")


CARD = {
    "name": "x",
    "url": "/",
    "preferredTransport": "JSONRPC",
    "capabilities": {"streaming": True},
}
SSE = {"Content_Type": "text/event-stream"}


def answering(*reply, **headers):
    return lambda handler: handler.reply(*reply, **headers) if handler.rpc else handler.reply(CARD)


@pytest.mark.parametrize(
    ("script", "kind", "cause"),
    [
        (answering(b"<html>"), errors.InvalidAgentResponse, "not JSON"),
        (answering(b"<html>", 502), errors.Unavailable, "502"),
        (answering([]), errors.InvalidAgentResponse, "malformed"),
        (
            answering({"result": {"kind": "task", "id": "t"}}),
            errors.InvalidAgentResponse,
            "task.status is required",
        ),
        (answering({"error": {"code": -32042, "message": "Odd"}}), errors.A2AError, "Odd"),
        (answering(b"x" * 2000), errors.InvalidAgentResponse, "max_reply"),
        (
            answering(b"data: " + b"x" * 2000, **SSE),
            errors.InvalidAgentResponse,
            "stream|1000 bytes",
        ),
        (answering(b"", 307, Location="http://["), errors.InvalidAgentResponse, "malformed URL"),
        (lambda handler: handler.reply(b"", 429), errors.RateLimited, "agent card"),
        (answering(b"", 307, Location="/"), errors.InvalidAgentResponse, "redirects"),
        (
            lambda handler: handler.reply(b"<html>"),
            errors.InvalidAgentResponse,
            "not an agent card",
        ),
        (
            lambda handler: handler.reply({**CARD, "url": "file:///etc"}),
            errors.InvalidAgentResponse,
            "http",
        ),
        (
            lambda handler: handler.reply({**CARD, "preferredTransport": "GRPC"}),
            errors.UnsupportedOperation,
            "nothing",
        ),
        (lambda handler: None, ConnectionLost, "silent for 0.3 s"),
    ],
)
def test_odd_replies_are_clear_errors(mock, script, kind, cause):
    client = Client(mock(script).url, max_reply=1000, timeout=0.3 if kind is ConnectionLost else 10)
    for call in (client.send, lambda text: list(client.stream(text))):
        with pytest.raises(kind, match=cause):
            call("a")


def test_nobody_listens():
    with pytest.raises(Unreachable, match="Cannot reach"):
        Client(f"http://127.0.0.1:{free_port()}").send("a")


def update(text, append, name="a"):
    artifact = {"artifactId": name, "parts": [{"kind": "text", "text": text}]}
    return {"kind": "artifact-update", "taskId": "t", "artifact": artifact, "append": append}


def end(text=None):
    message = text and {"parts": [{"kind": "text", "text": text}]}
    return {
        "kind": "status-update",
        "taskId": "t",
        "status": {"state": "completed", "message": message},
    }


@pytest.mark.parametrize(
    ("results", "texts", "answer"),
    [
        ([end("in the status")], ["in the status"], "in the status"),
        (
            [update("a", False), update("b", True), update("abc", False), end("Done")],
            ["a", "b", "c"],
            "abc",
        ),
        ([update("ab", False), update("a", False), update("x", True), end()], ["ab", "ax"], "ax"),
        ([update("a", True), update("b", False, "other"), end()], ["a", "\nb"], "a\nb"),
        (
            [{**end(), "kind": "task", "id": "t", "artifacts": [update("a", False)["artifact"]]}],
            ["a"],
            "a",
        ),
    ],
    ids=["status", "resent whole", "restarted", "two artifacts", "only a task"],
)
def test_the_ways_in_which_other_servers_stream(mock, results, texts, answer):
    body = b"".join(b"data: %s\r\r" % json.dumps({"result": result}).encode() for result in results)
    stream = Client(mock(answering(body, **SSE)).url).stream("a")
    assert ([update.text for update in stream if update.text], stream.result.text) == (
        texts,
        answer,
    )


API_KEY = {"schemes": ["api-key"], "apiKeyHeader": "Authorization"}


@pytest.mark.parametrize(
    "fields",
    [
        {"authentication": API_KEY},
        {"security": API_KEY, "supportedInterfaces": [{"url": "/"}]},
    ],
)
def test_omniroutes_own_cards(mock, fields):
    server = mock(lambda h: h.reply({"name": "x", "url": "/a2a", **fields}, 200 if "agent.json" in h.path else 404))
    assert Client(server.url).dialect() == "omniroute"
