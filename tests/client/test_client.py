"""The client against our own server, in each dialect."""

import asyncio

import pytest

from a2a_core import (
    Agent,
    ApiKeyAuth,
    AsyncClient,
    AuthRequired,
    BearerAuth,
    Client,
    Extension,
    Limits,
    Part,
    Push,
    TaskFailed,
    Webhook,
    errors,
)
from examples.delegating_server import front_desk

from ..agents import make_agent, served
from ..wire import eventually

OFFICIAL = ["1.0", "1.0-rest", "0.3"]
every_dialect = pytest.mark.parametrize("dialect", [*OFFICIAL, "omniroute"])


@pytest.fixture
def agent():
    return make_agent(auth=BearerAuth("t"), push=Push(allow=["127.0.0.1"]), extended_card=True)


@pytest.fixture
def client(agent, dialect):
    with served(agent) as url, Client(url, token="t", dialect=dialect) as client:
        yield client


@every_dialect
def test_send_stream_and_get(client, dialect):
    task = client.send("a b")
    assert (client.dialect(), task.text, task.metadata, client.get(task).text) == (
        dialect,
        "ab",
        {"cost": 1},
        "ab",
    )
    stream = client.stream("a b")
    assert [update.text for update in stream if update.text] == ["a", "b"]
    assert (stream.result.text, stream.result.metadata) == ("ab", {"cost": 1})
    assert "".join(update.text for update in client.subscribe(task)) == "ab"


@every_dialect
def test_a_failed_task_never_looks_like_an_answer(client):
    with pytest.raises(TaskFailed, match="Not today"):
        assert client.send("fail").text
    with pytest.raises(TaskFailed, match="Not today") as failure:
        list(client.stream("a fail"))
    assert failure.value.task.output == client.get(failure.value.task).output == "a"


@every_dialect
def test_questions(client):
    task = client.send("a ask")
    assert (task.state, task.text, task.output) == ("input-required", "Why?", "a")
    assert client.answer(task, "ask").text == "Why?"
    stream = client.stream("b", task_id=task.id)
    assert [update.text for update in stream if update.text] == ["b"]
    assert stream.result.state == "completed"


@every_dialect
def test_without_waiting_then_subscribe_wait_and_cancel(client):
    task = client.send("a hang", skill="act", wait=False)
    updates = client.subscribe(task)
    assert next(update.text for update in updates if update.text) == "a"
    with pytest.raises(TimeoutError):
        client.wait(task, 0.01)
    assert client.cancel(task).state == client.wait(task).state == "canceled"
    with pytest.raises(TaskFailed, match="canceled"):
        list(updates)


@every_dialect
def test_errors_are_typed_as_json_and_as_events(agent, client):
    finished = client.send("a")
    for call, kind in [
        (lambda: client.get("none"), errors.TaskNotFound),
        (lambda: client.cancel("none"), errors.TaskNotFound),
        (lambda: client.cancel(finished), errors.TaskNotCancelable),
        (lambda: client.send("a", skill="none"), errors.InvalidParams),
        (lambda: list(client.stream("a", skill="none")), errors.InvalidParams),
    ]:
        with pytest.raises(kind):
            call()
    agent.enabled = False
    with pytest.raises(errors.Unavailable, match="disabled"):
        client.send("a")


@pytest.mark.parametrize("dialect", ["1.0", "1.0-rest", "omniroute"])
def test_listing(client):
    made = [client.send(text).id for text in ("a", "ask", "b")]
    first = client.list(page_size=2)
    second = client.list(page_size=2, page_token=first.next_page_token)
    assert (
        [task.id for task in first.tasks + second.tasks],
        first.total,
        second.next_page_token,
    ) == (
        made[::-1],
        3,
        None,
    )
    assert [task.text for task in client.list(state="completed").tasks] == ["b", "a"]


@pytest.mark.parametrize("dialect", OFFICIAL)
def test_data_files_bare_messages_push_configs_and_the_extended_card(agent, client):
    agent.skill(lambda ctx: iter(ctx.message.parts), id="mirror", task=False, public=False)
    file = Part(raw=b"\0\xff", filename="a.bin", media_type="application/x-a")
    message = client.send("hi", data=[10**30], files=[file], skill="mirror")
    assert (message.text, message.data, message.files) == ("hi", [10**30], [file])
    assert [update.text for update in client.stream("hi", skill="mirror")] == ["hi"]
    assert [len(card["skills"]) for card in (client.card(), client.extended_card())] == [1, 2]

    task = client.send("a")
    config = Webhook("http://127.0.0.1:9/", "one/1", "token", ("Bearer",), "secret")
    assert client.set_push_config(task, config) == client.get_push_config(task, "one/1") == config
    assert client.list_push_configs(task) == [config]
    client.delete_push_config(task, "one/1")
    assert client.list_push_configs(task) == []


