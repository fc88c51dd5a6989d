"""Who the caller is, and what they may run."""

import asyncio
import io
import json
from contextvars import ContextVar

import pytest

from a2a_core import (
    Agent,
    ApiKeyAuth,
    BearerAuth,
    Client,
    Forbidden,
    InputRequired,
    Message,
    Part,
    Principal,
    RateLimited,
    SQLiteStore,
    Unauthorized,
)

from ..wire import NOW, echo, eventually, omni, rpc, state_of, text_of, v03, v1

TOKENS = {
    "admin-token": Principal("ann", ["read", "admin"], {"org": "acme-claim"}),
    "weak-token": Principal("ann", ["read"], {"org": "other"}),
    "name-token": "bob",
}
AUTH = BearerAuth(TOKENS)
# Each takes a host, a skill's name and the request's options.
WAYS_IN = {
    "1.0": lambda host, skill, **how: host.call("SendMessage", v1(skill=skill), **how),
    "1.0 stream": lambda host, skill, **how: host.call("SendStreamingMessage", v1(skill=skill), **how),
    "0.3": lambda host, skill, **how: host.call("message/send", v03(skill=skill), **how),
    "0.3 stream": lambda host, skill, **how: host.call("message/stream", v03(skill=skill), **how),
    "rest": lambda host, skill, **how: host.post(v1(skill=skill), "/a2a/rest/message:send", **how),
    "rest stream": lambda host, skill, **how: host.post(v1(skill=skill), "/a2a/rest/message:stream", **how),
    "omniroute": lambda host, skill, **how: host.call("message/send", omni(skill=skill), **how),
    "omniroute stream": lambda host, skill, **how: host.call("message/stream", omni(skill=skill), **how),
    "omniroute as 1.0": lambda host, skill, **how: host.call("SendMessage", omni(skill=skill), **how),
    "direct": lambda host, skill, **how: host.call(skill, {}, **how),
    "task route": lambda host, skill, **how: host.post(rpc(skill, {}), "/a2a/tasks", **how),
    "batch": lambda host, skill, **how: host.post([rpc("SendMessage", v1(skill=skill))] * 2, **how),
    "notification": lambda host, skill, **how: host.post(
        {"jsonrpc": "2.0", "method": "SendMessage", "params": v1(skill=skill)}, **how
    ),
}
every_way_in = pytest.mark.parametrize("call", WAYS_IN.values(), ids=WAYS_IN)


def who(ctx):
    return {"name": ctx.principal, "scopes": sorted(ctx.scopes), "claims": ctx.claims}


def data_of(task):
    return task["artifacts"][-1]["parts"][0]["data"]


def test_a_principal_takes_scopes_as_oauth_writes_them():
    assert Principal(7, "read  admin") == Principal("7", ["admin", "read"])
    assert Principal("ann", None).scopes == set()


@pytest.mark.parametrize("arguments", [[""], [None], [True], ["a", [1]], ["a", [], {"at": object()}]])
def test_a_bad_principal_is_refused(arguments):
    with pytest.raises((TypeError, ValueError)):
        Principal(*arguments)


def test_a_skill_reads_its_callers_scopes_and_claims(serve):
    host = serve(who, auth=[AUTH, ApiKeyAuth({"key": Principal("kim", ["pay"])})])
    seen = data_of(host.send(v1(), token="admin-token"))
    assert seen == {"name": "ann", "scopes": ["admin", "read"], "claims": {"org": "acme-claim"}}
    assert data_of(host.send(v1(), token="name-token")) == {"name": "bob", "scopes": [], "claims": {}}
    assert data_of(host.send(v1(), headers={"X-API-Key": "key"}))["scopes"] == ["pay"]
    assert data_of(host.send(v1(), principal=Principal("host", ["own"])))["scopes"] == ["own"]
    assert host.agent.send("", principal=TOKENS["admin-token"]).data == seen


def test_a_skill_cannot_change_the_claims_of_later_calls(serve):
    host = serve(auth=BearerAuth({"t": Principal("ann", claims={"roles": []})}))
    host.agent.skill(lambda ctx: ctx.claims["roles"].append("x") or ctx.claims, id="grow")
    assert [data_of(host.send(v1(), token="t")) for _ in range(2)] == [{"roles": ["x"]}] * 2


