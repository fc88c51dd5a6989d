"""The `tracer` of an agent and of a client."""

import asyncio
import io
import json
import threading
from contextlib import contextmanager, suppress

import pytest

from a2a_core import A2AError, Agent, AsyncClient, BearerAuth, Client, InputRequired, Webhook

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
    host.call("ListTasks", {})
    assert tracer.column("a2a.method.name") == [*["SendMessage"] * 3, "GetTask", "ListTasks"]
    assert tracer.column("a2a.protocol.version") == ["1.0", "0.3", None, "1.0", "1.0"]
    assert tracer.column("a2a.task.state") == [*["TASK_STATE_COMPLETED"] * 4, None]
    assert tracer.column("a2a.task.id")[::3] == [task["id"]] * 2
    assert (tracer.column("a2a.message.id")[0], tracer.column("a2a.message.reference_task_ids")[0]) == ("m", ["t"])


def test_errors_have_the_protocols_reason_or_else_their_code(serve, tracer):
    host = serve(echo, tracer=tracer)
    host.call("GetTask", {"id": "x" * 9999})
    host.call("GetTask", {"id": "none"})
    host.call("SendMessage", {"message": {"messageId": [1], "referenceTaskIds": 5}})
    assert tracer.column("error.type")[1:] == ["TASK_NOT_FOUND", "-32602"]
    assert tracer.column("a2a.task.id") == ["x" * 512, "none", None]


def test_a_message_has_no_task(serve, tracer):
    host = serve(tracer=tracer)
    host.agent.skill(echo, task=False)
    host.call("SendMessage", v1())
    host.call("SendStreamingMessage", v1()).rest()
    assert tracer.column("a2a.task.id") == tracer.column("a2a.task.state") == [None, None]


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
    assert tracer.column("error.type") == [None, "-32602", "Unreachable", "CancelledError"]
    agent.close(0)
    eventually(lambda: agent.running == 0)
