"""Our agent and the floor, as apps. They take the same texts as the SDK's peer."""

import asyncio
import json
import os

from a2a_core import Agent, BearerAuth, SQLiteStore
from a2a_core.mcp import MCP


async def act(ctx):
    return count(*ctx.text.split()[1:]) if ctx.text.startswith("count ") else ctx.text


def plain(ctx):
    return map("{},".format, range(int(ctx.text.split()[1]))) if ctx.text.startswith("count ") else ctx.text


async def count(total, pause):
    for number in range(int(total)):
        yield f"{number},"
        if pause != "0":
            await asyncio.sleep(0 if pause == "turn" else float(pause))


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def repeat(text: str) -> str:
    """Repeat a text."""
    return text


def make_agent(skill=act, **options):
    store = SQLiteStore(os.environ["DATABASE"]) if "DATABASE" in os.environ else None
    agent = Agent("Benchmark", store=store, **options)
    agent.skill(skill, default=True)
    agent.skill(add)
    agent.skill(repeat)
    agent.mount(MCP())
    return agent


def ours():
    return make_agent().asgi


def guarded():
    return make_agent(auth=BearerAuth("benchmark")).asgi


def threaded():
    return make_agent(plain).asgi


def wsgi():
    return make_agent(plain).wsgi


def floor():
    """Parses the request, and writes $REPLY, which is one of ours."""
    reply = json.loads(os.environ["REPLY"])

    async def app(scope, receive, send):
        if scope["type"] == "http":
            request = json.loads((await receive())["body"])
            body = json.dumps({**reply, "id": request["id"]}, separators=",:")
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body.encode()})

    return app
