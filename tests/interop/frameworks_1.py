"""Callers that need the official SDK at 1.x: URL WAY... -> JSON of what each of them read."""

import asyncio
import json
import sys

import httpx
from a2a.client import A2ACardResolver, create_client
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_text_message
from a2a.types import Role, SendMessageRequest
from agent_framework_a2a import A2AAgent
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

QUESTIONS = ("question", "choice", "login", "draft")


class Delegating(BaseLlm):
    """Passes the request to its tool, and repeats the tool's result."""

    model: str = "stub"

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[0]
        if last.function_response:
            part = types.Part(text=last.function_response.response["result"])
        else:
            part = types.Part.from_function_call(name="remote", args={"request": last.text})
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


async def run_adk(agent, way):
    """The text that ADK keeps in its session. A question is noted and answered."""
    runner = InMemoryRunner(agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
    read = []
    reply = types.Part(text=way)
    while reply:
        message = types.Content(role="user", parts=[reply])
        reply = None
        async for event in runner.run_async(user_id="u", session_id=session.id, new_message=message):
            if event.partial:
                continue
            parts = (event.content and event.content.parts) or []
            texts = [part.text for part in parts if part.text and not part.thought]
            read += texts or [event.error_message or ""]
            for call in event.get_function_calls():
                if call.id in (event.long_running_tool_ids or ()):
                    read += map(str, (call.args or {}).values())
                    response = types.FunctionResponse(id=call.id, name=call.name, response={"result": "Those"})
                    reply = types.Part(function_response=response)
    return "".join(read)


def remote(url):
    return RemoteA2aAgent("remote", agent_card=f"{url}/.well-known/agent-card.json")


async def adk(url, way):
    return await run_adk(remote(url), way)


async def adk_tool(url, way):
    return await run_adk(LlmAgent(name="boss", model=Delegating(), tools=[AgentTool(remote(url))]), way)


async def run_microsoft(url, way, ask):
    async with httpx.AsyncClient() as http:
        card = await A2ACardResolver(http, url).get_agent_card()  # without a card it never streams
    async with A2AAgent(agent_card=card) as agent:
        session = agent.create_session()
        read = await ask(agent, way, session)
        if way in QUESTIONS:
            read += await ask(agent, "Those", session)
        return read


def shown(contents):
    return "".join(content.text or "" for content in contents)


async def microsoft(url, way):
    async def ask(agent, text, session):
        response = await agent.run(text, session=session)
        return "".join(shown(message.contents) for message in response.messages)

    return await run_microsoft(url, way, ask)


async def microsoft_stream(url, way):
    async def ask(agent, text, session):
        return "".join([shown(update.contents) async for update in agent.run(text, session=session, stream=True)])

    return await run_microsoft(url, way, ask)


async def sdk(url, way):
    """Prints each chunk, and the message of the last status."""
    client = await create_client(url)
    read = []
    message = new_text_message(way, role=Role.ROLE_USER)
    for _ in range(2 if way in QUESTIONS else 1):
        status = None
        async for event in client.send_message(SendMessageRequest(message=message)):
            if event.HasField("artifact_update"):
                read.append(get_artifact_text(event.artifact_update.artifact))
                read += map(json.dumps, get_data_parts(event.artifact_update.artifact.parts))
            elif event.HasField("message"):
                read.append(get_message_text(event.message))
            elif event.HasField("status_update"):
                status = event.status_update.status
            else:
                status = event.task.status
                read += map(get_artifact_text, event.task.artifacts)
                message = new_text_message("Those", task_id=event.task.id, role=Role.ROLE_USER)
        if status:
            read.append(get_message_text(status.message))
    return "".join(read)


async def main(url, *ways):
    results = {}
    for caller in (adk, adk_tool, microsoft, microsoft_stream, sdk):
        results[caller.__name__] = read = {}
        for way in ways:
            try:
                read[way] = await caller(url, way)
            except Exception as error:
                read[way] = f"raised {error!r}"
    print(json.dumps(results))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
