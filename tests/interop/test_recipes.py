"""The recipes for hosts, as they stand in the manual."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from a2a_core import Client, Limits, TaskFailed, errors

from ..envs import ROOT
from ..processes import free_port, listening
from ..wire import rpc, state_of, text_of, v1

PAGES = ("hosting.md", "web-frameworks.md", "lifecycle.md")
MANUAL = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in PAGES)
GUNICORN = "gunicorn --threads 100 -b 127.0.0.1:{port} --log-level warning"
UVICORN = "uvicorn --port {port} --log-level warning fastapi_app:app"
COMMANDS = {
    "flask": f"{GUNICORN} flask_app:app",
    "django": f"{GUNICORN} django_app:app",
    "fastapi": UVICORN,
    "aiohttp": "aiohttp.web -H 127.0.0.1 -P {port} aiohttp_app:make_app",
}


@pytest.fixture
def host(tmp_path):
    def start(command, **options):
        module = re.search(r"\w+_app", command)[0]
        for source, name in re.findall(r"```python\n(# ([\w.]+\.py)\n.*?)```", MANUAL, re.DOTALL):
            (tmp_path / name).write_text(source.replace("from flask_app", f"from {module}"))
        env = {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path)}  # gunicorn puts a socket in the home folder
        return listening(sys.executable, "-m", *command.split(), cwd=tmp_path, env=env, **options)

    return start


def login(server, name):
    return {"Cookie": server.post(b"", f"/login/{name}").headers["set-cookie"].partition(";")[0]}


def exercise(server, prefix=""):
    def logged_in(name, **options):
        return Client(server.url + prefix, headers=login(server, name), timeout=20, **options)

    with pytest.raises(errors.HTTPError, match="Unauthorized"):
        Client(server.url + prefix).send("0")
    for dialect in ("1.0", "1.0-rest", "0.3", "omniroute"):
        alice = logged_in("alice", dialect=dialect)
        assert alice.card()["url"] == f"{server.url}{prefix}/a2a"
        assert alice.send("0").text == "Hello, alice"
        stream = alice.stream("60")
        assert next(update.text for update in stream if update.text) == "Hello, alice"  # while the skill still runs
        with pytest.raises(errors.TaskNotFound):
            logged_in("bob").cancel(stream.result)
        assert alice.cancel(stream.result).state == "canceled"
        with pytest.raises(TaskFailed, match="canceled"):
            list(stream)
    assert logged_in("alice").list(state="canceled").total == 4
    return alice.card()["name"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_host_with_its_own_login_and_the_card_at_the_root(host, name):
    with host(COMMANDS[name]) as server:
        assert exercise(server) == "Desk"


def test_two_agents_in_one_app(host):
    with host(UVICORN) as server:
        assert (exercise(server), exercise(server, "/billing")) == ("Desk", "Billing")
        assert (server.get("/login/alice").status, server.get("/other").json) == (405, {"detail": "Not Found"})


@pytest.mark.parametrize("name", COMMANDS)
def test_sigterm_gives_grace_and_ends_every_stream_with_a_state(host, name):
    with host(COMMANDS[name], stderr=subprocess.PIPE) as server:
        paths = ["/a2a", "/billing/a2a"] if name == "fastapi" else ["/a2a"]
        calls = [
            (v1(seconds), {"path": path, "headers": login(server, "al")}) for path in paths for seconds in ("2", "90")
        ]
        streams = [server.call("SendStreamingMessage", params, **options) for params, options in calls]
        server.process.terminate()
        states = [state_of(stream.results()[-1]["statusUpdate"]) for stream in streams]
        assert states == ["completed", "failed"] * len(paths)
        assert server.process.wait(8) in (0, -signal.SIGTERM)  # less than a second grace
        assert b"Traceback" not in server.process.stderr.read()


@contextmanager
def behind_nginx(host, folder, read_timeout=None):
    """The FastAPI recipe behind the manual's `location`."""
    nginx, port = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin"), free_port()
    assert nginx, "This test needs nginx"
    with host(f"{UVICORN} --root-path /agents") as behind:
        location = re.search(r"```nginx\n(.*?)```", MANUAL, re.DOTALL)[1].replace("8000", str(behind.port))
        if read_timeout:
            location = f"proxy_read_timeout {read_timeout};" + re.sub(r"proxy_read_timeout \w+;", "", location)
        folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        server = f"server {{ listen 127.0.0.1:{port};\n{location} }}"
        config = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {server} }}"
        (folder / "nginx.conf").write_text(config)
        with listening(nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr", port=port) as front:
            front.prefix, front.url = "/agents", front.url + "/agents"
            yield front


def test_nginx_in_front_with_a_prefix(host, tmp_path):
    with behind_nginx(host, tmp_path) as front:
        assert (exercise(front), exercise(front, "/billing")) == ("Desk", "Billing")


def test_a_slow_send_outlasts_the_patience_of_nginx_and_of_its_caller(host, tmp_path):
    def send(dialect, timeout):
        return Client(front.url, headers=login(front, "al"), dialect=dialect, timeout=timeout).send("7").text

    with behind_nginx(host, tmp_path, read_timeout="5s") as front, ThreadPoolExecutor() as pool:
        silent = pool.submit(send, "1.0-rest", 20)  # it is not kept alive, which shows that the limit holds
        assert list(pool.map(send, ["1.0", "0.3"], [5, 5])) == ["Hello, al"] * 2
        assert silent.exception().status == 504


def test_an_offer_of_h2c_gets_an_error_whose_cure_works(host):
    def post(command):
        with host(command) as server:
            offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
            return server.call("SendMessage", v1("0"), headers=offer | login(server, "al")).json

    assert "--http h11" in post(UVICORN)["error"]["message"]
    assert text_of(post(f"{UVICORN} --http h11")["result"]["task"]) == "Hello, al"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_chunked_body_is_served_within_the_limit(host, name):
    def post(*pieces):
        with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)) as connection:
            connection.request("POST", "/a2a", iter(pieces), login(server, "al"))
            reply = connection.getresponse()
            return reply.status, reply.read()

    body = json.dumps(rpc("SendMessage", v1("0"))).encode()
    with host(COMMANDS[name]) as server:
        assert text_of(json.loads(post(body[:9], body[9:])[1])["result"]["task"]) == "Hello, al"
        assert post(body, b" " * Limits().body)[0] == 413


