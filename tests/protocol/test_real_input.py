"""Requests as real callers send them, and replies that strict readers can take."""

import asyncio
import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2a_core import Agent, BearerAuth, InputRequired, Limits, Metadata, Request, SkillError
from a2a_core.errors import Unavailable
from a2a_core.support.jsontext import dumps

from ..wire import echo, omni, rpc, state_of, text_of, v03, v1

CARD = "/.well-known/agent-card.json"


def other(ctx):
    return "other"


def test_the_base_url_takes_calls(serve):
    host = serve(echo, tenants=[tenant := Agent("Tenant", tenant="acme")])
    tenant.skill(other)
    assert text_of(host.send(v1("a"), path="/")) == "a"
    assert text_of(host.send(v1("b"), path="/", prefix="/mounted")) == "b"
    assert text_of(host.send({**v1(), "tenant": "acme"}, path="/")) == "other"
    assert text_of(host.send(v1(), path="/tenants/acme")) == "other"
    assert host.get("/").status == 404


def test_a_wrapped_app_keeps_its_root(serve):
    def wsgi_app(environ, start_response):
        start_response("201 Created", [])
        return [b""]

    async def asgi_app(scope, receive, send):
        await send({"type": "http.response.start", "status": 201, "headers": []})

    host = serve(echo)
    asgi = hasattr(host, "loop")
    app = host.agent.asgi.wrap(asgi_app) if asgi else host.agent.wsgi.wrap(wsgi_app)
    assert host.call("SendMessage", v1(), path="/", app=app).status == 201
    assert host.get("/a2a" + CARD, app=app).status == 200


@pytest.mark.parametrize("base", ["/a2a", "/a2a/rest"])
@pytest.mark.parametrize("name", ["agent-card.json", "agent.json"])
def test_the_card_is_under_the_endpoint_too(serve, base, name):
    host = serve(echo, auth=BearerAuth("t"))
    assert host.get(f"{base}/.well-known/{name}").json == host.get(CARD).json


def test_any_page_reads_the_card_but_cannot_call(serve):
    host = serve(echo)
    page = {"origin": "https://page.test"}
    preflight = {**page, "access-control-request-headers": "a2a-version"}
    for reply in (host.get(CARD, headers=page), host.get(CARD)):
        assert (reply.status, reply.headers["access-control-allow-origin"]) == (200, "*")
        assert "access-control-allow-credentials" not in reply.headers
    allowed = host.request("OPTIONS", CARD, headers=preflight).headers
    assert allowed["access-control-allow-headers"] == "a2a-version"
    for path in ("/a2a", "/"):
        assert host.call("SendMessage", v1(), path=path, headers=page).status == 403
    assert host.get("/a2a/rest/extendedAgentCard", headers=page).status == 403


@pytest.mark.parametrize("key", [None, "type"])
def test_a_0_3_part_needs_no_kind(serve, key):
    contents = {"text": "a", "data": {"b": 1}, "file": {"uri": "https://files.test/c"}}
    parts = [{kind: content, **({key: kind} if key else {})} for kind, content in contents.items()]
    task = serve(echo).result("message/send", v03(parts=parts))
    assert task["history"][0]["parts"] == [{"kind": k, k: c} for k, c in contents.items()]


@pytest.mark.parametrize("key", ["kind", "type"])
@pytest.mark.parametrize("kind", ["video", "file", ["text"]])
def test_a_0_3_part_that_claims_another_kind_is_refused(serve, key, kind):
    error = serve(echo).error("message/send", v03(parts=[{key: kind, "text": "a"}]))
    assert error["code"] == -32602 and "message.parts[0]." in error["message"]


@pytest.mark.parametrize("key", ["skill", "skillId", "skill_id"])
def test_metadata_chooses_the_skill(serve, key):
    host = serve(other)
    host.agent.skill(echo, default=True)
    assert text_of(host.send(v1(metadata={key: "other"}))) == "other"
    assert text_of(host.send({**v1(), "metadata": {key: "other"}})) == "other"
    assert text_of(host.send(v1("a", metadata={key: ""}))) == "a"
    assert "Unknown skill: x" in host.error("SendMessage", v1(metadata={key: "x"}))["message"]
    assert key in host.error("SendMessage", v1(metadata={key: 1}))["message"]


