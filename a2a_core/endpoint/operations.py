"""One call in one dialect: read it, have the service do it, write the result."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from ..dialects import Dialects
from ..dialects.base import Dialect, Operation
from ..dialects.fields import count
from ..dialects.official import Official
from ..dialects.v1 import V1
from ..errors import ExtensionSupportRequired, UnsupportedOperation, brief, invalid
from ..jsonrpc import Call
from ..model.events import Event, Turn
from ..service.operations import Service
from ..service.requests import Send
from ..skills.context import Caller
from ..support.jsontext import JSONText, dumps
from .cards import Cards
from .streams import EventStream

STREAMING = frozenset({"stream", "subscribe"})


class Operations:
    """An agent's work in one process, with a method for each `Operation`. Each gives JSON or an `EventStream`."""

    def __init__(self, service: Service, dialects: Dialects, cards: Cards) -> None:
        self.service, self.dialects, self.cards = service, dialects, cards
        self.limits = service.engine.limits
        self._profile = cards.profile
        self.required_extensions = [
            extension.uri for extension in cards.profile.extensions if extension.required
        ]

    def perform(
        self, operation: Operation, dialect: Dialect, call: Call, caller: Caller
    ) -> Awaitable[Any]:
        if (tenant := dialect.tenant(call.params)) and tenant != self._profile.tenant:
            raise invalid("tenant", f"is {brief(tenant)}, which is not served here")
        if self.required_extensions:
            self.check_extensions(caller)
        outcome: Awaitable[Any] = getattr(self, operation)(dialect, call, caller)
        return outcome

    def check_extensions(self, caller: Caller) -> None:
        if missing := [uri for uri in self.required_extensions if uri not in caller.extensions]:
            raise ExtensionSupportRequired(
                f"This agent needs the header A2A-Extensions: {', '.join(missing)}"
            )

    def check_streaming(self) -> None:
        if not self._profile.streaming:
            raise UnsupportedOperation("This agent does not stream")

    def read_send(self, dialect: Dialect, call: Call, caller: Caller) -> Send:
        send = dialect.read_send(call)
        send.turn.extensions, send.turn.request_id = caller.extensions, call.id
        return send

    async def send(self, dialect: Dialect, call: Call, caller: Caller) -> JSONText:
        send = self.read_send(dialect, call, caller)
        if call.id is None:
            send.wait = False
        record, bare = await self.service.send(caller, send)
        return _for_caller(dialect, caller, send.turn, record.log[0]).sent(record, send, bare)

    async def stream(self, dialect: Dialect, call: Call, caller: Caller) -> EventStream:
        self.check_streaming()
        send = self.read_send(dialect, call, caller)
        cursor, bare = await self.service.stream(caller, send, dialect.cancels_on_leave)
        dialect = _for_caller(dialect, caller, send.turn, cursor.feed.log[0])
        stream = EventStream(cursor, dialect, call, self.limits.heartbeat, bare)
        stream.history_length = send.history_length
        return stream

    async def get(self, dialect: Dialect, call: Call, caller: Caller) -> JSONText:
        task_id, history_length = dialect.read_task_query(call.params)
        return dialect.got(await self.service.get(caller, task_id), history_length)

    async def cancel(self, dialect: Dialect, call: Call, caller: Caller) -> JSONText:
        return dialect.canceled(
            await self.service.cancel(
                caller.waits, dialect.read_task_query(call.params)[0], caller.principal
            )
        )

    async def subscribe(self, dialect: Dialect, call: Call, caller: Caller) -> EventStream:
        self.check_streaming()
        task_id, _ = dialect.read_task_query(call.params)
        seen = caller.request.headers.get("last-event-id") if caller.request else None
        after = count(seen, "Last-Event-ID") if seen else None
        cursor = await self.service.subscribe(caller, task_id, after, dialect.follows_across_turns)
        dialect = _for_caller(dialect, caller, cursor.feed.log[0])
        stream = EventStream(cursor, dialect, call, self.limits.heartbeat, False)
        if after is not None:  # many servers ignore Last-Event-ID, so a client needs to be told
            stream.headers["a2a-resumed-after"] = str(after)
        return stream

    async def list(self, dialect: V1, call: Call, caller: Caller) -> JSONText:
        query, history_length, artifacts = dialect.read_list(call.params, caller.principal)
        return dialect.listed(
            await self.service.list(caller, query), query, history_length, artifacts
        )

    async def set_webhook(self, dialect: Official, call: Call, caller: Caller) -> JSONText:
        configs = self.service.push_configs()
        task_id, webhook = dialect.read_set_webhook(call.params)
        await configs.put(caller, task_id, webhook)
        return dumps(dialect.write_webhook(task_id, webhook))

    async def get_webhook(self, dialect: Official, call: Call, caller: Caller) -> JSONText:
        configs = self.service.push_configs()
        task_id, webhook_id = dialect.read_webhook_query(call.params)
        return dumps(dialect.write_webhook(task_id, await configs.get(caller, task_id, webhook_id)))

    async def list_webhooks(self, dialect: Official, call: Call, caller: Caller) -> JSONText:
        configs = self.service.push_configs()
        task_id, _ = dialect.read_webhook_query(call.params)
        return dumps(dialect.write_webhooks(task_id, await configs.all(caller, task_id)))

    async def delete_webhook(self, dialect: Official, call: Call, caller: Caller) -> JSONText:
        configs = self.service.push_configs()
        task_id, webhook_id = dialect.read_webhook_query(call.params)
        if webhook_id is None:
            raise invalid(dialect.webhook_id_field, "is required")
        await configs.delete(caller, task_id, webhook_id)
        return dumps(None)

    async def extended_card(self, dialect: Official, call: Call, caller: Caller) -> JSONText:
        return dumps(
            await self.cards.extended(caller, self.service.engine.background, dialect.name)
        )


def _for_caller(dialect: Dialect, caller: Caller, *events: Event) -> Dialect:
    """A caller's answer to a question may lack its usual marks, so the task's first turn counts too."""
    user_agent = caller.request.headers.lower("user-agent", "") if caller.request else ""
    return dialect.for_caller(user_agent, [event for event in events if type(event) is Turn])
