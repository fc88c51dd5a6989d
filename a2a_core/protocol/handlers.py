"""One A2A call in one dialect: read it, have the service do it, write the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from ..errors import ExtensionSupportRequired, HTTPError, UnsupportedOperation, brief, invalid
from ..jsonrpc import Call
from ..model import JSONObject
from ..model.caller import Caller
from ..model.events import Event, Turn
from ..model.http import Request
from ..model.requests import Send, check_rate_limit
from ..model.snapshots import Record
from ..model.spans import call_attributes
from ..service.service import Service
from ..service.watching import Watch
from ..web.routes import Exchange
from .card import EXTENSION_HEADERS
from .dialect import Dialect, Operation
from .dialects import Dialects
from .fields import count
from .frames import EventStream
from .official import Official
from .v1 import METHOD_NAMES, V1
from .well_known import Cards

# Some clients send JSON with no type, and curl labels it as a form.
_READ_AS_JSON = (
    "application/json",
    "",
    "application/json-rpc",
    "application/x-www-form-urlencoded",
)


class SlowSend(NamedTuple):
    """A send that has had no outcome within its caller's `patience`."""

    watch: Watch
    result: Callable[[Record], JSONObject]


class Handlers:
    """A method for each `Operation`, which gives a JSON value or an `EventStream`."""

    def __init__(self, service: Service, dialects: Dialects, cards: Cards) -> None:
        self.service = service
        self.dialects = dialects
        self.cards = cards
        extensions = service.profile.options.get("extensions", ())
        self.required_extensions = tuple(entry.uri for entry in extensions if entry.required)

    def read_headers(self, exchange: Exchange) -> None:
        """What every route begins with: check the body's type, and activate extensions."""
        request = exchange.request
        _check_json(request)
        exchange.extensions = self.active_extensions(request.headers)
        for name in EXTENSION_HEADERS if exchange.extensions else ():
            if name in request.headers:  # the reply names them in the same header
                exchange.reply_headers[name] = ", ".join(exchange.extensions)

    def active_extensions(self, headers: Mapping[str, str]) -> tuple[str, ...]:
        """The URIs of the extensions that the agent declares and the caller asks for."""
        listed = [headers[name] for name in EXTENSION_HEADERS if name in headers]
        if not listed:
            return ()
        asked = set(map(str.strip, ",".join(listed).split(",")))
        return tuple(one.uri for one in self.cards.extensions() if one.uri in asked)

    def check_extensions(self, caller: Caller) -> None:
        """Refuse a caller who has not activated every required extension."""
        if missing := [uri for uri in self.required_extensions if uri not in caller.extensions]:
            listed = ", ".join(missing)
            raise ExtensionSupportRequired(f"This agent needs the header A2A-Extensions: {listed}")

    def check_streaming(self) -> None:
        """Refuse a stream if the agent has none."""
        if not self.service.profile.streams:
            raise UnsupportedOperation("This agent does not stream")

    async def perform(
        self, operation: Operation, dialect: Dialect, call: Call, caller: Caller
    ) -> Any:
        """Do an operation, in a span if the agent has a tracer."""
        if self.service.is_traced:
            name = METHOD_NAMES[operation]
            self.service.begin_span(caller, name, call_attributes(name, dialect.name, call.params))
        span = caller.span
        try:
            tenant = dialect.tenant(call.params)
            if tenant and tenant != self.service.profile.options.get("tenant"):
                raise invalid("tenant", f"is {brief(tenant)}, which is not served here")
            self.check_extensions(caller)
            result = await getattr(self, operation)(dialect, call, caller)
        except BaseException as error:
            if span:
                span._end(error)
            raise
        finally:
            caller.span = None
        if span and isinstance(result, EventStream):
            result.hold_span(span)
        elif isinstance(result, SlowSend):
            caller.span = span  # it ends with the response
        elif span:
            span._end()
        return result

    async def send(self, dialect: Dialect, call: Call, caller: Caller) -> JSONObject | SlowSend:
        """Send a message."""
        send = read_send(dialect, call)
        if call.id is None:  # a notification gets no reply
            send.wait = False
        watch = await self.service.begin(caller, send)
        try:
            if not (send.wait or watch.taskless):
                return _send_result(dialect, caller, send, watch.record())
            may_be_slow = call.id and isinstance(dialect, Official)
            record = await watch.outcome(caller.patience if may_be_slow else None)
        except BaseException:
            watch.close()
            raise
        if record is None:
            return SlowSend(watch, partial(_send_result, dialect, caller, send))
        watch.close()
        return _send_result(dialect, caller, send, record)

    async def stream(self, dialect: Dialect, call: Call, caller: Caller) -> EventStream:
        """Send a message, and follow its task."""
        self.check_streaming()
        send = read_send(dialect, call)
        cursor = await self.service.stream(caller, send, dialect.cancels_on_leave)
        dialect = _for_caller(dialect, caller, cursor.feed.log[0], send.turn)
        heartbeat = self.service.limits.heartbeat
        return EventStream(cursor, dialect, call, heartbeat, send.history_length)

    async def get(self, dialect: Dialect, call: Call, caller: Caller) -> JSONObject:
        """Get a task."""
        task_id, history_length = dialect.read_task_query(call.params)
        return dialect.get_result(await self.service.get(caller, task_id), history_length)

    async def cancel(self, dialect: Dialect, call: Call, caller: Caller) -> JSONObject:
        """Cancel a task."""
        task_id, _ = dialect.read_task_query(call.params)
        return dialect.cancel_result(await self.service.cancel(caller, task_id))

    async def subscribe(self, dialect: Dialect, call: Call, caller: Caller) -> EventStream:
        """Follow a task, from a snapshot or from the caller's `Last-Event-ID`."""
        self.check_streaming()
        task_id, _ = dialect.read_task_query(call.params)
        last_seen = caller.headers.get("last-event-id")
        after = count(last_seen, "Last-Event-ID") if last_seen else None
        cursor = await self.service.subscribe(caller, task_id, after, dialect.follows_across_turns)
        dialect = _for_caller(dialect, caller, cursor.feed.log[0])
        stream = EventStream(cursor, dialect, call, self.service.limits.heartbeat)
        if after is not None:  # many servers ignore Last-Event-ID, so a client needs to be told
            stream.headers["a2a-resumed-after"] = str(after)
        return stream

    async def list(self, dialect: V1, call: Call, caller: Caller) -> JSONObject:
        """List the caller's tasks."""
        query, history_length, artifacts = dialect.read_list(call.params, caller.principal)
        page = await self.service.page(caller, query)
        return dialect.list_result(page, query, history_length, artifacts)

    async def set_webhook(self, dialect: Official, call: Call, caller: Caller) -> JSONObject:
        """Add a push config to a task, or replace one."""
        configs = self.service.push_configs(caller)
        task_id, webhook = dialect.read_set_webhook(call.params)
        await configs.put(caller, task_id, webhook)
        return dialect.write_webhook(task_id, webhook)

    async def get_webhook(self, dialect: Official, call: Call, caller: Caller) -> JSONObject:
        """Get one of a task's push configs."""
        configs = self.service.push_configs(caller)
        task_id, webhook_id = dialect.read_webhook_query(call.params)
        return dialect.write_webhook(task_id, await configs.get(caller, task_id, webhook_id))

    async def list_webhooks(self, dialect: Official, call: Call, caller: Caller) -> Any:
        """List a task's push configs."""
        configs = self.service.push_configs(caller)
        task_id, _ = dialect.read_webhook_query(call.params)
        return dialect.write_webhooks(task_id, await configs.all(caller, task_id))

    async def delete_webhook(self, dialect: Official, call: Call, caller: Caller) -> None:
        """Delete one of a task's push configs."""
        configs = self.service.push_configs(caller)
        task_id, webhook_id = dialect.read_webhook_query(call.params)
        if webhook_id is None:
            raise invalid(dialect.webhook_id_field, "is required")
        await configs.delete(caller, task_id, webhook_id)

    async def extended_card(self, dialect: Official, call: Call, caller: Caller) -> JSONObject:
        """Get the caller's extended card."""
        return await self.cards.extended(caller, dialect.name)