def test_each_turn_has_its_own_senders_scopes(serve):
    host = serve(auth=AUTH)
    host.agent.skill(lambda ctx: who(ctx) if ctx.resumed else InputRequired("?"), id="ask")
    task = host.send(v1(), token="admin-token")
    seen = data_of(host.send(v1(taskId=task["id"]), token="weak-token"))
    assert (seen["scopes"], seen["claims"]) == (["read"], {"org": "other"})


def test_scopes_and_claims_are_never_served(serve):
    host = serve(echo, auth=AUTH)
    how = {"token": "admin-token"}
    bodies = [call(host, "echo", **how).body for call in WAYS_IN.values()]
    for task in host.result("ListTasks", {}, **how)["tasks"]:
        task_id = task["id"]
        host.task(task_id, "completed", **how)
        bodies += [host.call("tasks/get", {key: task_id}, **how).body for key in ("id", "taskId")]
        paths = ["/a2a/tasks/{}", "/a2a/tasks/{}/stream", "/a2a/rest/tasks/{}", "/api/a2a/tasks", "/a2a/rest/tasks"]
        bodies += [host.get(path.format(task_id), **how).body for path in paths]
    assert b"hi" in bodies[-1]
    assert [body for body in bodies if b"acme-claim" in body or b"admin" in body] == []


def test_a_restarted_run_has_them_and_no_token_is_saved(serve, tmp_path):
    first = serve(auth=AUTH, store=SQLiteStore(tmp_path / "tasks.db"))
    first.agent.skill(lambda ctx: ctx.wait(30) and None, id="work", restartable=True, scopes=["admin"])
    task_id = first.send(v1(configuration=NOW), token="admin-token")["id"]
    first.agent.close(0)
    second = serve(auth=AUTH, store=SQLiteStore(tmp_path / "tasks.db"))
    second.agent.skill(who, id="work", restartable=True, scopes=["admin"])
    second.agent.start()
    second.agent.tasks.sweep()
    seen = data_of(second.task(task_id, "completed", token="weak-token"))
    assert seen == {"name": "ann", "scopes": ["admin", "read"], "claims": {"org": "acme-claim"}}
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"acme-claim" in stored and b"admin-token" not in stored


@every_way_in
def test_a_missing_scope_is_403_before_any_task(serve, call):
    host = serve(auth=AUTH)
    host.agent.skill(echo, id="wipe", scopes=["admin"])
    for token in ("weak-token", "name-token"):
        reply = call(host, "wipe", token=token)
        assert (reply.status, b"needs the scopes admin" in reply.body) == (403, True)
        assert reply.headers["www-authenticate"] == 'Bearer error="insufficient_scope", scope="admin"'
    assert host.agent.stats()["total"] == 0
    assert call(host, "wipe", token="admin-token").status < 300
    assert host.agent.stats()["total"] > 0


@every_way_in
@pytest.mark.parametrize("needs", [{"scopes": ["admin"]}, {"security": [{"oauth": []}]}])
def test_a_network_caller_with_no_principal_is_refused(serve, call, needs):
    host = serve()
    host.agent.skill(echo, id="wipe", **needs)
    assert call(host, "wipe").status == 403
    assert host.agent.stats()["total"] == 0


def test_in_a_mixed_batch_only_the_forbidden_call_is_refused(serve):
    host = serve(echo, auth=AUTH)
    host.agent.skill(echo, id="wipe", scopes=["admin"])
    reply = host.post([rpc("SendMessage", v1(skill=skill)) for skill in ("wipe", "echo")], token="weak-token")
    refused, served = reply.json
    assert (reply.status, refused["error"]["data"][0]["reason"]) == (200, "PERMISSION_DENIED")
    assert (text_of(served["result"]["task"]), host.agent.stats()["total"]) == ("hi", 1)


