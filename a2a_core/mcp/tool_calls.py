"""A call of a tool, from its task to its reply.

A call waits for its task's next outcome, and gives that in the best form that the client knows:

    outcome              tasks extension    modern            legacy               no elicitation
    a quick end          result             result            result               result
    a slow end           task               result, on SSE    result, on SSE       the same
    a question           as modern, or task input_required    a request, on SSE    words
    a wait for a signal  task               words             words                words

The words name the task, and tell a model to go on with the tool `continue_task`.
"""

from __future__ import annotations

import hashlib
import json
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

from .. import A2AError, Exchange, Response, Send, Status, Task, Watch, sse
from ..errors import InternalError, TaskNotCancelable, Unavailable, UnsupportedOperation
from ..support.clocks import write_time
from ..support.jsontext import dumps, readable
from .elicitation import OpenQuestion
from .envelopes import JSON, Envelope, failure
from .tools import CONTINUE, Tool, content_of, text_block

if TYPE_CHECKING:
    from ..stores import Record

_QUICK = 0.5  # the seconds within which a call needs neither a stream nor a task
_CONTINUED = 3  # how long `continue_task` waits. One client gives up after 5 s
NOT_FOR_MODELS = "Only the user may answer this, and not through you: they need an A2A client."
WAITING = ("input-required", "auth-required")
_UNFINISHED = ("submitted", "working", *WAITING)


class ToolCall:
    """`tool` is that of the watched task, unless its skill is gone."""

    def __init__(self, call: Envelope, watch: Watch, tool: Tool | None) -> None:
        self._call = call
        self._watch = watch
        self._tool = tool
        self._is_continued = call.params["name"] == CONTINUE
        self._token = call.meta.get("progressToken") if call.may_stream else None
        self._progress = -0.001

    async def reply(self, as_task: bool = False) -> JSON | Response:
        """A result, or a stream that ends with one."""
        call = self._call
        watch = self._watch
        has_tasks = "tasks" in call.can and not watch.taskless
        try:
            if as_task and has_tasks:
                record: Record | None = watch.record()
            elif has_tasks:
                record = await self._outcome(_QUICK) or watch.record()
            elif self._is_continued:
                record = await self._outcome(_CONTINUED) or watch.record()
            else:
                record = await self._outcome(_QUICK if call.may_stream else None)
            notes = await self._notes(0)
        except BaseException:
            watch.close()
            raise
        if not record or notes or self._requests_on_stream(record):
            events = self._events(record, notes)
            return call.exchange.later("text/event-stream", events, self._refuse, watch.close)
        watch.close()
        return self._result(record, as_task)

    async def _outcome(self, timeout: float | None) -> Record | None:
        try:
            return await self._watch.outcome(timeout, or_signal=not self._is_continued)
        except Unavailable:  # as in a deploy. The task may go on, and the caller needs its id
            if self._watch.taskless:
                raise
            return self._watch.record()

    async def _notes(self, timeout: float) -> list[Status]:
        return [] if self._token is None else await self._watch.notes(timeout)

    def _result(self, record: Record, as_task: bool = False) -> JSON:
        call = self._call
        task = record.view()
        question = OpenQuestion(task, record.head.draft) if task.state in WAITING else None
        if question and call.is_modern and not as_task and (asked := question.requests(call.can)):
            state = f"{task.id}:{question.number}:{arguments_digest(call)}"
            return {
                "resultType": "input_required",
                "inputRequests": asked,
                "requestState": state,
            }
        is_running = task.state in _UNFINISHED and not question
        if "tasks" in call.can and (is_running or as_task) and not record.taskless:
            return {"resultType": "task", **task_summary(record, task)}
        result = tool_result(call, task, self._tool, record.taskless)
        if self._is_continued and task.state in _UNFINISHED:
            result["isError"] = False  # frameworks end a run after a few errors of one tool
        return result

    # The stream

    async def _events(self, record: Record | None, notes: list[Status]) -> AsyncIterator[bytes]:
        asked: list[JSON] = []
        while True:
            for note in notes:
                yield _event(self._notification(note))
            if record:
                requests = self._requests_on_stream(record)
                if not requests or requests == asked:  # the same again, if it may not wait
                    yield _event(self._call.success(self._result(record)))
                    return
                asked = requests
                for request in requests:
                    yield _event(request)
            elif not notes:
                yield sse.encode(comment="waiting")
            record, notes = await self._news()

    async def _news(self) -> tuple[Record | None, list[Status]]:
        """An outcome or some progress. After a heartbeat's time, neither."""
        heartbeat = self._call.exchange.service.limits.heartbeat
        if self._token is None:
            return await self._outcome(heartbeat), []
        deadline = time.monotonic() + heartbeat
        while True:
            notes = await self._notes(deadline - time.monotonic())
            record = await self._outcome(0)
            if record or notes or time.monotonic() >= deadline:
                return record, notes + await self._notes(0)

    def _requests_on_stream(self, record: Record) -> list[JSON]:
        """The legacy form of a question. The ids let any worker take the responses."""
        head = record.head
        if head.state not in WAITING or self._call.is_modern or not self._call.may_stream:
            return []
        question = OpenQuestion(record.view(), head.draft)
        requests = []
        for key, request in question.requests(self._call.can).items():
            request_id = f"{head.id}:{key}"
            if request["params"]["mode"] == "url":
                request["params"]["elicitationId"] = request_id
            requests.append({"jsonrpc": "2.0", "id": request_id, **request})
        return requests

    def _notification(self, note: Status) -> JSON:
        self._progress = max(note.percent or 0, round(self._progress + 0.001, 3))  # it must rise
        params = {"progressToken": self._token, "progress": self._progress, "message": note.text}
        if note.percent == self._progress:
            params["total"] = 100
        return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}

    def _refuse(self, error: A2AError) -> bytes:
        return _event(failure(self._call.id, error))


