"""Following a remote task, without gap or repeat, however the connection fares.

Each step reads the stream, resumes it, polls the task, or concludes. A broken stream is resumed
only where the server confirms the place; otherwise snapshots are compared with what has arrived.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ..errors import (
    A2AError,
    InvalidAgentResponse,
    MethodNotFound,
    TaskNotFound,
    UnsupportedOperation,
)
from ..model import ACTIVE, COMPLETED, UNKNOWN, WAITING, WORKING, Artifact, Message, Status, Task
from ..model.events import Event, estimate_size
from ..model.requests import Send
from ..model.updates import Updates
from ..support.waiting import ON_THREAD, Waits
from . import answers
from .catching_up import Position, new_output
from .failures import ConnectionLost
from .replies import Reply
from .session import CallOptions, RemoteCall, Session, check_same_task
from .timing import Backoff, Deadline, is_refusal
from .wire.calls import Item, Mention

Step = Callable[["RemoteUpdates"], Awaitable[None]]
_KEEPS_NO_TASKS = (TaskNotFound, MethodNotFound, UnsupportedOperation)


class RemoteUpdates(Updates):
    """The updates of a message that is to be sent, or of the task with a given id."""

    def __init__(self, session: Session, subject: Send | str, options: CallOptions) -> None:
        super().__init__()
        self._call = RemoteCall(session, ON_THREAD, options)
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
        self._question: Message | None = None  # which ended the turn before
        self._is_ours = False  # the agent streams all its output, and only as artifacts
        self._has_whole_snapshots = False  # they never lag, so what they lack was withdrawn
        self._may_have_withdrawn = False  # no event says so: only the stored task shows it
        self._aside: Message | None = None  # it came before any task, and may not be the answer
        self._said: list[Message] = []  # in this turn's statuses, with no mark of progress
        self._notes: set[tuple[str, str]] = set()  # progress, which the history may not mark
        self._ending: Status | None = None
        self._stored: Task | None = None  # the whole task, as it was at the end

    def close(self) -> None:
        self._closed = True
        self._drop_stream()

    async def _next_event(self, waits: Waits) -> Item | None:
        self._call.waits = waits
        try:
            # A step runs only when all before it is handed out, so `result` is up to date in it.
            while self._step and not self._ready and not self._closed:
                await self._try(self._step)
        except BaseException as error:
            self._drop_stream(error)
            self.close()
            raise
        return self._ready.popleft() if self._ready else None

    async def _try(self, step: Step) -> None:
        try:
            await step(self)
        except A2AError as error:
            self._drop_stream(error)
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
        self._is_ours = peer.is_ours
        self._has_whole_snapshots = peer.is_ours and peer.wire.name != "omniroute"
        if isinstance(self._subject, str):
            self._step = RemoteUpdates._poll
            # Only 1.0 begins with a snapshot. On the official 0.3 server, it even doubles chunks.
            if peer.streams and peer.wire.subscribes_with_snapshot:
                self._step = RemoteUpdates._subscribe
            self._take_stored(await call.task("get", self._subject))
            self._has_gap = bool(self._said)  # which may be the last of many tokens
            return
        message = self._subject.turn.messages[-1]
        if message.task_id:
            before = await answers.before_turn(call, message.task_id)
            if before:
                self._earlier = before.artifacts
                self._question = before.status.message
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
            if self._needs_snapshot and is_refusal(error):
                frame = None
            else:
                raise
        if frame is None:
            self._at_end_of_stream()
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

    def _at_end_of_stream(self) -> None:
        if self._task:
            self._recover()
        elif self._aside:
            self._answer_with(answers.checked_answer(self._aside))
        else:
            raise ConnectionLost(
                "The stream ended before it named a task; the message may have arrived"
            )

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
        reply = self._reply = await self._call.open_stream("subscribe", params, last_id)
        if not reply.exchange.is_stream:  # a refusal: the task may have ended just now
            await reply.note_refusal(self._call.waits)
            self._drop_stream()
        return self._reply

    async def _poll(self) -> None:
        assert self._task
        self._has_gap = True
        await self._pause()
        self._take_stored(await self._call.task("get", self._task.id))
        self._backoff.succeeded(news=bool(self._ready))

    async def _look_for_stored_answer(self) -> None:
        """Ask for the task if the stream may have shown too much, or has shown no answer."""
        assert self._ending
        await self._release_stream()
        task = self.result
        may_lack_answer = self._ending.state is COMPLETED and not self._is_ours
        may_lack_answer = may_lack_answer and not answers.turn_text(task)
        if self._stored is None and (may_lack_answer or self._may_have_withdrawn):
            try:
                stored = await self._call.task("get", task.id)
            except A2AError as error:
                has_answer = self._ending.content or self._said or answers.has_output(task)
                may_only_send = has_answer and is_refusal(error)
                if not (may_only_send or isinstance(error, _KEEPS_NO_TASKS)):
                    raise
            else:
                self._take_late(stored)
        self._step = RemoteUpdates._conclude

    def _take_late(self, stored: Task) -> None:
        """Take the stored task after its stream has completed. The store may lag behind."""
        assert self._ending
        if stored.state is not COMPLETED:
            stored.status = Status(UNKNOWN)  # the stream has had that status
        elif not self._ending.content:
            self._ending = replace(self._ending, message=stored.status.message)
        self._take_snapshot(stored)
        self._stored = stored

    async def _conclude(self) -> None:
        """Hand out the last status, once the answer has been looked for everywhere."""
        assert self._ending
        ending = self._ending
        task = self.result
        if self._stored and self._is_whole(self._stored):
            task.artifacts = self._stored.artifacts
        if answers.lacks_content(ending, task):
            ending = answers.with_replies(ending, self._replies(ending))
        if answers.is_answered_in_status(replace(task, status=ending)):
            self._transcript.correct(ending.text)
        self._ready.append(ending)
        self._step = None

    def _replies(self, ending: Status) -> list[Message]:
        """All that the agent said in this turn, from the stream or else from the history."""
        assert self._task
        stored = []
        if self._stored:
            replies = answers.replies_in(self._stored.history)
            stored = [message for message in replies if _key(message) not in self._notes]
        if not self._has_gap:
            return max(self._said, stored, key=len)
        if stored or not self._said:
            return stored
        if ending.state is COMPLETED:
            raise answers.not_stored(self._task.id)
        return []

    def _take_item(self, item: Item) -> None:
        is_first = self._task is None and not self._ready
        if isinstance(item, Task):
            self._take_snapshot(item)
            is_stale = is_first and self._may_open_stale and item.state in WAITING
            if item.state not in answers.RUNNING and not is_stale:
                self._end_with(item.status, item)
        elif isinstance(item, Message) and is_first:
            self._take_first_message(item)
        elif isinstance(item, Message):
            self._add(Status(self._state, message=item))
        elif isinstance(item, Status) and item.state not in answers.RUNNING:
            self._end_with(item, None)
        else:
            if self._has_whole_snapshots and _is_new_run(item):
                self._may_have_withdrawn |= bool(self.result.artifacts or self.result.metadata)
            self._add(item)

    def _take_first_message(self, message: Message) -> None:
        if self._is_ours or (answers.may_be_answer(message) and not answers.is_aside(message)):
            self._answer_with(message)
        else:
            self._aside = message
            self._note(message)

    def _take_stored(self, task: Task) -> None:
        """Take a snapshot that a get gave."""
        had_output = self._task is not None and answers.has_output(self.result)
        self._take_snapshot(task)
        has_output = answers.has_output(answers.continued(task, self._earlier))
        if task.state is COMPLETED and had_output and not (has_output or self._is_whole(task)):
            raise answers.not_stored(task.id)
        if task.state not in ACTIVE:
            self._end_with(task.status, task)

    def _take_snapshot(self, snapshot: Task) -> None:
        """Queue what `snapshot` adds to the task as it is known, except a status that ends it."""
        if self._task:
            check_same_task(self._task.id, snapshot)
            if isinstance(snapshot, Mention):  # before `result`, which joins all the chunks so far
                return
        is_running = snapshot.state in ACTIVE
        known = self.result
        if not isinstance(known, Task):
            opening = snapshot.status if is_running else Status(WORKING)
            context_id = snapshot.context_id or self._context_id
            known = Task(snapshot.id, context_id, opening, list(self._earlier))
            known = answers.continued(known, self._earlier)
            self._note(opening.message)
            self._ready.append(known)
        known.history = snapshot.history or known.history
        if self._has_whole_snapshots:
            known.metadata.clear()
        known.metadata |= snapshot.metadata
        is_whole = self._is_whole(snapshot)
        changes = list(new_output(known.artifacts, snapshot.artifacts, may_lag=not is_whole))
        if is_whole and _rewrites(changes, known):
            self._may_have_withdrawn = True
            if snapshot.state is COMPLETED:
                answer = answers.turn_text(answers.continued(snapshot, self._earlier))
                self._transcript.correct(answer)
        for artifact in changes:
            self._add(artifact)
        has_changed = snapshot.state != known.state or snapshot.status.text != known.status.text
        if is_running and has_changed:
            self._add(snapshot.status)

    def _is_whole(self, snapshot: Task) -> bool:
        """Whether its artifacts are all the output, whatever was streamed."""
        has_content = not all(each.is_empty for each in snapshot.artifacts)
        return self._has_whole_snapshots or (snapshot.state is COMPLETED and has_content)

    def _add(self, event: Event) -> None:
        self._size += estimate_size(event)
        limit = self._call.session.transport.network.max_reply
        if self._size > 4 * limit:
            raise InvalidAgentResponse(
                f"The stream holds more than four times {limit} bytes (max_reply)"
            )
        if isinstance(event, Status):
            self._note(event.message)
        self._ready.append(event)

    def _note(self, message: Message | None) -> None:
        """Remember a message of a running task, in case no other answer comes."""
        if message is None:
            return
        if message.is_progress:
            self._notes.add(_key(message))
        elif answers.may_be_answer(message) and message != self._question:
            self._said.append(message)

    def _answer_with(self, message: Message) -> None:
        self._ready.append(message)
        self._step = RemoteUpdates._finish

    def _end_with(self, status: Status, stored: Task | None) -> None:
        self._ending = status
        self._stored = stored
        self._step = RemoteUpdates._look_for_stored_answer

    async def _finish(self) -> None:
        await self._release_stream()
        self._step = None

    async def _release_stream(self) -> None:
        if self._reply:
            await self._reply.exchange.finish(self._call.waits)
        self._drop_stream()

    async def _pause(self) -> None:
        await self._backoff.pause(self._call.waits, self._call.deadline.left)

    def _drop_stream(self, error: BaseException | None = None) -> None:
        reply = self._reply
        self._reply = None
        if reply:
            reply.close(error)


def _key(message: Message) -> tuple[str, str]:
    """The id alone will not do, as some agents give one id to all their messages."""
    return message.message_id, message.text


def _is_new_run(item: Item) -> bool:
    """Our agents send a bare status when a skill runs again, or replaces its output."""
    return isinstance(item, Status) and not (item.message or item.metadata)


def _rewrites(changes: Sequence[Artifact], known: Task) -> bool:
    """Whether they take back some output, and do not only add to it."""
    names = {artifact.artifact_id for artifact in known.artifacts}
    return any(change.artifact_id in names and not change.append for change in changes)
