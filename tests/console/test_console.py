"""Who gets the console, and which origins it lets in. tests/interop/console has the page itself."""

import re
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from urllib.parse import urljoin, urlsplit

import pytest

from a2a_core import Agent, BearerAuth, Request
from a2a_core.cli import launch

from ..envs import ROOT
from ..fake_hosts import WsgiHost
from ..processes import EXAMPLES, example
from ..wire import echo, rpc, text_of, v1

LOCAL = {"host": "localhost:8000"}


def page_and_call(host, origin, host_header=None):
    """The statuses that a browser at `origin` gets, for the page and for a send."""
    headers = {"host": host_header or urlsplit(origin).netloc}
    call = host.call("SendMessage", v1(), headers=headers | {"origin": origin})
    return host.get("/", headers=headers).status, call.status


def launched(*flags, **options):
    """An agent as a command line would serve it, without listening."""
    parser = ArgumentParser()
    launch.add_arguments(parser)
    agent = Agent("Launched", **options)
    agent.skill(echo)
    launch.run(lambda agent, host, port, ready: ready(port), agent, parser.parse_args(flags))
    return WsgiHost(agent)


def test_an_embedded_agent_has_none_unless_asked(serve):
    host = serve(echo)
    assert page_and_call(host, "http://localhost:8000") == (404, 403)
    assert host.get("/a2a/console/main.js", headers=LOCAL).status == 404


@pytest.mark.parametrize("path", ["/a2a", "/", "/v2/agent"])
@pytest.mark.parametrize("prefix", ["", "/billing", '/"><b> é'])
def test_every_file_that_the_page_needs_is_served(serve, path, prefix):
    host = serve(echo, console=True, path=path, auth=BearerAuth("s3cret"))
    folder = f"{path.rstrip('/')}/console"
    mounted = urlsplit(host.get("/.well-known/agent.json", prefix=prefix).json["url"]).path.removesuffix(folder[:-8])
    for place in ("/", folder, f"{folder}/"):
        page = host.get(place, headers=LOCAL, prefix=prefix).body.decode()
        links = {urljoin(mounted + place, link) for link in re.findall(r'(?:href|src)="([^#"][^"]*)"', page)}
        assert {link.rpartition("/")[0] for link in links} == {mounted + folder}

    wanted = [link.rpartition("/")[2] for link in links]
    for name in wanted:
        reply = host.get(f"{folder}/{name}", headers=LOCAL, prefix=prefix)
        kind = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}[name.partition(".")[2]]
        assert (reply.status, reply.headers["content-type"]) == (200, f"{kind}; charset=utf-8")
        wanted += set(re.findall(r'from "\./(.+)"', reply.body.decode())) - set(wanted)
    assert {*wanted, "index.html"} == {file.name for file in (ROOT / "a2a_core/console/static").iterdir()}


def test_the_policy_allows_nothing_inline_or_from_elsewhere(serve):
    headers = serve(console=True).get("/", headers=LOCAL).headers
    policy = dict(rule.split(" ", 1) for rule in headers["content-security-policy"].split("; "))
    assert policy.pop("img-src") == "'self' data:"
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert {name for name in policy if policy[name] != "'none'"} == {"script-src", "style-src", "connect-src"}
    assert set(policy.values()) == {"'self'", "'none'"}
    assert {"default-src", "frame-ancestors", "form-action", "base-uri"} < policy.keys()
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize("name", ["../pages.py", "%2e%2e/pages.py", "index.html", "nothing.js"])
def test_no_other_file_is_served(serve, name):
    assert serve(console=True).get(f"/a2a/console/{name}", headers=LOCAL).status == 404


def test_other_verbs(serve):
    host = serve(echo, console=True)
    assert text_of(host.post(rpc("SendMessage", v1("root")), "/").json["result"]["task"]) == "root"
    assert host.post(rpc("SendMessage", v1()), "/a2a/console/", headers=LOCAL).status == 405
    head = host.request("HEAD", "/", headers=LOCAL)
    assert (head.body, int(head.headers["content-length"])) == (b"", len(host.get("/", headers=LOCAL).body))


def test_a_wrapped_app_keeps_its_home_page():
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"mine"]

    host = WsgiHost(Agent("Wrapping", console=True))
    wrapped = host.agent.wsgi.wrap(app)
    assert host.get("/", headers=LOCAL, app=wrapped).body == b"mine"
    assert b"<title>A2A console" in host.get("/a2a/console/", headers=LOCAL, app=wrapped).body


