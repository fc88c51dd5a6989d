import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_core import InputRequired, Message, Metadata, Part, Rejected, SkillError
from a2a_core.client.wire import reading
from a2a_core.omniroute import methods
from a2a_core.protocol.v03 import V03
from a2a_core.protocol.v1 import V1
from a2a_core.support.jsontext import dumps_exact

from .. import strategies
from ..wire import NOW, echo, omni, state_of, text_of, v03, v1


@pytest.mark.parametrize("dialect", [V1(), V03()], ids=["1.0", "0.3"])
@settings(max_examples=50)
@given(strategies.tasks)
def test_official_dialects_round_trip_the_model(dialect, task):
    assert reading.read_task(json.loads(dumps_exact(dialect.write_task(task)))) == task


@given(st.lists(st.tuples(st.sampled_from(["user", "agent", "system"]), strategies.exact.filter(str.strip))))
def test_omniroute_round_trips_what_it_can_carry(turns):
    wire = json.dumps(methods.write_messages(Message([Part(text)], role) for role, text in turns))
    assert [(m.role, m.text) for m in methods.read_messages(json.loads(wire), "messages")] == turns


def report(ctx):
    yield ctx.text
    yield [1]
    yield Metadata(cost=2)


@pytest.mark.parametrize(
    ("method", "params"), [("SendMessage", v1()), ("message/send", v03()), ("message/send", omni())]
)
def test_a_task_made_in_one_dialect_reads_in_all(serve, method, params):
    host = serve(report)
    result = host.result(method, params)
    task_id = result.get("task", result)["id"]
    in_v1 = host.task(task_id)
    assert in_v1["artifacts"][0]["parts"] == [{"text": "hi"}, {"data": [1]}]
    assert (in_v1["history"][0]["role"], in_v1["history"][0]["taskId"], in_v1["metadata"]) == (
        "ROLE_USER",
        task_id,
        {"cost": 2},
    )
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", in_v1["status"]["timestamp"])
    in_v03 = host.result("tasks/get", {"id": task_id})
    assert (in_v03["kind"], in_v03["status"]["state"], in_v03["history"][0]["kind"]) == (
        "task",
        "completed",
        "message",
    )
    assert in_v03["artifacts"][0]["parts"][1]["data"] == {"value": [1]}
    in_omniroute = host.result("tasks/get", {"taskId": task_id})["task"]
    assert in_omniroute["artifacts"] == [
        {"type": "text", "content": "hi"},
        {"type": "json", "content": "[1]"},
    ]
    assert in_omniroute["input"] == {
        "skill": "report",
        "messages": [{"role": "user", "content": "hi"}],
    }
    assert [event["state"] for event in in_omniroute["events"]] == [
        "submitted",
        "working",
        "completed",
    ]
    assert (
        in_omniroute["createdAt"]
        <= in_omniroute["updatedAt"]
        == in_v1["status"]["timestamp"]
        < in_omniroute["expiresAt"]
    )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (
            "SendMessage",
            {
                "message_id": "m",
                "role": 1,
                "parts": [{"text": "hi", "media_type": "text/plain"}],
                "x": 1,
            },
        ),
        (
            "SendMessage",
            {
                "messageId": "m",
                "role": "user",
                "parts": [{"text": "hi", "url": None}],
                "taskId": "",
            },
        ),
        (
            "message/send",
            {
                "messageId": "m",
                "role": "user",
                "parts": [{"kind": "text", "text": "hi"}],
                "taskId": None,
            },
        ),
    ],
)
def test_what_is_unambiguous_is_accepted(serve, method, message):
    result = serve(echo).result(method, {"message": message})
    assert text_of(result.get("task", result)) == "hi"


def test_waiting_and_history_length(serve):
    def ask(ctx):
        return ctx.wait(20) if ctx.text == "slow" else InputRequired("?")

    host = serve(ask)
    assert state_of(host.send(v1("slow", configuration=NOW))) == "working"
    assert state_of(host.result("message/send", v03("slow", configuration={"blocking": False}))) == "working"
    task = host.send(v1(configuration={"historyLength": 0}))
    assert "history" not in task
    lengths = [len(host.result("GetTask", {"id": task["id"], "history_length": n})["history"]) for n in (1, 9, None)]
    assert lengths == [1, 2, 2]


def test_versions_and_narrowed_dialects(serve):
    host = serve(echo)
    assert host.error("SendMessage", v1(), headers={"A2A-Version": "99.0"})["code"] == -32009
    assert host.error("SendMessage", v1(), path="/a2a?A2A-Version=0.2")["code"] == -32009
    assert text_of(host.send(v1(), headers={"A2A-Version": "1.0.1"})) == "hi"
    in_v1 = serve(echo, dialects=["1.0"])
    assert [in_v1.error(*call)["code"] for call in [("message/send", v03()), ("echo", {})]] == [
        -32009,
        -32601,
    ]
    in_v03 = serve(echo, dialects=["0.3"])
    assert [in_v03.error(*call)["code"] for call in [("SendMessage", v1()), ("message/send", omni())]] == [
        -32009,
        -32602,
    ]
    in_omniroute = serve(echo, dialects=["omniroute"])
    task_id = in_omniroute.result("message/send", omni())["task"]["id"]
    assert in_omniroute.result("tasks/get", {"id": task_id})["task"]["state"] == "completed"


