"""The `tracer` of an agent and of a client."""

import asyncio
import gc
import io
import json
import threading
from contextlib import contextmanager, suppress

import pytest

from a2a_core import A2AError, Agent, AsyncClient, BearerAuth, Client, InputRequired, Request, SkillError, Webhook

from ..mock_servers import agent_with
from ..processes import free_port
from ..wire import NOW, echo, eventually, omni, rpc, v03, v1

PARENT = f"00-{'a' * 32}-{'b' * 16}-01"
OWN = f"00-{'a' * 32}-{'c' * 16}-01"


class Tracer:
    def __init__(self):
        self.parents, self.ended = [], []

    @contextmanager
    def __call__(self, span):
        self.parents.append(dict(span.headers))
        span.headers["traceparent"] = OWN
        yield
        self.ended.append(span)

    def column(self, key):
        return [span.attributes.get(key) for span in self.ended]


@pytest.fixture
def tracer():
    return Tracer()


def hold(ctx):
    yield "begun"
    ctx.wait(20)


def test_every_dialect_has_the_names_of_1_0(serve, tracer):
    host = serve(echo, tracer=tracer)
    task = host.send(v1(messageId="m", referenceTaskIds=["t"]))
    host.call("message/send", v03())
    host.call("message/send", omni())
    host.get(f"/a2a/rest/tasks/{task['id']}")
    host.call("ListTasks", {"contextId": task["contextId"]})
    assert tracer.column("gen_ai.conversation.id")[-1] == task["contextId"]
    assert tracer.column("a2a.method.name") == [*["SendMessage"] * 3, "GetTask", "ListTasks"]
    assert tracer.column("a2a.protocol.version") == ["1.0", "0.3", None, "1.0", "1.0"]
    assert tracer.column("a2a.task.state") == [*["TASK_STATE_COMPLETED"] * 4, None]
    assert tracer.column("a2a.task.id")[::3] == [task["id"]] * 2
    assert (tracer.column("a2a.message.id")[0], tracer.column("a2a.message.reference_task_ids")[0]) == ("m", ["t"])


def test_errors_have_the_reason_that_the_caller_gets(serve, tracer):
    host = serve(echo, tracer=tracer)
    host.call("GetTask", {"id": "x" * 9999})
    host.call("GetTask", {"id": "none"})
    host.call("SendMessage", {"message": {"messageId": [1], "referenceTaskIds": 5}})
    assert tracer.column("error.type")[1:] == ["TASK_NOT_FOUND", "INVALID_PARAMS"]
    assert tracer.column("a2a.task.id") == ["x" * 512, "none", None]


def test_a_message_has_no_task(serve, tracer):
    host = serve(tracer=tracer)
    host.agent.skill(echo, task=False)
    host.call("SendMessage", v1())
    host.call("SendStreamingMessage", v1()).rest()
    assert tracer.column("a2a.task.id") == tracer.column("a2a.task.state") == [None, None]


def test_a_message_that_fails_is_an_error_also_in_a_stream(serve, tracer):
    def fail(ctx):
        raise SkillError("No luck")

    host = serve(tracer=tracer)
    host.agent.skill(fail, task=False)
    host.call("SendMessage", v1())
    host.call("SendStreamingMessage", v1()).rest()
    assert tracer.column("error.type") == ["INTERNAL_ERROR"] * 2


def test_a_stream_that_shutdown_ends_with_its_question_is_no_error(serve, tracer):
    host = serve(tracer=tracer)
    host.agent.skill(lambda ctx: InputRequired("?"), id="ask")
    stream = host.call("SubscribeToTask", {"id": host.agent.send("hi").id})
    stream.next()
    host.agent.close(0)
    assert "error" not in stream.rest()[-1]
    assert tracer.column("error.type") == [None]


def test_a_stream_that_its_host_drops_ends_its_span(tracer):
    agent = agent_with(hold, tracer=tracer)
    body = json.dumps(rpc("SendStreamingMessage", v1())).encode()
    agent.handle(Request(headers={"content-type": "application/json"}, body=body))
    gc.collect()
    assert tracer.column("a2a.method.name") == ["SendStreamingMessage"]
    agent.close(0)


