"""Real clients make the benchmark's requests, for `captured.py` to record. Arguments: a function's name and a URL.

Each function yields a name after each call.
"""

import asyncio
import random
import sys
import uuid

CHANCE = random.Random(1)
WORDS = ["agent", "task", "Zürich", "the", '"quoted"', "of", "stream.\n", "and", "a", "result,"]
LONG_TEXT = " ".join(CHANCE.choices(WORDS, k=12_000))[: 64 * 1024]
FILE = CHANCE.randbytes(1 << 20)
CHUNKS = "count 50 turn"
TOKEN = {"Authorization": "Bearer benchmark"}


async def sdk_1(url):
    import httpx
    from a2a.client import ClientConfig, create_client
    from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest

    async def send(text, *parts, context_id=None, **config):
        client = await create_client(url, ClientConfig(**{"streaming": False, **config}))
        parts = [Part(text=text), *parts]
        message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=parts, context_id=context_id)
        events = [event async for event in client.send_message(SendMessageRequest(message=message))]
        return client, events[0].task

    client, task = await send("hello")
    yield "send"
    await client.get_task(GetTaskRequest(id=task.id))
    yield "get"
    await send("hello", supported_protocol_bindings=["HTTP+JSON"])
    yield "send, REST"
    await send("hello", context_id=str(uuid.uuid4()), httpx_client=httpx.AsyncClient(headers=TOKEN))
    yield "send, auth and contextId"
    await send(LONG_TEXT)
    yield "send, 64 KB of text"
    await send("hello", Part(raw=FILE, filename="scan.pdf", media_type="application/pdf"))
    yield "send, 1 MB file"
    await send("hello", streaming=True)
    yield "stream of one piece"
    await send(CHUNKS, streaming=True)
    yield "stream of 50 chunks"
    await send(CHUNKS, streaming=True, supported_protocol_bindings=["HTTP+JSON"])
    yield "stream of 50 chunks, REST"


async def sdk_03(url):
    from a2a.client import ClientConfig, ClientFactory, create_text_message_object

    calls = {"send": ("hello", False), "stream of one piece": ("hello", True), "stream of 50 chunks": (CHUNKS, True)}
    for name, (text, streaming) in calls.items():
        client = await ClientFactory.connect(url, ClientConfig(streaming=streaming))
        async for _ in client.send_message(create_text_message_object(content=text)):
            pass
        yield f"{name}, 0.3"


async def adk(url):
    from ..interop.frameworks_1 import adk

    await adk(url, "hello")
    yield "call from Google ADK"


async def strands(url):
    from strands.agent.a2a_agent import A2AAgent

    await A2AAgent(url).invoke_async("hello")
    yield "call from Strands"


async def mcp(url):
    from mcp import Client

    for mode, era in (("auto", ""), ("legacy", ", legacy")):
        async with Client(f"{url}/mcp", mode=mode) as client:
            await client.call_tool("add", {"a": 1, "b": 2})
            yield f"MCP call{era}"
    async with Client(f"{url}/mcp") as client:
        await client.call_tool("repeat", {"text": LONG_TEXT})
        yield "MCP call, 64 KB of text"


async def main(name, url):
    async for call in globals()[name](url):
        print(call)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