def _send_result(dialect: Dialect, caller: Caller, send: Send, record: Record) -> JSONObject:
    if send.wait:
        check_rate_limit(record)
    return _for_caller(dialect, caller, record.log[0], send.turn).send_result(record, send)


def read_send(dialect: Dialect, call: Call) -> Send:
    """A call's message, with what its turn keeps of the call."""
    send = dialect.read_send(call)
    send.turn.request_id = call.id
    call.params = None  # they may be large, and the call lives until the turn ends
    return send


def requested_version(request: Request) -> str | None:
    """`A2A-Version`, from the headers or else from the query."""
    version: str | None = request.headers.get("a2a-version")
    if not version and request.query:
        query = {name.lower(): value for name, value in parse_qsl(request.query)}
        return query.get("a2a-version")
    return version


def _check_json(request: Request) -> None:
    """Refuse a body that is labelled as compressed, or as something other than JSON."""
    media_type = request.headers.get("content-type", "")
    if request.body and media_type not in _READ_AS_JSON:
        media_type = media_type.partition(";")[0].strip().lower()
        if media_type not in _READ_AS_JSON and not media_type.endswith("+json"):
            problem = f"Content-Type is {brief(media_type)}; send application/json"
            raise HTTPError(415, f"Invalid request: {problem}")
    encoding = request.headers.get("content-encoding", "identity")
    if encoding != "identity":
        problem = f"Content-Encoding is {brief(encoding)}; send the body as it is"
        raise HTTPError(415, f"Invalid request: {problem}")


def _for_caller(
    dialect: Dialect, caller: Caller, first: Event, turn: Turn | None = None
) -> Dialect:
    """An answer to a question may lack the caller's usual marks, so the first turn counts too."""
    turns = [turn] if turn else []
    if first is not turn and type(first) is Turn:
        turns.append(first)
    return dialect.for_caller(caller.headers.get("user-agent", ""), turns)
