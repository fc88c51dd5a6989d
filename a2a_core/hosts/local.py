"""Calling an agent in its own process, with no socket and no wire format."""

from __future__ import annotations

from collections import deque
from copy import deepcopy

from ..endpoint.operations import Operations
from ..model import Message, Task
from ..model.events import Chunk, Event
from ..model.identity import Name, Principal, principal_name
from ..service.operations import Service
from ..service.requests import Send, as_message
from ..service.updates import Input, MessageOptions, Updates, compose
from ..skills.context import Caller
from ..support.waiting import Waits, running_loop
from ..tasks.cursors import Cursor


class SendOptions(MessageOptions, total=False):
    """The options of `Agent.send`, `send_async` and `stream`."""

    principal: Principal | Name | None


class LocalCall:
    """One message from this process."""

    def __init__(self, operations: Operations, content: Input, options: SendOptions) -> None:
        self.request = Send(compose(content, options, SendOptions), options.get("skill"))
        self._operations = operations
        self._principal = options.get("principal")
        principal_name(self._principal)  # a mistake shows now, not at a stream's first read

    def connect(self, waits: Waits) -> tuple[Service, Caller]:
        """The service, awake, and the caller to show it."""
        self._operations.check_enabled()
        service = self._operations.service
        if not service.engine.is_awake:
            service.engine.wake()
        if waits.on_loop and not service.engine.is_serving:  # the program is its own host
            service.engine.note_host_loop()
        if not waits.on_loop:
            service.engine.background.refuse_to_block_loop(running_loop())
        return service, Caller.local(waits, self._principal)

    async def send(self, waits: Waits, wait: bool) -> Task | Message:
        """Send the message. The result is the caller's own copy."""
        service, caller = self.connect(waits)
        self.request.wait = wait
        record, bare = await service.send(caller, self.request)
        task = deepcopy(record.task())
        return as_message(task) if bare else task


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
                self._ready.append(as_message(cursor.feed.record().task()))
        if not self._ready:
            return None
        event = self._ready.popleft()
        if type(event) is Chunk:  # it holds only strings, and needs no copy
            return event
        return deepcopy(event)

    def close(self) -> None:
        self._closed = True
        if self._cursor:
            self._cursor.close()
