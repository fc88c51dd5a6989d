"""The example servers, as processes with nothing installed."""

import json
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from .envs import ROOT
from .processes import EXAMPLES, HARDENED, environment, example
from .wire import rpc, state_of, text_of, v1

each_server = pytest.mark.parametrize("module", EXAMPLES, scope="module")
hardened = pytest.mark.parametrize("module", HARDENED, scope="module")


@pytest.fixture(scope="module")
def server(module):
    with example(module) as remote:
        yield remote


def words(text, delay):
    return v1(skill="stream", parts=[{"text": text}, {"data": {"delay": delay}}])


def raw(server, data, half_close=True):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(data)
        if half_close:
            connection.shutdown(socket.SHUT_WR)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    reply = json.loads(body)
    return int(head.split()[1]), reply.get("result") or reply["error"]["message"]


@each_server
def test_it_echoes_asks_and_streams(server):
    assert server.get("/.well-known/agent-card.json").json["url"] == f"{server.url}/a2a"
    assert text_of(server.send(v1("héllo"))) == "héllo"
    assert text_of(server.send(v1("Ada", taskId=server.send(v1(skill="ask"))["id"]))) == "Hello, Ada!"
    stream = server.call("SendStreamingMessage", words("word " * 500, 0.02))
    task_id = stream.next()["result"]["task"]["id"]
    assert "artifactUpdate" in [stream.next()["result"] for _ in range(3)][-1]
    assert state_of(server.result("CancelTask", {"id": task_id})) == "canceled"  # so it was still running
    assert state_of(stream.results()[-1]["statusUpdate"]) == "canceled"


CHUNKED = b"POST /a2a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


@each_server
def test_a_chunked_body_is_served(server):
    body = json.dumps(rpc("SendMessage", v1("héllo")), ensure_ascii=False).encode()
    pieces = [body[start : start + 27] for start in range(0, len(body), 27)]
    chunks = b"".join(b"%X;note=1\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    status, reply = raw(server, CHUNKED + chunks + b"0\r\nChecksum: 1\r\n\r\n", half_close=False)
    assert (status, text_of(reply["task"])) == (200, "héllo")


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (b"POST /a2a HTTP/1.1\r\nContent-Length: 9\r\n\r\n{}", 400, "truncated"),
        (CHUNKED + b"2\r\n{}\r\n", 400, "truncated"),
        (CHUNKED + b"9\r\n{}", 400, "truncated"),
        (CHUNKED + b"1\r\n{}\r\n0\r\n\r\n", 400, "longer than its size"),
        (CHUNKED + b"-2\r\n{}\r\n0\r\n\r\n", 400, "hexadecimal"),
        (CHUNKED + b"2;" + b"x" * 70_000 + b"\r\n{}\r\n0\r\n\r\n", 400, "too long"),
        (CHUNKED + b"0\r\n" + b"X: y\r\n" * 200 + b"\r\n", 400, "trailers"),
        (CHUNKED + b"FFFFFFFF\r\n", 413, "Limits.body"),
        (CHUNKED + (b"100000\r\n" + b"x" * 0x100000 + b"\r\n") * 11, 413, "Limits.body"),
        (CHUNKED + b"0\r\n\r\n", 411, "chunked body is empty"),
        (b"POST /a2a HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 501, "Transfer-Encoding"),
        (b"POST /a2a HTTP/1.1\r\nContent-Length: x\r\n\r\n", 400, "Content-Length"),
        (b"POST /a2a HTTP/1.1\r\nContent-Length: 11000000\r\n\r\n" + b"x" * 11_000_000, 413, "Limits.body"),
        (b"POST /a2a HTTP/1.1\r\nX: " + b"x" * 70_000 + b"\r\n\r\n", 431, "too l"),
        (b"\x16\x03\x01 not http\r\n\r\n", 400, "Invalid request"),
        (b"BREW /a2a HTTP/1.1\r\n\r\n", 405, "POST"),
    ],
    ids=lambda value: str(value)[:30],
)
@hardened
def test_broken_http(server, data, status, cause):
    answer = raw(server, data)
    assert (answer[0], cause in answer[1]) == (status, True), answer


@hardened
def test_a_large_body_is_refused_before_it_is_sent(server):
    head = b"POST /a2a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 99000000\r\n\r\n"
    assert raw(server, head, half_close=False)[0] == 413


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@each_server
def test_the_curl_line_works_with_a_token(module):
    with example(module, env={"A2A_API_KEY": "s3cret"}) as server:
        assert "s3cret" not in server.curl
        assert server.call("SendMessage", v1()).status == 401
        variables = environment(A2A_API_KEY="s3cret", no_proxy="*")
        reply = subprocess.run(server.curl, shell=True, env=variables, capture_output=True, check=True).stdout
        assert text_of(json.loads(reply)["result"]["task"]) == "Hello"


@each_server
def test_it_says_why_it_cannot_start(module, server):
    for port, variables, cause in [
        (server.port, {}, "already in use"),
        (0, {"A2A_API_KEY": ""}, "A2A_API_KEY is empty"),
    ]:
        command = [sys.executable, "-m", module, "--port", str(port)]
        done = subprocess.run(
            command, cwd=ROOT, env=environment(**variables), capture_output=True, text=True, timeout=20
        )
        assert (done.returncode, cause in done.stderr, done.stderr.count("\n")) == (1, True, 1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@each_server
def test_it_stops_cleanly_and_lets_tasks_finish(module, stop):
    with example(module) as server:
        stream = server.call("SendStreamingMessage", words("a b", 0.15))
        stream.next()
        server.process.send_signal(stop)
        assert state_of(stream.results()[-1]["statusUpdate"]) == "completed"
        assert (server.process.wait(15), server.process.stderr.read()) == (0, "")


@each_server
def test_with_a_database_a_task_outlives_the_process(module, tmp_path):
    with example(module, "--db", tmp_path / "tasks.db") as server:
        task_id = server.send(v1(skill="ask"))["id"]
    with example(module, "--db", tmp_path / "tasks.db") as server:
        assert text_of(server.send(v1("Ada", taskId=task_id))) == "Hello, Ada!"
