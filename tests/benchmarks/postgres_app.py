"""The agent of the PostgreSQL benchmark."""

import asyncio
import os
import time

import psycopg

from a2a_core import Agent, InputRequired, Limits, PostgresStore, Push

URL = os.environ["DATABASE"]
AHEAD = float(os.environ.get("AHEAD", 0))  # seconds by which its clock is fast
agent = Agent(
    "Benchmark",
    store=PostgresStore(lambda: psycopg.connect(URL, connect_timeout=5, tcp_user_timeout=10_000)),
    auth=lambda request: request.headers.get("x-caller", "alice"),
    push=Push(allow=["127.0.0.1"], backoff=600),
    limits=Limits(running=2000),  # one caller's share must hold the 1,000 tasks to recover
    clock=lambda: time.time() + AHEAD,
)


@agent.skill(default=True)
async def echo(ctx):
    return ctx.text


@agent.skill
async def chat(ctx):
    return str(len(ctx.conversation))


@agent.skill
async def work(ctx):
    return str(sum(number * number for number in range(30_000)))


@agent.skill
def compute(ctx):
    return str(sum(number * number for number in range(1_000_000)))


@agent.skill
async def stamps(ctx):
    while True:
        yield f"<{time.time()}>"
        await asyncio.sleep(0.2)


@agent.skill(restartable=True)
async def job(ctx):
    await asyncio.sleep(float(os.environ.get("JOB_SECONDS", 0)))
    return "done"


@agent.skill
async def ask(ctx):
    return InputRequired("And then?")


@agent.skill(ttl=1)
async def silent(ctx):
    await asyncio.sleep(600)


agent.skill(echo, id="once", once=True)
app = agent.asgi
