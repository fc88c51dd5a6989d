"""An agent with a typed skill, for the official SDKs and agent frameworks to call."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from a2a_core import Agent, Bounds

agent = Agent("Travel desk")


@dataclass
class Ticket:
    flight: str
    weekday: str
    seats: list[int]


@agent.skill(default=True)
def book(flight: str, day: date, seat_count: Annotated[int, Bounds(ge=1)] = 1) -> Ticket:
    """Book seats."""
    return Ticket(flight, f"{day:%A}", list(range(seat_count)))


@agent.skill
def double(number: int) -> int:
    """Double a number."""
    return number * 2
