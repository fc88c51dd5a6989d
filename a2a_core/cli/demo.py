"""A small agent to try things on."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any

from .. import Agent, Bounds, Context, Progress, SkillError


def demo_agent(**options: Any) -> Agent:
    """An agent with the four skills below. `options` are those of `Agent`."""
    agent = Agent("Demo agent", "Echoes, streams, asks a question and counts days.", **options)
    agent.skill(echo, default=True, examples=["Hello"])
    agent.skill(stream, examples=["one word at a time"])
    agent.skill(ask, examples=["Hello"])
    agent.skill(add_days, examples=['{"start": "2030-01-31", "days": 30}'])
    return agent


def echo(text: str) -> str:
    """Repeat the message."""
    return text


async def stream(
    text: str, delay: Annotated[float, Bounds(ge=0, le=60)] = 0.2
) -> AsyncIterator[Progress | str]:
    """Repeat the message word by word.

    Args:
        delay: The seconds before each word.
    """
    yield Progress(0, "Starting")
    for index, word in enumerate(text.split()):
        await asyncio.sleep(delay)
        yield f" {word}" if index else word


def ask(ctx: Context) -> str:
    """Ask for a name, then greet."""
    return f"Hello, {ctx.ask('name', 'What is your name?')}!"


@dataclass
class Day:
    """A day in the calendar."""

    date: date
    weekday: str


def add_days(start: date, days: int = 1) -> Day:
    """Find the day that comes some days after another.

    Args:
        start: The day to count from.
        days: How many days to add.
    """
    try:
        day = start + timedelta(days)
    except OverflowError:
        raise SkillError("That is beyond the calendar") from None
    return Day(day, f"{day:%A}")