@pytest.mark.parametrize("task", [True, False])
def test_choose_skill_and_aliases_are_no_way_round(serve, task):
    seen = []
    host = serve(echo, auth=AUTH, choose_skill=lambda ctx: seen.append(ctx.scopes) or "wipe")
    host.agent.skill(echo, id="wipe", aliases=["clean_up"], scopes=["admin"], task=task)
    for skill in (None, "cleanUp"):
        assert host.call("SendMessage", v1(skill=skill), token="weak-token").status == 403
    assert seen == [{"read"}]


def test_an_answer_needs_the_scopes_too(serve):
    host = serve(auth=AUTH)
    host.agent.skill(lambda ctx: "done" if ctx.resumed else InputRequired("Sure?"), id="wipe", scopes=["admin"])
    host.agent.skill(echo)
    task_id = host.send(v1(skill="wipe"), token="admin-token")["id"]
    for method, params in [("SendMessage", v1(skill="echo", taskId=task_id)), ("message/send", omni(taskId=task_id))]:
        assert host.call(method, params, token="weak-token").status == 403
    assert state_of(host.task(task_id, token="weak-token")) == "input-required"
    assert text_of(host.send(v1(taskId=task_id), token="admin-token")) == "done"


def test_callers_in_process_and_on_stdio_are_trusted():
    agent = Agent("Desk", auth=AUTH, extended_card=lambda principal: None)
    agent.skill(echo, scopes=["admin"], public=False)
    sink = io.BytesIO()
    agent.serve_stdio(io.BytesIO(json.dumps(rpc("SendMessage", v1())).encode()), sink)
    assert text_of(json.loads(sink.getvalue())["result"]["task"]) == "hi"
    agent.start()
    assert agent.send("hi").text == "hi"
    agent.close()


@pytest.mark.parametrize(
    ("security", "allowed"),
    [
        ([{"bearer": ["admin"]}], {"admin-token"}),
        ([{"bearer": ["admin"]}, {"bearer": ["read"]}], {"admin-token", "weak-token"}),
        ([{"bearer": ["read"], "other": ["admin"]}], {"admin-token"}),
        ([{"bearer": ["admin"]}, {"apikey": []}], {"admin-token", "key"}),
        ([{"bearer": ["admin"]}, {}], {*TOKENS, "key"}),
        ([{"bearer": []}], set(TOKENS)),
    ],
)
def test_a_skills_security_is_enforced(serve, security, allowed):
    host = serve(auth=[AUTH, ApiKeyAuth({"key": "kim"})])
    host.agent.skill(echo, security=security)
    callers = {token: {"token": token} for token in TOKENS} | {"key": {"headers": {"X-API-Key": "key"}}}
    statuses = {name: host.call("SendMessage", v1(), **how).status for name, how in callers.items()}
    assert statuses == {name: 200 if name in allowed else 403 for name in callers}


def test_the_agents_security_binds_every_caller(serve):
    host = serve(echo, auth=AUTH, security=[{"bearer": ["admin"]}])
    statuses = {token: host.call("ListTasks", {}, token=token).status for token in TOKENS}
    assert statuses == {"admin-token": 200, "weak-token": 403, "name-token": 403}
    no_scopes = serve(echo, auth=AUTH, security=[{"bearer": []}])
    assert no_scopes.call("ListTasks", {}, token="name-token").status == 200


@pytest.mark.parametrize(
    "needs", [{"scopes": "admin"}, {"scopes": ["a b"]}, {"security": {"a": ["b"]}}, {"security": [{"a": "admin"}]}]
)
def test_needs_of_the_wrong_shape_are_refused(needs):
    with pytest.raises((TypeError, ValueError), match="must be a list|no space"):
        Agent("Desk").skill(echo, **needs)


def test_the_card_shows_a_skills_scopes(serve):
    host = serve(auth=AUTH)
    host.agent.skill(echo, scopes=["admin"])
    (skill,) = host.get("/.well-known/agent-card.json").json["skills"]
    assert skill["security"] == [{"bearer": ["admin"]}]
    assert skill["securityRequirements"] == [{"schemes": {"bearer": {"list": ["admin"]}}}]


