import json

import pytest

from a2a_core import BearerAuth, InputRequired, Metadata, Progress, SkillError, SQLiteStore

from ..scenes import Deaths, Puppet
from ..wire import Clock, echo, eventually, omni, rpc, v1


def events(stream):
    return [(event["event"], json.loads(event["data"])) for event in iter(stream.next_event, None)]


def test_skills_as_methods(serve):
    def weather(ctx):
        yield f"{ctx.params['city']} {ctx.text}"
        yield {"degrees": 20}
        yield Metadata(source="sky")

    host = serve(input_modes=["text/plain"])
    host.agent.skill(weather, id="weather-report", aliases=["weather"])
    for method in ("weather-report", "weatherReport", "weather"):
        output = host.result(method, {"city": "Oslo"})
        assert output.pop("contextId")
        assert output == {"completion": "Oslo ", "data": {"degrees": 20}, "metadata": {"source": "sky"}}
    assert host.result("weather", omni("today", city="Oslo"))["completion"] == "Oslo today"
    error = host.error("weather", {})
    assert (error["code"], error["data"][0]["reason"]) == (-32602, "INVALID_PARAMS")
    assert "city is required" in error["data"][0]["metadata"]["detail"]


def by_route(host, params):
    created = host.post(rpc("chat", params), "/a2a/tasks").json["result"]
    events(host.get(f"/a2a/tasks/{created['taskId']}/stream"))
    return created


def by_stream(host, params):
    *_, last = iter(host.call("message/stream", params).next_event, None)
    return json.loads(last["data"])["params"]["task"]


WAYS_TO_SEND = {
    "message/send": lambda host, params: host.result("message/send", params)["task"],
    "SendMessage": lambda host, params: host.result("SendMessage", params)["task"],
    "message/stream": by_stream,
    "a direct call": lambda host, params: host.result("chat", params),
    "a route": by_route,
    "tasks/get": lambda host, params: host.result("tasks/get", {"taskId": by_route(host, params)["taskId"]})["task"],
}


@pytest.mark.parametrize("way", WAYS_TO_SEND)
def test_a_caller_who_leaves_the_context_id_out_is_given_one(serve, way):
    def chat(ctx):
        return " ".join([*(message.text for message in ctx.conversation if message.role == "user"), ctx.text])

    host = serve(chat)
    assert "Leave it out to be given one" in host.error("chat", omni(contextId="short"))["message"]
    given = WAYS_TO_SEND[way](host, omni("one"))["contextId"]
    assert host.result("chat", omni("two", contextId=given)) == {"completion": "one two", "contextId": given}


def test_a_task_from_start_to_done(serve):
    puppet = Puppet()
    host = serve(puppet)
    created = host.post(rpc("Puppet", id="job-1"), "/a2a/tasks").json
    task_id = created["result"]["taskId"]
    ids = {"taskId": task_id, "contextId": host.agent.tasks.get(task_id).context_id}
    assert created == {"jsonrpc": "2.0", "id": "job-1", "result": {**ids, "status": "pending"}}
    puppet.give(Progress(40), "a")
    path = f"/a2a/tasks/{task_id}"
    eventually(lambda: host.get(path).json["result"]["output"]["completion"])
    assert host.get(path).json == {
        **created,
        "result": {**ids, "status": "running", "output": {"completion": "a"}},
    }
    live = host.get(path + "/stream")
    puppet.give("b", None)
    expected = [("progress", {"percent": 40}), ("chunk", {"content": "a"}), ("chunk", {"content": "b"})]
    assert events(live) == events(host.get(path + "/stream")) == [*expected, ("done", {"completion": "ab"})]
    assert host.post(b"", path + "/cancel").status == 400


