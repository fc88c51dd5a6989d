"""Following a remote task, without gap or repeat, however the connection fares.

Each step reads the stream, resumes it, polls the task, or concludes. A broken stream is resumed
only where the server confirms the place; otherwise snapshots are compared with what has arrived.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ..errors import A2AError, InvalidAgentResponse
from ..model import ACTIVE, COMPLETED, WAITING, WORKING, Artifact, Message, Status, Task
from ..model.events import Event
from ..model.sizes import estimate_size
from ..service.requests import Send
from ..service.updates import Updates
from ..support.waiting import ON_THREAD, Waits
from . import answers
from .catching_up import Position, new_output
from .failures import ConnectionLost, TimedOut
from .replies import Reply
from .session import Call, CallOptions, Session, check_same_task
from .timing import Backoff, Deadline, is_transient
from .wire.base import Item, Mention

Step = Callable[["RemoteUpdates"], Awaitable[None]]


class RemoteUpdates(Updates):
    """The updates of a message that is to be sent, or of the task with a given id."""

    def __init__(self, session: Session, subject: Send | str, options: CallOptions) -> None:
        super().__init__()
        self._call = Call(session, ON_THREAD, options)
        self._subject = subject
        # Unbound, as a cycle would keep an abandoned stream's connection open.
        self._step: Step | None = RemoteUpdates._begin
        self._closed = False
        self._ready: deque[Item] = deque()
        self._backoff = Backoff(session.patience)
        self._size = 0

        self._reply: Reply | None = None
        self._position = Position()
        self._has_advanced = False  # the present stream has brought news, so it is worth resuming
        self._needs_snapshot = False  # the present stream is of use only if it begins with one
        self._has_gap = False  # events were missed, so only the stored task can be trusted

        self._context_id = ""
        self._may_open_stale = False
        self._earlier: Sequence[Artifact] = ()  # of the turns before this one
        self._has_output = False  # in this turn
        self._last_said: Message | None = None
        self._ending: Status | None = None
        self._is_stored = False  # the ending came with the whole task

    def close(self) -> None:
        self._closed = True
        self._drop_stream()

    async def _next_event(self, waits: Waits) -> Item | None:
        self._call.waits = waits
        try:
            # A step runs only when all before it is handed out, so `result` is up to date in it.
            while self._step and not self._ready and not self._closed:
                await self._try(self._step)
        except BaseException:
            self.close()
            raise
        return self._ready.popleft() if self._ready else None

    async def _try(self, step: Step) -> None:
        try:
            await step(self)
        except A2AError as error:
            self._drop_stream()
            if self._task is None:
                raise  # the message may have arrived, so it is never sent again
            if self._closed:
                return
            self._backoff.failed(error, self._task.id)
            if step is RemoteUpdates._read:
                self._recover()
            await self._pause()

    async def _begin(self) -> None:
        call = self._call
        call.deadline = Deadline(call.deadline.seconds)
        peer = await call.peer()
        if isinstance(self._subject, str):
            self._step = RemoteUpdates._poll
            # Only 1.0 begins with a snapshot. On the official 0.3 server, it even doubles chunks.
            if peer.streams and peer.wire.subscribes_with_snapshot:
                self._step = RemoteUpdates._subscribe
            self._take_stored(await call.task("get", self._subject))
            return
        message = self._subject.turn.messages[-1]
        if message.task_id:
            before = await answers.stored_task(call, message.task_id)
            if before:
                self._earlier = before.artifacts
                message.context_id = message.context_id or before.context_id
        params = peer.wire.send_params(self._subject)
        self._context_id = message.context_id or ""
        self._reply = await call.open_stream("stream" if peer.streams else "send", params)
        # A server may open the stream of an answer with the task as it waited for that answer.
        self._may_open_stale = bool(message.task_id) and self._reply.exchange.is_stream
        self._step = RemoteUpdates._read

    async def _read(self) -> None:
        reply = self._reply
        if reply is None:  # another thread has just closed it
            return
        try:
            frame = await reply.next_frame(self._call.waits)
        except A2AError as error:
            if self._needs_snapshot and _is_refusal(error):
                frame = None
            else:
                raise
        if frame is None:
            if self._task is None:
                raise ConnectionLost(
                    "The stream ended before it named a task; the message may have arrived"
                )
            self._recover()
            return
        is_snapshot = [type(item) for item in frame.items] == [Task]
        if self._needs_snapshot and not is_snapshot:
            self._recover()  # there is no telling what was missed before this update
            return
        self._needs_snapshot = False
        if self._position.take(frame.id, is_snapshot):
            self._has_advanced = True
            self._backoff.succeeded(news=True)
            for item in frame.items:
                self._take_item(item)

    def _recover(self) -> None:
        """Choose how to go on without the stream."""
        self._drop_stream()
        self._step = RemoteUpdates._resume if self._has_advanced else RemoteUpdates._poll
        self._has_advanced = False

    async def _subscribe(self) -> None:
        self._step = RemoteUpdates._poll  # unless the subscription opens
        if await self._open_subscription(None):
            self._needs_snapshot = True
            self._step = RemoteUpdates._read

    async def _resume(self) -> None:
        last_id = self._position.rewind()
        reply = None
        if last_id:
            reply = await self._open_subscription(last_id)
        # Many servers number their events but ignore Last-Event-ID, and go on from the present.
        if reply and reply.exchange.headers.get("A2A-Resumed-After") == last_id:
            self._step = RemoteUpdates._read
        else:
            self._drop_stream()
            self._step = RemoteUpdates._poll

    async def _open_subscription(self, last_id: str | None) -> Reply | None:
        assert self._task
        params = (await self._call.wire()).task_params(self._task.id)
        self._reply = await self._call.open_stream("subscribe", params, last_id)
        if not self._reply.exchange.is_stream:  # a refusal: the task may have ended just now
            self._drop_stream()
        return self._reply

    async def _poll(self) -> None:
        assert self._task
        self._has_gap = True
        await self._pause()
        self._take_stored(await self._call.task("get", self._task.id))
        self._backoff.succeeded(news=bool(self._ready))

    async def _conclude(self) -> None:
        """Hand out the last status, once the answer has been looked for everywhere."""
        assert self._task and self._ending
        ending = self._ending
        await self._release_stream()
        history = self._task.history if self._is_stored else []
        if ending.state is COMPLETED and not self._has_output and not self._is_stored:
            stored = await self._look_for_stored_answer(self._task.id, ending)
            if stored:
                self._take_snapshot(stored, may_lag=True)
                history = stored.history
                if stored.state is COMPLETED and not ending.content:
                    ending = replace(ending, message=stored.status.message)
        if answers.lacks_content(ending, self._has_output):
            streamed = None if self._has_gap else self._last_said
            message = streamed or answers.last_reply(history) or ending.message
            ending = replace(ending, message=message)
        self._ready.append(ending)
        self._step = None

    async def _look_for_stored_answer(self, task_id: str, ending: Status) -> Task | None:
        try:
            return await answers.stored_task(self._call, task_id)
        except A2AError as error:
            if _is_refusal(error) and (ending.content or self._last_said):
                return None  # this caller may only send, and has had an answer
            raise

    def _take_item(self, item: Item) -> None:
        is_first = self._task is None and not self._ready
        if isinstance(item, Task):
            self._take_snapshot(item, may_lag=True)
            is_stale = is_first and self._may_open_stale and item.state in WAITING
            if item.state not in answers.RUNNING and not is_stale:
                self._end_with(item.status, is_stored=True)
        elif isinstance(item, Message) and is_first:
            self._ready.append(item)
            self._step = RemoteUpdates._finish
        elif isinstance(item, Message):
            self._add(Status(self._state, message=item))
        elif isinstance(item, Status) and item.state not in answers.RUNNING:
            self._end_with(item, is_stored=False)
        else:
            self._add(item)

    def _take_stored(self, task: Task) -> None:
        """Take a snapshot that a get gave."""
        if task.state is COMPLETED and self._has_output and not answers.has_output(task):
            raise InvalidAgentResponse("The stream broke, and the agent has not stored the answer")
        self._take_snapshot(task, may_lag=task.state is not COMPLETED)
        if task.state not in ACTIVE:
            self._end_with(task.status, is_stored=True)

    def _take_snapshot(self, snapshot: Task, may_lag: bool) -> None:
        """Queue what `snapshot` adds to the task as it is known, except a status that ends it."""
        is_running = snapshot.state in ACTIVE
        known = self.result
        if isinstance(known, Task):
            check_same_task(known.id, snapshot)
            if isinstance(snapshot, Mention):
                return
        else:
            opening = snapshot.status if is_running else Status(WORKING)
            context_id = snapshot.context_id or self._context_id
            known = Task(snapshot.id, context_id, opening, list(self._earlier))
            self._ready.append(known)
        known.history = snapshot.history or known.history
        known.metadata |= snapshot.metadata
        for artifact in new_output(known.artifacts, snapshot.artifacts, may_lag):
            self._add(artifact)
        has_changed = snapshot.state != known.state or snapshot.status.text != known.status.text
        if is_running and has_changed:
            self._add(snapshot.status)

    def _add(self, event: Event) -> None:
        self._size += estimate_size(event)
        limit = self._call.session.transport.network.max_reply
        if self._size > 4 * limit:
            raise InvalidAgentResponse(
                f"The stream holds more than four times {limit} bytes (max_reply)"
            )
        if isinstance(event, Artifact) and not event.is_empty:
            self._has_output = True
        if isinstance(event, Status) and event.message and answers.may_be_answer(event.message):
            self._last_said = event.message
        self._ready.append(event)

    def _end_with(self, status: Status, is_stored: bool) -> None:
        self._ending = status
        self._is_stored = is_stored
        self._step = RemoteUpdates._conclude

    async def _finish(self) -> None:
        await self._release_stream()
        self._step = None

    async def _release_stream(self) -> None:
        if self._reply:
            await self._reply.exchange.finish(self._call.waits)
        self._drop_stream()

    async def _pause(self) -> None:
        await self._backoff.pause(self._call.waits, self._call.deadline.left)

    def _drop_stream(self) -> None:
        reply = self._reply
        self._reply = None
        if reply:
            reply.exchange.close()


def _is_refusal(error: A2AError) -> bool:
    return not is_transient(error) and not isinstance(error, TimedOut)