def test_a_card_with_no_scheme_shows_them_in_words():
    agent = Agent("Desk", auth=lambda request: None)
    agent.skill(echo, scopes=["admin"])
    assert agent.card()["skills"][0]["description"].endswith("It needs the scopes admin.")


def with_a_hidden_skill(serve, **options):
    host = serve(echo, auth=AUTH, **options)
    host.agent.skill(lambda ctx: "ran", id="secret", public=False)
    return host


def listings(host, token):
    calls = [("SendMessage", v1(skill=name)) for name in ("list-capabilities", "nope", None)] + [("nope", {})]
    bodies = [host.call(*call, token=token).body for call in calls]
    return bodies + [host.get(path, token=token).body for path in ("/api/a2a/status", "/.well-known/agent.json")]


@every_way_in
def test_a_hidden_skill_does_not_exist_for_a_caller_without_the_extended_card(serve, call):
    host = with_a_hidden_skill(serve, extended_card=lambda name: {} if name == "ann" else None)
    hidden, absent = (call(host, skill, token="name-token") for skill in ("secret", "nosuch"))
    assert (hidden.status, hidden.body.replace(b"secret", b"nosuch")) == (absent.status, absent.body)
    assert host.agent.stats()["total"] == 0
    call(host, "secret", token="weak-token")
    assert host.agent.stats()["total"] > 0


def test_a_hidden_skill_is_listed_only_with_the_extended_card(serve):
    host = with_a_hidden_skill(serve, extended_card=lambda name: {} if name == "ann" else None)
    assert [body for body in listings(host, "name-token") if b"secret" in body] == []
    assert [b"secret" in body for body in listings(host, "weak-token")[:2]] == [True, True]


def test_choose_skill_does_not_disclose_a_hidden_skill(serve):
    host = with_a_hidden_skill(serve, extended_card=lambda name: name == "ann", choose_skill=lambda ctx: "secret")
    assert "secret" not in host.error("SendMessage", v1(), token="name-token")["message"]
    assert text_of(host.send(v1(), token="weak-token")) == "ran"


def test_without_an_extended_card_a_hidden_skill_is_only_for_those_who_hold_its_scopes(serve):
    host = with_a_hidden_skill(serve)
    host.agent.skill(echo, id="audit", public=False, scopes=["admin"])
    assert [body for body in listings(host, "admin-token") if b"secret" in body or b"audit" in body] == []
    absent = host.call("SendMessage", v1(skill="nosuch"), token="weak-token").body
    for skill, token in ("secret", "admin-token"), ("audit", "weak-token"), ("audit", "name-token"):
        assert host.call("SendMessage", v1(skill=skill), token=token).body.replace(skill.encode(), b"nosuch") == absent
    assert text_of(host.send(v1(skill="audit"), token="admin-token")) == "hi"
    assert host.agent.send("hi", skill="secret").text == "ran"


REFUSALS = [
    (Unauthorized("The token has expired"), 401, {"www-authenticate": 'Bearer realm="a2a"'}),
    (Forbidden("The account is closed"), 403, {}),
    (
        Forbidden("No", scopes=['a"\r\nb']),
        403,
        {"www-authenticate": 'Bearer error="insufficient_scope", scope="a%22%0D%0Ab"'},
    ),
    (Forbidden("No", scopes="a b"), 403, {"www-authenticate": 'Bearer error="insufficient_scope", scope="a b"'}),
    (RateLimited("Slow down", retry_after=6.5), 429, {"retry-after": "7"}),
]


@pytest.mark.parametrize(("error", "status", "headers"), REFUSALS)
@pytest.mark.parametrize("way", ["1.0", "0.3 stream", "rest", "task route"])
def test_auth_refuses_with_an_exception(serve, way, error, status, headers):
    def refuse(request):
        raise error

    reply = WAYS_IN[way](serve(echo, auth=refuse), "echo")
    assert (reply.status, error.message.encode() in reply.body) == (status, True)
    assert headers.items() <= reply.headers.items()


