"""Our schemas under the jsonschema package, and pydantic's models. test_typed.py runs it where those are installed."""

import dataclasses
import enum
import json
import re
from collections import deque
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID

import annotated_types
import pydantic
import pytest
import typing_extensions
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, RootModel, computed_field, field_validator

from a2a_core import Agent, Client, InvalidParams, Part
from a2a_core.typed.compiling import Compiler, plan_for
from a2a_core.typed.plans import Mismatch

from ..strategies import json_values
from ..typed_values import Access, Level, allowed_by, types

T = TypeVar("T")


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
    validator(plan.document(for_output=True)).validate(written)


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
    assert (schema["required"], schema["properties"]["number"]) == (
        ["number"],
        {"type": "integer", "minimum": 1, "title": "Number"},
    )
    assert plan.from_json({"number": 2}) == Row(number=2)


def test_a_rule_that_we_would_not_enforce_is_an_error():
    def validated(name: Annotated[str, AfterValidator(str.strip)]): ...

    def aliased(name: Annotated[str, Field(alias="Name")]): ...

    def as_default(name: str = Field(alias="Name")): ...

    for function in (validated, aliased, as_default):
        with pytest.raises(TypeError, match="parameter 'name'"):
            agent_with(function)


@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        (time, annotated_types.Timezone(None)),
        (time, annotated_types.Timezone(...)),
        (int, annotated_types.Predicate(bool)),
        (int, annotated_types.Not(bool)),
        (str, Field(exclude=True)),
        (str, Field(validation_alias="a")),
        (str, Field(serialization_alias="a")),
        (Decimal, Field(decimal_places=0)),
        (int, Field(strict=True)),
        (str, pydantic.StringConstraints(to_lower=True)),
        (UUID, pydantic.types.UuidVersion(4)),
        (int, pydantic.SkipValidation),
    ],
    ids=repr,
)
def test_each_such_rule_is_an_error(kind, mark):
    with pytest.raises(TypeError, match="would not be enforced"):
        Compiler().plan(list[Annotated[kind, mark]])


def test_marks_that_hold_only_our_bounds_or_none_are_taken():
    for annotation, good, bad in [
        (pydantic.conint(ge=1), 1, 0),
        (pydantic.constr(min_length=1, strip_whitespace=False), "a", ""),
        (pydantic.FiniteFloat, 1.5, "inf"),
        (Annotated[int, Field(title="A", examples=[1], le=1), annotated_types.Unit("m")], 1, 2),
    ]:
        assert plan_for(annotation).from_json(good) == good
        with pytest.raises(Mismatch):
            plan_for(annotation).from_json(bad)


def test_a_field_is_also_a_default_in_a_plain_dataclass_and_for_files():
    @dataclasses.dataclass
    class Row:
        number: int = Field(3, ge=1)

    def count(row: Row, files: list[Part] = Field(default_factory=list, max_length=1)):  # noqa: B008
        return [row.number, len(files)]

    assert agent_with(count).send(data={"row": {}}).data == [3, 0]
    with pytest.raises(InvalidParams, match="files must have a length of at most 1"):
        agent_with(count).send(data={"row": {}}, files=[Part(raw=b"a")] * 2)


@pydantic.dataclasses.dataclass
class Login:
    user_name: str = Field(alias="userName")
    password: str = Field(default="s3cret", exclude=True)
    tries: int = Field(default=0, ge=0)


@pydantic.dataclasses.dataclass
class StaffLogin(Login):
    badge: str = "s3cret"


@dataclasses.dataclass
class PlainStaffLogin(Login):
    badge: str = "s3cret"


LOGIN = {"userName": "ada", "tries": 0}


def test_a_pydantic_dataclass_is_written_by_pydantic_wherever_it_turns_up():
    login = Login(userName="ada")

    def everywhere(ctx, given: Any) -> dict[str, Any]:
        ctx.emit(login)
        return {"given": given, "step": ctx.step("it", lambda: login), "any": [login]}

    task = agent_with(everywhere).send(data={"given": login})
    data = [part.data for part in task.output_parts() if part.kind == "data"]
    assert data == [LOGIN, {"given": LOGIN, "step": LOGIN, "any": [LOGIN]}]
    for value in (login, StaffLogin(userName="ada"), PlainStaffLogin("ada", "s3cret", 0)):
        assert plan_for(Login).to_json(value) == LOGIN


