"""Our client against servers built on the official SDKs."""

import socket

import pytest

from a2a_core import Client, TaskFailed, Webhook, errors

from ..envs import SDK_03, SDK_1, python_with
from ..processes import free_port, listening
from ..wire import numbers

PEERS = {"1.0": SDK_1, "1.0-rest": SDK_1, "0.3": SDK_03}


@pytest.fixture(scope="module", params=PEERS)
def client(request):
    port = free_port()
    command = (
        python_with(*PEERS[request.param]),
        "-m",
        "uvicorn",
        "tests.interop.sdk_server:app",
        "--port",
        port,
    )
    with listening(*command, "--log-level", "error", port=port, env={"PORT": str(port), "PUSH": "1"}) as server:
        client = Client(server.url, dialect="1.0-rest" if request.param == "1.0-rest" else None)
        assert client.dialect() == request.param
        yield client


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("héllo", "héllo"),
        ("count 5 0", numbers(5)),
        ("status", "status note"),
        ("bare", "bare answer"),
        ("tokens", "Do not deploy."),
    ],
)
def test_the_answer_is_found_wherever_it_is(client, text, answer):
    assert client.send(text).text == "".join(update.text for update in client.stream(text)) == answer


def test_failure_and_errors(client):
    for call in (lambda: client.send("fail").text, lambda: list(client.stream("fail"))):
        with pytest.raises(TaskFailed, match="fail note"):
            call()
    with pytest.raises(errors.TaskNotFound):
        client.get("none")
    with pytest.raises(errors.TaskNotCancelable):
        client.cancel(client.send("hi"))


def test_second_turns(client):
    task = client.send("ask")
    assert (task.text, client.answer(task, "because").text) == ("Why?", "because")
    stream = client.stream("ask")
    assert [*stream][-1].status.text == "Why?"
    assert "".join(update.text for update in client.stream("because", task_id=stream.result.id)) == "because"


def test_an_earlier_draft_does_not_hide_the_answer(client):
    assert client.answer(client.send("draft"), "status").text == "status note"
    stream = client.stream("status", task_id=client.send("draft").id)
    assert "".join(update.text for update in stream) == stream.result.text == "status note"


def test_subscribe_wait_and_cancel(client):
    task = client.send("count 30 0.02", wait=False)
    assert "".join(update.text for update in client.subscribe(task)) == client.wait(task).text == numbers(30)
    assert client.cancel(client.send("count 2 20", wait=False)).state == "canceled"


def test_a_dropped_stream_resumes(client):
    stream = client.stream("count 40 0.02")
    text = ""
    for update in stream:
        text += update.text
        if update.text == "5,":
            stream._reply.exchange._connection.socket.shutdown(socket.SHUT_RDWR)
    assert text == numbers(40)


def test_push_configs_and_listing(client):
    task = client.send("hi")
    config = Webhook("http://127.0.0.1:9/", "one", "token", ("Bearer",), "secret")
    assert client.set_push_config(task, config).url == client.get_push_config(task, "one").url == config.url
    assert [found.id for found in client.list_push_configs(task)] == ["one"]
    client.delete_push_config(task, "one")
    assert client.list_push_configs(task) == []
    if client.dialect() != "0.3":
        assert [found.text for found in client.list(context_id=task.context_id).tasks] == ["hi"]
