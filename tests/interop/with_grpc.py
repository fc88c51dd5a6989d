"""The gRPC adapter against the official SDK's client and plain stubs. test_grpc.py runs this file."""

import asyncio
import functools
import hmac
import json
import uuid
from contextlib import asynccontextmanager
from types import SimpleNamespace

import grpc
import pytest
from a2a.client import ClientCallContext, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import a2a_pb2 as pb
from a2a.types import a2a_pb2_grpc
from a2a.utils import errors as sdk_errors
from a2a.utils.grpc_status import status_from_call
from a2a.utils.signing import create_signature_verifier
from google.protobuf.json_format import MessageToDict, ParseDict
from grpc import StatusCode

from a2a_core import (
    Agent,
    ApiKeyAuth,
    BearerAuth,
    CardSigner,
    Extension,
    Interface,
    Limits,
    Part,
    Principal,
    Push,
    RateLimited,
    SkillError,
    jsonrpc,
)
from a2a_core.errors import Unavailable
from examples.grpc_adapter import SERVICE, STATUS_BYTES, serve_grpc, to_status

from ..processes import free_port
from ..receiver import receiver
from ..wire import echo

MIB = 1024 * 1024
NOW = {"returnImmediately": True}
RUNNER = asyncio.Runner()  # one loop for all: gRPC may tell a test's loop of an event after that test has ended


def teardown_module():
    RUNNER.close()


def on_loop(test):
    """Run an async test. No error may be logged in it, by the agent or by gRPC."""

    @functools.wraps(test)
    def run(**fixtures):
        RUNNER.run(asyncio.wait_for(test(**fixtures), 30))

    return pytest.mark.usefixtures("no_logs")(run)


@pytest.fixture
def no_logs(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


def make_agent(*skills, **options):
    address = options.pop("address", None) or f"127.0.0.1:{free_port()}"
    agent = Agent("Desk", url="http://127.0.0.1:1/a2a", interfaces=[Interface(address, "GRPC")], **options)
    for skill in skills:
        agent.skill(skill, id=skill.__name__.strip("<>"))
    return agent


def address_of(agent):
    return agent.card()["supportedInterfaces"][-1]["url"]


def official_client(agent, channel):
    config = ClientConfig(supported_protocol_bindings=["GRPC"], grpc_channel_factory=lambda url: channel)
    return ClientFactory(config).create(parse_agent_card(agent.card()))


@asynccontextmanager
async def serving(*skills, **options):
    agent = make_agent(*skills, grace=0, **options)
    arguments = [("grpc.max_receive_message_length", -1)]
    async with serve_grpc(agent, address_of(agent)), grpc.aio.insecure_channel(address_of(agent), arguments) as channel:
        stub = a2a_pb2_grpc.A2AServiceStub(channel)
        yield SimpleNamespace(agent=agent, channel=channel, stub=stub, client=official_client(agent, channel))


def message(part="hi", **fields):
    parts = [{"text": part} if isinstance(part, str) else part]
    body = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts}
    return ParseDict({"message": body, **fields}, pb.SendMessageRequest())


def text_of(reply):
    return "".join(part.text for artifact in reply.task.artifacts for part in artifact.parts)


async def refusal(call):
    """The error that ends a call, with its details as JSON."""
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await (collect(call) if hasattr(call, "__aiter__") else call)
    error = caught.value
    status = status_from_call(error)
    details = MessageToDict(status)["details"] if status else [{}]
    return SimpleNamespace(
        code=error.code(),
        text=error.details(),
        reason=details[0].get("reason"),
        details=details,
        trailers=dict(iter(error.trailing_metadata())),
    )


async def collect(stream):
    return [event async for event in stream]


async def until(check):
    while not check():
        await asyncio.sleep(0.01)


async def forever(ctx):
    yield "first"
    await asyncio.Event().wait()


def test_the_service_has_the_operations_that_the_agent_has():
    assert {method.name for method in SERVICE.methods} == {name for name in Agent("A").card()["methods"] if name < "a"}