def arguments_digest(call: Envelope) -> str:
    """What ties a `requestState` to its call."""
    text = json.dumps(call.params.get("arguments") or {}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _event(message: JSON) -> bytes:
    return sse.encode(dumps(message))


async def respond(
    exchange: Exchange, record: Record, responses: JSON, cancel_on_leave: bool = False
) -> Watch | None:
    """Take those of a client's responses that are for a task's open question.

    None means that the task has had no answer from them: it may need more.
    """
    task = record.view()
    if task.state not in WAITING:
        return None
    question = OpenQuestion(task, record.head.draft)
    pieces = question.read(responses)
    if pieces is None:
        await cancel(exchange, task.id)
    if not pieces:
        return None
    answer = question.answer(question.draft | pieces)
    if answer is None:  # the rest may come later, or be coming now through another request
        answer = question.answer(await exchange.service.add_to_draft(exchange, task.id, pieces))
    return await give(exchange, answer, cancel_on_leave) if answer else None


async def give(exchange: Exchange, answer: Send, cancel_on_leave: bool = False) -> Watch | None:
    """Send an answer. None means that another has come first."""
    with suppress(UnsupportedOperation):
        return await exchange.service.begin(exchange, answer, cancel_on_leave)
    return None


async def cancel(exchange: Exchange, task_id: str) -> None:
    """Cancel a task, unless it has ended."""
    with suppress(TaskNotCancelable):
        await exchange.service.cancel(exchange, task_id)


def tool_result(call: Envelope, task: Task, tool: Tool | None, taskless: bool = False) -> JSON:
    """The result for a task in any state. Only a completed one's is no error."""
    content = content_of(task, call.version)
    ids = {"a2a/contextId": task.context_id, "a2a/state": task.state}
    result: JSON = {"content": content, "isError": True, "_meta": ids}
    if not taskless:
        ids["a2a/taskId"] = task.id
    if task.state in _UNFINISHED:
        content.insert(0, text_block(_how_to_go_on(task)))
    elif task.state != "completed":
        content.insert(0, text_block(task.status.text or f"The task was {task.state}"))
    elif tool and (structured := tool.structured(task)) is not None:
        result |= {"structuredContent": structured, "isError": False}
    elif tool and "outputSchema" in tool.listing:  # clients would raise, and show nothing
        content.append(text_block("The tool has finished without the data that it promises."))
    else:
        result["isError"] = False
    return result


def _how_to_go_on(task: Task) -> str:
    go_on = f"call {CONTINUE} with task_id {readable(task.id)}"
    lines = ["This is not the result: the task has not finished. Do not call the tool again."]
    if task.state not in WAITING:
        if task.status.text:
            lines.append(f"It says: {task.status.text}")
        return "\n".join([*lines, f"To get its result, {go_on}."])
    question = OpenQuestion(task)
    lines.append(f"It asks: {question.text(with_schema=True)}")
    if question.is_for_models:
        lines.append(f"To answer, {go_on}, question_id {readable(question.key)} and the answer.")
    else:
        lines.append(f"{NOT_FOR_MODELS} If they have, or to cancel, {go_on}.")
    return "\n".join(lines)


def task_summary(record: Record, task: Task) -> JSON:
    """What every result of the tasks extension has. Its status is that of a running task."""
    created = record.head.created
    kept = (record.kept_until or math.inf) - created
    summary: JSON = {
        "taskId": task.id,
        "status": "working",
        "createdAt": write_time(created),
        "lastUpdatedAt": write_time(task.status.timestamp or created),
        "ttlMs": None if kept == math.inf else max(math.ceil(kept * 1000), 1),
        "pollIntervalMs": round(min(max((time.time() - created) * 100, 250), 5000)),
    }
    if task.status.text:
        summary["statusMessage"] = task.status.text
    return summary


def task_in_full(call: Envelope, record: Record, tool: Tool | None) -> JSON:
    """The result of `tasks/get`."""
    task = record.view()
    rest: JSON
    question = OpenQuestion(task, record.head.draft)
    if task.state in WAITING and (requests := question.requests(call.can)):
        rest = {"status": "input_required", "inputRequests": requests}
    elif task.state in ("submitted", "working"):
        rest = {}
    elif task.state == "canceled":
        rest = {"status": "cancelled"}
    elif task.status.error_code == InternalError.code:
        error = {"code": InternalError.code, "message": task.status.text}
        rest = {"status": "failed", "error": error}
    else:  # also a question that only words can put: the client would poll for ever
        result = {"resultType": "complete", **tool_result(call, task, tool)}
        rest = {"status": "completed", "result": result}
    return task_summary(record, task) | rest
