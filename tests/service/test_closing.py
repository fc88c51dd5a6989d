"""Every host gives running tasks the agent's grace, and refuses to start on an unusable store."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from a2a_core import Agent, SQLiteStore
from a2a_core.service.executor import Executor
from a2a_core.service.shutdown import Shutdown

from ..processes import example, running
from ..wire import NOW, echo, rpc, v1

LONG = 600  # no test waits for it: a skill that ends cuts it short
# The skill ends when the agent has begun to close, and prints the grace that it was given.
APP = """
import argparse, importlib, sys, threading
from a2a_core import Agent, SQLiteStore
from a2a_core.cli import launch
from a2a_core.service.executor import Executor

closing = threading.Event()
close = Executor.close

async def noting_close(self, waits, grace):
    print("grace", round(grace, -2), file=sys.stderr, flush=True)
    closing.set()
    await close(self, waits, grace)

Executor.close = noting_close
agent = Agent("Closing", grace=600, store=SQLiteStore("tasks.db"))

@agent.skill
def last(ctx):
    closing.wait(20)
    return "finished"

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("host_module")
    launch.add_arguments(parser)
    arguments = parser.parse_args()
    launch.run(importlib.import_module(arguments.host_module).serve, agent, arguments)
"""
SERVERS = ["a2a_core.cli.server", "examples.asyncio_server"]


@pytest.fixture
def app_options(tmp_path, pytestconfig):
    """The options of a process that can import `app`."""
    (tmp_path / "app.py").write_text(APP)
    return {"cwd": tmp_path, "env": {"PYTHONPATH": str(pytestconfig.rootpath)}}


@pytest.fixture
def graces(monkeypatch):
    """The grace of each close in this process, to the nearest 100 s."""
    given = []
    close = Executor.close

    async def noting_close(self, waits, grace):
        given.append(round(grace, -2))
        await close(self, waits, grace)

    monkeypatch.setattr(Executor, "close", noting_close)
    return given


@pytest.fixture
def server_signals():
    """Stands in for a server's handlers, and lists the signals that reach them."""
    heard = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda number, _: heard.append(number)) for number in numbers]
    yield heard
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


async def without_lifespan(scope, receive, send):
    raise ValueError("only HTTP is served")


def with_lifespan(on_startup=lambda: None):
    async def app(scope, receive, send):
        await receive()
        on_startup()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await send({"type": "lifespan.shutdown.complete"})

    return app


def state_after_lifespan(agent, app, by_signal):
    """How a task ends that is still running, on the server's loop, when the server stops."""

    async def slow(ctx):
        while not agent._lifecycle.engine.executor.closing:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.01)
        return "finished"

    async def serve():
        incoming = asyncio.Queue()
        outgoing = asyncio.Queue()
        lifespan = asyncio.create_task(app({"type": "lifespan"}, incoming.get, outgoing.put))
        await incoming.put({"type": "lifespan.startup"})
        assert await outgoing.get() == {"type": "lifespan.startup.complete"}
        task = await agent.send_async("hi", wait=False)
        if by_signal:
            signal.raise_signal(signal.SIGTERM)
        await incoming.put({"type": "lifespan.shutdown"})
        await lifespan
        assert await outgoing.get() == {"type": "lifespan.shutdown.complete"}
        return task.id

    agent.skill(slow)
    return agent.tasks.get(asyncio.run(serve())).state


@pytest.mark.parametrize("by_signal", [True, False], ids=["signal", "lifespan"])
@pytest.mark.parametrize("wrapped", [None, with_lifespan(), without_lifespan])
def test_asgi_gives_the_agents_grace(wrapped, by_signal, graces, server_signals):
    agent = Agent("Closing", grace=LONG)
    app = agent.asgi.wrap(wrapped) if wrapped else agent.asgi
    assert state_after_lifespan(agent, app, by_signal) == "completed"
    assert graces == [LONG]
    assert server_signals == [signal.SIGTERM] * by_signal


@pytest.mark.parametrize("by_signal", [True, False], ids=["signal", "lifespan"])
@pytest.mark.parametrize("when", ["before the lifespan", "in the app's start-up"])
def test_the_lifespan_does_not_cut_the_grace_of_close_on_signal(when, by_signal, graces, server_signals, monkeypatch):
    closes = []
    begin = Shutdown.begin
    monkeypatch.setattr(Shutdown, "begin", lambda self: closes.append(begin(self)) or closes[-1])
    agent = Agent("Closing", grace=0)
    if when == "before the lifespan":
        agent.close_on_signal(grace=LONG)
        app = agent.asgi
    else:
        app = agent.asgi.wrap(with_lifespan(lambda: agent.close_on_signal(grace=LONG)))
    assert state_after_lifespan(agent, app, by_signal) == "completed"
    assert [close.exception(20) for close in closes] == [None] * len(closes)
    assert set(graces) == {LONG}
    assert server_signals == [signal.SIGTERM] * by_signal


def test_a_task_that_outlasts_the_grace_fails():
    agent = Agent("Closing", grace=0)
    agent.skill(lambda ctx: ctx.wait(20), id="stuck")
    task = agent.send("hi", wait=False)
    agent.close()
    assert agent.tasks.get(task.id).state == "failed"


@pytest.mark.parametrize("grace", [-1, "10", True, float("nan")])
def test_a_grace_must_be_seconds(grace):
    with pytest.raises(ValueError, match="grace must be"):
        Agent("Closing", grace=grace)
    with pytest.raises(ValueError, match="grace must be"):
        Agent("Closing").close_on_signal(grace)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
@pytest.mark.parametrize("server", SERVERS)
def test_a_server_gives_the_agents_grace(server, app_options):
    with example("app", server, **app_options) as remote:
        stream = remote.call("SendStreamingMessage", v1())
        stream.next()
        remote.process.terminate()
        assert stream.results()[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
        assert remote.process.communicate(timeout=20)[1] == "grace 600.0\n"


def test_stdio_gives_the_agents_grace_at_the_end_of_input(app_options, tmp_path):
    line = json.dumps(rpc("SendMessage", v1(configuration=NOW)))
    status, output, errors = finish("a2a_core", "stdio", "app", given=line, **app_options)
    assert (status, errors) == (0, "grace 600.0\n")
    with closing(Agent("Closing", store=SQLiteStore(tmp_path / "tasks.db"))) as agent:
        assert agent.tasks.get(json.loads(output)["result"]["task"]["id"]).text == "finished"


@pytest.mark.parametrize("server", SERVERS)
def test_an_unusable_store_stops_a_server_with_one_line(server, app_options, tmp_path):
    with closing(Agent("An earlier name", store=SQLiteStore(tmp_path / "tasks.db"))) as earlier:
        earlier.skill(echo)
        earlier.send("hi")
    status, output, errors = finish("app", server, "--port", "0", **app_options)
    assert (status, output) == (1, "")
    assert errors.startswith("Cannot start Closing: ")
    assert "namespace=" in errors
    assert "An earlier name" in errors
    assert len(errors.splitlines()) == 1


def finish(module, *arguments, given="", **options):
    """A program's exit status, output and errors."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with running(sys.executable, "-m", module, *arguments, text=True, **pipes, **options) as process:
        output, errors = process.communicate(given, timeout=40)
        return process.returncode, output, errors
