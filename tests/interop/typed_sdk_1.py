"""Calls typed_app with a2a-sdk 1.x and with ADK, by what its card says. Argument: the agent's URL."""

import asyncio
import json
import sys
import uuid

import httpx
import jsonschema
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_data_parts, new_data_part
from a2a.types import Message, Role, SendMessageRequest
from a2a.utils.errors import InvalidParamsError
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from google.genai import types
from google.protobuf.json_format import MessageToDict

URL = sys.argv[1]
ARGUMENTS = {"flight": "LH1", "day": "2030-01-31", "seat_count": 2}
TICKET = {"flight": "LH1", "weekday": "Thursday", "seats": [0, 1]}


async def send(client, data, media_type):
    message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[new_data_part(data, media_type)])
    artifacts = []
    async for event in client.send_message(SendMessageRequest(message=message)):
        artifacts += [event.artifact_update.artifact] if event.HasField("artifact_update") else event.task.artifacts
    (artifact,) = artifacts
    return artifact


async def sdk(config):
    async with httpx.AsyncClient() as http:
        card = await A2ACardResolver(http, URL).get_agent_card()
    published, hints = (MessageToDict(one.params) for one in card.capabilities.extensions if "a2a-protocol" in one.uri)
    schemas = {entry["mediaType"]: entry["schema"] for entry in published["schemas"]}
    book, double = hints["skills"]
    client = await create_client(URL, config)
    for hint, data, expected in ((book, ARGUMENTS, TICKET), (double, {"number": 21}, 42)):
        jsonschema.validate(data, schemas[hint["canonicalInputMode"]])
        artifact = await send(client, data, hint["canonicalInputMode"])
        (result,) = get_data_parts(artifact.parts)
        assert result == json.loads(get_artifact_text(artifact)) == expected
        assert artifact.parts[0].media_type == hint["canonicalOutputMode"]
        jsonschema.validate(result, schemas[hint["canonicalOutputMode"]])
    try:
        await send(client, {"number": 2.5}, double["canonicalInputMode"])
    except InvalidParamsError as error:
        assert "number must be an integer, not 2.5" in str(error)
    else:
        raise AssertionError("2.5 passed for an integer")


async def adk(text):
    runner = InMemoryRunner(RemoteA2aAgent("remote", agent_card=f"{URL}/.well-known/agent-card.json"))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
    message = types.Content(role="user", parts=[types.Part(text=text)])
    read = []
    async for event in runner.run_async(user_id="u", session_id=session.id, new_message=message):
        if not event.partial:
            read += [part.text or "" for part in (event.content and event.content.parts) or []]
            read.append(event.error_message or "")
    return "".join(read)


async def main():
    for streaming in (True, False):
        for binding in ("JSONRPC", "HTTP+JSON"):
            await sdk(ClientConfig(streaming=streaming, supported_protocol_bindings=[binding]))
    assert json.loads(await adk(json.dumps(ARGUMENTS))) == TICKET
    complaint = await adk("Book me a flight")  # its model needs to read how to do better
    assert "day is required" in complaint and "seat_count (integer" in complaint, complaint
    print("ok")


asyncio.run(main())