@pytest.mark.parametrize("dialect", ["omniroute"])
def test_nothing_is_dropped_for_a_dialect_that_cannot_carry_it(agent, client):
    with pytest.raises(errors.UnsupportedOperation, match="data or file"):
        client.send("a", data={})
    assert agent.stats()["total"] == 0


@pytest.mark.parametrize("names", [["1.0"], ["0.3"], ["omniroute"], ["0.3", "omniroute"]])
def test_the_dialect_comes_from_the_card(names):
    with served(make_agent(dialects=names)) as url:
        for address in (url, url + "/", url + "/a2a", url + "/.well-known/agent.json"):
            assert (Client(address).dialect(), Client(address).send("a").text) == (names[0], "a")
        with pytest.raises(errors.InvalidAgentResponse, match="no agent card"):
            Client(url + "/other").card()


@pytest.mark.parametrize("dialect", OFFICIAL)
def test_a_tenant_with_an_api_key_and_a_required_extension_that_does_not_stream(dialect):
    tenant = make_agent(
        tenant="acme",
        auth=ApiKeyAuth("k"),
        extensions=[Extension("urn:a", required=True)],
        streaming=False,
    )
    with served(Agent("Front", tenants=[tenant])) as url:
        client = Client(url + "/tenants/acme", token="k", extensions=["urn:a"], dialect=dialect)
        assert "".join(update.text for update in client.stream("a b")) == "ab"
        with pytest.raises(errors.HTTPError, match="Unauthorized") as refusal:
            Client(url + "/tenants/acme", token="wrong", dialect=dialect).send("a")
        assert refusal.value.status == 401


def test_a_message_that_is_too_large_gets_the_servers_reason():
    with (
        served(make_agent(limits=Limits(body=1000))) as url,
        pytest.raises(errors.HTTPError, match="Limits.body"),
    ):
        Client(url).send("x" * 5_000_000)


def test_the_async_client_leaves_its_loop_free_and_can_be_cancelled():
    agent = make_agent(limits=Limits(heartbeat=0.02))

    async def main(url):
        async with AsyncClient(url) as client:

            async def follow():
                return [update async for update in client.stream("hang")]

            calls = [asyncio.create_task(call) for call in (client.send("hang"), follow())]
            assert [task.text for task in await asyncio.gather(*map(client.send, "abc"))] == list("abc")
            await asyncio.to_thread(eventually, lambda: agent.stats()["counts"]["working"] == 2)
            for call in calls:
                call.cancel()
            assert [type(end) for end in await asyncio.gather(*calls, return_exceptions=True)] == [
                asyncio.CancelledError
            ] * 2

    with served(agent) as url:
        asyncio.run(main(url))
        eventually(lambda: agent.stats()["active_streams"] == 0)


def test_one_agent_delegates_to_another():
    expert = make_agent()
    with served(expert) as behind, served(front_desk(AsyncClient(behind))) as url:
        client = Client(url)
        assert client.answer(client.send("a ask"), "b").text == "a\nb"
        assert "Not today" in client.send("fail").status.text
        stream = client.stream("a hang")
        assert next(update.text for update in stream if update.text) == "a"
        client.cancel(stream.result)
        eventually(lambda: expert.stats()["counts"]["canceled"] == 1)
        stream.close()
        # What the expert says of a bad request is the front desk's business, not its caller's.
        assert "unexpectedly" in client.send("a", metadata={"expert_skill": "none"}).status.text

        expert.skill(
            lambda ctx: iter(ctx.message.parts) if ctx.resumed else AuthRequired("Log in"),
            id="mirror",
        )
        task = client.send("a", metadata={"expert_skill": "mirror"})
        file = Part(raw=b"x")
        assert (task.state, task.text) == ("auth-required", "Log in")
        task = client.answer(task, data={"a": 1}, files=[file])
        assert (task.data, task.files) == ({"a": 1}, [file])

        client.cancel(client.send("ask"))
        for _ in range(5):
            client.cancel(client.send("hang", wait=False))
        eventually(lambda: not any(expert.stats()["counts"][state] for state in ("working", "input-required")))


@every_dialect
def test_a_conversation_goes_on(agent, client):
    agent.skill(lambda ctx: " ".join(message.text for message in ctx.conversation), id="recall")
    assert client.send("two", skill="recall", context_id=client.send("one").context_id).text == "one one"


@pytest.mark.parametrize("options", [{"files": ["notes.txt"]}, {"push": "http://127.0.0.1:9"}, {"skil": "a"}], ids=str)
def test_a_wrong_argument_is_named_before_anything_is_sent(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        Client("http://127.0.0.1:9").send("a", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"url": "localhost:80"},
        {"url": "http://u:p@h"},
        {"token": " "},
        {"token": "s3\ncret"},
        {"dialect": "2.0"},
    ],
    ids=str,
)
def test_wrong_options(options):
    with pytest.raises(ValueError) as error:
        Client(**{"url": "http://127.0.0.1:9", **options})
    assert "cret" not in str(error.value)