@on_loop
async def test_every_kind_of_part_goes_both_ways():
    parts = [
        {"text": "héllo\r\n\ndata: 😀\u2028"},
        {"text": ""},
        {"raw": "AP8=", "filename": "a.bin", "mediaType": "application/octet-stream"},
        {"url": "http://127.0.0.1:1/a.png"},
        {"data": {"a": [1.5, None, True, {"": "b"}]}, "metadata": {"k": "v"}},
        {"data": None},
    ]

    def mirror(ctx):
        return ctx.message.parts[0]

    async with serving(mirror) as at:
        for part in parts:
            reply = await at.stub.SendMessage(message(part))
            assert MessageToDict(reply.task.history[0].parts[0]) == part
            if part != {"text": ""}:
                assert MessageToDict(reply.task.artifacts[0].parts[0]) == part
                events = await collect(at.stub.SendStreamingMessage(message(part)))
                assert MessageToDict(events[-2].artifact_update.artifact.parts[0]) == part


@on_loop
async def test_whole_numbers_reach_a_skill_as_integers():
    async with serving(lambda ctx: repr(ctx.data["n"])) as at:
        reply = await at.stub.SendMessage(message({"data": {"n": [3, -1.5, 1e300, True]}}))
        assert text_of(reply) == "[3, -1.5, 1e+300, True]"


@on_loop
async def test_an_integer_that_a_float_would_round_reaches_the_caller_as_text():
    async with serving(lambda ctx: [2**53, -(2**53) - 1, 10**400]) as at:
        reply = await at.stub.SendMessage(message())
        assert MessageToDict(reply.task.artifacts[0].parts[0].data) == [2**53, "-9007199254740993", str(10**400)]


@on_loop
async def test_push_configs_and_their_notifications():
    with receiver() as hook:
        hook.is_up = True
        async with serving(forever, push=Push(allow=["127.0.0.1"])) as at:
            task_id = (await at.stub.SendMessage(message(configuration=NOW))).task.id
            config = pb.TaskPushNotificationConfig(task_id=task_id, id="a/b", url=hook.url, token="t")
            name = {"task_id": task_id, "id": "a/b"}
            listing = pb.ListTaskPushNotificationConfigsRequest(task_id=task_id)
            assert await at.client.create_task_push_notification_config(config) == config
            query = pb.GetTaskPushNotificationConfigRequest(**name)
            assert await at.client.get_task_push_notification_config(query) == config
            assert list((await at.client.list_task_push_notification_configs(listing)).configs) == [config]
            await at.client.cancel_task(pb.CancelTaskRequest(id=task_id))
            await until(lambda: any(b"TASK_STATE_CANCELED" in body for body in hook.taken))
            await at.client.delete_task_push_notification_config(pb.DeleteTaskPushNotificationConfigRequest(**name))
            assert not (await at.client.list_task_push_notification_configs(listing)).configs


@on_loop
async def test_the_extended_card_keeps_a_signature_that_the_sdk_accepts():
    key = b"k" * 32
    signer = CardSigner(lambda data: hmac.digest(key, data, "sha256"), "HS256", "k")
    verify = create_signature_verifier(lambda kid, jku: key, ["HS256"])
    async with serving(echo, extended_card=True, signer=signer, auth=BearerAuth("t")) as at:
        at.agent.skill(echo, id="hidden", public=False)
        verify(parse_agent_card(at.agent.card()))
        context = ClientCallContext(service_parameters={"Authorization": "Bearer t"})
        card = await at.client.get_extended_agent_card(
            pb.GetExtendedAgentCardRequest(), context=context, signature_verifier=verify
        )
        assert [skill.id for skill in card.skills] == ["echo", "hidden"]
        assert card.supported_interfaces[0].url == "http://127.0.0.1:1/a2a"
        assert card.supported_interfaces[-1].url == address_of(at.agent)


