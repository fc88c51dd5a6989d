"""The agent that real MCP clients call."""

import asyncio
from dataclasses import dataclass
from datetime import date

from a2a_core import Agent, Context, Part, Progress
from a2a_core.mcp import MCP


@dataclass
class Line:
    item: str
    count: int


@dataclass
class Address:
    city: str


@dataclass
class Order:
    day: date
    to: Address
    lines: list[Line]


def add(a: int, b: int = 1) -> int:
    """Add numbers."""
    return a + b


def order(ctx: Context, shop: str) -> Order:
    """Place an order."""
    return ctx.ask("order", f"What from {shop}?", Order)


async def slow(ctx: Context, seconds: float) -> str:
    """Take a while."""
    ctx.emit(Progress(50, "Halfway"))
    await asyncio.sleep(seconds)
    return "Rested"


def thumbnail(photo: Part) -> Part:
    """Shrink a photo."""
    return Part(raw=photo.raw[:1], media_type="image/png")


def make_agent(**options):
    agent = Agent("Shop", **options)
    agent.skill(add, default=True)
    for skill in (order, slow, thumbnail):
        agent.skill(skill)
    agent.mount(MCP())
    return agent


agent = make_agent()