def test_the_django_recipe_serves_requests_without_a_body_on_any_server(host, tmp_path):
    program = """
import django_app
from django.test import Client
assert Client(headers={"host": "127.0.0.1"}).get("/.well-known/agent-card.json").status_code == 200
"""
    with host(COMMANDS["django"]):  # which writes the recipe
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}, check=True)


def test_a_wrapped_django_app_closes_with_grace(host, tmp_path):
    (tmp_path / "wrapped.py").write_text(
        "from django.core.asgi import get_asgi_application\n"
        "from django_app import Agent, greet\n"
        "agent = Agent('Desk')\n"
        "agent.skill(greet)\n"
        "django_app = agent.asgi.wrap(get_asgi_application())\n"
    )
    with host("uvicorn --port {port} --log-level warning wrapped:django_app") as server:
        assert "Cookie" in login(server, "al")
        streams = [server.call("SendStreamingMessage", v1(seconds)) for seconds in ("2", "90")]
        server.process.terminate()
        assert [state_of(stream.results()[-1]["statusUpdate"]) for stream in streams] == ["completed", "failed"]
        assert server.process.wait(8) in (0, -signal.SIGTERM)


@pytest.mark.parametrize("preload", [(), ("--preload",)])
def test_gevent_runs_plain_skills_and_refuses_async_ones(tmp_path, preload):
    (tmp_path / "green.py").write_text(
        "from a2a_core import Agent\n"
        "agent = Agent('Green')\n"
        "app = agent.wsgi\n"
        "@agent.skill(default=True)\n"
        "def plain(ctx):\n"
        "    yield 'a'\n"
        "    ctx.wait(float(ctx.text))\n"
        "@agent.skill\n"
        "async def other(ctx): ...\n"
        "agent.skill(lambda ctx: other(ctx), id='wrapped')\n"
    )
    command = [sys.executable, "-m", "gunicorn", "-k", "gevent", "-b", "127.0.0.1:{port}", *preload, "green:app"]
    with listening(*command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT), "HOME": str(tmp_path)}) as server:
        client = Client(server.url, timeout=10)
        with pytest.raises(errors.UnsupportedOperation, match="gevent"):
            client.send("0", skill="other")
        assert "gevent" in client.send("0", skill="wrapped").status.text
        assert client.send("0.1").text == "a"
        stream = client.stream("60")
        assert next(update.text for update in stream if update.text) == "a"
        assert client.cancel(stream.result).state == "canceled"
