"""One job with five arguments, typed and untyped, as a skill and as a FastAPI route."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from a2a_core import Agent, Bounds

agent = Agent("Benchmark")
ours = agent.asgi
fastapi = FastAPI()
Cabin = Literal["economy", "first"]


@dataclass
class Ticket:
    code: str
    day: date
    seats: int


class Booking(BaseModel):
    flight: str
    day: date
    seats: Annotated[int, Field(ge=1)]
    cabin: Cabin
    names: list[str]


class TicketModel(BaseModel):
    code: str
    day: date
    seats: int


def untyped_ticket(data):
    return {"code": f"booked {data['flight']}", "day": data["day"], "seats": data["seats"]}


@agent.skill
async def typed(flight: str, day: date, seats: Annotated[int, Bounds(ge=1)], cabin: Cabin, names: list[str]) -> Ticket:
    return Ticket(f"booked {flight}", day, seats)


@agent.skill(default=True)
async def untyped(ctx):
    return untyped_ticket(ctx.data)


@fastapi.post("/typed")
async def typed_route(booking: Booking) -> TicketModel:
    return TicketModel(code=f"booked {booking.flight}", day=booking.day, seats=booking.seats)


@fastapi.post("/untyped")
async def untyped_route(request: Request):
    return JSONResponse(untyped_ticket(await request.json()))
