"""Routes, the card, access and limits, on both hosts."""

import json
import threading

import pytest

from a2a_core import Agent, BearerAuth, InputRequired, Limits, MemoryStore

from ..fake_hosts import WsgiHost
from ..wire import NOW, echo, eventually, omni, rpc, state_of, stored_head, text_of, v03, v1

CARD = "/.well-known/agent-card.json"


def slow(ctx):
    ctx.wait(20)


def test_one_card_at_both_paths(serve):
    host = serve(echo, description="Tests.", version="2", auth=BearerAuth("t"))
    card, url = host.get(CARD).json, "http://agent.test/a2a"
    assert card == host.get("/.well-known/agent.json").json
    assert (card["description"], card["version"], card["url"], card["protocolVersion"]) == ("Tests.", "2", url, "0.3.0")
    assert card["supportedInterfaces"][0] == {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    assert card["skills"] == [{"id": "echo", "name": "Echo", "description": "Repeat the message.", "tags": ["echo"]}]
    assert card["securitySchemes"] == {
        "bearer": {"type": "http", "scheme": "bearer", "httpAuthSecurityScheme": {"scheme": "bearer"}}
    }
    assert (card["security"], card["securityRequirements"]) == (
        [{"bearer": []}],
        [{"schemes": {"bearer": {"list": []}}}],
    )
    assert {"SendMessage", "message/send", "echo"} < set(card["methods"])


def test_the_card_narrows_with_the_dialects():
    new = Agent("a", dialects=["1.0"], auth=BearerAuth("t")).card()
    assert not new.keys() & {"url", "protocolVersion", "preferredTransport", "methods", "security", "authentication"}
    assert new["securitySchemes"] == {"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}}}
    assert "supportedInterfaces" not in Agent("a", dialects=["0.3"]).card()


def test_the_card_is_cached_and_follows_the_registry(serve):
    host = serve(echo)
    first, head = host.get(CARD), host.request("HEAD", CARD)
    assert (head.headers, head.body) == (first.headers, b"")
    assert first.headers["cache-control"] == "public, max-age=3600"
    validators = [
        {"If-None-Match": f"W/{first.headers['etag']}"},
        {"If-Modified-Since": first.headers["last-modified"]},
    ]
    assert [host.get(CARD, headers=headers).status for headers in validators] == [304, 304]
    host.agent.skill(slow)
    assert [len(host.get(CARD, headers=headers).json["skills"]) for headers in validators] == [2, 2]


def test_the_cards_url(serve):
    host = serve(echo, path="/rpc")
    assert (
        host.get(CARD, prefix="/my app", headers={"X-Forwarded-Host": "x"}).json["url"]
        == "http://agent.test/my%20app/rpc"
    )
    assert text_of(host.send(v1(), path="/rpc/", prefix="/my app")) == "hi"
    assert host.get(CARD, headers={"Host": "a.test/x?"}).status == 400
    assert serve(url="https://a.test/x/a2a").get(CARD).json["url"] == "https://a.test/x/a2a"
    assert serve(url="https://a.test").get(CARD).json["url"] == "https://a.test/a2a"
    assert text_of(serve(echo, path="/").send(v1(), path="/")) == "hi"


def test_wrapping_a_host_app(serve):
    def wsgi_app(environ, start_response):
        start_response("200 OK", [])
        return [environ["wsgi.input"].read()]

    async def asgi_app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": (await receive())["body"]})

    host = serve(echo)
    app = host.agent.wsgi.wrap(wsgi_app) if isinstance(host, WsgiHost) else host.agent.asgi.wrap(asgi_app)
    assert host.post(b"mine", "/a2a-other", app=app).body == b"mine"
    assert text_of(host.send(v1(), app=app)) == "hi"


def test_bearer_tokens(serve, caplog):
    host = serve(echo, auth=BearerAuth({"s3cret\n": "alice"}))
    for header in (None, "Bearer", "Bearer s3cre", "Basic s3cret", "Bearer s3cret\xff"):
        reply = host.call("SendMessage", v1(), headers={"Authorization": header})
        assert (reply.status, reply.headers["www-authenticate"]) == (401, 'Bearer realm="a2a"')
        assert (reply.json["error"]["code"], reply.json["error"]["message"][:13]) == (-32600, "Unauthorized:")
    assert text_of(host.send(v1(), headers={"Authorization": "bEARER  s3cret"})) == "hi"
    assert "s3cre" not in caplog.text


@pytest.mark.parametrize("tokens", ["", " ", None, {}, {"": "alice"}, {None: "alice"}, {"t": ""}, {"t": None}, "é"])
def test_an_unusable_token_is_a_start_up_error(tokens):
    with pytest.raises(ValueError):
        BearerAuth(tokens)


@pytest.mark.parametrize("is_async", [False, True])
def test_custom_auth(serve, is_async):
    def check(request):
        assert is_async or threading.current_thread() is not getattr(host, "thread", None)
        return {"a": "alice", "7": 7, "no": False, "yes": True}.get(request.headers.get("X-Who"))

    async def check_async(request):
        return check(request)

    scheme = {"type": "apiKey", "in": "header", "name": "X-Who"}
    host = serve(auth=check_async if is_async else check, auth_scheme=scheme)
    host.agent.skill(lambda ctx: f"{ctx.principal} {'x-who' in ctx.headers}", id="who")
    assert [text_of(host.send(v1(), headers={"X-Who": who})) for who in "a7"] == ["alice False", "7 False"]
    assert [host.call("SendMessage", v1(), headers={"X-Who": who}).status for who in ("b", "no", "yes")] == [
        401,
        401,
        500,
    ]
    assert text_of(host.send(v1(), principal="bob")) == "bob False"
    assert host.agent.card()["securitySchemes"]["apikey"]["apiKeySecurityScheme"] == {
        "location": "header",
        "name": "X-Who",
    }


def test_to_anyone_else_a_task_does_not_exist(serve):
    host = serve(auth=BearerAuth({"a": "alice", "b": "bob"}))
    host.agent.skill(lambda ctx: InputRequired("?"), id="ask")
    task_id = host.send(v1(), token="a")["id"]

    def attempts(id):
        methods = ("GetTask", "CancelTask", "SubscribeToTask", "tasks/get", "tasks/cancel", "tasks/resubscribe")
        calls = [(method, {"id": id}) for method in methods] + [("SendMessage", v1(taskId=id))]
        calls += [("tasks/get", {"taskId": id}), ("tasks/cancel", {"taskId": id}), ("message/send", omni(taskId=id))]
        return [host.call(*call, token="b").body.replace(id.encode(), b"ID") for call in calls]

    assert attempts(task_id) == attempts("0" * 36)
    assert state_of(host.task(task_id, token="a")) == "input-required"


def test_the_switch(serve):
    host = serve(echo)
    host.agent.enabled = False
    for reply in (host.call("message/stream", v03()), host.call("nope")):
        assert (reply.status, reply.json["id"], reply.json["error"]["code"]) == (503, 1, -32000)
        assert reply.json["error"]["message"].startswith("A2A endpoint is disabled")
    assert (host.post([rpc("SendMessage", v1())]).status, host.get(CARD).status) == (503, 200)
    host.agent.enabled = True
    assert (text_of(host.send(v1())), host.agent.stats()["total"]) == ("hi", 1)


def test_origins(serve):
    assert serve(echo).call("SendMessage", v1(), headers={"Origin": "http://agent.test"}).status == 403
    host = serve(echo, allowed_origins=["https://App.test/"], auth=BearerAuth("t"))
    assert host.call("SendMessage", v1(), headers={"Origin": "null"}, token="t").status == 403
    origin = {"Origin": "https://app.test"}
    preflight = host.request("OPTIONS", "/a2a", headers={**origin, "Access-Control-Request-Headers": "a2a-version"})
    assert (preflight.status, preflight.headers["access-control-allow-headers"]) == (204, "a2a-version")
    for reply in (
        preflight,
        host.call("x", headers=origin),
        host.call("message/stream", v03(), headers=origin, token="t"),
    ):
        assert (reply.headers["access-control-allow-origin"], reply.headers["vary"]) == ("https://app.test", "Origin")
    anyone = serve(allowed_origins=["*"]).get(CARD, headers=origin).headers
    assert (anyone["access-control-allow-origin"], "access-control-allow-credentials" in anyone) == ("*", False)


def test_notifications_and_batches(serve):
    host = serve(slow, echo)
    for method in ("SendMessage", "SendStreamingMessage"):
        reply = host.post({"jsonrpc": "2.0", "method": method, "params": v1(skill="slow")})
        assert (reply.status, reply.body) == (204, b"")
    assert host.agent.stats()["counts"]["working"] == 2
    refused = {"jsonrpc": "2.0", "method": "nope"}
    assert (host.post(refused).json["id"], host.post([refused]).status) == (None, 204)
    first, second = host.post(
        [rpc("SendMessage", v1(skill="echo"), "a"), refused, rpc("message/stream", v03(), "b")]
    ).json
    assert (first["id"], text_of(first["result"]["task"]), second["id"], second["error"]["code"]) == (
        "a",
        "hi",
        "b",
        -32600,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "media_type", [None, "Application/JSON; charset=utf-8", "application/a2a+json", "application/x-www-form-urlencoded"]
)
def test_bodies_as_people_send_them(serve, encoding, media_type):
    body = json.dumps(rpc("SendMessage", v1("é😀")), ensure_ascii=False, indent=1).replace("\n", "\r\n")
    reply = serve(echo).post(body.encode(encoding), headers={"Content-Type": media_type})
    assert text_of(reply.json["result"]["task"]) == "é😀"


@pytest.mark.parametrize(("limit", "method"), [("running", "SendMessage"), ("streams", "SendStreamingMessage")])
def test_admission_refuses_quickly_and_recovers(serve, limit, method):
    host = serve(slow, limits=Limits(**{limit: 1}))
    stream = host.call("SendStreamingMessage", v1())
    reply = host.call(method, v1(configuration=NOW))
    assert (reply.status, reply.headers["retry-after"], host.agent.stats()["total"]) == (503, "1", 1)
    assert f"Limits.{limit}" in reply.json["error"]["message"]
    host.result("CancelTask", {"id": stream.next()["result"]["task"]["id"]})
    stream.rest()
    eventually(lambda: host.call(method, v1(configuration=NOW)).status == 200)


def test_endless_output_fails_at_the_limit(serve):
    def endless(ctx):
        while True:
            yield "x" * 100

    host = serve(endless, limits=Limits(output=10_000))
    task = host.send(v1())
    assert (state_of(task), "Limits.output" in str(task["status"])) == ("failed", True)
    assert 1000 < len(text_of(task)) < 10_000
    assert "Limits.output" in host.error("SendMessage", v1("x" * 10_000))["message"]


@pytest.mark.parametrize("limits", [{"stored_tasks": 2}, {"stored_bytes": 50_000}])
def test_a_full_memory_store_drops_only_what_was_delivered(serve, limits):
    host = serve(echo, limits=Limits(**limits), store=MemoryStore())
    text = "x" * 10_000
    unread = [host.send(v1(text, configuration=NOW))["id"]]
    eventually(lambda: stored_head(host, unread[0]).state == "completed")
    delivered = [host.send(v1(text))["id"] for _ in range(3)]
    assert host.error("GetTask", {"id": delivered[1]})["code"] == -32001
    unread.append(host.send(v1(text, configuration=NOW))["id"])
    eventually(lambda: stored_head(host, unread[1]).state == "completed")
    assert host.call("SendMessage", v1(text)).status == 503
    assert [text_of(host.task(task_id)) for task_id in unread] == [text, text]
    assert host.call("SendMessage", v1(text)).status == 200  # they have been fetched now


@pytest.mark.parametrize(
    "options",
    [
        {"path": "a2a"},
        {"url": "agent.test"},
        {"dialects": "1.0"},
        {"dialects": ["2.0"]},
        {"allowed_origins": "https://app.test"},
        {"allowed_origins": ["app.test"]},
        {"auth": "token"},
        {"auth": echo, "auth_scheme": {"type": "magic"}},
        {"version": 1},
        {"store": "tasks.db"},
        {"limits": {"ttl": 1}},
    ],
    ids=str,
)
def test_a_wrong_option_is_a_start_up_error(options):
    with pytest.raises((TypeError, ValueError), match=f"(?i){list(options)[-1][-4:]}"):
        Agent("a", **options)
