"""An agent whose lifespan holds an httpx client, for each host. It notes what happens in the file `events`."""

import os
from contextlib import asynccontextmanager, contextmanager

import httpx

from a2a_core import Agent, Request, SQLiteStore

OPTIONS = {"base_url": os.environ["UPSTREAM"], "trust_env": False}


def note(event):
    with open("events", "a") as file:
        print(os.getpid(), event, file=file)


@asynccontextmanager
async def async_client():
    async with httpx.AsyncClient(**OPTIONS) as client:
        await client.get("/")  # its connection now belongs to this loop
        note("entered")
        yield client
    note("left")


@contextmanager
def plain_client():
    with httpx.Client(**OPTIONS) as client:
        client.get("/")
        note("entered")
        yield client
    note("left")


async def async_fetch(ctx):
    yield "begun, "
    await ctx.wait(float(ctx.text))
    yield (await ctx.resources.get("/")).json()
    note("fetched")


def plain_fetch(ctx):
    yield "begun, "
    ctx.wait(float(ctx.text))
    yield ctx.resources.get("/").json()
    note("fetched")


is_plain = "PLAIN" in os.environ
queue = {"store": SQLiteStore("tasks.db"), "queue": bool} if "QUEUE" in os.environ else {}
grace = float(os.environ.get("GRACE", 10))
agent = Agent("Shop", lifespan=plain_client if is_plain else async_client, grace=grace, **queue)
agent.skill(plain_fetch if is_plain else async_fetch, id="fetch")
wsgi = agent.wsgi


def wrapped():
    from fastapi import FastAPI

    return agent.asgi.wrap(FastAPI())


def mounted():
    from fastapi import FastAPI

    @asynccontextmanager
    async def lifespan(app):
        agent.close_on_signal()
        yield
        await agent.close_async()

    app = FastAPI(lifespan=lifespan)
    app.mount("/", agent.asgi)
    return app


def on_aiohttp(argv):
    from aiohttp import web

    async def serve(request):
        reply = await agent.handle_async(Request(request.method, request.path, request.headers, await request.read()))
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        await response.prepare(request)
        async for chunk in reply:
            await response.write(chunk)
        return response

    app = web.Application()
    app.add_routes([web.route("*", "/{path:.*}", serve)])
    app.on_shutdown.append(lambda app: agent.close_async())
    return app