def test_cancel_failure_and_questions(serve):
    def moody(ctx):
        yield "so far"
        if "fail" in ctx.params:
            raise SkillError("Not today")
        if not ctx.resumed:
            yield InputRequired("Why?")

    host = serve(moody)

    def start(**params):
        path = "/a2a/tasks/" + host.post(rpc("moody", params), "/a2a/tasks").json["result"]["taskId"]
        return path, events(host.get(path + "/stream"))[-1]

    path, last = start(fail=1)
    assert (last, host.get(path).json["result"]["status"]) == (("error", {"message": "Not today"}), "failed")
    path, last = start()
    assert last == ("done", {"completion": "so far\nWhy?", "status": "input-required"})
    assert start(taskId=path[-36:])[1] == ("done", {"completion": "so far\nso far"})
    result = host.post(b"", start()[0] + "/cancel").json["result"]
    assert (result["status"], result["output"]) == ("cancelled", {"completion": "so far"})
    refusals = [host.post(body, "/a2a/tasks") for body in (b"{", rpc("none"), [rpc("moody")])] + [
        host.get("/a2a/tasks/x")
    ]
    assert [(r.status, r.json["error"]["code"]) for r in refusals] == [
        (200, -32700),
        (404, -32601),
        (400, -32600),
        (404, -32001),
    ]


def test_a_restart_never_doubles_chunks(serve, tmp_path):
    deaths = Deaths(lambda **options: serve(store=SQLiteStore(tmp_path / "db"), **options), restartable=True)
    first = deaths.worker()
    path = "/a2a/tasks/" + first.post(rpc("work"), "/a2a/tasks").json["result"]["taskId"]
    early = first.get(path + "/stream")
    first.give("void")
    assert early.next() == {"content": "void"}
    second = deaths.worker()
    second.give("kept")
    assert [name for name, _ in events(early)] == ["error"]
    late = second.get(path + "/stream")
    second.give(None)
    assert events(late) == [("chunk", {"content": "kept"}), ("done", {"completion": "kept"})]


def test_status_list_and_history(serve):
    clock = Clock()
    host = serve(echo, auth=BearerAuth({"a": "alice", "b": "bob"}), clock=clock)
    host.agent.skill(lambda ctx: InputRequired("?"), id="ask")
    made = []
    for skill, token in [("echo", "a"), ("ask", "a"), ("echo", "a"), ("echo", "b")]:
        clock.now += 1
        made.append(host.send(v1(skill=skill), token=token)["id"])

    def get(path):
        return host.get("/api/a2a" + path, token="a").json

    assert host.post(b"", f"/api/a2a/tasks/{made[1]}/cancel", token="a").json == {
        "task": {"id": made[1], "contextId": get(f"/tasks/{made[1]}")["task"]["contextId"], "state": "cancelled"}
    }
    assert host.post(b"", f"/api/a2a/tasks/{made[1]}/cancel", token="a").status == 400
    assert get(f"/tasks/{made[0]}") == host.result("tasks/get", {"taskId": made[0]}, token="a")
    assert get("/tasks/x") == {"error": "Task not found: x"}
    for query, places, total, limit in [
        ("?state=odd&limit=x", [2, 1, 0], 3, 50),
        ("?state=cancelled&limit=999", [1], 1, 200),
        ("?skill=echo&limit=-5&offset=1", [0], 2, 1),
        ("/history?from=2030-03-17T17:46:42Z&to=2030-03-17T17:46:42Z", [1], 1, 100),
    ]:
        page = get("/tasks" + query)
        assert ([task["id"] for task in page["tasks"]], page["total"], page["limit"]) == (
            [made[p] for p in places],
            total,
            limit,
        )
    assert page["tasks"][0].keys() == {"id", "state", "skill", "createdAt", "updatedAt", "completedAt"}
    assert host.get("/api/a2a/tasks/history?state=odd", token="a").status == 400

    status = get("/status")
    counts = {"submitted": 0, "working": 0, "completed": 2, "failed": 0, "cancelled": 1}
    assert status["tasks"] == {
        "counts": counts,
        "total": 3,
        "activeStreams": 0,
        "lastTaskAt": "2030-03-17T17:46:44.000Z",
    }
    assert (status["status"], status["agent"]["url"], len(status["skills"])) == ("ok", "http://agent.test/a2a", 2)
    host.agent.enabled = False
    off = {"status": "disabled", "online": False, "enabled": False, "agent": None, "capabilities": None, "skills": []}
    assert get("/status") == {**status, **off}
