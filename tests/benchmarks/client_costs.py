"""A client's own CPU, in microseconds, as JSON. The arguments are the client's name and an agent's URL."""

import asyncio
import json
import sys
import time
import uuid

from a2a_core import AsyncClient, Client

from .real_callers import LONG_TEXT

CHUNKS = 1000


async def sdk(url):
    from a2a.client import ClientConfig, create_client
    from a2a.types import Message, Part, Role, SendMessageRequest

    clients = [await create_client(url, ClientConfig(streaming=streaming)) for streaming in (False, True)]

    def events(text, streaming):
        message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[Part(text=text)])
        return clients[streaming].send_message(SendMessageRequest(message=message))

    async def send(text):
        return [event.task.artifacts[0].parts[0].text async for event in events(text, False)][0]

    async def stream(text):
        updates = [event.artifact_update async for event in events(text, True) if event.HasField("artifact_update")]
        return "".join(update.artifact.parts[0].text for update in updates)

    return send, stream


async def async_client(url):
    client = AsyncClient(url)

    async def send(text):
        return (await client.send(text)).text

    async def stream(text):
        return "".join([update.text async for update in client.stream(text)])

    return send, stream


async def sync_client(url):
    client = Client(url)

    async def send(text):
        return client.send(text).text

    async def stream(text):
        return "".join(update.text for update in client.stream(text))

    return send, stream


async def cost(call, text, expected, times):
    await call(text)
    start = time.process_time()
    for _ in range(times):
        assert await call(text) == expected
    return (time.process_time() - start) / times * 1e6


async def main(name, url):
    send, stream = await globals()[name](url)
    counted = "".join(f"{number}," for number in range(CHUNKS))
    return {
        "a send": await cost(send, "hello", "hello", 500),
        "a send of 64 KB": await cost(send, LONG_TEXT, LONG_TEXT, 100),
        "a stream of one piece": await cost(stream, "hello", "hello", 300),
        "a chunk": await cost(stream, f"count {CHUNKS} 0.001", counted, 1) / CHUNKS,
        "a chunk in a burst": await cost(stream, f"count {CHUNKS} turn", counted, 5) / CHUNKS,
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
