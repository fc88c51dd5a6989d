"""A small agent to try things on."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from . import Agent, Context, InputRequired, InvalidParams, Progress


def demo_agent(**options: Any) -> Agent:
    """An agent with the three skills below. `options` are those of `Agent`."""
    agent = Agent("Demo agent", "Echoes, streams and asks a question.", **options)
    agent.skill(echo, default=True, examples=["Hello"])
    agent.skill(stream, examples=["one word at a time"])
    agent.skill(ask, examples=["Hello"])
    return agent


def echo(ctx: Context) -> str:
    """Repeat the message."""
    return ctx.text


async def stream(ctx: Context) -> AsyncIterator[Progress | str]:
    """Repeat the message word by word.
    The metadata key `delay` sets the seconds before each word.
    """
    delay = ctx.metadata.get("delay", 0.2)
    if not isinstance(delay, int | float) or not 0 <= delay <= 60:
        raise InvalidParams("Invalid params: metadata.delay must be a number from 0 to 60")
    yield Progress(0, "Starting")
    for index, word in enumerate(ctx.text.split()):
        await asyncio.sleep(delay)
        yield f" {word}" if index else word


def ask(ctx: Context) -> InputRequired | str:
    """Ask for a name, then greet."""
    if not ctx.resumed:
        return InputRequired("What is your name?")
    return f"Hello, {ctx.text}!"
