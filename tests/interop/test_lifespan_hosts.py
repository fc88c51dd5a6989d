"""A lifespan with a real HTTP client, under every host."""

import json
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from a2a_core import Agent, Client, SQLiteStore

from ..envs import HOSTS, ROOT, python_with
from ..processes import environment, listening
from ..wire import rpc, state_of, text_of, v1
from .manual import write_recipes

UVICORN = "uvicorn --port {port} --log-level warning"
GUNICORN = "gunicorn -b 127.0.0.1:{port} --log-level warning lifespan_app:wsgi"
COMMANDS = {
    "uvicorn": f"{UVICORN} lifespan_app:agent.asgi",
    "wrap": f"{UVICORN} --factory lifespan_app:wrapped",
    "mount": f"{UVICORN} --factory lifespan_app:mounted",
    "threads": f"{GUNICORN} --threads 20",
    "preload": f"{GUNICORN} --threads 20 --preload",
    "no hooks": f"{GUNICORN} --threads 20 -c /dev/null",
    "gevent": f"{GUNICORN} -k gevent",
    "gevent preload": f"{GUNICORN} -k gevent --preload",
    "aiohttp": "aiohttp.web -H 127.0.0.1 -P {port} lifespan_app:on_aiohttp",
    "built in": "a2a_core serve lifespan_app:agent --port {port}",
}
ANSWER = "begun, tea"


@pytest.fixture
def python():
    return python_with(*HOSTS, "httpx==0.28.1", "packaging")  # gunicorn's gevent worker needs the last


@pytest.fixture
def env(tmp_path, mock):
    shutil.copy(Path(__file__).with_name("lifespan_app.py"), tmp_path)
    write_recipes("lifecycle.md", tmp_path)
    hooks = tmp_path / "gunicorn.conf.py"
    hooks.write_text(hooks.read_text().replace("flask_app", "lifespan_app"))
    return {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path), "UPSTREAM": mock(lambda call: call.reply("tea")).url}


def check_events(folder, fetches):
    """One process entered it once, and left it after the last skill."""
    processes, events = zip(*map(str.split, (folder / "events").read_text().splitlines()), strict=True)
    assert (len(set(processes)), list(events)) == (1, ["entered", *["fetched"] * fetches, "left"])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_server_enters_it_once_and_leaves_it_after_its_last_skill(python, env, tmp_path, name):
    if "gevent" in name:
        env["PLAIN"] = "1"
    with listening(python, "-m", *COMMANDS[name].split(), cwd=tmp_path, env=env, stderr=subprocess.PIPE) as server:
        # The first probe may be what starts the agent. A wrapped app keeps the path for itself.
        assert server.get("/healthz").status == (404 if name == "wrap" else 200)
        client = Client(server.url, timeout=20)
        with ThreadPoolExecutor(5) as callers:
            assert [task.text for task in callers.map(client.send, ["0"] * 5)] == [ANSWER] * 5
        stream = client.stream("1")
        next(update for update in stream if update.text)
        server.process.terminate()
        assert "".join(update.text for update in stream) == "tea"
        client.close()
        assert server.process.wait(15) in (0, -signal.SIGTERM)
        assert b"Traceback" not in server.process.stderr.read()
    check_events(tmp_path, 6)


def test_under_gevent_the_signal_begins_the_grace(python, env, tmp_path):
    env |= {"PLAIN": "1", "GRACE": "0.5"}
    with listening(python, "-m", *COMMANDS["gevent"].split(), cwd=tmp_path, env=env) as server:
        stream = server.call("SendStreamingMessage", v1("60"))
        server.process.terminate()
        assert state_of(stream.results()[-1]["statusUpdate"]) == "failed"
        assert server.process.wait(15) == 0


def run(python, folder, env, *arguments, **options):
    options |= {"capture_output": True, "text": True, "timeout": 30}
    done = subprocess.run([python, *arguments], cwd=folder, env=environment(**env), **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_stdio(python, env, tmp_path):
    lines = "".join(json.dumps(rpc("SendMessage", v1("0.2"), number)) + "\n" for number in (1, 2, 3))
    replies = run(python, tmp_path, env, "-m", "a2a_core", "stdio", "lifespan_app:agent", input=lines)
    assert [text_of(json.loads(reply)["result"]["task"]) for reply in replies.splitlines()] == [ANSWER] * 3
    check_events(tmp_path, 3)


@pytest.mark.parametrize(
    "work",
    [
        "for task_id in sys.argv[1:]: agent.run(task_id)",
        "async def main(): await asyncio.gather(*map(agent.run_async, sys.argv[1:]))\nasyncio.run(main())",
    ],
    ids=["run", "run_async"],
)
def test_a_queues_worker_that_never_closes_its_agent(python, env, tmp_path, work):
    web = Agent("Shop", store=SQLiteStore(tmp_path / "tasks.db"), queue=bool)
    web.skill(lambda ctx: None, id="fetch")
    task_ids = [web.send("0", wait=False).id for _ in range(2)]
    program = f"import asyncio, sys\nfrom lifespan_app import agent\n{work}"
    run(python, tmp_path, env | {"QUEUE": "1"}, "-c", program, *task_ids)
    assert [web.tasks.get(task_id).text for task_id in task_ids] == [ANSWER] * 2
    web.close()
    check_events(tmp_path, 2)
