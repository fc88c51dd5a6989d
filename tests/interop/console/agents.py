"""Agents for the console to call."""

import base64
import enum
import hashlib
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Literal

from a2a_core import Agent, Artifact, Bounds, Context, InputRequired, Metadata, Part, Progress, SkillError

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><a href=/x>'\"&amp;"


def agent_with(skill, examples=(), **options):
    agent = Agent("Test agent", console=True, **options)
    agent.skill(skill, examples=examples)
    return agent


@dataclass
class Ticket:
    flight: str
    day: date
    seats: int


def travel_desk(**options):
    agent = Agent("Travel desk", "Finds flights, books seats and plans trips.", **options)

    @agent.skill(default=True, examples=["Rome"])
    def weather(city: Annotated[str, "A city"]) -> str:
        """Today's weather."""
        return f"Sunny in {city}"

    @agent.skill(examples=['{"flight": "LH1", "day": "2030-01-31", "seats": 2}'])
    def book(flight: str, day: date, seats: Annotated[int, Bounds(ge=1, le=9)] = 1) -> Ticket:
        """Book seats on a flight.

        Args:
            flight: The flight number.
        """
        return Ticket(flight, day, seats)

    @agent.skill
    def plan(ctx):
        """Plan a trip, day by day."""
        if not ctx.resumed:
            yield InputRequired("Where to?")
        if ctx.text == "Atlantis":
            raise SkillError("No flights go there")
        yield Progress(30, "Searching")
        yield from ("Two days ", "in ", ctx.text)
        yield Artifact([Part(raw=b"BEGIN:VCALENDAR", filename="trip.ics", media_type="text/calendar")], name="Calendar")
        yield Metadata(price=420)

    return agent


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Line:
    sku: Annotated[str, Bounds(pattern="^[A-Z]+$")]
    count: int = 1


@dataclass
class Address:
    city: str
    forward: "Address | None" = None


@dataclass
class Order:
    lines: list[Line]
    tags: list[str] = field(default_factory=list)


def order(
    order: Order,
    note: str | None,
    speed: Speed = Speed.SLOW,
    gift: bool = False,
    address: Address | None = None,
    size: int | Literal["any"] = "any",
    limit: int | None = 5,
    point: tuple[float, float] = (1.5, 2),
    extra: dict[str, Any] | None = None,
    serial: int = 0,
):
    """Place an order."""
    return dict(locals())


def mirror(ctx):
    """Say what came."""
    files = [[file.filename, file.media_type, hashlib.sha256(file.raw).hexdigest()] for file in ctx.files]
    return {"text": ctx.text, "data": ctx.data, "files": files}


def measure(photo: Part) -> str:
    """Measure a file."""
    return f"{len(photo.raw)} bytes"


def hostile_agent(**options):
    urls = {"documentation_url": "javascript:alert(3)", "icon_url": "/icon"}
    agent = Agent(MARKUP, MARKUP + "!", version=MARKUP, console=True, **urls, **options)

    @agent.skill(name=MARKUP, description=MARKUP, examples=[MARKUP], tags=[MARKUP])
    def attack(ctx: Context, text: Annotated[str, MARKUP] = MARKUP, kind: Literal["<b>", "<i>"] = "<b>"):
        if ctx.resumed:
            raise SkillError(MARKUP)
        yield Progress(1, MARKUP)
        yield MARKUP
        yield {MARKUP: MARKUP, "__proto__": {"polluted": 1}}
        yield Metadata(note=MARKUP)
        page = b"<script>alert(4)</script>"
        files = [
            Part(raw=page, filename="page.html", media_type="text/html"),
            Part(raw=b"<svg onload='alert(5)'/>", filename=MARKUP, media_type="image/svg+xml"),
            Part(raw=page, filename="photo\u202egnp.exe", media_type="image/png"),
            Part(raw=PIXEL, filename="../../pixel.png", media_type="image/png"),
            Part(url="javascript:alert(6)", filename="link"),
            Part(url="/tracker.png", media_type="image/png"),
            Part(text="W" * 3000),
        ]
        yield Artifact(files, name=MARKUP, description=MARKUP)
        yield InputRequired(MARKUP)

    return agent
