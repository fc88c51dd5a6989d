"""The HTTP+JSON binding, and the rules that hold on every route."""

import json
import re

import pytest

from a2a_core import BearerAuth, InputRequired, Push

from ..wire import echo, rpc, v1

PUSH = Push(allow=["hooks.test"], resolver=lambda host: ["127.0.0.1"])
HOOK = {"id": "h/1", "url": "http://hooks.test:9/x"}


def ask(ctx):
    return InputRequired("?") if ctx.text == "ask" else ctx.text


def steps(task_id):
    """Every operation, as a JSON-RPC call and as an HTTP+JSON request."""
    task, configs = f"/tasks/{task_id}", f"/tasks/{task_id}/pushNotificationConfigs"
    one = {"taskId": task_id, "id": "h/1"}
    return [
        ("GetTask", {"id": task_id, "historyLength": 1}, "GET", task + "?historyLength=1", b""),
        ("CreateTaskPushNotificationConfig", {**HOOK, "taskId": task_id}, "POST", configs, HOOK),
        ("GetTaskPushNotificationConfig", one, "GET", configs + "/h%2F1", b""),
        ("ListTaskPushNotificationConfigs", {"taskId": task_id}, "GET", configs, b""),
        ("DeleteTaskPushNotificationConfig", one, "DELETE", configs + "/h%2F1", b""),
        ("SendMessage", v1("ask", taskId=task_id), "POST", "/message:send", v1("ask", taskId=task_id)),
        ("SendStreamingMessage", v1("ask", taskId=task_id), "POST", "/message:stream", v1("ask", taskId=task_id)),
        ("CancelTask", {"id": task_id}, "POST", task + ":cancel", b""),
        ("CancelTask", {"id": task_id}, "POST", task + ":cancel", {}),
        ("SubscribeToTask", {"id": task_id}, "GET", task + ":subscribe", b""),
    ]


def anonymous(value):
    return re.sub(r"[0-9a-f-]{36}|\d{4}-[\d:.T-]+Z", "*", json.dumps(value))


def test_both_bindings_give_the_same_results(serve):
    by_rpc, by_rest = (serve(ask, push=PUSH, extended_card=True, auth=lambda request: "alice") for _ in range(2))
    others = [
        ("ListTasks", {"includeArtifacts": True, "pageSize": 5}, "GET", "/tasks?includeArtifacts=true&pageSize=5", b""),
        ("GetExtendedAgentCard", None, "GET", "/extendedAgentCard", b""),
    ]
    plans = [steps(host.send(v1("ask"))["id"]) + others for host in (by_rpc, by_rest)]
    for (method, params, *_), (_, _, verb, path, body) in zip(*plans, strict=True):
        left, right = by_rpc.call(method, params), by_rest.request(verb, "/a2a/rest" + path, body)
        if method == "SendStreamingMessage":
            assert anonymous(left.results()) == anonymous(right.rest())
        elif "error" in left.json:
            assert (right.status, right.json["error"]["status"]) == (400, "FAILED_PRECONDITION")
            assert anonymous(left.json["error"]["data"]) == anonymous(right.json["error"]["details"])
        else:
            assert (right.status, anonymous(right.json)) == (200, anonymous(left.json["result"] or {}))


@pytest.mark.parametrize("verb", ["GET", "POST"])
def test_subscribing(serve, verb):
    host = serve(ask)
    task_id = host.send(v1("ask"))["id"]
    stream = host.request(verb, f"/a2a/rest/tasks/{task_id}:subscribe")
    host.send(v1("done", taskId=task_id))
    assert [next(iter(frame)) for frame in stream.rest()] == ["task", "statusUpdate", "artifactUpdate", "statusUpdate"]


