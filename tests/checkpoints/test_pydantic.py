"""Checkpoints with pydantic's models and errors. interop/test_typed.py runs it where that is installed."""

from datetime import date
from decimal import Decimal

import pytest

from a2a_core import Agent

pydantic = pytest.importorskip("pydantic")


class Order(pydantic.BaseModel):
    count: int = pydantic.Field(1, gt=0)
    name: str = "tea"
    price: Decimal = pydantic.Field(Decimal(1), le=Decimal("9.5"))

    @pydantic.field_validator("name")
    @classmethod
    def check(cls, name):
        if name == "custom":
            from pydantic_core import PydanticCustomError

            raise PydanticCustomError("sold_out", "No {name}", {"name": name})
        raise ValueError("Not sold")


@pytest.mark.parametrize(
    "fields",
    [{"count": "x"}, {"count": 0, "name": "a"}, {"name": "custom"}, {"count": date(2030, 1, 2)}, {"price": 10}],
)
def test_a_validation_error_is_raised_again(fields):
    caught = []

    def work(ctx):
        try:
            ctx.step("read", lambda: Order(**fields))
        except pydantic.ValidationError as error:
            caught.append((str(error), [(one["type"], one["loc"], one["msg"]) for one in error.errors()]))
        ctx.ask("q", "?")

    agent = Agent("Desk")
    agent.skill(work)
    assert (agent.send("a", task_id=agent.send("").id).state, caught[1]) == ("completed", caught[0])
    agent.close(0)
