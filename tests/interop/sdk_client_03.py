"""Drives the demo agent with the client of a2a-sdk 0.3. Arguments: the agent's URL and a token."""

import asyncio
import sys
import uuid

from a2a.client import AuthInterceptor, ClientConfig, ClientFactory, CredentialService
from a2a.client.errors import A2AClientJSONRPCError
from a2a.types import DataPart, Message, TaskIdParams, TaskQueryParams, TextPart

URL, TOKEN = sys.argv[1:3]


class Token(CredentialService):
    async def get_credentials(self, security_scheme_name, context):
        return TOKEN


async def connect(**settings):
    config = ClientConfig(**settings) if settings else None
    return await ClientFactory.connect(URL, config, interceptors=[AuthInterceptor(Token())])


async def send(client, text, task_id=None, delay=None, **metadata):
    """The task, as the SDK has put it together from the events."""
    parts = [TextPart(text=text)] + ([] if delay is None else [DataPart(data={"delay": delay})])
    message = Message(message_id=str(uuid.uuid4()), role="user", parts=parts, task_id=task_id, metadata=metadata)
    return [task async for task, _ in client.send_message(message)][-1]


def outcome(task):
    return task.status.state.value, [part.root.text for artifact in task.artifacts or () for part in artifact.parts]


async def error_code(call):
    try:
        await call
    except A2AClientJSONRPCError as failure:
        return failure.error.code


async def main():
    client, waiting, polling = (
        await connect(),
        await connect(streaming=False),
        await connect(streaming=False, polling=True),
    )
    silent = asyncio.create_task(send(client, "awake", skill="stream", delay=7))
    slow = asyncio.create_task(send(waiting, "late", skill="stream", delay=7))

    assert outcome(await send(waiting, "héllo")) == ("completed", ["héllo"])
    assert outcome(await send(client, "a b c", skill="stream", delay=0)) == ("completed", ["a", " b", " c"])

    task = await send(polling, "a b", skill="stream")
    assert outcome(task) == ("working", [])
    assert [task async for task, _ in client.resubscribe(TaskIdParams(id=task.id))][-1].status.state == "completed"
    assert outcome(await client.get_task(TaskQueryParams(id=task.id))) == ("completed", ["a b"])

    task = await send(polling, "a", skill="stream", delay=30)
    assert outcome(await client.cancel_task(TaskIdParams(id=task.id))) == ("canceled", [])
    assert await error_code(client.cancel_task(TaskIdParams(id=task.id))) == -32002
    assert await error_code(send(client, "a", task_id="none")) == -32001

    task = await send(client, "hi", skill="ask")
    assert outcome(task) == ("input-required", [])
    assert outcome(await send(client, "Ada", task_id=task.id)) == ("completed", ["Hello, Ada!"])

    assert outcome(await silent) == ("completed", ["awake"])
    assert outcome(await slow) == ("completed", ["late"])
    print("ok")


asyncio.run(main())
