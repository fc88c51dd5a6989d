"""Listing tools, and calls that need no question."""

import base64
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from a2a_core import Artifact, BearerAuth, Context, Limits, Part, Principal, Progress, SkillError
from a2a_core.mcp import MCP

from ..wire import echo, eventually, state_of
from .callers import ACCEPT, OURS, Legacy, Modern, last_message, words

USERS = BearerAuth({"ann": Principal("ann", ["admin"]), "bob": "bob"})


@dataclass
class Point:
    x: int


@dataclass
class Tree:
    children: list["Tree"]


def add(a: int, b: int = 1) -> int:
    """Add numbers.

    Args:
        a: The first.
    """
    return a + b


def test_a_typed_skill_keeps_its_schemas_and_descriptions(serve_mcp, era):
    client = era(serve_mcp(add))
    tool = client.tools()["add"]
    assert (tool["description"], tool["inputSchema"]["required"]) == ("Add numbers.", ["a"])
    assert tool["inputSchema"]["properties"] == {
        "a": {"type": "integer", "description": "The first."},
        "b": {"type": "integer", "default": 1},
    }
    assert tool["outputSchema"]["properties"] == {"result": {"type": "integer"}}
    result = client.call("add", a="2")
    assert (words(result), result["structuredContent"], result["isError"]) == ("3", {"result": 3}, False)


def point() -> Point:
    return Point(1)


def points() -> Iterator[Point]:
    yield from (Point(1), Point(2))


def no_points() -> Iterator[Point]:
    yield from ()


def maybe(ctx: Context, day: int = 0) -> Point | str:
    ctx.emit({"not": "the result"})
    return "None today"


def tree(ctx: Context, depth: int = 0) -> Tree:
    ctx.emit({"not": "the result"})
    return Tree([])


@pytest.mark.parametrize(
    ("skill", "structured"),
    [
        (point, {"x": 1}),
        (points, {"result": [{"x": 1}, {"x": 2}]}),
        (no_points, {"result": []}),
        (maybe, {}),
        (tree, {"result": {"children": []}}),
    ],
)
def test_the_data_has_the_form_of_the_output_schema(serve_mcp, skill, structured):
    client = Legacy(serve_mcp(skill))
    schema = client.tools()[skill.__name__]["outputSchema"]
    assert client.call(skill.__name__)["structuredContent"] == structured
    assert schema["type"] == "object"
    assert set(schema["required"]) <= structured.keys() <= schema["properties"].keys()
    assert "$defs" not in schema["properties"].get("result", {})


def test_promised_data_that_is_missing_is_an_error_that_keeps_the_text(serve_mcp):
    host = serve_mcp()
    host.agent.skill(lambda ctx: "Only text", id="given", output_schema={"type": "object"})
    result = Modern(host).call("given", message="")
    assert (result["isError"], words(result).splitlines()[0]) == (True, "Only text")


def test_any_other_skill_takes_a_message_with_data_and_files(serve_mcp, era):
    def show(ctx):
        yield "Got "
        yield ctx.text
        yield {"data": ctx.data, "files": [file.url or file.raw.decode() for file in ctx.files], **ctx.metadata}

    client = era(serve_mcp(show))
    arguments = {"message": "hi", "data": {"a": 1}, "files": ["data:text/plain;base64,aGk=", "https://x.test/a"]}
    result = client.result("tools/call", name="show", arguments=arguments, _meta={"team": "a", "progressToken": 1})
    assert result["content"][0] == {"type": "text", "text": "Got hi"}
    assert result["structuredContent"] == {"data": {"a": 1}, "files": ["hi", "https://x.test/a"], "team": "a"}


