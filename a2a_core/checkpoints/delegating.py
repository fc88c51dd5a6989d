"""`ctx.call`: another agent supplies the result.

The remote task's id is kept in our task's head from its first update on, so a later run follows
the same task. No record says whether an answer was passed down: it was not, if the remote task
still has the very question that was relayed. So after a failed request, too, it is safe to look at
the task and go on from there.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from ..errors import A2AError, RateLimited, TaskFailed
from ..model import ACTIVE, COMPLETED, WAITING, WORKING, Artifact, Message, Part, Status, Task
from ..model.content import as_parts
from ..model.events import Head, Turn
from ..model.requests import Input, Send
from ..model.structured_input import as_answer, is_request, request_in
from ..model.updates import Update, Updates
from ..model.values import Wait
from ..skills.context import current_try
from ..skills.outputs import Progress
from ..stores.base import Write
from ..support.lazy import optional_import
from ..support.waiting import Waits, complete
from ..tasks.edits import revised
from ..tasks.leases import Lease
from .questions import answer_at, objection, pause
from .reaching import Checkpoints, Try
from .remote_cancels import RemoteCancels, address_of
from .saved_values import as_step, digest, result_of
from .signals import waiting_note

with optional_import():
    from ..client.common import BaseClient, send_request
    from ..client.failures import TimedOut
    from ..client.following import RemoteUpdates
    from ..client.session import RemoteCall
    from ..client.timing import Backoff, Deadline

Outcome = Task | Message | Status  # the remote result, or the question to put to our own caller
_tasks: set[asyncio.Task[Any]] = set()  # a loop holds its tasks weakly


class Delegation:
    """One try of a call."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        name: str,
        client: BaseClient,
        content: Input,
        forward: bool,
        options: Any,
    ) -> None:
        if not isinstance(client, BaseClient):
            raise TypeError(
                f"ctx.call takes a Client or an AsyncClient, not {type(client).__name__}"
            )
        self._checkpoints = checkpoints
        self._run = checkpoints.run
        self._name = name
        self._session = client._session
        self._options = options
        self._forward = forward
        self._first = send_request(content, False, options)
        self._first.message.message_id = self._id("message")
        self._remote_id: str | None = None
        self._updates: Updates | None = None
        self._is_stopped = False
        self._is_waiting = False  # our status says that the remote task waits for a signal
        self._forwarded: set[str] = set()
        if forward:
            self._run.end_answer()

    async def supply(self, checkpoints: Checkpoints, attempt: Try, waits: Waits) -> Any:
        """The remote task, once it has finished."""
        checkpoints.check_may_wait(attempt, "call", in_branches=True)
        arguments = digest(self._first.message.parts, self._first.skill)
        if step := await checkpoints.saved_result(waits, self._name, arguments):
            result = result_of(step)
            if checkpoints.is_of_this_turn(step):
                for artifact in result.artifacts if isinstance(result, Task) else ():
                    self._pass_on(artifact)
                self._pass_on_reply(result)
            return result
        await checkpoints.confirm(waits, attempt)
        result = await self._follow_aside(waits, attempt)
        if isinstance(result, Status):
            raise pause(checkpoints, result)
        self._pass_on_reply(result)
        step = as_step(self._name, arguments, result)
        await checkpoints.save(waits, attempt, step)
        RemoteCancels.of(self._run.journal).forget(self._remote_id)
        return result_of(step)

    async def _follow_aside(self, waits: Waits, attempt: Try) -> Outcome:
        """On a task or thread of its own, which learns the remote id even if this wait is ended."""
        checkpoints = self._checkpoints
        work: asyncio.Task[Any] | Future[Any]
        inside = current_try.set(attempt)
        if waits.on_loop:
            work = asyncio.create_task(self._to_outcome(waits))
            _tasks.add(work)
            work.add_done_callback(_forget)
        else:
            work = self._run.surroundings.background.steps.future(complete, self._to_outcome(waits))
        current_try.reset(inside)
        checkpoints.busy.add(self._name)
        work.add_done_callback(lambda _: checkpoints.end_work(self._name))
        self._run.lease.calls.add(self._name)
        try:
            await checkpoints.until(waits, work.done)
        finally:
            self._run.lease.active_at = self._run.journal.clock()
            self._run.lease.calls.discard(self._name)
            self._is_stopped = True
            self._end_waiting()
            if self._remote_id and self._updates and not work.cancel():
                self._updates.close()
        outcome: Outcome = work.result()
        return outcome

    async def _to_outcome(self, waits: Waits) -> Outcome:
        calls = self._run.feed.head.calls or {}
        if known := next((task for task, call in calls.items() if call[0] == self._name), None):
            self._remember(known)
        result = await self._patiently(
            waits, lambda: self._follow(waits, self._remote_id or self._first)
        )
        while isinstance(result, Task) and result.state in WAITING:
            result = await self._patiently(waits, partial(self._answer_or_relay, waits, result))
        self._checkpoints.waits.pop(self._name, None)
        return result

    async def _patiently(self, waits: Waits, go_on: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """Once there is a remote task, outlast a short outage and any rate limit."""
        backoff = Backoff(self._session.patience)
        deadline = Deadline(self._options.get("timeout"))
        while not self._may_stop():
            try:
                return await go_on()
            except A2AError as error:
                if not self._remote_id:
                    raise
                if not isinstance(error, RateLimited):
                    backoff.failed(error, self._remote_id)
                seconds = min(error.retry_after or 1, deadline.left)
            await waits.until(self._checkpoints.changed, self._may_stop, seconds)
            if deadline.left <= 0:
                raise deadline.error()
        raise asyncio.CancelledError

    async def _answer_or_relay(self, waits: Waits, asking: Task) -> Outcome:
        """Pass our caller's answer down if it is for the present question, or else give that."""
        # Only as it is stored does a question look the same each time.
        call = RemoteCall(self._session, waits, self._options)
        task = await call.task("get", asking.id)
        if task.state not in WAITING:
            return await self._follow(waits, task.id)
        status = task.status if task.status.message else asking.status
        wait = Wait(self._name, detail=digest(task.status, len(task.history)))
        asker = str((await call.peer()).card.get("name", ""))
        question = self._relayed(status, wait, asker)
        place = self._checkpoints.answers.get(self._name)
        if wait != self._checkpoints.waits.get(self._name) or place is None:
            return question
        log = self._run.feed.log
        if reason := objection(log, place, request_in(question)):
            return self._relayed(status, wait, asker, Part(reason))
        answer = replace(
            as_answer(answer_at(log, place), status),
            message_id=self._id(place),
            task_id=task.id,
            context_id=task.context_id,
        )
        result = await self._follow(waits, Send(Turn([answer])))
        self._checkpoints.waits.pop(self._name, None)  # its next question may look the same
        return result

    async def _follow(self, waits: Waits, subject: Send | str) -> Task | Message:
        """Send a message or take up a task, and follow it until it finishes or asks."""
        if isinstance(subject, Send):
            # Not to wait brings the task's id at once. In OmniRoute's dialect that takes a skill.
            wire = await RemoteCall(self._session, waits, self._options).wire()
            subject.wait = wire.name == "omniroute" and not subject.skill
        while True:
            updates = self._updates = RemoteUpdates(self._session, subject, self._options)
            try:
                with updates, suppress(TaskFailed):
                    while not self._may_stop() and (update := await updates._next(waits)):
                        if update.task_id and not self._remote_id:
                            await self._keep(waits, update.task_id)
                        self._pass_up(update)
            except TimedOut:
                if self._options.get("timeout") or not self._remote_id:
                    raise
                subject = self._remote_id  # a long task may well be silent
                continue
            if self._may_stop():
                raise asyncio.CancelledError
            result: Task | Message = updates.result
            return result

    def _may_stop(self) -> bool:
        return self._is_stopped and self._remote_id is not None

    async def _keep(self, waits: Waits, remote_id: str) -> None:
        run = self._run
        call = [self._name, address_of(self._session.url)]
        self._remember(remote_id)
        edit = partial(_add_call, run.lease, remote_id, call)
        await waits.result(run.journal.submit(run.feed.head, edit, persists=True))

    def _remember(self, remote_id: str) -> None:
        self._remote_id = remote_id
        cancels = RemoteCancels.of(self._run.journal)
        cancels.remember(remote_id, self._session, self._options.get("headers"))

    def _id(self, key: object) -> str:
        """The same in every run, and as hard to guess as our task's id."""
        return str(UUID(digest(self._run.feed.head.id, self._name, key)[:32]))

    # What goes up to our caller

    def _relayed(self, status: Status, wait: Wait, asker: str, *first: Part) -> Status:
        message = status.message or Message([Part(f"{asker} waits for an answer")])
        parts = [*first, *message.parts]
        if request := request_in(status):
            request_id = self._id(request.id or wait.detail)
            request = request._replace(id=request_id, asked_by=request.asked_by or asker)
            parts = [Part(**request.part_fields()) if is_request(part) else part for part in parts]
        ours = Message(as_parts(parts), "agent", metadata=message.metadata)
        ours.extensions = message.extensions
        return Status(status.state, message=ours, wait=wait)

    def _pass_up(self, update: Update) -> None:
        status = update.status
        if update.artifact:
            self._pass_on(update.artifact)
        if status is None:
            return
        if status.is_waiting:
            # Not as output: a replay would skip a note that is stored, and this one must be last.
            self._is_waiting = True
            self._run.save([Status(WORKING, message=waiting_note(status.text))])
            return
        self._end_waiting()
        if status.state in ACTIVE and (status.text or status.percent is not None):
            is_percent = status.percent is not None and 0 <= status.percent <= 100
            self._run.emit(Progress(status.percent if is_percent else None, status.text))

    def _end_waiting(self) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self._run.save([Status(WORKING)])

    def _pass_on(self, artifact: Artifact) -> None:
        is_withdrawal = artifact.artifact_id in self._forwarded and not artifact.append
        if self._forward and (artifact.parts or is_withdrawal):
            self._forwarded.add(artifact.artifact_id)
            ours = f"{self._id('output')[:8]}.{artifact.artifact_id}"
            # A2A can replace an artifact, but can neither remove it nor leave it with no part.
            self._run.emit(replace(artifact, artifact_id=ours, parts=artifact.parts or [Part("")]))

    def _pass_on_reply(self, result: Task | Message) -> None:
        """Some agents answer in a message, or in their last status."""
        if isinstance(result, Message):
            self._pass_on(Artifact(result.parts))
        elif result.state is COMPLETED and result.status.content and not result.output:
            self._pass_on(Artifact(result.status.content.parts))


def _forget(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled():
        task.exception()  # nobody may be waiting for it any more


def _add_call(lease: Lease, remote_id: str, call: list[str], base: Head) -> Write | None:
    """Also after the run has lost its task, so that the remote one is followed or canceled."""
    calls = base.calls or {}
    name, address = call
    is_taken = base.lease_id not in (lease.id, None)  # its new run makes the call again
    if remote_id in calls and (is_taken or calls[remote_id] == call):
        return None
    head = revised(base)
    head.calls = {**calls, remote_id: ["" if is_taken else name, address]}
    return Write(base, head, at_end=True)
