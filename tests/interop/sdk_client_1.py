"""Drives the demo agent with the client of a2a-sdk 1.x. Arguments: the agent's URL, a token and a binding."""

import asyncio
import sys
import uuid

from a2a.client import AuthInterceptor, ClientConfig, CredentialService, create_client
from a2a.helpers import new_data_part
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError

URL, TOKEN, BINDING = sys.argv[1:]


class Token(CredentialService):
    async def get_credentials(self, security_scheme_name, context):
        return TOKEN


async def connect(**settings):
    if BINDING != "JSONRPC":
        settings["supported_protocol_bindings"] = [BINDING]
    if BINDING == "GRPC":
        import grpc

        settings["grpc_channel_factory"] = grpc.aio.insecure_channel
    return await create_client(URL, ClientConfig(**settings) if settings else None, [AuthInterceptor(Token())])


async def send(client, text, task_id=None, delay=None, **metadata):
    parts = [Part(text=text)] + ([] if delay is None else [new_data_part({"delay": delay})])
    message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=parts, task_id=task_id)
    return [event async for event in client.send_message(SendMessageRequest(message=message, metadata=metadata))]


def chunks(events):
    return [event.artifact_update.artifact.parts[0].text for event in events if event.HasField("artifact_update")]


async def fails(call, kind):
    try:
        await call
    except kind:
        return True
    return False


async def main():
    client, waiting, polling = (
        await connect(),
        await connect(streaming=False),
        await connect(streaming=False, polling=True),
    )
    silent = asyncio.create_task(send(client, "awake", skill="stream", delay=7))
    seconds = 0 if BINDING == "HTTP+JSON" else 7  # there a send is not kept alive
    slow = asyncio.create_task(send(waiting, "late", skill="stream", delay=seconds))

    (reply,) = await send(waiting, "héllo")
    assert (reply.task.status.state, reply.task.artifacts[0].parts[0].text) == (TaskState.TASK_STATE_COMPLETED, "héllo")

    events = await send(client, "a b c", skill="stream", delay=0)
    assert chunks(events) == ["a", " b", " c"]
    assert events[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED

    task = (await send(polling, "a b", skill="stream"))[0].task
    assert task.status.state == TaskState.TASK_STATE_WORKING
    followed = [event async for event in client.subscribe(SubscribeToTaskRequest(id=task.id))]
    assert followed[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED
    assert (await client.get_task(GetTaskRequest(id=task.id))).artifacts[0].parts[0].text == "a b"

    task = (await send(polling, "a", skill="stream", delay=30))[0].task
    assert (await client.cancel_task(CancelTaskRequest(id=task.id))).status.state == TaskState.TASK_STATE_CANCELED
    assert await fails(client.cancel_task(CancelTaskRequest(id=task.id)), TaskNotCancelableError)
    assert await fails(send(client, "a", task_id="none"), TaskNotFoundError)

    question = (await send(client, "hi", skill="ask"))[-1].status_update
    assert question.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    assert chunks(await send(client, "Ada", task_id=question.task_id)) == ["Hello, Ada!"]

    page = await client.list_tasks(ListTasksRequest(context_id=question.context_id, include_artifacts=True))
    assert [(task.id, len(task.artifacts)) for task in page.tasks] == [(question.task_id, 1)]

    assert chunks(await silent) == ["awake"]
    assert (await slow)[0].task.artifacts[0].parts[0].text == "late"
    print("ok")


asyncio.run(main())
