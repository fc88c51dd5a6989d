"""Calling an agent in its own process, with no socket and no wire format."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from ..errors import A2AError
from ..model import Message, Task
from ..model.events import Chunk, Event
from ..model.http import Request
from ..model.identity import Name, Origin, Principal
from ..model.requests import Send, as_message
from ..model.updates import Input, MessageOptions, Updates, compose
from ..protocol.headers import active_extensions
from ..skills.context import Caller
from ..support.jsontext import clone
from ..support.waiting import Waits, running_loop
from ..tasks.cursors import Cursor
from ..web.endpoint import Endpoint
from .service import Service


class LocalOptions(MessageOptions, total=False):
    """The options of `Agent.send`, `send_async` and `stream`."""

    principal: Principal | Name | None
    headers: Mapping[str, str] | None


class LocalCall:
    """One message from this process."""

    def __init__(self, endpoint: Endpoint, content: Input, options: LocalOptions) -> None:
        self.request = Send(compose(content, options, LocalOptions), options.get("skill"))
        self._operations = endpoint.operations
        self.caller = Caller.local(Origin.PROCESS, options.get("principal"))
        if headers := options.get("headers"):
            self._take_headers(endpoint, headers)

    def _take_headers(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        if not all(isinstance(text, str) for pair in headers.items() for text in pair):
            raise TypeError("The names and values of headers must be strings")
        request = Request(headers=headers)
        self.caller.local_headers = request.headers
        self.caller.header_filter = endpoint.header_filter
        self.caller.extensions = active_extensions(request, endpoint.cards.extensions())
        self.request.turn.extensions = self.caller.extensions

    def connect(self, waits: Waits) -> tuple[Service, Caller]:
        """The service, awake, and the caller to show it."""
        self._operations.check_enabled()
        service = self._operations.lifecycle.service
        if not service.engine.is_awake:
            service.engine.wake()
        if waits.on_loop and not service.engine.is_serving:  # the program is its own host
            service.engine.note_host_loop()
        if not waits.on_loop:
            service.engine.background.refuse_to_block_loop(running_loop())
        self.caller.waits = waits
        return service, self.caller

    async def send(self, waits: Waits, wait: bool) -> Task | Message:
        """Send the message. The result is the caller's own copy."""
        service, caller = self.connect(waits)
        self.request.wait = wait
        record, bare = await service.send(caller, self.request)
        task = clone(record.task())
        task._set_cause(caller.failure)
        return self.as_message(task) if bare else task

    def as_message(self, task: Task) -> Message:
        """The answer of a skill that makes no task. Its failure chains the skill's exception."""
        try:
            return as_message(task)
        except A2AError as error:
            raise error from self.caller.failure


class LocalUpdates(Updates):
    """The updates of a local call. The first read sends the message."""

    def __init__(self, call: LocalCall) -> None:
        super().__init__()
        self._call = call
        self._cursor: Cursor | None = None
        self._bare = False
        self._closed = False
        self._ready: deque[Task | Message | Event] = deque()

    async def _next_event(self, waits: Waits) -> Task | Message | Event | None:
        if self._cursor is None and not self._closed:
            service, caller = self._call.connect(waits)
            self._cursor, self._bare = await service.stream(caller, self._call.request)
            if self._cursor.opening and not self._bare:
                self._ready.append(self._cursor.opening.task())
        cursor = self._cursor
        while cursor and not (self._ready or cursor.done or self._closed):
            events = await cursor.read(waits, 1)
            if not self._bare:
                self._ready += events
            elif cursor.done:
                self.close()
                self._ready.append(self._call.as_message(cursor.feed.record().task()))
        if self._task:
            self._task._set_cause(self._call.caller.failure)
        if not self._ready:
            return None
        event = self._ready.popleft()
        if type(event) is Chunk:  # it holds only strings, and needs no copy
            return event
        return clone(event)

    def close(self) -> None:
        self._closed = True
        if self._cursor:
            self._cursor.close()