def compare(old: Part | None, new: Part | None, more: list[Part]) -> str:
    return " ".join(part.raw.decode() for part in (old, new, *more) if part)


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("add", {"a": "two"}, 'a must be an integer, not "two"'),
        ("echo", {}, "message is required"),
        ("echo", {"message": "hi", "mesage": 1}, "mesage is unknown"),
        ("echo", {"message": "hi", "context_id": 4}, "context_id must be a string"),
        ("echo", {"message": "hi", "files": ["/etc/passwd"]}, "files must be an http(s) URL, or a data: URL"),
        ("echo", {"message": "hi", "files": [4]}, "files must be an http(s) URL"),
        ("echo", {"message": "hi", "data": 4}, "data must be an object"),
        ("compare", {"new": "data:,b"}, "old is required if new is given"),
        ("compare", {"old": ["data:,a", "data:,b"]}, "old takes one file"),
        ("continue_task", {}, "task_id is required"),
        ("continue_task", {"task_id": "none"}, "Task not found"),
    ],
)
def test_bad_arguments_are_a_result_that_names_the_fault(serve_mcp, name, arguments, said):
    notices = []
    result = Modern(serve_mcp(add, echo, compare, observer=notices.append)).call(name, **arguments)
    assert result["isError"]
    assert said in words(result)
    eventually(lambda: [notice.kind for notice in notices] == ["refused"])


def test_files_go_to_their_parameters(serve_mcp):
    client = Modern(serve_mcp(compare))
    assert list(client.tools()["compare"]["inputSchema"]["properties"]) == ["old", "new", "more"]
    assert words(client.call("compare", more=["data:,c"], new="data:,b", old="data:,a")) == "a b c"


def test_files_come_back_by_their_kind(serve_mcp):
    def files() -> list[Part]:
        return [
            Part(raw=b"1", media_type="image/png"),
            Part(raw=b"2", media_type="audio/wav"),
            Part(raw="é".encode(), media_type="text/csv", filename="a b.csv"),
            Part(raw=b"\xff", media_type="text/plain"),
            Part(url="https://x.test/a", filename="a"),
        ]

    host = serve_mcp(files)
    image, audio, text, blob, link = Modern(host).call("files")["content"]
    assert (image, audio["type"]) == ({"type": "image", "data": "MQ==", "mimeType": "image/png"}, "audio")
    assert text["resource"] == {"uri": "attachment:///a%20b.csv", "mimeType": "text/csv", "text": "é"}
    assert base64.b64decode(blob["resource"]["blob"]) == b"\xff"
    assert link == {"type": "resource_link", "uri": "https://x.test/a", "name": "a"}
    assert Legacy(host, version="2025-03-26").call("files")["content"][-1]["text"] == "https://x.test/a"


@pytest.mark.parametrize(("error", "said"), [(SkillError("Sold out"), "Sold out"), (KeyError("s3cret"), "unexpected")])
def test_a_failure_is_a_result_with_the_output_so_far(serve_mcp, era, error, said):
    def fail(ctx):
        yield Artifact("Half")
        raise error

    result = era(serve_mcp(fail)).call("fail", message="")
    assert (result["isError"], result["content"][1]["text"]) == (True, "Half")
    assert said in words(result)
    assert "s3cret" not in words(result)


def test_a_skill_without_a_task_gives_no_id(serve_mcp, era):
    host = serve_mcp()
    host.agent.skill(echo, task=False)
    result = era(host).call("echo", message="hi")
    assert (words(result), "a2a/taskId" in result["_meta"]) == ("hi", False)


def test_a_conversation_has_an_id_for_those_who_ask(serve_mcp, era):
    client = era(serve_mcp(recall))
    assert words(client.call("recall", message="a", context_id="")) == "0"
    first = client.call("recall", message="a", context_id="new")
    context_id = words(first).rpartition("context_id: ")[2]
    assert words(client.call("recall", message="b", context_id=context_id)) == f"2\ncontext_id: {context_id}"


def recall(ctx):
    return str(len(ctx.conversation))


def test_names_that_mcp_cannot_carry_are_changed_and_kept_apart(serve_mcp):
    host = serve_mcp()
    ids = ["a b", "a/b", "continue_task", "é"]
    for skill_id in ids:
        host.agent.skill(lambda ctx: ctx.skill, id=skill_id)
    client = Modern(host)
    *names, last = client.tools()
    assert ([words(client.call(name, message="")) for name in names], last) == (ids, "continue_task")
    assert all(name.isascii() and name.replace("_", "").isalnum() for name in names)


