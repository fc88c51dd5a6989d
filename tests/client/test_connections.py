"""The client's connections: after a fork, after a long pause, and through a proxy."""

import asyncio
import base64
import gc
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from a2a_core import AsyncClient, Client, Limits
from a2a_core.client import ConnectionLost, Unreachable, sockets
from a2a_core.support.outbound import origin_of, proxy_for

from ..agents import make_agent, served
from ..envs import ROOT
from ..mock_servers import Handler, agent_with
from ..replies import HELLO, LOOSE, WELL_KNOWN
from ..wire import echo, eventually

FORK = """
import asyncio, os, sys
from a2a_core import AsyncClient, Client
client, async_client = Client(sys.argv[1]), AsyncClient(sys.argv[1])
def call(name):
    assert client.send(name).text == name
    assert asyncio.run(asyncio.wait_for(async_client.send(name), 10)).text == name
call("before")
if os.fork() == 0:
    call("child")
    sys.exit()
assert os.wait()[1] == 0
call("after")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_has_its_own_connections_and_threads(mock):
    agent = agent_with(lambda ctx: ctx.text)
    ports = {}

    def script(handler):
        if handler.rpc:
            name = handler.call["params"]["message"]["parts"][0]["text"]
            ports.setdefault(name, set()).add(handler.client_address[1])
        handler.relay(agent)

    subprocess.run([sys.executable, "-c", FORK, mock(script).url], cwd=ROOT, check=True, timeout=60)
    assert ports["child"].isdisjoint(ports["before"] | ports["after"])


def test_a_connection_that_has_long_been_idle_is_not_used(mock, monkeypatch):
    agent = agent_with(echo)
    forgotten = set()

    def script(handler):
        handler.close_connection = handler.client_address[1] in forgotten
        if not handler.close_connection:
            handler.relay(agent)

    server = mock(script)
    client = Client(server.url)
    client.send("a")
    forgotten.update(port for *_, port in server.seen)
    later = sockets.monotonic() + 300
    monkeypatch.setattr(sockets, "monotonic", lambda: later)
    assert client.send("b").text == "b"
    kept = client._session.transport.network.idle.get().take(origin_of(server.url))
    assert kept.socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    kept.close()


@pytest.fixture
def proxy(mock, monkeypatch, tls):
    """A proxy that itself plays the agent at hooks.test, so that no name is looked up."""

    def script(handler):
        if handler.command == "POST":
            return handler.result(HELLO)
        if handler.command == "GET":
            return handler.reply(LOOSE)
        if not handler.path.startswith("hooks.test:"):
            return handler.reply(b"", 407)
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        handler.close_connection = True
        with tls.server.wrap_socket(handler.connection, server_side=True) as inner:
            return Handler(inner, handler.client_address, handler.server)

    server = mock(script)
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, server.url.replace("//", "//ann:p%40ss@"))
    monkeypatch.setenv("no_proxy", ".direct.test")
    return server


LOGIN = "Basic " + base64.b64encode(b"ann:p@ss").decode()


def test_plain_http_through_a_proxy(proxy):
    assert Client("http://hooks.test:81").send("a").text == "hello"
    assert proxy.seen[0][0] == "http://hooks.test:81" + WELL_KNOWN
    sent = {(each["Host"], each["Proxy-Authorization"]) for each in proxy.headers}
    assert sent == {("hooks.test:81", LOGIN)}


def test_https_through_a_tunnel_keeps_each_secret_with_its_owner(proxy, tls):
    client = Client("https://hooks.test", token="t", ssl_context=tls.trusting)
    assert client.send("a").text == "hello"
    sent = [(each["Proxy-Authorization"], each["Authorization"]) for each in proxy.headers]
    assert sent == [(LOGIN, None), (None, "Bearer t"), (None, "Bearer t")]
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        Client("https://hooks.test").card()
    with pytest.raises(Unreachable, match=f"through the proxy {proxy.url}: it answered HTTP 407"):
        Client("https://other.test").card()


@pytest.mark.parametrize("host", ["127.0.0.2", "localhost", "a.localhost", "[::1]", "0.0.0.0", "a.direct.test"])
def test_no_proxy_for_loopback_or_an_exception(proxy, host):
    assert proxy_for(origin_of(f"http://{host}")) is None


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://ann:s3cret@127.0.0.1:9")
    with pytest.raises(Unreachable, match="HTTPS_PROXY must look like") as error:
        Client("https://hooks.test").card()
    assert "s3cret" not in str(error.value)


def test_an_abandoned_stream_lets_its_connection_go():
    agent = make_agent(limits=Limits(heartbeat=0.02))
    gc.disable()
    try:
        with served(agent) as url:
            next(Client(url).stream("hang"))
            eventually(lambda: agent.stats()["active_streams"] == 0)
    finally:
        gc.enable()


def test_a_reply_may_come_a_byte_at_a_time(mock):
    def script(handler):
        frame = {"id": handler.call["id"], "result": {"message": {"role": "ROLE_AGENT", "parts": [{"text": "hi"}]}}}
        event = f"data: {json.dumps(frame)}\n\n"
        chunks = "".join(f"{len(piece):x};x=1\r\n{piece}\r\n" for piece in (event[:20], event[20:]))
        head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        for byte in f"HTTP/1.1 100 Continue\r\n\r\n{head}{chunks}0\r\nTrailer: 1\r\n\r\n".encode():
            handler.wfile.write(bytes([byte]))
            time.sleep(0.0002)

    server = mock(lambda handler: script(handler) if handler.rpc else handler.relay(make_agent()))

    async def read(client):
        return [update.text async for update in client.stream("hi")]

    assert [update.text for update in Client(server.url).stream("hi")] == ["hi"]
    assert asyncio.run(read(AsyncClient(server.url))) == ["hi"]


def test_endless_headers_are_refused(mock):
    def script(handler):
        with suppress(OSError):
            for _ in range(100):
                handler.wfile.write(b"HTTP/1.1 100 Continue\r\n" + b"X: " + b"x" * 50_000 + b"\r\n\r\n")

    with pytest.raises(ConnectionLost, match="LineTooLong"):
        Client(mock(script).url).card()


class LoopWithoutReaders(asyncio.SelectorEventLoop):
    """As the usual loop on Windows."""

    def add_reader(self, *arguments):
        raise NotImplementedError

    add_writer = add_reader


@pytest.mark.parametrize("loop", [asyncio.SelectorEventLoop, LoopWithoutReaders])
@pytest.mark.parametrize("is_secure", [False, True])
def test_a_large_exchange_on_a_loop(mock, tls, loop, is_secure):
    agent = make_agent()
    server = mock(lambda handler: handler.relay(agent), tls.server if is_secure else None)
    client = AsyncClient(server.url, endpoint=f"{server.url}/a2a", ssl_context=tls.trusting)
    text = "x" * 6_000_000
    with asyncio.Runner(loop_factory=loop) as runner:
        assert runner.run(client.send(text)).text == text


def test_a_second_reader_and_a_close_leave_the_loop_free():
    async def main(url):
        stream = AsyncClient(url).stream("a hang")
        while (await anext(stream)).text != "a":
            pass
        readers = [asyncio.create_task(anext(stream, None)) for _ in range(2)]
        await asyncio.sleep(0.05)
        stream.close()
        return await asyncio.gather(*readers)

    with served(make_agent()) as url:
        assert asyncio.run(main(url)) == [None, None]
