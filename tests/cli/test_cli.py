import io
import json
import signal
import subprocess
import sys
import tomllib

import pytest

from a2a_core import BearerAuth, Part
from a2a_core.cli import main

from ..agents import make_agent, served
from ..envs import ROOT
from ..processes import example, free_port, running
from ..wire import rpc, state_of, text_of, v1

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
MODULE = """
import os, subprocess, sys
from a2a_core import Agent, InputRequired, Limits
print("noise at import")
desk = Agent("Desk", limits=Limits(body=1000))
@desk.skill
def act(ctx):
    print("noise")
    os.write(1, b"raw noise\\n")
    yield ctx.text
    if ctx.text == "ask":
        yield InputRequired("?")
    ctx.wait({"hang": 20, "slow": 0.2}.get(ctx.text, 0))
"""


@pytest.fixture
def agent():
    agent = make_agent(auth=BearerAuth("t"))
    agent.skill(lambda ctx: iter(ctx.message.parts), id="mirror")
    return agent


@pytest.fixture
def url(agent):
    with served(agent) as url:
        yield url


@pytest.fixture
def cli(url, capsys, monkeypatch):
    def run(command, *arguments, stdin="", at=url):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        return main([command, at, *arguments]), *capsys.readouterr()

    monkeypatch.setenv("A2A_API_KEY", "t")
    return run


def test_send_get_cancel_tasks_and_card(cli):
    assert cli("send", "a b") == cli("send", "-", stdin="a b") == (0, "ab\n", "")
    status, out, _ = cli("send", "ask", "--json")
    task_id = json.loads(out)["id"]
    assert (status, cli("get", task_id)) == (
        1,
        (0, "", f"Task {task_id} is input-required. Why?\n"),
    )
    assert cli("cancel", task_id) == (0, f"Task {task_id} is canceled\n", "")
    lines = cli("tasks")[1].splitlines()
    assert [line.split()[1] for line in lines] == ["canceled", "completed", "completed"]
    assert cli("get", lines[1].split()[0]) == (0, "ab\n", "")
    assert len(json.loads(cli("tasks", "--json", "--state", "completed", "--limit", "1")[1])) == 1
    assert json.loads(cli("card")[1])["name"] == "Remote"


def test_standard_input_is_utf_8_in_any_locale(url, capsys, monkeypatch):
    monkeypatch.setenv("A2A_API_KEY", "t")
    for raw, status, shown in (("\ufeffZürich".encode(), 0, "Zürich\n"), (b"Z\xfcrich", 2, "is not utf-8 text")):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw), "ascii", "surrogateescape"))
        assert main(["send", url, "-"]) == status
        assert shown in "".join(capsys.readouterr())


def test_follow_up_questions(cli):
    assert cli("send", "a ask", stdin="ask\r\nb\n") == (0, "a\nb\n", "")
    assert state_of(json.loads(cli("send", "ask", "--json", stdin="b")[1])) == "completed"
    status, _, error = cli("send", "ask")
    assert (status, "The agent asks: Why?" in error) == (1, True)
    assert cli("send", "c", "--task", error.split()[-1].rstrip(")")) == (0, "c\n", "")


def test_files(cli, tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(b"\x89")
    assert cli("send", "x", "--skill", "mirror", "--file", str(path))[1] == "x\n[a.png: 1 bytes; --json has them]\n"
    task = json.loads(cli("send", "x", "--skill", "mirror", "--file", str(path), "--json")[1])
    assert task["artifacts"][0]["parts"][1] == {
        "raw": "iQ==",
        "filename": "a.png",
        "mediaType": "image/png",
    }


def test_data_headers_and_endpoint(agent, cli, url):
    agent.skill(lambda ctx: ctx.headers["x-team"] + ctx.headers["x-trace"], id="headers")
    assert cli("send", "--data", '{"n": 1}', "--skill", "mirror") == (0, '{"n": 1}\n', "")
    assert cli("send", "--skill", "mirror", "x", "--data", "0") == (0, "x\n0\n", "")
    headers = ("--header", "X-Team: a:b", "-H", "X-Trace:c")
    assert cli("send", "x", "--skill", "headers", *headers) == (0, "a:bc\n", "")
    assert cli("send", "x", "--endpoint", url + "/nowhere")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--header", "s3cret"), "Name: value"),
        (("--header", "X-Key: s3cret\n\u00e9"), "printable ASCII"),
        (("--data", "{n: 1}"), "not JSON"),
    ],
)
def test_wrong_headers_and_data(cli, arguments, cause):
    status, _, error = cli("send", "x", *arguments)
    assert (status, cause in error, "s3cret" in error) == (2, True, False)


def test_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    shown = subprocess.check_output([sys.executable, "-m", "a2a_core", "--version"], cwd=ROOT)
    assert shown.decode().split() == ["a2a-core", project["version"]]