def test_progress_rises_and_comes_before_the_result(serve_mcp, era):
    go_on = threading.Event()

    def work() -> Iterator[str | Progress]:
        yield from (Progress(text="Begun"), Progress(50), "Half. ")
        go_on.wait(10)
        yield from (Progress(20, "Back"), "Done")

    reply = era(serve_mcp(work)).start("work", _meta={"progressToken": "p"})
    notes = [reply.next(), reply.next()]
    go_on.set()
    last_note, result = reply.rest()
    notes = [note["params"] for note in (*notes, last_note)]
    assert [(note["progress"], note["message"]) for note in notes] == [(0, "Begun"), (50, "50%"), (50.001, "Back")]
    assert (notes[0]["progressToken"], words(result["result"])) == ("p", "Half. Done")


def hang(ctx):
    ctx.wait(20)


def only_task(host):
    (task,) = eventually(lambda: host.result("ListTasks", {}, token="ann")["tasks"])
    return task


@pytest.mark.parametrize("token", [{}, {"progressToken": 1}])
def test_a_slow_call_is_kept_alive_and_can_be_canceled_over_a2a(serve_mcp, era, token):
    host = serve_mcp(hang, auth=USERS, limits=Limits(heartbeat=0.02))
    reply = era(host, token="ann").start("hang", {"message": ""}, _meta=token)
    assert ["comment" in reply.next_event(comments=True) for _ in range(2)] == [True, True]
    host.result("CancelTask", {"id": only_task(host)["id"]}, token="ann")
    assert last_message(reply)["result"]["isError"]


def test_to_leave_cancels_only_a_modern_call(serve_mcp, era):
    host = serve_mcp(hang, auth=USERS)
    era(host, token="ann").start("hang", {"message": ""}).leave()
    assert state_of(only_task(host)) == ("canceled" if era is Modern else "working")


@pytest.mark.stores("shared")
def test_a_legacy_cancel_reaches_its_call_from_any_worker(serve_mcp, new_store):
    host, other = serve_mcp(hang, auth=USERS), serve_mcp(hang, auth=USERS)
    client, stranger = Legacy(host, token="ann"), Legacy(other, token="ann")
    reply = client.start("hang", {"message": ""})
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 1}}
    assert stranger.tell(**cancel).status == 202
    assert state_of(only_task(host)) == "working"
    for _ in range(60):  # more than a page of newer tasks
        host.agent.tasks.create("Other work", owner="ann")
    client.host = other
    client.tell(**cancel)
    assert last_message(reply)["result"]["_meta"]["a2a/state"] == "canceled"


def test_a_caller_sees_and_runs_only_what_they_may(serve_mcp, era):
    host = serve_mcp(add, auth=USERS)
    host.agent.skill(echo, scopes=["admin"])
    host.agent.skill(compare, scopes=["admin"], public=False)
    ann, bob = era(host, token="ann"), era(host, token="bob")
    assert (list(ann.tools())[:-1], list(bob.tools())[:-1]) == (["add", "echo", "compare"], ["add"])
    refusal = bob.start("echo", {"message": "hi"})
    assert (refusal.status, refusal.json["id"]) == (403, 2)
    assert refusal.headers["www-authenticate"] == 'Bearer error="insufficient_scope", scope="admin"'
    errors = [bob.start(name, {"old": 4}).json["error"] for name in ("compare", "nothing")]
    assert errors == [{"code": -32602, "message": f"Unknown tool: {name}"} for name in ("compare", "nothing")]
    assert era(host).request("tools/list").status == 401


@pytest.mark.stores("shared")
def test_a_call_goes_through_its_queue(serve_mcp, new_store, era):
    worker = serve_mcp(add).agent
    ran = []
    host = serve_mcp(add, queue=lambda task_id: ran.append(worker.run(task_id)))
    assert words(era(host).call("add", a=1)) == "2"
    eventually(lambda: ran == [True])


def test_the_rate_limit_holds(serve_mcp, era):
    client = era(serve_mcp(add, auth=USERS, limits=Limits(rate=1)), token="bob")
    client.call("add", a=1)
    refusal = client.start("add", {"a": 1})
    assert (refusal.status, "retry-after" in refusal.headers) == (429, True)


