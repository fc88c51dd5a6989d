"""Serve an agent over gRPC. Copy this file, and install `a2a-sdk[grpc]`.

The methods of the gRPC service have the names of 1.0's JSON-RPC methods, and protobuf's JSON for
its messages is their params and results. So each call is handed to the agent as JSON-RPC.

Some limits differ from those over HTTP:

- `Limits.body` applies to a message and to its JSON form, in which a file is a third larger.
  `Limits.values` is checked only after that conversion.
- `transfer_bytes` and `transfer_time` do not limit uploads: gRPC receives a whole message first.
- A large reply counts against `transfer_bytes` until its caller reads it or leaves. There is no
  time limit, since gRPC would keep the bytes after one.
- Protobuf's parsers refuse objects that are nested about 32 levels deep.
"""

import asyncio
import json
from collections import ChainMap
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any, TypeVar

import grpc
from a2a.types import a2a_pb2
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2  # noqa: F401 (it registers the details' types)

from a2a_core import Agent, Request, Response, errors, jsonrpc, sse

T = TypeVar("T")
Trailers = list[tuple[str, str | bytes]]

SERVICE = a2a_pb2.DESCRIPTOR.services_by_name["A2AService"]
LARGE = 32 * 1024  # bytes; a larger message is converted on a thread
# A client drops an error whose trailers are over 8 KiB. Encoded, these two come to 7,000 at most.
MESSAGE_BYTES = 1000
STATUS_BYTES = 3000
KEEPALIVE_MS = 30_000
MIN_PING_MS = 500  # a caller who keeps pinging more often is dropped
FLUSH_SECONDS = 2  # for the last replies to leave, once the agent has closed

BODY_HEADERS = ("content-type", "content-length", "content-encoding", "transfer-encoding")
REPLY_HEADERS = ("a2a-extensions", "x-a2a-extensions", "www-authenticate")
BY_HTTP_STATUS = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
BY_REASON = {  # section 5.4 of specification 1.0.1
    "PARSE_ERROR": grpc.StatusCode.INVALID_ARGUMENT,
    "INVALID_REQUEST": grpc.StatusCode.INVALID_ARGUMENT,
    "INVALID_PARAMS": grpc.StatusCode.INVALID_ARGUMENT,
    "CONTENT_TYPE_NOT_SUPPORTED": grpc.StatusCode.INVALID_ARGUMENT,
    "TASK_NOT_FOUND": grpc.StatusCode.NOT_FOUND,
    "TASK_NOT_CANCELABLE": grpc.StatusCode.FAILED_PRECONDITION,
    "EXTENDED_AGENT_CARD_NOT_CONFIGURED": grpc.StatusCode.FAILED_PRECONDITION,
    "EXTENSION_SUPPORT_REQUIRED": grpc.StatusCode.FAILED_PRECONDITION,
    "PUSH_NOTIFICATION_NOT_SUPPORTED": grpc.StatusCode.FAILED_PRECONDITION,
    "UNSUPPORTED_OPERATION": grpc.StatusCode.FAILED_PRECONDITION,
    "VERSION_NOT_SUPPORTED": grpc.StatusCode.FAILED_PRECONDITION,
    "PERMISSION_DENIED": grpc.StatusCode.PERMISSION_DENIED,
    "RATE_LIMITED": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "UNAVAILABLE": grpc.StatusCode.UNAVAILABLE,
}


@asynccontextmanager
async def serve_grpc(
    agent: Agent,
    address: str,
    credentials: grpc.ServerCredentials | None = None,
    options: Mapping[str, Any] | None = None,
) -> AsyncIterator[None]:
    """Serve gRPC while the block runs. At its end, close the agent with grace, and then the server.

    Args:
        agent: It must serve dialect 1.0.
        address: Where to listen, as `host:port`.
        credentials: For TLS, from `grpc.ssl_server_credentials`.
        options: gRPC's channel arguments, which override those that are set here.

    Raises:
        RuntimeError: The address cannot be bound.
    """
    defaults = {
        "grpc.max_receive_message_length": min(int(agent.limits.body), 2**31 - 1),
        "grpc.keepalive_time_ms": KEEPALIVE_MS,  # frees the streams of a caller who has vanished
        # By default gRPC drops a caller who pings a quiet connection more than once in 5 minutes.
        "grpc.http2.min_ping_interval_without_data_ms": MIN_PING_MS,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.so_reuseport": 0,  # or a second program on this port would take some of the calls
    }
    arguments = {**defaults, **(options or {})}
    server = grpc.aio.server(handlers=[a2a_handler(agent)], options=list(arguments.items()))
    if credentials:
        server.add_secure_port(address, credentials)
    else:
        server.add_insecure_port(address)
    await server.start()
    try:
        yield
    finally:
        try:
            await agent.close_async()  # first, since that is what ends the streams
        finally:
            await server.stop(FLUSH_SECONDS)


def a2a_handler(agent: Agent) -> grpc.GenericRpcHandler:
    """The A2A service, for a `grpc.aio.server` of your own."""
    # On the wire a single reply is a stream of one, so one kind of handler serves every method.
    handlers = {
        method.name: grpc.unary_stream_rpc_method_handler(partial(serve_call, agent, method))
        for method in SERVICE.methods
    }
    return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)


