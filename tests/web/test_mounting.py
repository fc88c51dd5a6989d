"""A protocol of a program's own gets routes and the service, and with them every check."""

import json
from types import SimpleNamespace

import pytest

from a2a_core import Agent, BearerAuth, Limits, Principal, Request, Response, Route, Send, SkillError
from a2a_core.stores import Query

from ..fake_hosts import WsgiHost
from ..wire import echo, sse_events, text_of

AUTH = BearerAuth({"admin": Principal("ann", ["admin"]), "user": "bob"})


class Notes:
    """It checks nothing itself."""

    def routes(self, service):
        return [
            Route("/notes/{skill}", {"POST": self.send}),
            Route("/notes/{skill}/stream", {"POST": self.stream}),
            Route("/note/{id}", {"GET": self.get}),
            Route("/notes", {"GET": self.list}),
            Route("/open/{skill}", {"POST": self.send}, public=True),
        ]

    def read(self, exchange):
        return Send.of(exchange.take_body().decode(), skill=exchange.path_params["skill"])

    def reply(self, value):
        return Response(200, {}, json.dumps(value).encode())

    async def send(self, exchange):
        task = (await exchange.service.send(exchange, self.read(exchange))).task()
        return self.reply([task.id, task.output])

    async def stream(self, exchange):
        cursor = await exchange.service.stream(exchange, self.read(exchange))
        return exchange.stream(cursor, lambda update: update.text or None)

    async def get(self, exchange):
        return self.reply((await exchange.service.get(exchange, exchange.path_params["id"])).task().output)

    async def list(self, exchange):
        skills = await exchange.service.skills_for(exchange)
        page = await exchange.service.page(exchange, Query("ann"))
        return self.reply([[skill.id for skill in skills], page.total])


def letters(ctx):
    yield from ctx.text
    if ctx.text == "no":
        raise SkillError("Sold out")


@pytest.fixture
def desk(serve):
    def make(**options):
        host = serve(echo, letters, auth=AUTH, **options)
        host.agent.skill(echo, id="audit", scopes=["admin"])
        host.agent.skill(echo, id="hidden", public=False)
        host.agent.skill(letters, id="quick", task=False)
        host.agent.mount(Notes())
        return host

    return make


def post(host, path, body=b"hi", token="user"):
    return host.request("POST", path, body, token=token)


def test_its_tasks_are_the_agents_own(desk):
    host = desk()
    task_id, answer = post(host, "/notes/echo").json
    assert answer == text_of(host.task(task_id, token="user")) == host.get(f"/note/{task_id}", token="user").json


def test_the_service_makes_every_check(desk):
    host = desk(limits=Limits(body=50, rate=5))
    task_id, _ = post(host, "/notes/audit", token="admin").json
    refusals = {
        "no credentials": (401, post(host, "/notes/echo", token=None)),
        "a public route": (401, post(host, "/open/echo")),
        "scopes": (403, post(host, "/notes/audit")),
        "a hidden skill": (400, post(host, "/notes/hidden")),
        "another's task": (404, host.get(f"/note/{task_id}", token="user")),
        "the body's size": (413, post(host, "/notes/echo", b"x" * 51)),
        "another origin": (403, host.request("POST", "/notes/echo", b"hi", {"origin": "https://a.test"}, "user")),
    }
    assert {name: reply.status for name, (_, reply) in refusals.items()} == {n: s for n, (s, _) in refusals.items()}
    assert host.get("/notes", token="user").json == [["echo", "letters", "quick"], 0]
    assert host.get("/notes", token="admin").json == [["echo", "letters", "audit", "quick"], 1]
    assert [post(host, "/notes/echo").status for _ in range(4)] == [200, 200, 200, 429]
    host.agent.enabled = False
    assert post(host, "/notes/echo", token="admin").json == {"error": "A2A endpoint is disabled"}


@pytest.mark.parametrize(
    ("skill", "text", "data"),
    [
        ("letters", b"ok", ["o", "k"]),
        ("quick", b"ok", ["ok"]),
        ("quick", b"no", [{"error": "Skill execution failed: Sold out"}]),
    ],
)
def test_it_streams(desk, skill, text, data):
    events = sse_events(post(desk(), f"/notes/{skill}/stream", text).body)
    assert [json.loads(event["data"]) for event in events if "data" in event] == data


def test_it_is_served_by_handle_and_in_front_of_an_app():
    agent = Agent("Desk")
    agent.skill(echo)
    agent.mount(Notes())
    assert json.loads(agent.handle(Request("POST", "/notes/echo", body=b"hi")).body)[1] == "hi"
    wrapped = agent.wsgi.wrap(lambda environ, start: start("200 OK", []) or [b'"the app"'])
    host = WsgiHost(agent)
    assert host.request("POST", "/notes/echo", b"hi", app=wrapped).json[1] == "hi"
    assert host.get("/other", app=wrapped).json == "the app"
    agent.close()


def test_a_route_that_is_taken_is_refused_and_changes_nothing(desk):
    host = desk()
    with pytest.raises(ValueError, match="serves /notes/{skill} already"):
        host.agent.mount(Notes())
    assert post(host, "/notes/echo").status == 200


def mounted(*routes):
    agent = Agent("Desk")
    agent.skill(lambda ctx: {"secret": 1}, id="data")
    agent.mount(SimpleNamespace(routes=lambda service: routes))
    return agent


async def show_params(exchange):
    return Response(200, {}, str(exchange.path_params).encode())


def test_paths_that_differ_only_in_their_names_are_one_path():
    agent = mounted(Route("/t/{id}", {"GET": show_params}), Route("/t/{other}", {"PUT": show_params}))
    assert agent.handle(Request("PUT", "/t/1")).body == b"{'other': '1'}"
    assert agent.handle(Request("POST", "/t/1")).headers["allow"] == "GET, PUT, OPTIONS"
    assert agent.handle(Request("POST", "/healthz")).status == 405
    with pytest.raises(ValueError, match="already"):
        mounted(Route("/a2a/rest/tasks/{other}", {"GET": show_params}))


def test_a_route_cannot_change_a_stored_task_or_pass_the_limit_on_ids():
    async def spoil(exchange):
        task = (await exchange.service.send(exchange, Send.of("", context_id=exchange.query["context"]))).task()
        task.data.clear()
        return Response(200, {}, task.id.encode())

    agent = mounted(Route("/spoil", {"POST": spoil}))
    task_id = agent.handle(Request("POST", "/spoil", query="context=a")).body.decode()
    assert agent.tasks.get(task_id).data == {"secret": 1}
    assert agent.handle(Request("POST", "/spoil", query="context=" + "a" * 513)).status == 400