@pytest.mark.parametrize(
    ("options", "mcp", "base", "issuer"),
    [
        ({}, MCP(), "http://agent.test", "https://id.test/realm"),
        ({"url": "https://x.test/in/a2a"}, MCP(issuer="https://id.test/"), "https://x.test/in", "https://id.test/"),
    ],
)
def test_a_client_is_told_where_to_sign_in(serve_mcp, options, mcp, base, issuer):
    scheme = {"type": "openIdConnect", "openIdConnectUrl": "https://id.test/realm/.well-known/openid-configuration"}
    host = serve_mcp(auth=USERS, auth_scheme=scheme, mcp=mcp, **options)
    host.agent.skill(add, scopes=["sums"])
    host.agent.skill(echo, scopes=["hidden"], public=False)
    path = "/.well-known/oauth-protected-resource/mcp"
    for token in (None, "bob"):
        challenge = Modern(host, token=token).start("add").headers["www-authenticate"]
        assert challenge.startswith(f'Bearer resource_metadata="{base}{path}", ')
    metadata = host.get(path).json
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{base}/mcp", [issuer])
    assert metadata["scopes_supported"] == ["sums"]
    assert serve_mcp(auth=USERS).get(path).status == 404


@pytest.mark.parametrize(
    ("method", "changes", "status", "code"),
    [
        ("tools/call", {"headers": {"mcp-name": "other"}}, 400, -32020),
        ("tools/call", {"headers": {"mcp-method": None}}, 400, -32020),
        ("tools/call", {"headers": {"mcp-protocol-version": "2025-11-25"}}, 400, -32020),
        ("tools/call", {"_meta": {OURS + "clientCapabilities": None}}, 400, -32602),
        (
            "tools/call",
            {"_meta": {OURS + "protocolVersion": "3"}, "headers": {"mcp-protocol-version": "3"}},
            400,
            -32022,
        ),
        ("tools/call", {"arguments": []}, 200, -32602),
        ("tools/call", {"headers": {"origin": "https://evil.test"}}, 403, -32600),
        ("ping", {}, 404, -32601),
        ("tasks/get", {}, 400, -32021),
    ],
)
def test_a_modern_request_that_breaks_a_rule_is_refused(serve_mcp, method, changes, status, code):
    reply = Modern(serve_mcp(add)).request(method, name="add", **changes)
    assert (reply.status, reply.json["error"]["code"]) == (status, code)


def test_the_two_ways_to_begin(serve_mcp):
    host = serve_mcp(add)
    found = Modern(host).result("server/discover")
    assert (found["supportedVersions"][0], found["_meta"][OURS + "serverInfo"]["name"]) == ("2026-07-28", "Test agent")
    assert [Legacy(host, version=asked).version for asked in ("2025-06-18", "2024-11-05", [])] == [
        "2025-06-18",
        *["2025-11-25"] * 2,
    ]
    unknown = Legacy(host).request("prompts/list")
    assert (unknown.status, unknown.json["error"]["code"], host.get("/mcp").status) == (200, -32601, 405)
    encoded = {"mcp-name": "=?base64?YWRk?="}
    assert Modern(host).start("add", {"a": 1}, headers=encoded).status == 200


def test_a_batch(serve_mcp):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "add", "arguments": {"a": 1}}}
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    host = serve_mcp(add)
    good, bad = host.post([{**call, "id": "a"}, note, 4], "/mcp", headers=ACCEPT).json
    assert (good["id"], words(good["result"]), bad["error"]["code"]) == ("a", "2", -32600)
    assert [host.post(body, "/mcp").status for body in ([note], [], b"{")] == [202, 400, 400]


def test_a_call_has_a_span_under_the_callers(serve_mcp):
    spans = []
    parent = f"00-{'1' * 32}-{'2' * 16}-01"

    @contextmanager
    def tracer(span):
        yield
        spans.append(span)

    result = Modern(serve_mcp(add, tracer=tracer)).start("add", {"a": 1}, _meta={"traceparent": parent}).json["result"]
    (span,) = spans
    assert (span.name, span.headers["traceparent"], span.attributes["gen_ai.tool.name"]) == (
        "tools/call",
        parent,
        "add",
    )
    assert span.attributes["a2a.task.id"] == result["_meta"]["a2a/taskId"]