def test_control_characters_never_reach_the_terminal(agent, cli):
    nasty = "\x1b[2J\x9b\x07\u202e\ud800\rz"
    agent.skill(
        lambda ctx: iter([nasty, "\r", "\nend", {"k": nasty}, Part(url=nasty, filename=nasty)]),
        id="nasty",
    )
    out = cli("send", nasty, "--skill", "nasty")[1]
    assert out.startswith("\\x1b[2J\\x9b\\x07\\u202e\ufffd\\rz\nend\n")
    everything = out + cli("tasks")[1] + cli("send", "x", "--skill", nasty)[2] + cli("send", nasty, "--json")[1]
    assert everything.replace("\n", "").isprintable()


def test_each_failure_is_one_line_with_its_status(cli, monkeypatch):
    outcomes = [
        (cli("send", "a fail"), 1, "failed: Not today"),
        (cli("get", "none"), 1, "Task not found"),
        (cli("card", at=f"http://127.0.0.1:{free_port()}"), 1, "Cannot reach"),
        (cli("card", at="localhost:80"), 2, "http://"),
        (cli("send"), 2, "TEXT"),
        (cli("send", "a", "--file", "none.txt"), 2, "Cannot read none.txt"),
        (cli("tasks", "--limit", "0"), 2, "positive"),
        (cli("serve", at="nowhere:agent"), 2, "no module nowhere"),
        (cli("serve", at="json:agent"), 2, "no Agent called agent"),
    ]
    monkeypatch.delenv("A2A_API_KEY")
    for (status, _, error), expected, cause in [*outcomes, (cli("send", "a"), 1, "A2A_API_KEY")]:
        assert (status, error.count("\n"), cause in error) == (expected, 1, True), error


def test_ctrl_c_cancels_the_remote_task(agent, url):
    with running(sys.executable, "-m", "a2a_core", "send", url, "a hang", env={"A2A_API_KEY": "t"}, **PIPES) as process:
        assert process.stdout.read(1) == b"a"
        process.send_signal(signal.SIGINT)
        assert (process.wait(10), b"is canceled\n" in process.stderr.read()) == (1, True)
    assert agent.stats()["counts"]["canceled"] == 1


def test_serve_runs_the_demo_or_the_users_agent_behind_the_token(tmp_path):
    with example("a2a_core", "serve") as server:
        assert text_of(server.send(v1("demo"))) == "demo"
    (tmp_path / "mine.py").write_text(MODULE.replace('print("noise at import")', ""))
    with example(
        "a2a_core",
        "serve",
        "mine:desk",
        cwd=tmp_path,
        env={"PYTHONPATH": str(ROOT), "A2A_API_KEY": "t"},
    ) as server:
        assert (server.call("SendMessage", v1()).status, text_of(server.send(v1(), token="t"))) == (
            401,
            "hi",
        )
        assert "bearer" in server.get("/.well-known/agent.json").json["securitySchemes"]


def test_stdio(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    with running(sys.executable, "-m", "a2a_core", "stdio", f"{tmp_path}/mine.py:desk", **PIPES) as process:

        def write(message):
            process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\r\n")
            process.stdin.flush()

        def read():
            return json.loads(process.stdout.readline())

        write(rpc("SendStreamingMessage", v1("hang"), "stream"))
        task_id = [read() for _ in range(3)][0]["result"]["task"]["id"]
        write(rpc("CancelTask", {"id": task_id}, "cancel"))
        replies = {reply["id"]: reply["result"] for reply in (read(), read())}
        assert state_of(replies["cancel"]) == state_of(replies["stream"]["statusUpdate"]) == "canceled"

        for line, code in [
            (b"{oops", -32700),
            (b"\xff", -32700),
            (b"x" * 200_000, -32600),
            (rpc("nope"), -32601),
        ]:
            write(b"")
            write({"jsonrpc": "2.0", "method": "nope"})
            write(line)
            assert read()["error"]["code"] == code
        write([rpc("SendMessage", v1("ask"))])
        write(rpc("SubscribeToTask", {"id": read()[0]["result"]["task"]["id"]}, "would never end"))
        assert read()["id"] == "would never end"

        write(rpc("SendMessage", v1("slow"), "last"))
        process.stdin.close()
        assert state_of(read()["result"]["task"]) == "completed"
        assert (process.stdout.read(), process.wait(10), process.stderr.read().count(b"noise")) == (
            b"",
            0,
            7,
        )


def test_stdio_embedded():
    sink = io.BytesIO()
    make_agent().serve_stdio(
        io.BytesIO(b"\xef\xbb\xbf" + json.dumps(rpc("act", {"messages": [{"content": "a"}]})).encode()),
        sink,
    )
    assert json.loads(sink.getvalue())["result"]["completion"] == "a"