def test_a_pydantic_dataclass_is_read_and_checked_by_pydantic():
    def enter(login: Login) -> Login:
        login.tries -= 1
        return login

    agent = agent_with(enter)
    assert agent.send(data={"userName": "ada", "tries": 1}).parse(Login) == Login(userName="ada")
    assert agent.send(data=LOGIN).state == "failed"
    with pytest.raises(InvalidParams, match="tries is not valid"):
        agent.send(data={"userName": "ada", "tries": -1})
    assert "s3cret" not in json.dumps(agent.card())


def test_type_arguments_reach_what_pydantic_defines():
    @pydantic.dataclasses.dataclass
    class Box(Generic[T]):
        item: T

    class Crate(BaseModel, Generic[T]):
        item: T

    @dataclasses.dataclass
    class Load(Generic[T]):
        box: Box[T]
        crates: list[Crate[T]]

    with pytest.raises(Mismatch) as caught:
        plan_for(Load[int]).from_json({"box": {"item": "x"}, "crates": [{"item": "x"}]})
    assert [fault.pointer for fault in caught.value.faults] == ["/box/item", "/crates/0/item"]
    load = plan_for(Load[date]).from_json({"box": {"item": "2030-01-31"}, "crates": []})
    assert plan_for(Load[date]).to_json(load)["box"] == {"item": "2030-01-31"}


class Colour(enum.Enum):
    RED = "red"


def test_a_models_defaults_of_free_text_are_withheld():
    class Inner(BaseModel):
        default: str = "s3cret"
        colour: Colour = Colour.RED

    class Outer(BaseModel):
        inner: Inner = Inner()
        keys: dict[str, int] = {"s3cret": 1}
        raw: bytes = b"s3cret"
        mistyped: int = "s3cret"
        colours: list[Colour] | None = [Colour.RED]
        price: Decimal = Decimal("1.5")

    def mirror(outer: Outer, other: Inner = Inner()) -> Outer: ...  # noqa: B008

    card = agent_with(mirror).card()
    assert "s3cret" not in json.dumps(card)
    schema = Client(card=card).schema("it").input
    outer = schema["properties"]["outer"]["properties"]
    assert (outer["colours"]["default"], outer["price"]["default"]) == (["red"], "1.5")
    inner = schema["$defs"]["Outer.Inner"]["properties"]
    assert (inner["default"]["type"], inner["colour"]["default"]) == ("string", "red")


class Spot(NamedTuple):
    x: int
    y: int = 0


class Unusual(BaseModel):
    """Valid, though its own validation would refuse or change what it writes."""

    model_config = ConfigDict(extra="forbid")
    secret: str = Field(exclude=True)
    renamed: int = Field(validation_alias="in", serialization_alias="out")
    doubled: Annotated[int, Field(le=10), AfterValidator(lambda number: number * 2)]
    split: Annotated[list[str], pydantic.BeforeValidator(lambda text: text.split())]
    stamp: datetime

    @pydantic.field_serializer("stamp")
    def as_year(self, stamp):
        return stamp.year

    @computed_field
    def total(self) -> int:
        return self.doubled + 1


def holding(annotation, value, **config):
    kind = pydantic.create_model("Holder", it=(annotation, ...), __config__=ConfigDict(**config))
    return kind(it=value)


def test_a_model_that_may_write_anything_has_no_schema_to_name():
    class Loose(BaseModel):
        @pydantic.model_serializer
        def as_list(self):
            return [1]

    def give() -> Loose:
        return Loose()

    assert agent_with(give).send().output_parts()[0] == Part(data=[1])


