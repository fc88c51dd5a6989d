"""An A2A server from the four pieces, with no `Agent`: `uvicorn examples.pieces_server:app`.

It serves the card, send, stream, get and cancel. Authentication and limits are its host's job.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any

from a2a_core import (
    A2AError,
    Context,
    InvalidParams,
    SkillRegistry,
    Task,
    TaskFailed,
    TaskManager,
    jsonrpc,
    sse,
)
from a2a_core.protocol import forms

skills = SkillRegistry()
tasks = TaskManager()
running: dict[str, asyncio.Task[Task]] = {}


@skills.register
async def spell(ctx: Context) -> AsyncIterator[str]:
    """Repeat the message, letter by letter."""
    for letter in ctx.text:
        yield letter
        await asyncio.sleep(0.02)


def start(params: Any) -> tuple[Task, bool]:
    """A task whose skill begins at the loop's next turn, and whether the caller waits for it."""
    send = forms.read_send(params)
    skill = skills.choose(send.named_skill())
    if send.message.task_id:
        raise InvalidParams("This agent asks no questions, so a message cannot name a task")
    task = tasks.create(send.message, skill=skill.id)
    send.turn.messages = task.history  # with the task's ids
    call = skill.call_async(send, on_event=partial(tasks.add_event, task.id))
    running[task.id] = asyncio.create_task(call)
    running[task.id].add_done_callback(lambda _: running.pop(task.id))
    return task, send.wait


async def send_message(params: Any) -> Any:
    """SendMessage."""
    task, waits = start(params)
    if waits:
        await asyncio.wait([running[task.id]])
    return {"task": forms.write_task(tasks.get(task.id))}


def get_task(params: Any) -> Any:
    """GetTask."""
    return forms.write_task(tasks.get(forms.read_task_id(params)))


def cancel_task(params: Any) -> Any:
    """CancelTask."""
    task = tasks.cancel(forms.read_task_id(params))
    if task.id in running:
        running[task.id].cancel()
    return forms.write_task(task)


async def stream_message(call: jsonrpc.Call) -> AsyncIterator[str]:
    """The replies to SendStreamingMessage."""
    try:
        task, _ = start(call.params)
        with tasks.follow(task.id) as updates, suppress(TaskFailed):  # its status has said so
            yield jsonrpc.success(call.id, {"task": forms.write_task(task)})
            async for update in updates:
                yield jsonrpc.success(call.id, forms.write_update(task, update))
    except A2AError as error:
        yield jsonrpc.failure(call.id, error)


METHODS: dict[str, Any] = {
    "SendMessage": send_message,
    "GetTask": get_task,
    "CancelTask": cancel_task,
}


async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    """The ASGI app. Any GET gets the card, and any POST is JSON-RPC."""
    if scope["type"] != "http":
        return
    body = b""
    event: dict[str, Any] = {"more_body": True}
    while event.get("more_body"):
        event = await receive()
        body += event.get("body", b"")
    call = jsonrpc.parse(body)
    streams = isinstance(call, jsonrpc.Call) and call.method == "SendStreamingMessage"
    headers = sse.HEADERS if streams else {"content-type": "application/json"}
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": 200, "headers": pairs})
    last = ""
    if scope["method"] == "GET":
        url = f"{scope['scheme']}://{dict(scope['headers'])[b'host'].decode()}/"
        last = json.dumps(forms.write_card("Speller", "Spells things out.", url, skills))
    elif streams and isinstance(call, jsonrpc.Call):
        async for reply in stream_message(call):
            await send({"type": "http.response.body", "body": sse.encode(reply), "more_body": True})
    else:
        last = await jsonrpc.dispatch_async(body, METHODS) or ""
    await send({"type": "http.response.body", "body": last.encode()})
