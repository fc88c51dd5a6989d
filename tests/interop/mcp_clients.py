"""Real MCP clients call tests/mcp/shop.py. The arguments are a function's name and a URL."""

import asyncio
import json
import os
import sys
from contextlib import suppress

FORMS = {
    "What from Ann?": {"day": "2030-01-31", "lines": '[{"item": "tea", "count": 2}]'},
    "What from Ann?\nto:": {"city": "Rome"},
}
ORDER = {"day": "2030-01-31", "to": {"city": "Rome"}, "lines": [{"item": "tea", "count": 2}]}


async def check_session(client):
    """For either version of `mcp`, which spell their fields differently."""
    notes = []

    async def note(progress, total, message):
        notes.append((progress, total, message))

    async def call(name, **arguments):
        result = await client.call_tool(name, arguments, progress_callback=note)
        return result.model_dump(by_alias=True)

    assert [tool.name for tool in (await client.list_tools()).tools][:2] == ["add", "order"]
    assert (await call("add", a=2))["structuredContent"] == {"result": 3}
    assert "a must be an integer" in (await call("add", a="two"))["content"][0]["text"]
    assert (await call("order", shop="Ann"))["structuredContent"] == ORDER
    assert (await call("slow", seconds=0.7))["content"][0]["text"] == "Rested"
    assert notes == [(50, 100, "Halfway")]
    assert (await call("thumbnail", photo="data:image/png;base64,YWJj"))["content"][0]["data"] == "YQ=="


async def fill_in(context, params):
    from mcp.types import ElicitResult

    return ElicitResult(action="accept", content=FORMS[params.message])


async def official(url):
    from mcp import Client, StdioServerParameters

    def command(target):
        return StdioServerParameters(command=sys.executable, args=["-m", "a2a_core", "mcp", target])

    for server in (url, command("tests.mcp.shop:agent")):
        for mode in ("auto", "legacy"):
            async with Client(server, mode=mode, elicitation_callback=fill_in) as client:
                await check_session(client)
                assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
    async with Client(command(url.removesuffix("/mcp")), elicitation_callback=fill_in) as bridged:
        assert (await bridged.call_tool("order", {"shop": "Ann"})).structured_content == ORDER


async def giving_up(url):
    from mcp import Client

    for mode in ("auto", "legacy"):
        async with Client(url, mode=mode) as client:
            with suppress(TimeoutError):
                await asyncio.wait_for(client.call_tool("slow", {"seconds": 60}), 1)
            await client.list_tools()


async def signing_in(url):
    import httpx2
    from mcp import Client
    from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider

    class Nowhere:
        async def get_tokens(self): ...
        async def get_client_info(self): ...
        async def set_tokens(self, tokens): ...
        async def set_client_info(self, info): ...

    auth = ClientCredentialsOAuthProvider(url, Nowhere(), "client", "secret", issuer=os.environ["ISSUER"])
    assert isinstance(auth, httpx2.Auth)
    async with Client(url, auth=auth) as client:
        assert (await client.call_tool("add", {"a": 1})).structured_content == {"result": 2}


async def official_1(url):
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async with (
        streamable_http_client(url) as (read, write, _),
        ClientSession(read, write, elicitation_callback=fill_in) as client,
    ):
        await client.initialize()
        await check_session(client)
    add, *_ = await MultiServerMCPClient({"shop": {"url": url, "transport": "streamable_http"}}).get_tools()
    assert (await add.ainvoke({"a": 2}))[0]["text"] == "3"


async def fastmcp(url):
    from fastmcp import Client

    async def handler(message, kind, params, context):
        return FORMS[message]

    async with Client(url, elicitation_handler=handler) as client:
        assert (await client.call_tool("add", {"a": 2})).structured_content == {"result": 3}
        assert (await client.call_tool("order", {"shop": "Ann"})).data.lines[0].count == 2

    from fastmcp_tasks import call_tool_task

    async with Client(url, elicitation_handler=handler) as client:
        task = await call_tool_task(client, "slow", {"seconds": 1})
        assert (await task.status()).status_message == "Halfway"
        assert (await task.result()).content[0].text == "Rested"


# The stub model calls the tool that the prompt names, follows the words if it gets any, and repeats the result.
PROMPTS = [json.dumps(["add", {"a": 2}]), json.dumps(["order", {"shop": "Ann"}])]


def check_answers(total, order):
    assert "3" in total, total
    assert "tea" in order, order
    assert "not the result" not in order, order


async def openai_agents(url):
    from agents import Agent, Runner, set_default_openai_api
    from agents.mcp import MCPServerStreamableHttp

    set_default_openai_api("chat_completions")
    async with MCPServerStreamableHttp({"url": url}) as server:
        agent = Agent("Caller", model="gpt-5", mcp_servers=[server])
        check_answers(*[(await Runner.run(agent, prompt)).final_output for prompt in PROMPTS])


async def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset

    agent = Agent("openai-chat:gpt-5", toolsets=[MCPToolset(url)])
    check_answers(*[(await agent.run(prompt)).output for prompt in PROMPTS])


async def langchain(url):
    from langchain.agents import create_agent
    from langchain.mcp import MCPAdapter
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    async with MCPAdapter(url) as adapter:
        agent = create_agent("openai:gpt-5", await adapter.list_tools(), checkpointer=InMemorySaver())
        threads = [{"configurable": {"thread_id": name}} for name in "ab"]
        total = await agent.ainvoke({"messages": [PROMPTS[0]]}, threads[0])
        (interrupt,) = (await agent.ainvoke({"messages": [PROMPTS[1]]}, threads[1]))["__interrupt__"]
        requests = interrupt.value["requests"]
        responses = {one["key"]: {"action": "accept", "content": FORMS[one["message"]]} for one in requests}
        order = await agent.ainvoke(Command(resume={"responses": responses}), threads[1])
        check_answers(total["messages"][-1].text, order["messages"][-1].text)


asyncio.run(globals()[sys.argv[1]](sys.argv[2]))
