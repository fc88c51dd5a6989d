"""A call's `timeout` binds all that it waits for. Each obstacle lasts until its test is over."""

import asyncio
import contextvars
import socket
import threading

import pytest

from a2a_core import AsyncClient, Client
from a2a_core.client import TimedOut

CARD = {"name": "x", "url": "/rpc", "signatures": [{"protected": "e30", "signature": "e30"}]}
DONE = {"id": "t", "status": {"state": "completed"}}
both_clients = pytest.mark.parametrize("kind", [Client, AsyncClient])


@pytest.fixture
def over():
    event = threading.Event()
    yield event
    event.set()


def agent(handler):
    return handler.result(DONE) if handler.rpc else handler.reply(CARD)


def outcome(result):
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


@both_clients
def test_wait_is_bound_on_a_silent_agent(mock, over, kind):
    def script(handler):
        over.wait(20)
        agent(handler)

    with pytest.raises(TimeoutError):
        outcome(kind(mock(script).url, card=CARD).wait("t", timeout=0.05))


def test_wait_with_no_time_asks_once(mock):
    assert Client(mock(agent).url).wait("t", timeout=0).state == "completed"


@both_clients
@pytest.mark.parametrize("option", ["token", "headers", "verify", "async token"])
def test_a_slow_function_is_bound(mock, over, kind, option):
    async def slow_token():
        while not over.is_set():
            await asyncio.sleep(0.01)

    options = {option: lambda *_: over.wait(20)}
    if option == "async token":
        options = {"token": slow_token}
    server = mock(agent)
    with pytest.raises(TimedOut):
        outcome(kind(server.url, **options).send("a", timeout=0.05))
    assert "message/send" not in [seen[0] for seen in server.seen]


@both_clients
def test_a_bound_function_keeps_its_context_and_its_errors(mock, kind):
    token = contextvars.ContextVar("token")
    token.set("mine")
    server = mock(agent)
    outcome(kind(server.url, token=token.get).get("t", timeout=20))
    assert server.seen[-1][1] == "Bearer mine"

    def failing():
        raise TimeoutError("the vault is away")

    with pytest.raises(TimeoutError, match="vault"):
        outcome(kind(server.url, token=failing).get("t", timeout=20))


@both_clients
def test_headers_that_trickle_are_bound(mock, over, kind):
    def script(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        for _ in range(2000):
            over.wait(0.01)
            handler.wfile.write(b"a")
        handler.wfile.write(b"\r\nContent-Length: 0\r\n\r\n")

    with pytest.raises(TimedOut):
        outcome(kind(mock(script).url, card=CARD).get("t", timeout=0.1))


@both_clients
def test_a_slow_name_lookup_is_bound(mock, over, monkeypatch, kind):
    def lookup(*arguments):
        over.wait(20)
        raise socket.gaierror

    client = kind(mock(agent).url, card=CARD)
    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    with pytest.raises(TimedOut):
        outcome(client.send("a", timeout=0.05))
