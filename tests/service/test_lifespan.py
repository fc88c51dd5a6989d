"""`Agent(lifespan=...)`: entered once, on the skills' loop, before the first and left after the last."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, nullcontext

import pytest

from a2a_core import Agent, SQLiteStore, errors

from ..envs import ROOT
from ..wire import NOW, echo, eventually, text_of, v1


class Resources:
    """A lifespan of each kind. It gives the loop that it was entered on."""

    def __init__(self):
        self.events = []

    @asynccontextmanager
    async def async_kind(self):
        await asyncio.sleep(0.02)
        task = asyncio.current_task()
        with self.plain_kind(None) as loop:
            yield loop
        assert asyncio.current_task() is task

    @contextmanager
    def plain_kind(self, agent):
        self.events.append("entered")
        yield asyncio.get_running_loop()
        self.events.append("left")


@pytest.fixture
def resources():
    return Resources()


async def on_its_loop(ctx):
    return str(ctx.resources is asyncio.get_running_loop())


@pytest.mark.parametrize("kind", ["async_kind", "plain_kind"])
def test_it_is_entered_once_on_the_loop_of_async_skills(serve, resources, kind):
    host = serve(on_its_loop, lifespan=getattr(resources, kind))
    assert resources.events == []
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: text_of(host.send(v1())), range(4))) == ["True"] * 4
    assert host.agent.send("").text == asyncio.run(host.agent.send_async("")).text == "True"
    host.agent.close()
    assert host.call("SendMessage", v1()).status == 503
    assert resources.events == ["entered", "left"]


def test_auth_runs_only_once_it_is_entered(serve, resources):
    host = serve(echo, lifespan=resources.async_kind, auth=lambda request: resources.events[0])
    assert text_of(host.send(v1())) == "hi"


@pytest.mark.parametrize("is_async", [False, True])
def test_it_is_left_after_the_last_skill(serve, resources, is_async):
    def plain(ctx):
        try:
            yield "begun"
            ctx.wait(20)
        finally:
            threading.Event().wait(0.05)
            resources.events.append("cleaned up")

    async def coroutine(ctx):
        try:
            yield "begun"
            await asyncio.sleep(20)
        finally:
            await asyncio.sleep(0.05)
            resources.events.append("cleaned up")

    host = serve(coroutine if is_async else plain, lifespan=resources.async_kind)
    task_id = host.send(v1(configuration=NOW))["id"]
    eventually(lambda: text_of(host.task(task_id)))
    host.agent.close(0)
    assert resources.events == ["entered", "cleaned up", "left"]


def run_asgi_lifespan(app, between):
    """The types of the events that the app sends."""

    async def main():
        events, sent = asyncio.Queue(), asyncio.Queue()
        running = asyncio.create_task(app({"type": "lifespan"}, events.get, sent.put))
        events.put_nowait({"type": "lifespan.startup"})
        answers = [await sent.get()]
        if answers[0]["type"].endswith("complete"):
            await between()
            events.put_nowait({"type": "lifespan.shutdown"})
            answers.append(await sent.get())
        await running
        return answers

    return asyncio.run(main())


def test_an_asgi_server_enters_it_inside_the_wrapped_apps_own(resources):
    agent = Agent("Desk", lifespan=resources.async_kind)
    agent.skill(on_its_loop)

    async def app(scope, receive, send):
        for name in ("app up", "app down"):
            event = await receive()
            resources.events.append(name)
            await send({"type": event["type"] + ".complete"})

    async def between():
        assert resources.events == ["app up", "entered"]
        assert (await agent.send_async("")).text == "True"
        with pytest.raises(RuntimeError, match="use the async call"):
            agent.send("")

    run_asgi_lifespan(agent.asgi.wrap(app), between)
    assert resources.events == ["app up", "entered", "left", "app down"]


def test_a_failure_stops_start_up_or_refuses_calls_until_it_works(serve, caplog):
    attempts = []

    def lifespan():
        attempts.append(1)
        if len(attempts) < 4:
            raise ConnectionError("no pool")
        return nullcontext("pool")

    (answer,) = run_asgi_lifespan(Agent("Desk", lifespan=lifespan).asgi, None)
    assert answer == {"type": "lifespan.startup.failed", "message": "no pool"}
    with pytest.raises(ConnectionError):
        Agent("Desk", lifespan=lifespan).start()
    agent = Agent("Desk", lifespan=lifespan)
    agent.skill(lambda ctx: ctx.resources, id="show")
    with pytest.raises(errors.Unavailable, match="could not start"):
        agent.send("")
    assert (agent.send("").text, agent.stats()["total"], "no pool" in caplog.text) == ("pool", 1, True)
    agent.close()


def test_it_follows_loops_that_end_and_an_agent_that_reopens(resources):
    agent = Agent("Desk", lifespan=resources.async_kind)
    agent.skill(on_its_loop)
    assert [asyncio.run(agent.send_async("")).text for _ in range(2)] == ["True"] * 2
    agent.close()
    agent.start()
    assert agent.send("").text == "True"
    agent.close()
    assert resources.events == ["entered", "left"] * 3


def test_restarts_and_queued_turns_wait_for_it(serve, tmp_path):
    def agent_with(skill, **options):
        agent = serve(store=SQLiteStore(tmp_path / "tasks.db"), **options).agent
        agent.skill(skill, id="restarted", restartable=True)
        agent.skill(skill, id="queued", queue=bool)
        return agent

    first = agent_with(lambda ctx: ctx.wait(20) and None)
    restarted, queued = (first.send("", skill=name, wait=False).id for name in ("restarted", "queued"))
    first.close(0)
    assert agent_with(on_its_loop, lifespan=Resources().async_kind).run(queued)
    last = agent_with(on_its_loop, lifespan=Resources().async_kind)
    last.tasks.sweep()
    eventually(lambda: last.tasks.get(restarted).state == "completed")
    assert [last.tasks.get(task_id).text for task_id in (restarted, queued)] == ["True"] * 2


def test_a_lifespan_that_calls_its_own_agent_is_told_so():
    @asynccontextmanager
    async def lifespan(agent):
        yield await agent.send_async("warm up")

    agent = Agent("Desk", lifespan=lifespan)
    agent.skill(echo)
    with pytest.raises(RuntimeError, match="before it has yielded"):
        agent.start()


def test_a_manager_that_cannot_be_entered_again_is_named_as_the_cause(resources):
    agent = Agent("Desk", lifespan=resources.async_kind())
    agent.start()
    agent.close()
    with pytest.raises(Exception) as caught:  # whichever contextlib raises
        agent.start()
    assert "the function that makes it" in caught.value.__notes__[0]
    agent.close()


def test_a_generator_without_its_decorator_is_refused():
    async def lifespan():
        yield

    with pytest.raises(TypeError, match="asynccontextmanager"):
        Agent("Desk", lifespan=lifespan)


FORKING = """
import contextlib, os, sys
from a2a_core import Agent

@contextlib.contextmanager
def lifespan():
    process = os.getpid()
    yield process
    print("left", process == os.getpid(), flush=True)

agent = Agent("Desk", lifespan=lifespan)
agent.skill(lambda ctx: str(ctx.resources == os.getpid()), id="own")
print(agent.send("").text, flush=True)
if child := os.fork():
    os.waitpid(child, 0)
else:
    print(agent.send("").text, flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_each_process_has_its_own_and_leaves_it_at_exit():
    output = subprocess.check_output([sys.executable, "-Wignore", "-c", FORKING], cwd=ROOT, text=True, timeout=20)
    assert output.splitlines() == ["True", "True", "left True", "left True"]


def test_the_built_in_server_does_not_take_its_failure_for_the_ports(tmp_path):
    program = "from a2a_core import Agent\nagent = Agent('Desk', lifespan=lambda: open('missing.json'))\n"
    (tmp_path / "desk.py").write_text(program)
    command = [sys.executable, "-m", "a2a_core", "serve", tmp_path / "desk.py", "--port", "0"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=20)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Cannot start Desk: its lifespan raised FileNotFoundError")
