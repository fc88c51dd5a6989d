"""Calls typed_app with a2a-sdk 0.3, whose data parts have no media type. Argument: the agent's URL."""

import asyncio
import json
import sys
import uuid

from a2a.client import ClientConfig, ClientFactory
from a2a.client.errors import A2AClientJSONRPCError
from a2a.types import DataPart, Message
from a2a.utils import get_artifact_text, get_data_parts

TICKET = {"flight": "LH1", "weekday": "Thursday", "seats": [0, 1]}


async def send(client, skill, **data):
    message = Message(message_id=str(uuid.uuid4()), role="user", parts=[DataPart(data=data)], metadata={"skill": skill})
    task = [task async for task, _ in client.send_message(message)][-1]
    (artifact,) = task.artifacts
    return get_data_parts(artifact.parts), json.loads(get_artifact_text(artifact))


async def main():
    for streaming in (True, False):
        client = await ClientFactory.connect(sys.argv[1], ClientConfig(streaming=streaming))
        assert len((await client.get_card()).capabilities.extensions[0].params["schemas"]) == 4
        assert await send(client, "book", flight="LH1", day="2030-01-31", seatCount=2) == ([TICKET], TICKET)
        assert await send(client, "double", number=21) == ([{"value": 42}], 42)
        try:
            await send(client, "double", number=2.5)
        except A2AClientJSONRPCError as error:
            assert (error.error.code, error.error.data["fieldViolations"][0]["field"]) == (-32602, "/number")
        else:
            raise AssertionError("2.5 passed for an integer")
    print("ok")


asyncio.run(main())