def test_each_call_of_a_batch_has_a_span_from_its_own_agent(serve, tracer):
    acme = agent_with(echo, tenant="acme", tracer=tracer)
    calls = [rpc("SendMessage", v1() | {"tenant": "acme"}, 1), rpc("GetTask", {"id": "none", "tenant": "acme"}, 2)]
    request = Request(headers={"content-type": "application/json"}, body=json.dumps(calls).encode())
    serve(tenants=[acme], tracer=tracer).agent.handle(request)
    assert tracer.column("error.type") == [None, "TASK_NOT_FOUND"]
    assert (tracer.column("a2a.tenant"), tracer.column("gen_ai.agent.name")) == (["acme"] * 2, ["Remote"] * 2)


@pytest.mark.parametrize("wrong", [object(), hold], ids=["no function", "no decorator"])
def test_what_cannot_be_a_tracer_is_refused_at_once(wrong):
    with pytest.raises(TypeError, match="@contextmanager"):
        Agent("Desk", tracer=wrong)
    with pytest.raises(TypeError, match="@contextmanager"):
        Client("http://127.0.0.1:1", tracer=wrong)


@pytest.mark.parametrize("ending", ["cancel", "leave"])
def test_a_streams_span_lasts_to_its_end(serve, tracer, ending):
    host = serve(hold, tracer=tracer)
    stream = host.call("SendStreamingMessage", v1())
    task_id = stream.next()["result"]["task"]["id"]
    assert tracer.ended == []
    if ending == "cancel":
        host.agent.tasks.cancel(task_id)
        stream.rest()
    else:
        stream.leave()
    assert eventually(lambda: tracer.column("a2a.task.id")) == [task_id]
    assert tracer.column("a2a.task.state") == tracer.column("error.type") == [None]


def test_the_turn_keeps_the_spans_context_unless_an_answer_came_with_none(serve):
    @contextmanager
    def tracer(span):
        span.headers["traceparent"] = f"00-{span.attributes['a2a.message.id'] * 32}-{'c' * 16}-01"
        yield

    seen = []
    host = serve(tracer=tracer)
    host.agent.skill(lambda ctx: seen.append(ctx.headers["traceparent"][3]) or InputRequired("?"), id="ask")
    task_id = host.send(v1(messageId="1"))["id"]
    host.send(v1(messageId="2", taskId=task_id))
    host.send(v1(messageId="3", taskId=task_id), headers={"traceparent": PARENT})
    assert seen == ["1", "1", "3"]


def test_it_sees_no_credentials(serve, tracer):
    serve(echo, tracer=tracer, auth=BearerAuth("s3cret")).send(v1(), token="s3cret", headers={"traceparent": PARENT})
    assert (tracer.parents[0]["traceparent"], "s3cret" in str(tracer.parents)) == (PARENT, False)


@pytest.mark.parametrize("fails_at", ["start", "end"])
def test_a_tracer_that_raises_fails_no_call(serve, caplog, fails_at):
    @contextmanager
    def tracer(span):
        if fails_at == "end":
            yield
        raise ValueError("no exporter")

    assert serve(echo, tracer=tracer).send(v1(configuration=NOW))["id"]
    assert "no exporter" in caplog.text


def test_calls_side_by_side_on_stdio_have_a_span_each(tracer):
    both = threading.Barrier(2)
    agent = Agent("Desk", tracer=tracer)
    agent.skill(lambda ctx: str(both.wait(10)), id="meet")
    lines = "".join(json.dumps(rpc("SendMessage", v1(), number)) + "\n" for number in (1, 2))
    agent.serve_stdio(io.BytesIO(lines.encode()), io.BytesIO())
    agent.close()
    assert len(set(tracer.column("a2a.task.id")) - {None}) == 2


@pytest.mark.parametrize(("dialect", "version"), [("1.0", "1.0"), ("1.0-rest", "1.0"), ("0.3", "0.3")])
def test_a_client_has_a_span_for_each_request(mock, tracer, dialect, version):
    agent = agent_with(echo)
    server = mock(lambda call: call.relay(agent))
    client = Client(server.url, tracer=tracer, dialect=dialect, token="s3cret")
    task = client.send("hi", headers={"TraceParent": PARENT})
    stream = client.stream("hi")
    list(stream)
    for call in (client.cancel, lambda task: client.set_push_config(task, Webhook("https://hooks.test"))):
        with suppress(A2AError):
            call(task)
    assert tracer.parents == [{"traceparent": PARENT}, {}, {}, {}]
    # The first request is for the card.
    assert [headers.get_all("traceparent") for headers in server.headers] == [[PARENT], *[[OWN]] * 4]
    assert tracer.column("a2a.task.id") == [task.id, stream.result.id, task.id, task.id]
    assert tracer.column("a2a.task.state") == ["TASK_STATE_COMPLETED", None, None, None]
    assert tracer.column("error.type") == [None, None, "TASK_NOT_CANCELABLE", "PUSH_NOTIFICATION_NOT_SUPPORTED"]
    assert tracer.column("a2a.protocol.version") == [version] * 4
    agent.close()


