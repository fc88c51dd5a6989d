"""Bad input gets an error that names the cause, and makes no task."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_core import Limits

from ..fake_hosts import AsgiHost
from ..strategies import json_values, texts
from ..wire import echo, omni, rpc, sse_events, text_of, v03, v1

GOOD = json.dumps(rpc("SendMessage", v1())).encode()


@pytest.mark.parametrize(
    ("verb", "path", "body", "headers", "status", "code", "cause"),
    [
        ("POST", "/a2a", b"{oops", {}, 200, -32700, "Parse error"),
        ("POST", "/a2a", b"null", {}, 200, -32600, "object"),
        ("POST", "/a2a", GOOD.replace(b'"hi"', b'"hi", "metadata": {"a": 1e999}'), {}, 200, -32700, "1e999"),
        ("POST", "/a2a", b"[" * 900, {}, 200, -32700, ""),
        ("POST", "/a2a", b"", {"Content-Length": "1001"}, 413, -32600, "Limits.body"),
        ("POST", "/a2a", b"", {"Content-Length": "9" * 5000}, 413, -32600, "Limits.body"),
        ("POST", "/a2a", GOOD, {"Content-Length": "-1"}, 400, -32600, "Content-Length"),
        ("POST", "/a2a", GOOD, {"Content-Length": "999"}, 400, -32600, "truncated"),
        ("POST", "/a2a", GOOD, {"Content-Type": "text/plain"}, 415, -32005, "text/plain"),
        ("POST", "/a2a", GOOD, {"Content-Encoding": "gzip"}, 415, -32005, "gzip"),
        ("GET", "/a2a", b"", {}, 405, -32600, "POST"),
        ("POST", "/.well-known/agent.json", GOOD, {}, 405, -32600, "GET"),
        ("POST", "/other", GOOD, {}, 404, -32600, "/a2a"),
        ("POST", "/%00%0d%0aé", GOOD, {}, 404, -32600, "é"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_requests(serve, verb, path, body, headers, status, code, cause):
    host = serve(echo, limits=Limits(body=1000))
    reply = host.request(verb, path, body, headers)
    assert (reply.status, reply.json["error"]["code"]) == (status, code)
    assert cause in reply.json["error"]["message"]
    assert host.agent.stats()["total"] == 0


@pytest.mark.parametrize("host_kind", [AsgiHost])
@pytest.mark.parametrize(
    "framing", [{"Content-Length": "130"}, {"Content-Length": None, "Transfer-Encoding": "chunked"}]
)
def test_a_body_that_the_server_dropped_at_an_upgrade(serve, framing):
    host = serve(echo)
    upgrade = {"Upgrade": "h2c"}
    reply = host.post(b"", headers=upgrade | framing)
    assert (reply.status, "h2c" in reply.json["error"]["message"], b"--http h11" in reply.body) == (400, True, True)
    assert host.result("SendMessage", v1(), headers=upgrade)["task"]["artifacts"]
    assert host.post(b"", headers=upgrade).json["error"]["code"] == -32700


@pytest.mark.parametrize(
    ("method", "params", "field"),
    [
        ("SendMessage", None, "params"),
        ("SendMessage", [], "params"),
        ("SendMessage", {}, "message"),
        ("SendMessage", v1(messageId=None), "message.messageId"),
        ("SendMessage", v1(message_id="other"), "message.messageId"),
        ("SendMessage", v1(role="ROLE_UNSPECIFIED"), "message.role"),
        ("SendMessage", v1(parts=[]), "message.parts"),
        ("SendMessage", v1(parts=[{}]), "message.parts[0]"),
        ("SendMessage", v1(parts=[{"text": "a", "url": "b"}]), "message.parts[0]"),
        ("SendMessage", v1(parts=[{"text": "a"}, {"raw": "é!"}]), "message.parts[1].raw"),
        ("SendMessage", v1(5), "message.parts[0].text"),
        ("SendMessage", v1(contextId="c" * 513), "message.contextId"),
        ("SendMessage", v1(extensions=[1]), "message.extensions"),
        ("SendMessage", v1(configuration={"historyLength": True}), "configuration.historyLength"),
        ("SendMessage", v1(skill="none"), "skill"),
        ("SendMessage", v1(skill=["echo"]), "metadata.skill"),
        ("message/send", v03(messageId=None), "message.messageId"),
        ("message/send", v03(parts=[{"text": "a", "data": {}}]), "message.parts[0]"),
        ("message/send", v03(parts=[{"type": "file", "text": "a"}]), "message.parts[0].file"),
        ("message/send", v03(parts=[{"kind": "video", "text": "a"}]), "message.parts[0].kind"),
        ("message/send", v03(parts=[{"kind": "data", "data": []}]), "message.parts[0].data"),
        ("message/send", v03(parts=[{"kind": "file", "file": {}}]), "message.parts[0].file"),
        ("message/send", {"messages": [{"content": 5}]}, "messages[0].content"),
        ("message/send", {"messages": [{"content": "first"}, {"text": "second"}]}, "messages[1].content"),
        ("message/send", {"messages": "hi"}, "messages"),
        ("SendMessage", v1(parts=[{}] * 10_001), "message.parts"),
        ("message/send", omni(metadata=[]), "metadata"),
        ("GetTask", {"id": 5}, "id"),
        ("tasks/get", {"id": "x", "historyLength": -1}, "historyLength"),
    ],
)
def test_bad_params_name_the_field(serve, method, params, field):
    host = serve(echo)
    error = host.error(method, params)
    details = error["data"] if isinstance(error["data"], dict) else error["data"][1]
    assert (error["code"], details["fieldViolations"][0]["field"]) == (-32602, field)
    assert field in error["message"]
    assert host.agent.stats()["total"] == 0


RICH = {"metadata": {"a": 1}, "contextId": "c", "extensions": ["e"], "configuration": {"historyLength": 1}}
FILE = {"kind": "file", "file": {"bytes": "AA==", "name": "n"}}
SEEDS = [
    rpc("SendMessage", v1(parts=[{"text": "a"}, {"raw": "AA=="}, {"data": {}}], **RICH)),
    rpc("SendStreamingMessage", v1(skill="echo")),
    rpc("message/send", v03(parts=[FILE, {"kind": "data", "data": {}}], **RICH)),
    rpc("message/stream", v03()),
    rpc("message/send", omni(skill="echo", metadata={})),
    rpc("message/stream", {"message": {"role": "user", "parts": [{"text": "a"}]}}),
    rpc("echo", omni()),
    *(rpc(method, {"id": "x", "historyLength": 1}) for method in ("GetTask", "CancelTask", "tasks/resubscribe")),
    [rpc("tasks/get", {"taskId": "x"}), rpc("tasks/cancel", {"taskId": "x"})],
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@st.composite
def damaged_requests(draw):
    request = copy.deepcopy(draw(st.sampled_from(SEEDS)))
    parent, key = draw(st.sampled_from(list(places(request))))
    parent[key] = draw(json_values)
    return request


def test_any_json_value_gets_a_well_formed_reply(serve, caplog):
    host = serve(echo)

    @settings(max_examples=400)
    @given(json_values | damaged_requests() | damaged_requests())
    def check(request):
        reply = host.post(request)
        if reply.headers["content-type"] == "text/event-stream":
            frames = [json.loads(event["data"]) for event in sse_events(reply.body) if "data" in event]
        else:
            frames = reply.json if isinstance(reply.json, list) else [reply.json]
        assert frames
        for frame in frames:
            assert frame["jsonrpc"] == "2.0"
            assert frame.keys() - {"jsonrpc"} in ({"id", "result"}, {"id", "error"}, {"method", "params"})
        assert not caplog.records

    check()


@pytest.mark.stores("memory", "shared")
def test_any_text_comes_back_whole(serve):
    host = serve(echo)

    @given(texts.filter(bool))
    def check(text):
        expected = json.loads(json.dumps(text))
        first, _, update, _ = host.call("SendStreamingMessage", v1(text, contextId=text, messageId=text)).results()
        task = host.task(first["task"]["id"])
        assert update["artifactUpdate"]["artifact"]["parts"] == [{"text": expected}]
        assert text_of(task) == task["contextId"] == expected

    check()