def test_valid_output_is_sent_unchanged():
    value = Unusual(secret="s", doubled=4, split="a b", stamp=datetime(2030, 1, 31), **{"in": 1})
    written = plan_for(Unusual).to_json(value)
    assert written == {"out": 1, "doubled": 8, "split": ["a", "b"], "stamp": 2030, "total": 9}
    validator(plan_for(Unusual).document(for_output=True)).validate(written)


@pytest.mark.parametrize(
    ("annotation", "value", "config"),
    [
        (datetime, datetime(2030, 1, 31), {}),
        (dict[time, int], {time(9): 1}, {}),
        (dict[Level, float], {Level.LOW: 1}, {}),
        (tuple[dict[Colour, int], dict[Literal[1], int], dict[bool, int]], ({Colour.RED: 1}, {1: 1}, {True: 1}), {}),
        (dict[Annotated[str, Field(pattern="^a")], int], {"a": 1}, {}),
        (Decimal, Decimal("1E+3"), {}),
        (Annotated[float, Field(multiple_of=0.5)], 1.5, {}),
        (Annotated[int, Field(ge=0)], 10**30, {}),
        (Annotated[pydantic.SecretStr, Field(min_length=12)], "a" * 12, {}),
        (Annotated[bytes, Field(max_length=3)], b"abc", {"ser_json_bytes": "base64"}),
        (Annotated[str, Field(pattern="^(?!b)")], "a", {"regex_engine": "python-re"}),
        (Annotated[str, Field(pattern=re.compile("^a$", re.IGNORECASE))], "A", {}),
        (Annotated[str, Field(pattern=r"^\d$")], "\u0661", {}),
        (timedelta, timedelta(1), {"ser_json_timedelta": "float"}),
        (tuple[Spot, set[int], deque[int], Sequence[int]], ((1,), {1}, [1], (1,)), {}),
        (tuple[Path, pydantic.AnyUrl, pydantic.Json[list[int]]], ("a", "https://a.test", "[1]"), {}),
        (RootModel[Order], ORDER, {}),
        (Literal["a", 1, None], None, {}),
        (Access, Access.READ | Access.WRITE, {}),
        (Annotated[datetime, pydantic.PlainSerializer(lambda moment: moment.year)], datetime(2030, 1, 31), {}),
        (datetime, datetime(2030, 1, 31), {"json_encoders": {datetime: lambda moment: moment.year}}),
    ],
)
@pytest.mark.filterwarnings("ignore:`json_encoders`")
def test_a_models_valid_values_fit_its_schema(annotation, value, config):
    model = holding(annotation, value, **config)
    plan = plan_for(type(model))
    assert plan.to_json(model) == model.model_dump(mode="json", by_alias=True)
    validator(plan.document(for_output=True)).validate(plan.to_json(model))


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Annotated[int, Field(ge=0)], 1, -4),
        (int, 1, None),
        (Annotated[str, Field(pattern=r"^\p{L}$")], "a", "1"),
        (Annotated[list[int], Field(max_length=1)], [], [1, 2]),
        (dict[str, Annotated[str, Field(min_length=1)] | None], {}, {"a": ""}),
        (dict[Annotated[str, Field(max_length=1)], int], {}, {"ab": 1}),
        (Literal["a", "b"], "a", "c"),
        (tuple[int, Annotated[int, Field(lt=1)]], (0, 0), (0, 1)),
        (list[Seat], [], [Seat.model_construct(kind="seat", row=0)]),
        (Seat | Bed, Bed(kind="bed"), Seat.model_construct(kind="seat")),
    ],
)
def test_a_model_that_was_changed_to_break_its_schema_is_refused(annotation, good, bad):
    model = holding(annotation, good)
    plan = plan_for(type(model))
    plan.to_json(model)
    model.it = bad
    with pytest.raises(Mismatch):
        plan.to_json(model)


def test_a_docstring_that_dataclass_made_up_is_not_published():
    @pydantic.dataclasses.dataclass
    class Base:
        number: int

    @dataclasses.dataclass
    class Login(Base):
        key: str = "SECRET"

    def use(login: Login):
        return login.key

    agent = Agent("Desk")
    agent.skill(use)
    assert "SECRET" not in str(agent.card())
