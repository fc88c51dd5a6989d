"""Our schemas under the jsonschema package, and pydantic's models. test_typed.py runs it where those are installed."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import annotated_types
import pydantic
import pytest
import typing_extensions
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, RootModel, computed_field, field_validator

from a2a_core import Agent, Client, InvalidParams
from a2a_core.schema.compiling import plan_for
from a2a_core.schema.faults import Mismatch

from ..strategies import json_values
from ..typed_values import allowed_by, types


def validator(schema):
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


@st.composite
def damaged(draw, value):
    """`value` with one place changed, removed or added."""
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 3))):
        return draw(json_values)
    changed = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    action = draw(st.sampled_from(["change", "change", "remove", "add"]))
    if action == "change":
        changed[key] = draw(damaged(value[key]))
    elif action == "remove":
        del changed[key]
    else:
        changed = {**value, "extra": 1} if isinstance(value, dict) else [*value, value[key]]
    return changed


@settings(max_examples=1000)
@given(types, st.data())
def test_we_accept_what_jsonschema_does_and_give_what_it_accepts(typed, data):
    plan = plan_for(typed.annotation)
    schema = plan.document(for_output=False)
    allowed = data.draw(allowed_by(schema))
    for value in (allowed, data.draw(damaged(allowed))):
        try:
            plan.from_json(value)
        except Mismatch as error:
            is_stated_limit = "may have been rounded" in str(error)
            assert is_stated_limit or not validator(schema).is_valid(value)
    written = plan.to_json(data.draw(typed.values))
    # Without formats: a time with no zone is written with none.
    Draft202012Validator(validator(plan.document(for_output=True)).schema).validate(written)


@settings(max_examples=500)
@given(types, st.data())
def test_what_jsonschema_refuses_is_refused_or_becomes_what_it_accepts(typed, data):
    plan = plan_for(typed.annotation)
    schema = plan.document(for_output=False)
    value = data.draw(damaged(data.draw(allowed_by(schema))))
    try:
        converted = plan.from_json(value)
    except Mismatch:
        return
    Draft202012Validator(schema).validate(plan.to_json(converted))


class Seat(BaseModel):
    kind: Literal["seat"]
    row: int = Field(ge=1)


class Bed(BaseModel):
    kind: Literal["bed"]


class Order(BaseModel):
    """What to book."""

    model_config = ConfigDict(strict=True)
    flight_number: str = Field(alias="flightNumber")
    day: date
    places: list[Annotated[Seat | Bed, Field(discriminator="kind")]] = []
    then: "Order | None" = None

    @field_validator("flight_number")
    @classmethod
    def is_ours(cls, number):
        if not number.startswith("LH"):
            raise ValueError("we do not fly that")
        return number


class Receipt(BaseModel):
    order: Order
    price: Decimal

    @computed_field
    def currency(self) -> str:
        return "EUR"


class InternalReceipt(Receipt):
    margin: Decimal


def book(order: Order, seats: Annotated[int, Field(ge=1, description="How many.")] = 1) -> Receipt:
    return InternalReceipt(order=order, price=Decimal("9.90") * seats, margin=Decimal(1))


ORDER = Order(flightNumber="LH1", day=date(2030, 1, 31), places=[Seat(kind="seat", row=3)])


def agent_with(function):
    agent = Agent("Typed")
    agent.skill(function, id="it")
    return agent


def test_models_go_in_and_come_out_as_their_schemas_say():
    agent = agent_with(book)
    task = agent.send(data={"order": ORDER, "seats": 2})
    assert task.parse(Receipt) == Receipt(order=ORDER, price=Decimal("19.80"))
    assert task.data.keys() == {"order", "price", "currency"}  # and not the subclass's margin
    schema = Client(card=agent.card()).schema("it")
    validator(schema.input).validate(task.history[0].data)
    validator(schema.output).validate(task.data)
    assert not validator(schema.input).is_valid({"order": {**task.data["order"], "places": [{"kind": "seat"}]}})
    assert schema.input["properties"]["seats"] == {
        "type": "integer",
        "description": "How many.",
        "minimum": 1,
        "default": 1,
    }
    assert "{flightNumber: string, day: date as YYYY-MM-DD, places?:" in agent.card()["skills"][0]["description"]


def test_a_models_faults_are_listed_with_ours():
    order = {"flightNumber": "BA1", "places": [{"kind": "seat", "row": 0}, {"kind": "seat"}]}
    with pytest.raises(InvalidParams, match="we do not fly that") as caught:
        agent_with(book).send(data={"order": order, "seats": 0})
    places = ["/order/flightNumber", "/order/day", "/order/places/0/row", "/order/places/1/row", "/seats"]
    assert [place for place, _ in caught.value.violations] == places


def test_a_model_is_data_by_itself():
    def lone(order: Order):
        return order

    assert agent_with(lone).send(data=ORDER).parse(Order) == ORDER
    assert agent_with(lambda ctx: RootModel[list[int]]([1])).send().data == [1]


def test_two_models_with_parts_of_one_name_keep_their_own():
    class Seat(BaseModel):
        colour: str

    class Car(BaseModel):
        seat: Seat

    schema = validator(plan_for(tuple[Order, Car]).document(for_output=False))
    schema.validate([ORDER.model_dump(mode="json", by_alias=True), {"seat": {"colour": "red"}}])
    assert not schema.is_valid([ORDER.model_dump(mode="json", by_alias=True), {"seat": {"kind": "seat", "row": 1}}])


def test_a_model_that_skipped_its_checks_fails_the_skill(caplog):
    def careless() -> Seat:
        return Seat.model_construct(kind="seat", row="three")

    assert agent_with(careless).send().state == "failed"
    assert "does not fit the return annotation" in caplog.text


def test_the_marks_of_annotated_types_and_typing_extensions():
    class Sizes(typing_extensions.TypedDict):
        name: typing_extensions.ReadOnly[Annotated[str, annotated_types.Len(1, 3), typing_extensions.Doc("Short.")]]
        size: typing_extensions.NotRequired[Annotated[int, annotated_types.Interval(gt=0, le=9)]]

    schema = plan_for(Sizes).document(for_output=False)
    assert schema["required"] == ["name"]
    assert schema["properties"] == {
        "name": {"type": "string", "description": "Short.", "minLength": 1, "maxLength": 3},
        "size": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9},
    }


def test_a_field_may_be_a_parameters_default():
    def tag(
        name: str = Field(min_length=2, description="Whose."),
        n: int = Field(3, ge=1),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ):
        tags.append(name)
        return [n, tags]

    agent = agent_with(tag)
    assert [agent.send(name).data for name in ("Ada", "Bob")] == [[3, ["Ada"]], [3, ["Bob"]]]
    with pytest.raises(InvalidParams, match="n must be at least 1; name is required"):
        agent.send(data={"n": 0})
    assert Client(card=agent.card()).schema("it").input["properties"] == {
        "name": {"type": "string", "description": "Whose.", "minLength": 2},
        "n": {"type": "integer", "minimum": 1, "default": 3},
        "tags": {"type": "array", "items": {"type": "string"}},
    }


def test_the_schema_of_a_pydantic_dataclass_has_its_fields_rules():
    @pydantic.dataclasses.dataclass
    class Row:
        number: int = Field(ge=1)
        tags: list[str] = Field(default_factory=list)

    plan = plan_for(Row)
    schema = plan.document(for_output=False)
    assert (schema["required"], schema["properties"]["number"]) == (["number"], {"type": "integer", "minimum": 1})
    assert plan.from_json({"number": 2}) == Row(number=2)


def test_a_rule_that_we_would_not_enforce_is_an_error():
    def validated(name: Annotated[str, AfterValidator(str.strip)]): ...

    def aliased(name: Annotated[str, Field(alias="Name")]): ...

    def as_default(name: str = Field(alias="Name")): ...

    for function in (validated, aliased, as_default):
        with pytest.raises(TypeError, match="parameter 'name'"):
            agent_with(function)