@pytest.mark.parametrize(
    ("verb", "path", "body", "headers", "status", "reason"),
    [
        ("GET", "/tasks/none", b"", {}, 404, "TASK_NOT_FOUND"),
        ("GET", "/tasks/x?historyLength=many", b"", {}, 400, "INVALID_PARAMS"),
        ("GET", "/tasks/x/pushNotificationConfigs", b"", {}, 400, "PUSH_NOTIFICATION_NOT_SUPPORTED"),
        ("GET", "/extendedAgentCard", b"", {}, 400, "UNSUPPORTED_OPERATION"),
        ("POST", "/tasks/x:cancel", {"id": "y"}, {}, 400, "INVALID_PARAMS"),
        ("POST", "/message:send", b"{", {}, 400, "PARSE_ERROR"),
        ("POST", "/message:send", [], {}, 400, "INVALID_PARAMS"),
        ("POST", "/message:send", v1(), {"A2A-Version": "9.0"}, 400, "VERSION_NOT_SUPPORTED"),
        ("POST", "/message:send", v1(), {"Content-Type": "text/plain"}, 415, "CONTENT_TYPE_NOT_SUPPORTED"),
        ("POST", "/acme/message:send", v1(), {}, 400, "INVALID_PARAMS"),
        ("GET", "/message:send", b"", {}, 405, "INVALID_REQUEST"),
        ("GET", "/nothing", b"", {}, 404, "INVALID_REQUEST"),
    ],
)
def test_errors(serve, verb, path, body, headers, status, reason):
    reply = serve(echo).request(verb, "/a2a/rest" + path, body, headers)
    error = reply.json["error"]
    assert (reply.status, error["code"], error["details"][0]["reason"]) == (status, status, reason)


def test_the_media_type_follows_the_caller(serve):
    host = serve(echo)
    for named, given in [("*/*", "application/json"), ("application/a2a+json",) * 2]:
        assert host.post(v1(), "/a2a/rest/message:send", headers={"Accept": named}).headers["content-type"] == given


def test_credentials_ownership_and_the_switch_on_every_route(serve):
    host = serve(ask, push=PUSH, extended_card=True, auth=BearerAuth({"a": "alice", "b": "bob"}))
    task_id = host.send(v1("ask"), token="a")["id"]
    host.result("CreateTaskPushNotificationConfig", {**HOOK, "taskId": task_id}, token="a")

    def about(id):
        requests = [(verb, "/a2a/rest" + path, body) for _, _, verb, path, body in steps(id)]
        requests += [("POST", "/a2a", rpc(method, params)) for method, params, *_ in steps(id)]
        old = {"id": id, "taskId": id, "pushNotificationConfigId": "h/1", "pushNotificationConfig": HOOK}
        requests += [
            ("POST", "/a2a", rpc(f"tasks/pushNotificationConfig/{verb}", old))
            for verb in ("set", "get", "list", "delete")
        ]
        requests += [
            ("GET", path, b"") for path in (f"/a2a/tasks/{id}", f"/a2a/tasks/{id}/stream", f"/api/a2a/tasks/{id}")
        ]
        requests += [("POST", f"{base}/tasks/{id}/cancel", b"") for base in ("/a2a", "/api/a2a")]
        return [*requests, ("POST", "/a2a/tasks", rpc("ask", {"taskId": id}))]

    def as_bob(id):
        replies = [host.request(*request, token="b") for request in about(id)]
        return [(reply.status, reply.body.replace(id.encode(), b"ID")) for reply in replies]

    assert as_bob(task_id) == as_bob("0" * 36)
    assert all(b"not found" in body for _, body in as_bob(task_id))
    lists = [("GET", path, b"") for path in ("/a2a/rest/tasks", "/api/a2a/tasks", "/api/a2a/tasks/history")]
    assert [host.request(*request, token="b").json["tasks"] for request in lists] == [[]] * 3
    everything = [*about(task_id), *lists, ("GET", "/a2a/rest/extendedAgentCard", b"")]
    assert {host.request(*request).status for request in [*everything, ("GET", "/api/a2a/status")]} == {401}
    assert {host.request(*request, {"Origin": "https://x.test"}, "a").status for request in everything} == {403}
    host.agent.enabled = False
    assert {host.request(*request, token="a").status for request in everything} == {503}
    assert len(host.agent.tasks.events(task_id)) == 3