@pytest.mark.parametrize("dialect", ["1.0", "1.0-rest", "0.3", "omniroute"])
@pytest.mark.parametrize("error", [refusal[0] for refusal in REFUSALS])
def test_the_client_raises_the_same_exception(mock, dialect, error):
    def refuse(request):
        raise error

    agent = Agent("Desk", auth=refuse)
    server = mock(lambda handler: handler.relay(agent))
    with pytest.raises(type(error), match=error.message):
        Client(server.url, dialect=dialect).send("hi")


TENANT = ContextVar("tenant", default="nobody")


def plain_auth(request):
    if tenant := request.headers.get("x-tenant"):
        TENANT.set(tenant)
    return "ann"


async def async_auth(request):
    await asyncio.sleep(0)
    return plain_auth(request)


def plain_skill(ctx):
    return TENANT.get()


async def async_skill(ctx):
    return TENANT.get()


@pytest.mark.parametrize("auth", [plain_auth, async_auth])
@pytest.mark.parametrize("skill", [plain_skill, async_skill])
def test_a_variable_set_in_auth_reaches_the_skill_and_no_later_request(serve, auth, skill):
    host = serve(skill, auth=auth)
    assert text_of(host.send(v1(), headers={"X-Tenant": "acme"})) == "acme"
    assert text_of(host.send(v1())) == "nobody"
    assert TENANT.get() == "nobody"


def test_a_skills_variables_do_not_reach_the_next_call_of_its_batch(serve):
    host = serve(auth=plain_auth)
    host.agent.skill(lambda ctx: TENANT.set("changed").old_value, id="swap")
    replies = host.post([rpc("SendMessage", v1())] * 2, headers={"X-Tenant": "acme"}).json
    assert [text_of(reply["result"]["task"]) for reply in replies] == ["acme", "acme"]


SECRET_HEADERS = {
    "authorization": "Bearer t",
    "cookie": "a=b",
    "x-amz-bedrock-agentcore-identity-wat": "opaque",
    "workloadaccesstoken": "opaque",
    "x-amzn-oidc-data": "opaque",
    "x-goog-iap-jwt-assertion": "opaque",
    "x-ms-client-principal": "opaque",
    "ocp-apim-subscription-key": "opaque",
    "x-functions-key": "opaque",
    "x-auth-token": "opaque",
    "x-input-token": "opaque",
    "x-admin-key": "opaque",
    "x-harmless-name": "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.",
    "x-upstream": "Bearer abc",
    "x-door": "the name is in the scheme",
}
PLAIN_HEADERS = dict.fromkeys(
    ["x-author", "x-max-tokens", "x-total-tokens", "x-token-count", "x-ticket-id", "idempotency-key", "traceparent"],
    "1",
)


def headers_seen(serve, **options):
    scheme = {"type": "apiKey", "in": "header", "name": "X-Door"}
    host = serve(auth=lambda request: "ann", auth_scheme=scheme, **options)
    host.agent.skill(lambda ctx: ctx.headers, id="show")
    seen = data_of(host.send(v1(), headers=SECRET_HEADERS | PLAIN_HEADERS))
    return {name: value for name, value in seen.items() if name not in ("host", "content-length", "content-type")}


def test_skills_read_headers_but_no_credentials(serve):
    assert headers_seen(serve) == PLAIN_HEADERS


def test_the_owner_names_credentials_that_skills_may_read(serve):
    assert headers_seen(serve, readable_headers=["Authorization"]) == PLAIN_HEADERS | {"authorization": "Bearer t"}
    with pytest.raises(TypeError, match="list"):
        Agent("Desk", readable_headers="Authorization")


def test_a_strangers_short_id_cannot_take_anothers_once_task(serve):
    host = serve()
    host.agent.skill(echo, once=True)
    order = Message([Part("hi")], message_id="1")
    assert host.agent.send(order).id == host.agent.send(order).id
    for method, params in [("SendMessage", v1(messageId="1")), ("message/send", v03(messageId="x" * 31))]:
        error = host.error(method, params)
        assert (error["code"], "32 characters" in error["message"]) == (-32602, True)
    assert host.agent.stats()["total"] == 1
    assert text_of(host.send(v1(messageId="1"), principal="ann")) == "hi"
    assert eventually(lambda: host.result("message/send", omni())["artifacts"])  # it has no ids to guess