def test_a_tenant_has_its_own():
    tenants = [Agent("Shown", tenant="shown", console=True), Agent("Plain", tenant="plain")]
    host = WsgiHost(Agent("Front", tenants=tenants, console=True))
    assert b'"/tenants/shown/a2a/console/main.js"' in host.get("/tenants/shown", headers=LOCAL).body
    assert host.get("/tenants/plain", headers=LOCAL).status == 404
    own = LOCAL | {"origin": "http://localhost:8000"}
    assert host.post(rpc("SendMessage", v1()), "/tenants/plain/a2a", headers=own).status == 403


@pytest.mark.parametrize("name", ["localhost", "localhost:8000", "127.0.0.1:8000", "[::1]:8000", "192.0.2.7:8000"])
def test_its_own_origin_is_let_in(serve, name):
    assert page_and_call(serve(echo, console=True), f"http://{name}") == (200, 200)


@pytest.mark.parametrize(
    "name", ["rebound.test:8000", "localhost.rebound.test", "127.0.0.1.rebound.test", "localhost@rebound.test", "<b>"]
)
def test_a_foreign_name_that_resolves_here_is_not_its_origin(serve, name):
    host = serve(echo, console=True)
    assert page_and_call(host, f"http://{name}") == (403, 403)
    refusal = host.get("/", headers={"host": name})
    assert refusal.headers["content-type"].startswith("text/plain") and b"allowed_origins" in refusal.body


@pytest.mark.parametrize(
    "origin", ["http://localhost:8001", "https://localhost:8000", "http://127.0.0.1:8000", "http://other.test", "null"]
)
def test_no_other_origin_is_let_in(serve, origin):
    host = serve(echo, console=True)
    assert page_and_call(host, origin, "localhost:8000") == (200, 403)
    assert host.request("OPTIONS", "/a2a", headers=LOCAL | {"origin": origin}).status == 403


@pytest.mark.parametrize(
    "options", [{"url": "https://Agent.test:443/a2a"}, {"allowed_origins": ["https://agent.test"]}], ids=str
)
def test_its_owner_may_name_an_address(serve, options):
    host = serve(echo, console=True, **options)
    assert page_and_call(host, "https://agent.test") == (200, 200)
    assert page_and_call(host, "https://agent.test", "127.0.0.1:8000") == (200, 200)  # a proxy's Host
    assert page_and_call(host, "http://agent.test")[1] == 403
    assert page_and_call(host, "https://rebound.test") == (403, 403)


def test_its_own_origin_still_needs_the_token_and_leaves_the_card_public(serve):
    host = serve(echo, console=True, auth=BearerAuth("s3cret"))
    assert page_and_call(host, "http://localhost:8000") == (200, 401)
    card = host.get("/.well-known/agent.json", headers=LOCAL | {"origin": "http://localhost:8000"})
    assert card.headers["access-control-allow-origin"] == "*"


@pytest.mark.parametrize(
    ("flags", "option", "is_shown"),
    [
        ("", False, True),
        ("--host localhost", False, True),
        ("--host ::1", False, True),
        ("--host 0.0.0.0", False, False),
        ("--host ::", False, False),
        ("--host=", False, False),
        ("--host agent.test", False, False),
        ("--host 0.0.0.0 --console", False, True),
        ("--host 0.0.0.0", True, True),
        ("--no-console", False, False),
        ("--no-console", True, False),
    ],
)
def test_a_command_line_shows_it_on_loopback_or_when_asked(capsys, flags, option, is_shown):
    host = launched(*flags.split(), console=option)
    assert page_and_call(host, "http://localhost:8000") == ((200, 200) if is_shown else (404, 403))
    assert capsys.readouterr().out.startswith("Console: http://") == is_shown


@pytest.mark.parametrize("origin", ["https://agent.test", "http://192.0.2.7"])
def test_a_proxy_does_not_publish_a_console_that_nobody_asked_for(origin):
    assert page_and_call(launched(url="https://agent.test"), origin) == (403, 403)
    assert page_and_call(launched("--console", url="https://agent.test"), origin) == (200, 200)


def test_a_request_without_a_host_gets_no_page():
    assert Agent("Bare", console=True).handle(Request("GET", "/")).status == 403


@pytest.mark.parametrize("command", [[module] for module in EXAMPLES], ids=str)
def test_the_servers_print_its_address_first(command):
    with example(*command) as server:
        assert server.has_console and page_and_call(server, server.url) == (200, 200)


def test_serve_works_without_the_folder(tmp_path):
    shutil.copytree(ROOT / "a2a_core", tmp_path / "a2a_core", ignore=shutil.ignore_patterns("console"))
    with example("a2a_core", "serve", cwd=tmp_path) as server:
        assert (server.has_console, server.get("/").status, text_of(server.send(v1()))) == (False, 404, "hi")
    command = [sys.executable, "-m", "a2a_core", "serve", "--port", "0", "--console"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=20)
    assert (done.returncode, done.stderr) == (1, "This copy of the package has no console folder\n")