@pytest.mark.parametrize(
    ("status", "states"),
    [
        (3, ["completed"]),
        (6, ["input-required"]),
        (4, []),
        ("UNRECOGNIZED", ["completed", "input-required"]),
        (0, ["completed", "input-required"]),
    ],
)
def test_a_list_takes_a_status_as_the_sdks_write_it(serve, status, states):
    host = serve(auth=BearerAuth("t"))
    host.agent.skill(lambda ctx: InputRequired("?") if ctx.text == "ask" else "", id="skill")
    for text in ("ask", "done"):
        host.send(v1(text), token="t")
    by_rpc = host.result("ListTasks", {"status": status}, token="t")
    assert sorted(map(state_of, by_rpc["tasks"])) == states
    if type(status) is int:
        assert host.result("ListTasks", {"status": float(status)}, token="t") == by_rpc
    assert host.get(f"/a2a/rest/tasks?status={status}", token="t").json == by_rpc


def test_no_reply_or_event_carries_a_lone_surrogate(serve):
    cut = "cut \ud83d"

    def repeat(ctx):
        yield ctx.text
        yield cut
        yield {cut: [cut]}
        yield Metadata(note=cut)
        raise SkillError(cut)

    host = serve(repeat, auth=BearerAuth("t"), description=cut)
    task = host.send(v1(cut + "😀"), token="t")
    assert text_of(task) == "cut \ufffd😀cut \ufffd"
    calls = [
        rpc("SendStreamingMessage", v1(cut)),
        rpc("message/stream", v03(cut)),
        rpc("message/stream", omni(cut)),
        rpc("message/send", omni(cut)),
        rpc("tasks/get", {"id": task["id"]}),
        rpc("tasks/get", {"id": cut}),
        rpc("ListTasks", {"includeArtifacts": True}),
        rpc("GetTask", {"id": task["id"]}, id=cut),
    ]
    replies = [host.post(call, token="t") for call in calls]
    replies += [host.get(path, token="t") for path in (CARD, "/api/a2a/tasks", "/a2a/rest/tasks")]
    for reply in replies:
        assert rb"\ufffd" in reply.body
        assert rb"\ud83d" not in reply.body.replace(rb"\ud83d\ude00", b"")


@given(st.lists(st.sampled_from(["\\", "u", "d83d", "\ud83d", "\ude00", "😀", "\ud7ff", '"'])))
def test_json_changes_nothing_but_lone_surrogates(pieces):
    text = "".join(pieces)
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(dumps({text: [text]})) == {expected: [expected]}


def test_several_cookie_headers_are_one_cookie_header():
    headers = Request(headers=[("Cookie", "a=1"), ("cookie", "b=2"), ("X", "1"), ("X", "2")]).headers
    assert headers == {"cookie": "a=1; b=2", "x": "1, 2"}


@pytest.mark.parametrize(
    ("url", "endpoint", "rest"),
    [
        ("https://x.test/a2a?q=1", "https://x.test/a2a?q=1", "https://x.test/a2a/rest?q=1"),
        ("https://x.test?q=a/", "https://x.test/a2a?q=a/", "https://x.test/a2a/rest?q=a/"),
        ("https://x.test/b/?q=1", "https://x.test/b?q=1", "https://x.test/b/rest?q=1"),
    ],
)
def test_a_query_stays_at_the_end_of_the_advertised_urls(url, endpoint, rest):
    interfaces = Agent("A", url=url).card()["supportedInterfaces"]
    assert [interface["url"] for interface in interfaces] == [endpoint, rest, endpoint]


@pytest.mark.parametrize("params", [omni("a"), {"message": {"role": "ROLE_USER", "content": "a"}}])
def test_omniroute_s_params_under_the_method_names_of_1_0(serve, params):
    host = serve(echo, other)
    params = {**params, "skill": "echo"}
    task = host.send(params)
    answer = {"role": "ROLE_AGENT", "parts": [{"text": "a", "mediaType": "text/plain"}]}
    assert task["status"] == {"state": "TASK_STATE_COMPLETED", "message": answer}
    assert task["artifacts"] == [answer]
    assert host.task(task["id"])["history"][0]["role"] == "ROLE_USER"
    frames = [frame["params"] for frame in host.call("SendStreamingMessage", params).rest()]
    assert [frame["chunk"]["content"] for frame in frames if "chunk" in frame] == ["a"]
    assert serve(echo, dialects=["1.0"]).error("SendMessage", params)["code"] == -32602


