"""One call in one dialect: read it, have the service do it, write the result."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from ..errors import (
    A2AError,
    ExtensionSupportRequired,
    Unavailable,
    UnsupportedOperation,
    brief,
    invalid,
)
from ..jsonrpc import Call
from ..model import JSONObject
from ..model.events import Event, Turn
from ..model.requests import Send, check_rate_limit
from ..model.snapshots import Record
from ..model.spans import Span, Tracer, checked_tracer
from ..service.engines import Lifecycle
from ..service.service import Service
from ..skills.context import Caller
from ..support.waiting import Waits
from .dialect import Dialect, Operation
from .dialects import Dialects
from .fields import count
from .frames import EventStream
from .official import Official
from .v1 import METHOD_NAMES, V1
from .well_known import Cards


class Operations:
    """A method for each `Operation`, which gives a JSON value or an `EventStream`."""

    def __init__(
        self, lifecycle: Lifecycle, dialects: Dialects, cards: Cards, tracer: Tracer | None
    ) -> None:
        self._tracer = checked_tracer(tracer)
        self.enabled = True
        self.lifecycle = lifecycle
        self.dialects = dialects
        self.cards = cards
        self.limits = lifecycle.engine.limits
        self.skills = lifecycle.engine.chooser.skills
        extensions = cards.profile.options.get("extensions", ())
        self.required_extensions = tuple(entry.uri for entry in extensions if entry.required)

    @property
    def service(self) -> Service:
        """The service of this process, within a request."""
        return self.lifecycle.serving

    def perform(
        self, operation: Operation, dialect: Dialect, call: Call, caller: Caller
    ) -> Awaitable[Any]:
        """Check what every call must pass, and begin the operation."""
        if self._tracer and not caller.span:
            return self._perform_in_span(operation, dialect, call, caller)
        tenant = dialect.tenant(call.params)
        if tenant and tenant != self.cards.profile.options.get("tenant"):
            raise invalid("tenant", f"is {brief(tenant)}, which is not served here")
        if self.required_extensions:
            self.check_extensions(caller)
        outcome: Awaitable[Any] = getattr(self, operation)(dialect, call, caller)
        return outcome

    async def _perform_in_span(
        self, operation: Operation, dialect: Dialect, call: Call, caller: Caller
    ) -> Any:
        assert self._tracer
        span = Span(METHOD_NAMES[operation], "SERVER", caller.header_filter(caller.headers))
        profile = self.cards.profile
        card = {key: getattr(profile, key) for key in ("name", "description", "version")}
        span._begin(self._tracer, card, dialect.name, call.params)
        caller.span = span
        try:
            result = await self.perform(operation, dialect, call, caller)
        except BaseException as error:
            span._end(error)
            raise
        finally:
            caller.span = None
        if isinstance(result, EventStream):
            result.hold_span(span)
        else:
            span._end()
        return result

    async def has_skill(self, name: str, caller: Caller) -> bool:
        """Whether a skill exists for this caller."""
        engine = self.lifecycle.engine
        return await engine.chooser.find(caller, name, engine.background) is not None

    def note_refusal(self, caller: Caller, error: A2AError) -> None:
        """Tell the observer of an error that a caller gets."""
        self.lifecycle.engine.notices.tell_refusal(caller.principal, error)

    async def is_healthy(self, waits: Waits) -> bool:
        """Whether the agent can take work."""
        return self.enabled and await self.lifecycle.engine.is_healthy(waits)

    def check_enabled(self) -> None:
        """Refuse a call while the agent is switched off."""
        if not self.enabled:
            raise disabled()

    def check_extensions(self, caller: Caller) -> None:
        """Refuse a caller who has not activated every required extension."""
        missing = ", ".join(uri for uri in self.required_extensions if uri not in caller.extensions)
        if missing:
            raise ExtensionSupportRequired(f"This agent needs the header A2A-Extensions: {missing}")

    def check_streaming(self) -> None:
        """Refuse a stream if the agent has none."""
        if not self.cards.profile.streams:
            raise UnsupportedOperation("This agent does not stream")

    def read_send(self, dialect: Dialect, call: Call, caller: Caller) -> Send:
        """The call's message, with what its turn keeps of the request."""
        send = dialect.read_send(call)
        send.turn.extensions = caller.extensions
        send.turn.request_id = call.id
        call.params = None  # they may be large, and the call lives until the turn ends
        return send

    async def send(self, dialect: Dialect, call: Call, caller: Caller) -> JSONObject:
        """Send a message."""
        send = self.read_send(dialect, call, caller)
        if call.id is None:  # a notification gets no reply
            send.wait = False
        record, bare = await self.service.send(caller, send)
        if caller.span:
            _note_record(caller.span, record, bare)
        if send.wait:
            check_rate_limit(record, bare)
        dialect = _for_caller(dialect, caller, record.log[0], send.turn)
        return dialect.send_result(record, send, bare)

    async def stream(self, dialect: Dialect, call: Call, caller: Caller) -> EventStream:
        """Send a message, and follow its task."""
        self.check_streaming()
        send = self.read_send(dialect, call, caller)
        cursor, bare = await self.service.stream(caller, send, dialect.cancels_on_leave)
        dialect = _for_caller(dialect, caller, cursor.feed.log[0], send.turn)
        return EventStream(cursor, dialect, call, self.limits.heartbeat, bare, send.history_length)

    async def get(self, dialect: Dialect, call: Call, caller: Caller) -> JSONObject:
        """Get a task."""
        task_id, history_length = dialect.read_task_query(call.params)
        record = await self.service.get(caller, task_id)
        if caller.span:
            _note_record(caller.span, record)
        return dialect.get_result(record, history_length)

    async def cancel(self, dialect: Dialect, call: Call, caller: Caller) -> JSONObject:
        """Cancel a task."""
        task_id, _ = dialect.read_task_query(call.params)
        record = await self.service.cancel(caller.waits, task_id, caller.principal)
        if caller.span:
            _note_record(caller.span, record)
        return dialect.cancel_result(record)

    async def subscribe(self, dialect: Dialect, call: Call, caller: Caller) -> EventStream:
        """Follow a task, from a snapshot or from the caller's `Last-Event-ID`."""
        self.check_streaming()
        task_id, _ = dialect.read_task_query(call.params)
        last_seen = _header(caller, "last-event-id")
        after = count(last_seen, "Last-Event-ID") if last_seen else None
        cursor = await self.service.subscribe(caller, task_id, after, dialect.follows_across_turns)
        dialect = _for_caller(dialect, caller, cursor.feed.log[0])
        stream = EventStream(cursor, dialect, call, self.limits.heartbeat)
        if after is not None:  # many servers ignore Last-Event-ID, so a client needs to be told
            stream.headers["a2a-resumed-after"] = str(after)
        return stream

    async def list(self, dialect: V1, call: Call, caller: Caller) -> JSONObject:
        """List the caller's tasks."""
        query, history_length, artifacts = dialect.read_list(call.params, caller.principal)
        page = await self.service.list(caller, query)
        return dialect.list_result(page, query, history_length, artifacts)

    async def set_webhook(self, dialect: Official, call: Call, caller: Caller) -> JSONObject:
        """Add a push config to a task, or replace one."""
        configs = self.service.push_configs()
        task_id, webhook = dialect.read_set_webhook(call.params)
        await configs.put(caller, task_id, webhook)
        return dialect.write_webhook(task_id, webhook)

    async def get_webhook(self, dialect: Official, call: Call, caller: Caller) -> JSONObject:
        """Get one of a task's push configs."""
        configs = self.service.push_configs()
        task_id, webhook_id = dialect.read_webhook_query(call.params)
        return dialect.write_webhook(task_id, await configs.get(caller, task_id, webhook_id))

    async def list_webhooks(self, dialect: Official, call: Call, caller: Caller) -> Any:
        """List a task's push configs."""
        configs = self.service.push_configs()
        task_id, _ = dialect.read_webhook_query(call.params)
        return dialect.write_webhooks(task_id, await configs.all(caller, task_id))

    async def delete_webhook(self, dialect: Official, call: Call, caller: Caller) -> None:
        """Delete one of a task's push configs."""
        configs = self.service.push_configs()
        task_id, webhook_id = dialect.read_webhook_query(call.params)
        if webhook_id is None:
            raise invalid(dialect.webhook_id_field, "is required")
        await configs.delete(caller, task_id, webhook_id)

    async def extended_card(self, dialect: Official, call: Call, caller: Caller) -> JSONObject:
        """Get the caller's extended card."""
        return await self.cards.extended(caller, self.lifecycle.engine.background, dialect.name)


def disabled() -> Unavailable:
    """The error of an agent that is switched off."""
    return Unavailable("A2A endpoint is disabled")


def _note_record(span: Span, record: Record, bare: bool = False) -> None:
    head = record.head
    if bare:
        span._note_outcome(None, head.context_id)
    else:
        span._note_outcome(head.id, head.context_id, head.state)


def _for_caller(
    dialect: Dialect, caller: Caller, first: Event, turn: Turn | None = None
) -> Dialect:
    """An answer to a question may lack the caller's usual marks, so the first turn counts too."""
    turns = [turn] if turn else []
    if first is not turn and type(first) is Turn:
        turns.append(first)
    return dialect.for_caller(_header(caller, "user-agent"), turns)


def _header(caller: Caller, name: str) -> str:
    value: str = caller.request.headers.get(name, "") if caller.request else ""
    return value