def test_a_clients_span_ends_however_its_request_does(mock, tracer):
    agent = agent_with(hold)
    url = mock(lambda call: call.relay(agent)).url
    with Client(url, tracer=tracer).stream("hi") as stream:
        next(iter(stream))
        assert tracer.ended == []
    with pytest.raises(A2AError):
        list(Client(url, tracer=tracer).stream("hi", skill="none"))
    with pytest.raises(A2AError):
        Client(card=agent.card(), endpoint=f"http://127.0.0.1:{free_port()}", tracer=tracer).send("hi")

    async def cancel_a_send():
        sending = asyncio.create_task(AsyncClient(url, tracer=tracer).send("hi"))
        await asyncio.to_thread(eventually, lambda: agent.running == 2)
        sending.cancel()
        await asyncio.wait([sending])

    asyncio.run(cancel_a_send())
    assert tracer.column("error.type") == [None, "INVALID_PARAMS", "Unreachable", "CancelledError"]
    agent.close(0)
    eventually(lambda: agent.running == 0)


def test_a_break_from_a_clients_stream_ends_its_span(mock, tracer):
    agent = agent_with(hold)
    for _ in Client(mock(lambda call: call.relay(agent)).url, tracer=tracer).stream("hi"):
        break
    gc.collect()
    assert tracer.column("error.type") == [None]
    agent.close(0)


def test_a_trace_is_no_credential_so_the_card_may_name_another_origin(mock, tracer):
    server = mock(lambda call: call.relay(agent))
    agent = agent_with(echo, url=f"{server.url}/a2a")
    client = Client(mock(lambda call: call.reply(agent.card())).url, tracer=tracer)
    assert client.send("hi").text == "hi"
    assert server.headers[-1]["traceparent"] == OWN
    agent.close()


@pytest.mark.parametrize(
    ("body", "status", "expected"),
    [
        (b"<h1>Bad gateway</h1>", 502, "502"),
        ({"error": {"code": -32001, "message": "Gone"}}, 200, "-32001"),
        ({"error": {"code": -32000, "data": [{"reason": "FULL", "domain": "a2a-protocol.org"}]}}, 503, "FULL"),
        ({"error": {"code": 403, "details": [{"reason": "BILLING", "domain": "cloud.test"}]}}, 403, "403"),
        ({"error": "No"}, 200, "_OTHER"),
        (b"no JSON", 200, "InvalidAgentResponse"),
    ],
)
def test_a_client_takes_the_error_from_the_reply_and_guesses_none(mock, tracer, body, status, expected):
    url = mock(lambda call: call.reply(body, status)).url
    with pytest.raises(A2AError):
        Client(card=agent_with(echo).card(), endpoint=url, tracer=tracer).get("t")
    assert tracer.column("error.type") == [expected]


@pytest.mark.parametrize("dialect", ["1.0", "1.0-rest", "0.3"])
@pytest.mark.parametrize("resumes", [True, False])
def test_each_request_of_a_reconnect_has_a_span(mock, tracer, dialect, resumes):
    def count(ctx):
        yield from ["x" * 500] * 10

    def script(call):
        if call.headers["Last-Event-ID"] and not resumes:
            eventually(lambda: agent.stats()["counts"]["completed"])  # so that one get is enough
            return call.reply({"error": {"code": -32004, "message": "No"}})
        return call.relay(agent, cut=None if call.headers["Last-Event-ID"] else 3000)

    agent = agent_with(count)
    stream = Client(mock(script).url, tracer=tracer, dialect=dialect).stream("hi")
    assert "".join(update.text for update in stream) == "x" * 5000
    rest = [("SubscribeToTask", None)] if resumes else [("SubscribeToTask", "-32004"), ("GetTask", None)]
    spans = list(zip(tracer.column("a2a.method.name"), tracer.column("error.type"), strict=True))
    assert spans == [("SendStreamingMessage", "ConnectionLost"), *rest]
    assert tracer.column("a2a.task.id") == [stream.result.id] * len(tracer.parents)
    agent.close()