@pytest.mark.parametrize("key", ["messages", "message"])
@pytest.mark.parametrize(
    "form",
    [
        [{"role": "user", "content": ""}, {"role": " ", "content": "a\nb"}],
        {"content": "a\nb"},
        {"role": "user", "parts": ["a", " ", {"content": "b"}]},
        [{"parts": [{"type": "text", "text": "a"}, {"text": "b"}]}],
        [{"content": [{"type": "text", "text": "a\nb"}]}],
    ],
)
def test_omniroute_message_forms(serve, key, form):
    result = serve(echo).result("message/send", {"messages": [], key: form})
    assert result == {
        "task": {"id": result["task"]["id"], "contextId": result["task"]["contextId"], "state": "completed"},
        "artifacts": [{"type": "text", "content": "a\nb"}],
        "metadata": {},
    }


def test_omniroute_earlier_messages_are_the_conversation(serve):
    def chat(ctx):
        return {
            "text": ctx.text,
            "earlier": [[m.role, m.text] for m in ctx.conversation],
            "metadata": ctx.metadata,
        }

    host = serve(chat)
    messages = [{"role": role, "content": role[0]} for role in ("system", "assistant", "user")]
    result = host.result("message/send", {"messages": messages, "metadata": {"model": "m"}})
    seen = json.loads(result["artifacts"][0]["content"])
    assert seen == {
        "text": "u",
        "earlier": [["system", "s"], ["agent", "a"]],
        "metadata": {"model": "m"},
    }
    task = host.result("tasks/get", {"taskId": result["task"]["id"]})["task"]
    assert (task["input"]["messages"], task["metadata"]) == (messages, {"model": "m"})


def moody(ctx):
    yield "so far"
    if ctx.text == "slow":
        ctx.wait(20)
    if ctx.text == "ask":
        yield InputRequired("Why?")
    if ctx.text in ("fail", "reject"):
        raise (SkillError if ctx.text == "fail" else Rejected)("Not today")
    yield Metadata(cost=2)


def test_omniroute_errors(serve):
    host = serve(moody)
    done = host.result("message/send", omni())["task"]["id"]
    for method, params, status, code, message in [
        ("nope", {}, 200, -32601, "Method not found: nope"),
        ("message/send", omni(skill="x"), 404, -32601, "Unknown skill: x. The skills are: moody"),
        ("message/send", omni(" ", skill="x"), 200, -32602, "Invalid params: messages"),
        (
            "message/send",
            {"message": {"parts": [{"image": 1}]}},
            200,
            -32602,
            "Invalid params: message.parts",
        ),
        ("message/send", omni("fail"), 500, -32603, "Skill execution failed: Not today"),
        ("message/send", omni("reject"), 500, -32603, "Skill execution failed: Not today"),
        ("tasks/get", {"taskId": "x"}, 404, -32601, "Task not found: x"),
        ("tasks/get", {"taskId": ""}, 200, -32602, "Invalid params: taskId"),
        ("tasks/cancel", {"taskId": "x"}, 500, -32603, "Task x not found"),
        (
            "tasks/cancel",
            {"taskId": done},
            500,
            -32603,
            "Invalid transition: completed → cancelled",
        ),
    ]:
        reply = host.call(method, params)
        error = reply.json["error"]
        assert (reply.status, error["code"], error["message"][: len(message)]) == (
            status,
            code,
            message,
        )


@pytest.mark.parametrize(
    ("text", "state", "metadata"),
    [("hi", "completed", {"cost": 2}), ("fail", "failed", {"error": "Not today"})],
)
def test_omniroute_stream(serve, text, state, metadata):
    reply = serve(moody).call("message/stream", omni(text))
    events = list(iter(reply.next_event, None))
    assert all(event.keys() == {"data"} for event in events)
    frames = [json.loads(event["data"]) for event in events]
    task = frames[0]["params"]["task"]
    assert frames == [
        {"jsonrpc": "2.0", "method": "message/stream", "params": params}
        for params in (
            {"task": {"id": task["id"], "contextId": task["contextId"], "state": "working"}},
            {"task": task, "chunk": {"type": "text", "content": "so far"}},
            {"task": {**task, "state": state}, "metadata": metadata},
        )
    ]


def test_omniroute_cancel_and_second_turn(serve):
    host = serve(moody)
    task_id = host.send(v1("slow", configuration=NOW))["id"]
    canceled = {"id": task_id, "contextId": host.agent.tasks.get(task_id).context_id, "state": "cancelled"}
    assert host.result("tasks/cancel", {"taskId": task_id}) == {"task": canceled}
    assert host.result("tasks/get", {"taskId": task_id})["task"]["events"][-1]["message"] == "Cancelled by client"
    asked = host.result("message/send", omni("ask"))
    assert (asked["task"]["state"], asked["artifacts"][-1]["content"]) == ("input-required", "Why?")
    assert host.result("message/send", omni(taskId=asked["task"]["id"]))["task"] == {
        **asked["task"],
        "state": "completed",
    }
