"""Drives examples/pieces_server.py with the client of a2a-sdk 1.x. Its argument is the URL."""

import asyncio
import sys
import uuid

from a2a.client import ClientConfig, create_client
from a2a.types import CancelTaskRequest, GetTaskRequest, Message, Part, Role, SendMessageRequest, TaskState


async def send(text, **settings):
    client = await create_client(sys.argv[1], ClientConfig(**settings))
    message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[Part(text=text)])
    return client, [event async for event in client.send_message(SendMessageRequest(message=message))]


async def main():
    client, (reply,) = await send("hi", streaming=False)
    assert reply.task.artifacts[0].parts[0].text == "hi"
    assert await client.get_task(GetTaskRequest(id=reply.task.id)) == reply.task

    _, events = await send("abc")
    chunks = [event.artifact_update.artifact.parts[0].text for event in events if event.HasField("artifact_update")]
    assert (chunks, events[-1].status_update.status.state) == (list("abc"), TaskState.TASK_STATE_COMPLETED)

    _, (reply,) = await send("x" * 1000, streaming=False, polling=True)
    canceled = await client.cancel_task(CancelTaskRequest(id=reply.task.id))
    assert canceled.status.state == TaskState.TASK_STATE_CANCELED
    print("ok")


asyncio.run(main())