async def serve_call(
    agent: Agent, method: MethodDescriptor, message: bytes, context: grpc.aio.ServicerContext
) -> None:
    """One call. When the caller leaves or its deadline passes, gRPC cancels this coroutine."""

    async def read_body() -> tuple[bytes, bool]:  # not called for a caller with a bad token
        return await convert(to_jsonrpc, method, message), False

    request = Request("POST", agent.path or "/", request_headers(context))
    with closing(await agent.handle_async(request, read_body)) as response:
        try:
            await write_response(method, response, context)
        except grpc.aio.InternalError:  # the caller left during a write, which is no fault to log
            raise asyncio.CancelledError from None


async def write_response(
    method: MethodDescriptor, response: Response, context: grpc.aio.ServicerContext
) -> None:
    """Write each reply as a message, until the last or an error."""
    # An error that comes first has only trailers, which lets a client's retry policy act on it.
    unsent = [(name, value) for name, value in response.headers.items() if name in REPLY_HEADERS]
    async for text in replies(response):
        reply = await convert(from_jsonrpc, method, text)
        if isinstance(reply, dict):
            code, message, trailers = to_status(reply, response.status)
            await context.abort(code, message, (*unsent, *trailers))  # it raises
        if unsent:
            await context.send_initial_metadata(unsent)
            unsent = []
        await context.write(reply)


def request_headers(context: grpc.aio.ServicerContext) -> list[tuple[str, str]]:
    """The call's text metadata, such as its credentials and extensions."""
    return [
        (name, value)
        for name, value in context.invocation_metadata() or ()
        if isinstance(value, str) and name not in BODY_HEADERS
    ]


async def replies(response: Response) -> AsyncIterator[str]:
    """The JSON-RPC replies in a response: its body, or each event of its stream."""
    # Nothing is read ahead: a large reply counts as unread by its caller only until the next read.
    if not response.stream:
        yield response.body.decode()
    elif response.headers["content-type"] == sse.HEADERS["content-type"]:
        decoder = sse.Decoder(limit=2**31)  # the agent has bounded them already
        async for chunk in response:
            for event in decoder.feed(chunk):
                yield event.data
    else:  # a slow send, whose reply comes after spaces and ends the line
        line = bytearray()
        async for chunk in response:
            line += chunk
            if line.endswith(b"\n"):
                yield line.decode()


async def convert(function: Callable[..., T], method: MethodDescriptor, source: bytes | str) -> T:
    """Call `to_jsonrpc` or `from_jsonrpc` without holding up the loop."""
    if len(source) > LARGE:
        return await asyncio.to_thread(function, method, source)
    return function(method, source)


def to_jsonrpc(method: MethodDescriptor, message: bytes) -> bytes:
    """A request's message as a JSON-RPC call. Raises `InvalidParams` if it cannot be one."""
    kind = message_factory.GetMessageClass(method.input_type)
    try:
        params = json_format.MessageToDict(kind.FromString(message))
    except (DecodeError, json_format.Error, ValueError) as error:
        raise errors.InvalidParams(f"Invalid params: {error}") from None
    call = {"jsonrpc": "2.0", "id": 1, "method": method.name, "params": with_integers(params)}
    return json.dumps(call, ensure_ascii=False, separators=(",", ":")).encode()


def with_integers(value: Any) -> Any:
    """Protobuf has only floats for free-form data, but a skill that is sent 3 expects an `int`."""
    if isinstance(value, dict):
        return {key: with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_integers(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def exact_integer(digits: str) -> int | str:
    """An integer that a float would round goes as text, as int64 does in protobuf's JSON."""
    return int(digits) if abs(int(digits)) <= 2**53 else digits


def from_jsonrpc(method: MethodDescriptor, text: str) -> bytes | dict[str, Any]:
    """A reply's result as the method's message, or else its error object."""
    reply = json.loads(text, parse_int=exact_integer)
    if "error" in reply:
        return dict(reply["error"])
    kind = message_factory.GetMessageClass(method.output_type)
    try:
        message = json_format.ParseDict(reply["result"] or {}, kind(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        failure = errors.InternalError(f"The reply has no protobuf form: {str(error)[:100]}")
        return from_jsonrpc(method, jsonrpc.failure(None, failure))
    return bytes(message.SerializeToString())


def to_status(error: dict[str, Any], http_status: int) -> tuple[grpc.StatusCode, str, Trailers]:
    """A JSON-RPC error as a status code, a message and trailers, cut to what clients accept."""
    details = error["data"]
    if isinstance(details, dict):  # a caller who names no version may get the form of 0.3
        details = [details]
    info = details[0]
    info["metadata"].pop("detail", None)  # it repeats the message
    by_reason = BY_REASON.get(info["reason"], grpc.StatusCode.INTERNAL)
    code = BY_HTTP_STATUS.get(http_status, by_reason)
    message = error["message"].encode()[:MESSAGE_BYTES].decode(errors="ignore")
    fields = {"code": code.value[0], "message": message, "details": details}
    found = ChainMap(*details)
    while True:
        status = json_format.ParseDict(fields, status_pb2.Status(), ignore_unknown_fields=True)
        if status.ByteSize() <= STATUS_BYTES or not found.get("fieldViolations"):
            break
        found["fieldViolations"].pop()
    trailers: Trailers = [("grpc-status-details-bin", status.SerializeToString())]
    if "retryDelay" in found:  # not from the header, which an error that comes late lacks
        trailers.append(("retry-after", found["retryDelay"].removesuffix("s")))
    return code, message, trailers