@pytest.mark.parametrize("version", [None, "0.3", "1.0"])
def test_only_a_1_0_error_has_an_array_as_its_data(serve, version):
    host = serve(echo, auth=BearerAuth("t"), limits=Limits(body=1000))
    options = {"token": "t", "headers": {"a2a-version": version}}
    get = "GetTask" if version == "1.0" else "tasks/get"
    errors = [
        host.error(get, {"id": "none"}, **options),
        host.error(get, {}, **options),
        host.error(get, {"id": "x" * 1000}, **options),
        host.error(get, {}, headers=options["headers"]),
        host.error("no/such/method", **options),
        host.post(b"{", **options).json["error"],
        host.post([rpc(get, {})], **options).json[0]["error"],
    ]
    host.agent.enabled = False
    errors.append(host.error(get, {}, **options))
    assert {type(error["data"]) for error in errors} == {list if version == "1.0" else dict}


def test_a_0_3_error_keeps_its_details(serve):
    host = serve(echo)
    data = host.error("tasks/get", {"id": "none"})["data"]
    assert (data["reason"], data["metadata"]["taskId"]) == ("TASK_NOT_FOUND", "none")
    assert data["@type"].endswith("ErrorInfo")
    refused = host.call("message/stream", v03(skill="none")).next()
    assert refused["error"]["data"]["fieldViolations"][0]["field"] == "skill"


def test_a_resumed_stream_says_so(serve):
    host = serve(echo)
    params = {"id": host.send(v1())["id"]}
    reply = host.call("SubscribeToTask", params, headers={"last-event-id": "2"})
    assert (reply.headers["a2a-resumed-after"], len(reply.rest())) == ("2", 2)
    assert "a2a-resumed-after" not in host.call("SendStreamingMessage", v1()).headers


async def raises_at_once(scope, receive, send):
    raise ValueError("Only HTTP is served")


async def returns_at_once(scope, receive, send):
    pass


async def raises_after_receiving(scope, receive, send):
    await receive()
    raise KeyError("body")


async def answers_only_the_start(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.complete"})


async def answers_both(scope, receive, send):
    for _ in range(2):
        await send({"type": (await receive())["type"] + ".complete"})


def run_lifespan(app, sent):
    async def main():
        incoming = asyncio.Queue()
        for kind in ("startup", "shutdown"):
            incoming.put_nowait({"type": f"lifespan.{kind}"})

        async def send(event):
            sent.append(event["type"])

        await asyncio.wait_for(app({"type": "lifespan"}, incoming.get, send), 10)

    asyncio.run(main())


@pytest.mark.parametrize(
    "app",
    [raises_at_once, returns_at_once, raises_after_receiving, answers_only_the_start, answers_both],
)
def test_the_lifespan_is_answered_once_whatever_the_wrapped_app_does(app):
    agent = Agent("A")
    agent.skill(echo)
    run_lifespan(agent.asgi.wrap(app), sent := [])
    assert sent == ["lifespan.startup.complete", "lifespan.shutdown.complete"]
    with pytest.raises(Unavailable, match="shutting down"):
        agent.send("hi")


def test_a_wrapped_app_s_failed_start_stays_a_failure():
    async def app(scope, receive, send):
        await receive()
        await send({"type": "lifespan.startup.failed"})
        raise OSError("no database")

    with pytest.raises(OSError, match="no database"):
        run_lifespan(Agent("A").asgi.wrap(app), sent := [])
    assert sent == ["lifespan.startup.failed"]


def test_several_skills_and_no_way_to_choose_is_said_once(serve, caplog):
    caplog.set_level(logging.WARNING)
    with_default = serve(echo)
    with_default.agent.skill(other, default=True)
    for host in (serve(echo), with_default, serve(echo, other, choose_skill=lambda ctx: "echo")):
        host.agent.start()
    assert not caplog.messages
    host = serve(echo, other)
    host.get(CARD)
    host.agent.start()
    (message,) = caplog.messages
    assert "(echo, other)" in message
    assert "default=True" in message