@on_loop
async def test_credentials_and_other_metadata():
    def who(ctx):
        return f"{ctx.principal} {ctx.headers.get('x-team')} {'authorization' in ctx.headers}"

    auth = [BearerAuth({"a": Principal("ada", scopes=["pay"])}), ApiKeyAuth({"b": "bob"})]
    async with serving(who, auth=auth) as at:
        at.agent.skill(echo, id="pay", scopes=["pay"])
        ada = [("authorization", "Bearer a"), ("x-team", "red"), ("x-trace-bin", b"\xff"), ("content-length", "9")]
        bob = [("x-api-key", "b")]
        reply = await at.stub.SendMessage(message(metadata={"skill": "who"}), metadata=ada)
        assert text_of(reply) == "ada red False"
        others = await refusal(at.stub.GetTask(pb.GetTaskRequest(id=reply.task.id), metadata=bob))
        assert others.code == StatusCode.NOT_FOUND
        for method in (at.stub.SendMessage, at.stub.SendStreamingMessage):
            stranger = await refusal(method(message()))
            assert (stranger.code, stranger.reason) == (StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED")
            assert "Bearer" in stranger.trailers["www-authenticate"]
            denied = await refusal(method(message(metadata={"skill": "pay"}), metadata=bob))
            assert denied.code == StatusCode.PERMISSION_DENIED
        unread = await refusal(at.channel.unary_unary(f"/{SERVICE.full_name}/SendMessage")(b"\xff"))
        assert unread.code == StatusCode.UNAUTHENTICATED


@on_loop
async def test_extensions_are_required_activated_and_named_in_the_reply():
    extensions = [Extension("urn:a", required=True), Extension("urn:b")]
    async with serving(lambda ctx: " ".join(ctx.extensions), extensions=extensions) as at:
        assert (await refusal(at.stub.SendMessage(message()))).code == StatusCode.FAILED_PRECONDITION
        asked = [("a2a-extensions", "urn:x,urn:a"), ("a2a-extensions", "urn:b")]
        send = at.stub.SendMessage(message(), metadata=asked)
        stream = at.stub.SendStreamingMessage(message(), metadata=asked)
        assert text_of(await send) == "urn:a urn:b"
        await collect(stream)
        for call in (send, stream):
            assert (await call.initial_metadata())["a2a-extensions"] == "urn:a, urn:b"


@on_loop
async def test_a_tenant_is_reached_by_its_own_card():
    address = f"127.0.0.1:{free_port()}"
    acme = make_agent(lambda ctx: "acme", address=address, tenant="acme", path="/own")
    async with serving(echo, address=address, tenants=[acme], path="/") as at:
        client = official_client(acme, at.channel)
        task_id = (await collect(client.send_message(message())))[0].task.id
        assert (await client.get_task(pb.GetTaskRequest(id=task_id))).artifacts[0].parts[0].text == "acme"
        with pytest.raises(sdk_errors.TaskNotFoundError):
            await at.client.get_task(pb.GetTaskRequest(id=task_id))
        unknown = await refusal(at.stub.SendMessage(message(tenant="nobody")))
        assert (unknown.code, "nobody" in unknown.text) == (StatusCode.INVALID_ARGUMENT, True)


@on_loop
async def test_errors_have_their_status_and_details():
    async with serving(echo, input_modes=["text/plain"], extended_card=lambda principal: None) as at:
        stub = at.stub
        done = (await stub.SendMessage(message())).task.id
        hook = pb.TaskPushNotificationConfig(task_id=done, url="http://127.0.0.1:1")
        card = pb.GetExtendedAgentCardRequest()
        version = [("a2a-version", "9.0")]
        for call, code, reason in [
            (stub.GetTask(pb.GetTaskRequest(id="none")), "NOT_FOUND", "TASK_NOT_FOUND"),
            (stub.SubscribeToTask(pb.SubscribeToTaskRequest(id="none")), "NOT_FOUND", "TASK_NOT_FOUND"),
            (stub.CancelTask(pb.CancelTaskRequest(id=done)), "FAILED_PRECONDITION", "TASK_NOT_CANCELABLE"),
            (stub.SubscribeToTask(pb.SubscribeToTaskRequest(id=done)), "FAILED_PRECONDITION", "UNSUPPORTED_OPERATION"),
            (stub.CreateTaskPushNotificationConfig(hook), "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED"),
            (stub.GetExtendedAgentCard(card), "FAILED_PRECONDITION", "EXTENDED_AGENT_CARD_NOT_CONFIGURED"),
            (stub.SendMessage(message(), metadata=version), "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED"),
            (stub.SendMessage(message({"data": {}})), "INVALID_ARGUMENT", "CONTENT_TYPE_NOT_SUPPORTED"),
            (stub.SendMessage(pb.SendMessageRequest()), "INVALID_ARGUMENT", "INVALID_PARAMS"),
        ]:
            error = await refusal(call)
            assert (error.code.name, error.reason, error.details[0]["domain"]) == (code, reason, "a2a-protocol.org")
        assert error.details[1]["fieldViolations"][0]["field"] == "message"

        with pytest.raises(sdk_errors.TaskNotFoundError) as caught:
            await at.client.get_task(pb.GetTaskRequest(id="ü\n%"))
        assert caught.value.data == {"taskId": "ü\n%"}
        with pytest.raises(sdk_errors.UnsupportedOperationError):
            await collect(at.client.subscribe(pb.SubscribeToTaskRequest(id=done)))


@on_loop
async def test_a_caller_who_must_wait_is_told_how_long():
    async with serving(echo, limits=Limits(rate=1)) as at:
        await at.stub.SendMessage(message())
        fast = await refusal(at.stub.SendMessage(message()))
        at.agent.enabled = False
        off = await refusal(at.stub.SendMessage(message()))
        assert (fast.code, off.code) == (StatusCode.RESOURCE_EXHAUSTED, StatusCode.UNAVAILABLE)
        assert int(fast.trailers["retry-after"]) > 1
        assert off.trailers["retry-after"] == "1"


@on_loop
async def test_a_slow_send_is_told_how_long_too():
    async def slow(ctx):
        await asyncio.sleep(0.1)
        raise RateLimited("Later", retry_after=20)

    async with serving(slow, limits=Limits(heartbeat=0.01)) as at:
        late = await refusal(at.stub.SendMessage(message()))
        assert (late.code, late.trailers["retry-after"]) == (StatusCode.RESOURCE_EXHAUSTED, "20")
        assert late.details[-1]["retryDelay"] == "20s"


@on_loop
async def test_a_send_outlasts_several_heartbeats():
    async def slow(ctx):
        await asyncio.sleep(7)
        return "done"

    async with serving(slow) as at:
        assert text_of(await at.stub.SendMessage(message())) == "done"


@pytest.mark.parametrize(
    ("error", "code"), [(SkillError("No luck"), "INTERNAL"), (RateLimited("No luck"), "RESOURCE_EXHAUSTED")]
)
@on_loop
async def test_an_error_after_a_stream_has_begun(error, code):
    async def fail(ctx):
        await asyncio.sleep(0.05)
        raise error

    async with serving() as at:
        at.agent.skill(fail, task=False)
        ended = await refusal(at.stub.SendStreamingMessage(message()))
        assert (ended.code.name, "No luck" in ended.text) == (code, True)


@on_loop
async def test_a_long_error_is_cut_to_what_clients_accept():
    def total(numbers: list[int]) -> int:
        return sum(numbers)

    async with serving(total) as at:
        error = await refusal(at.stub.SendMessage(message({"data": {"numbers": ["😀" * 90] * 50}})))
        assert (error.code, error.reason) == (StatusCode.INVALID_ARGUMENT, "INVALID_PARAMS")
        assert error.details[1]["fieldViolations"][0]["field"] == "/numbers/0"


def test_violations_are_cut_though_other_details_follow_them():
    error = Unavailable("Later")
    error.violations = [("field", "x" * 100)] * 100
    _, _, trailers = to_status(json.loads(jsonrpc.failure(None, error))["error"], 200)
    assert len(dict(trailers)["grpc-status-details-bin"]) <= STATUS_BYTES


@on_loop
async def test_a_message_that_has_no_json_form_is_refused():
    not_a_number = message({"data": 0})
    not_a_number.message.parts[0].data.number_value = float("nan")
    far_future = pb.ListTasksRequest(status_timestamp_after={"seconds": 2**60})
    async with serving(echo) as at:
        malformed = at.channel.unary_unary(f"/{SERVICE.full_name}/SendMessage")(b"\xff")
        for call in (malformed, at.stub.SendMessage(not_a_number), at.stub.ListTasks(far_future)):
            error = await refusal(call)
            assert (error.code, error.reason) == (StatusCode.INVALID_ARGUMENT, "INVALID_PARAMS")


@on_loop
async def test_a_reply_that_has_no_protobuf_form_says_so():
    data = functools.reduce(lambda inner, _: {"a": inner}, range(60), 1)
    async with serving(lambda ctx: {"data": data}) as at:
        error = await refusal(at.stub.SendMessage(message()))
        assert (error.code, "no protobuf form" in error.text) == (StatusCode.INTERNAL, True)


@on_loop
async def test_the_size_of_a_request_follows_the_agents_limit():
    async with serving(echo, limits=Limits(body=6 * MIB)) as at:
        large = "é" * (5 * MIB // 2)  # over gRPC's default, and over the limit if it were escaped
        assert text_of(await at.stub.SendMessage(message(large))) == large
        events = await collect(at.stub.SendStreamingMessage(message(large)))
        assert events[-2].artifact_update.artifact.parts[0].text == large

        by_grpc = await refusal(at.stub.SendMessage(message("a" * 6 * MIB)))
        assert (by_grpc.code, str(6 * MIB) in by_grpc.text) == (StatusCode.RESOURCE_EXHAUSTED, True)
        assert by_grpc.reason is None
        file = message({"raw": ""})
        file.message.parts[0].raw = bytes(5 * MIB)
        as_json = await refusal(at.stub.SendMessage(file))
        assert (as_json.code, "Limits.body" in as_json.text) == (StatusCode.RESOURCE_EXHAUSTED, True)


@on_loop
async def test_an_unread_reply_counts_until_its_caller_leaves():
    async with serving(lambda ctx: Part(raw=bytes(12 * MIB)), limits=Limits(transfer_bytes=MIB)) as at:
        query = pb.GetTaskRequest(id=(await at.agent.send_async("hi")).id)
        arguments = [("grpc.http2.bdp_probe", 0), ("grpc.max_receive_message_length", -1)]
        async with grpc.aio.insecure_channel(address_of(at.agent), arguments) as slow:
            unread = slow.unary_stream(f"/{SERVICE.full_name}/GetTask")(query.SerializeToString())
            await unread.initial_metadata()
            assert "Limits.transfer_bytes" in (await refusal(at.stub.GetTask(query))).text
        while await at.stub.GetTask(query).code() != StatusCode.OK:
            await asyncio.sleep(0.01)


@on_loop
async def test_the_unread_reply_to_a_slow_send_counts_too():
    async def slow(ctx):
        await asyncio.sleep(0.1)
        return Part(raw=bytes(12 * MIB))

    async with serving(slow, limits=Limits(transfer_bytes=MIB, heartbeat=0.01)) as at:
        arguments = [("grpc.http2.bdp_probe", 0), ("grpc.max_receive_message_length", -1)]
        async with grpc.aio.insecure_channel(address_of(at.agent), arguments) as idle:
            unread = idle.unary_stream(f"/{SERVICE.full_name}/SendMessage")(message().SerializeToString())
            await unread.initial_metadata()
            late = await refusal(at.stub.SendMessage(message()))
            assert (late.code, late.trailers["retry-after"]) == (StatusCode.UNAVAILABLE, "1")
            assert "Your message was taken" in late.text


@pytest.mark.parametrize("is_streaming", [True, False], ids=["a quiet stream", "no call"])
@on_loop
async def test_a_caller_with_keepalive_is_not_dropped(is_streaming):
    keepalive = {
        "grpc.keepalive_time_ms": 1000,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.max_pings_without_data": 0,
    }
    async with serving(forever) as at, grpc.aio.insecure_channel(address_of(at.agent), [*keepalive.items()]) as channel:
        await channel.channel_ready()
        if is_streaming:
            stream = a2a_pb2_grpc.A2AServiceStub(channel).SendStreamingMessage(message())
            await stream.read()
        await asyncio.sleep(6)  # gRPC's default drops the caller at the fourth ping
        assert channel.get_state() == grpc.ChannelConnectivity.READY


@on_loop
async def test_a_caller_who_leaves_frees_the_stream_and_the_task_goes_on():
    async with serving(forever, limits=Limits(heartbeat=0.01)) as at:
        stream = at.stub.SendStreamingMessage(message())
        task_id = (await stream.read()).task.id
        timed = at.stub.SubscribeToTask(pb.SubscribeToTaskRequest(id=task_id), timeout=0.5)
        await timed.read()
        assert at.agent.stats()["active_streams"] == 2
        stream.cancel()
        assert await timed.code() == StatusCode.DEADLINE_EXCEEDED
        await until(lambda: at.agent.stats()["active_streams"] == 0)
        assert at.agent.tasks.get(task_id).state == "working"


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
@on_loop
async def test_a_caller_who_leaves_stops_a_skill_without_a_task(method):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def think(ctx):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with serving() as at:
        at.agent.skill(think, task=False)
        call = getattr(at.stub, method)(message())
        await started.wait()
        assert not stopped.is_set()
        call.cancel()
        await asyncio.wait_for(stopped.wait(), 5)


@on_loop
async def test_closing_lets_running_calls_finish_and_refuses_new_ones():
    go_on, leave = asyncio.Event(), asyncio.Event()

    async def slow(ctx):
        await go_on.wait()
        return "done"

    agent = make_agent(slow, forever, grace=3)  # longer than the server's own wait

    async def serve():
        async with serve_grpc(agent, address_of(agent)):
            await leave.wait()

    server = asyncio.create_task(serve())
    async with grpc.aio.insecure_channel(address_of(agent)) as channel:
        await channel.channel_ready()
        stub = a2a_pb2_grpc.A2AServiceStub(channel)
        send = stub.SendMessage(message(metadata={"skill": "slow"}))
        endless = stub.SendStreamingMessage(message(metadata={"skill": "forever"}))
        await until(lambda: agent.stats()["total"] == 2)
        leave.set()
        await asyncio.sleep(0.05)
        late = await refusal(stub.SendMessage(message(metadata={"skill": "slow"})))
        assert (late.code, late.reason) == (StatusCode.UNAVAILABLE, "UNAVAILABLE")
        go_on.set()
        assert text_of(await send) == "done"
        assert (await collect(endless))[-1].status_update.status.state == pb.TASK_STATE_FAILED
        await server


@on_loop
async def test_tls(tls):
    agent = make_agent(echo)
    certificate = tls.file.read_bytes()
    credentials = grpc.ssl_server_credentials([(tls.key.read_bytes(), certificate)])
    trust = grpc.ssl_channel_credentials(certificate)
    address = address_of(agent)
    async with serve_grpc(agent, address, credentials), grpc.aio.secure_channel(address, trust) as channel:
        assert text_of(await a2a_pb2_grpc.A2AServiceStub(channel).SendMessage(message())) == "hi"
