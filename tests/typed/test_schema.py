"""Types as JSON: reading, writing and schemas, apart from any skill."""

import enum
import json
import sys
from collections import abc
from dataclasses import InitVar, dataclass, field, make_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_core.model.content import as_json
from a2a_core.typed import docstrings
from a2a_core.typed.bounds import Bounds
from a2a_core.typed.compiling import plan_for
from a2a_core.typed.plans import Mismatch

from ..strategies import json_values
from ..typed_values import Access, Cabin, Chain, Level, Tree, allowed_by, types

T = TypeVar("T")
ID = "12345678-1234-4234-8234-123456789abc"


@dataclass
class Cat:
    kind: Literal["cat"]
    lives: int


@dataclass
class Dog:
    kind: Literal["dog"]
    good_boy: bool
    tricks: list[str]


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Days(Page[date]):
    pass


class Point(NamedTuple):
    x: int
    y: float


@dataclass(frozen=True)
class Stay:
    """Some nights.

    Attributes:
        first: The day of arrival.
    """

    first: date
    last: date = date(2030, 1, 31)
    nights: int = field(init=False)

    def __post_init__(self):
        if self.last < self.first:
            raise ValueError("it ends before it begins")
        object.__setattr__(self, "nights", (self.last - self.first).days)


def read(annotation, value):
    return plan_for(annotation).from_json(value)


def faults(annotation, value, direction="from_json"):
    with pytest.raises(Mismatch) as caught:
        getattr(plan_for(annotation), direction)(value)
    return caught.value


@settings(max_examples=200)
@given(types, st.data())
def test_values_survive_a_round_trip(typed, data):
    value = data.draw(typed.values)
    plan = plan_for(typed.annotation)
    text = json.dumps(plan.to_json(value), allow_nan=False)
    assert plan.from_json(json.loads(text)) == value
    assert plan.from_json(as_json(value)) == value  # as `data=` sends it, without knowing the type
    assert json.dumps(plan.to_json(plan.from_json(json.loads(text)))) == text


@settings(max_examples=200)
@given(types, st.data())
def test_what_the_schema_allows_is_accepted(typed, data):
    plan = plan_for(typed.annotation)
    value = data.draw(allowed_by(plan.document(for_output=False)))
    converted = plan.from_json(value)
    assert plan.from_json(plan.to_json(converted)) == converted


@given(types, json_values)
def test_any_json_is_read_or_refused_at_places_that_exist(typed, value):
    try:
        read(typed.annotation, value)
    except Mismatch as error:
        assert error.faults
        for fault in error.faults:
            place = value
            for step in fault.path[:-1] if fault.problem == "is required" else fault.path:
                place = place[step]


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        *((int, value, 2) for value in (2, 2.0, "2", " +2 ", "2.0")),
        (int, "9007199254740993", 2**53 + 1),
        *((float, value, 2.0) for value in (2, "2", "0.2e1")),
        (float, 2**53 + 1, 2**53 + 1),
        (bool, "True", True),
        (Level, 2.0, Level.HIGH),
        (Level, "2", Level.HIGH),
        (Literal[1, True], True, True),
        (Literal[Cabin.FIRST], "first", Cabin.FIRST),
        (Decimal, 0.1, Decimal("0.1")),
        (Decimal, "1.10", Decimal("1.10")),
        (time, "09:30", time(9, 30)),
        (datetime, "2030-01-31 12:00:00.123456789z", datetime(2030, 1, 31, 12, 0, 0, 123456, UTC)),
        (UUID, ID.replace("-", "").upper(), UUID(ID)),
        (bytes, "-_8", b"\xfb\xff"),
        (int | str, "2", "2"),
        (int | str, 2.0, 2),
        (float | int, 2, 2),
        (date | str, "2030-01-31", date(2030, 1, 31)),
        (str | date, "2030-01-31", "2030-01-31"),
        (list[int] | list[str], ["1"], ["1"]),
        (Cat | Dog, {"kind": "dog", "goodBoy": True, "tricks": []}, Dog("dog", True, [])),
        (TypedDict("Camel", {"userId": int}), {"user_id": 1}, {"userId": 1}),
        (dict[int, bool], {"1": True}, {1: True}),
        (dict[str, int], {"keepMe": 1}, {"keepMe": 1}),
        (abc.Sequence[int], ["1"], [1]),
        (tuple, [1, "a"], (1, "a")),
        (tuple[()], [], ()),
        (set[int], [1, 1.0], {1}),
        (NewType("Seats", int), 2.0, 2),
        (Point, ["1", 2], Point(1, 2.0)),
        (Page[Cabin], {"items": ["first"]}, Page([Cabin.FIRST])),
        (Days, {"items": ["2030-01-31"]}, Days([date(2030, 1, 31)])),
        (Stay, {"first": "2030-01-30", "nights": 99}, Stay(date(2030, 1, 30))),
        (Annotated[int | None, Bounds(ge=1)], None, None),
        (Annotated[float, Bounds(multiple_of=0.1)], 0.3, 0.3),
        (Annotated[Decimal, Bounds(ge=0.1)], "0.1", Decimal("0.1")),
    ],
)
def test_input_is_coerced_where_nothing_is_lost(annotation, value, expected):
    assert repr(read(annotation, value)) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "value", "problem"),
    [
        (int, 2.5, "must be an integer, not 2.5"),
        (int, True, "must be an integer, not true"),
        *((int, value, "must be an integer") for value in ("2.5", "1_000", "1,000", "٢", "", None, "9" * 5000)),
        (int, 2.0**53, "send it as a string"),
        *((float, value, "must be a number") for value in (True, "nan", "inf", "1e999", "1,5")),
        *((bool, value, "must be true or false") for value in (1, 0, "yes")),
        (str, 2, "must be a string, not 2"),
        (Level, True, "must be one of 1, 2, not true"),
        (Cabin, "FIRST", 'must be one of "economy", "first"'),
        (Cabin, [], "not a list"),
        *((date, value, "a date such as") for value in ("2030-02-30", "01/02/2030", "2030-01-31T12:00:00", 1)),
        *((datetime, value, "a date and time") for value in ("2030-01-31", "2030-01-31+02:00", 1893456000)),
        *((time, value, "a time such as") for value in ("12", "12:30.5", "12:3", "25:00", "1230:00")),
        *((date, value, "a date such as") for value in ("2030-01", "2030-W05", "2030-366", "300131")),
        *((timedelta, value, "a duration") for value in ("P1M", "P1Y", "P", "PT", "P1DT", "1:30", 90, "P9999999999D")),
        (UUID, "1_" + "0" * 30, "a UUID"),
        *((Decimal, value, "a decimal number") for value in ("NaN", "1e999999999", True)),
        (Decimal, 0.1234567890123456, "send it as a string"),
        (bytes, "not base64!", "base64"),
        (list[str], "ab", "must be a list"),
        (tuple[int, int], [1], "must have 2 items, not 1"),
        (set[Any], [[]], "cannot hold a list"),
        (dict[int, int], {"1": 1, "01": 2}, "one key in two spellings"),
        (dict[date, int], {"x": 1}, "x is a key, and must be a date"),
        (int | None, "x", 'must be an integer or null, not "x"'),
        (Cat | None, {"kind": "cat"}, "lives is required"),
        (Cat | Dog, {"kind": "dog", "lives": 9}, "lives is unknown (there are: kind, good_boy, tricks); good_boy is"),
        (Cat | Dog, {"kind": "cow"}, 'kind must be "cat" or "dog"'),
        (Dog, {"kind": "dog", "goodBoy": True, "good_boy": True, "tricks": []}, "good_boy is given twice"),
        (Tree, {"label": "a", "subTrees": [{"lable": "b"}]}, "subTrees[0].lable is unknown (did you mean label?)"),
        (Stay, {"first": "2031-01-01"}, "is not valid: it ends before it begins"),
        (Annotated[int, Bounds(gt=1)], 1, "must be greater than 1"),
        (Annotated[int | None, Bounds(le=1)], 2, "must be at most 1"),
        (Annotated[list[int], Bounds(min_length=1)], [], "must have a length of at least 1"),
        (Annotated[str, Bounds(pattern="^a$")], "a\n", "must match ^a$"),
        (Annotated[date, Bounds(ge=date(2030, 1, 1))], "2029-12-31", "must be at least 2030-01-01"),
        (Annotated[time, Bounds(ge=time(9))], "10:00Z", "must have no time zone"),
    ],
)
def test_other_input_is_refused_with_its_cause(annotation, value, problem):
    assert problem in str(faults(annotation, value))


def test_pointers_are_escaped():
    assert [fault.pointer for fault in faults(dict[str, list[int]], {"a/b~": [1, "x"]}).faults] == ["/a~1b~0/1"]


@pytest.mark.parametrize(
    ("annotation", "value", "problem"),
    [
        (int, "2", "must be an integer"),
        (int, True, "must be an integer"),
        (float, float("nan"), "a finite number"),
        (date, datetime(2030, 1, 31, 12), "a valid date"),
        (Decimal, Decimal("NaN"), "a valid Decimal"),
        (Cabin, enum.Enum("Other", {"FIRST": "first"}).FIRST, "must be one of"),
        (list[str], "ab", "must be a list"),
        (Cat, {"kind": "cat", "lives": 9}, "must be a Cat, not an object"),
        (list[Cat], [Cat("cat", None)], "the value[0].lives must be an integer, not null"),
        (Chain, {"numbre": 1}, "numbre is unknown (did you mean number?); number is required"),
        (Annotated[int, Bounds(ge=0)], -1, "must be at least 0"),
    ],
)
def test_output_is_not_coerced(annotation, value, problem):
    assert problem in str(faults(annotation, value, "to_json"))


def test_a_subclass_shows_only_the_declared_fields():
    @dataclass
    class Secret(Cat):
        password: str

    secret = Secret("cat", 9, "hunter2")
    assert plan_for(Cat).to_json(secret) == {"kind": "cat", "lives": 9}
    assert plan_for(Cat | Secret).to_json(secret)["password"] == "hunter2"


def test_any_value_becomes_plain_json():
    value = {date(2030, 1, 31): (Cabin.FIRST, {10, 9}, b"a", Decimal("1.50"), UUID(ID)), 2: Stay(date(2030, 1, 30))}
    assert as_json(value) == {
        "2030-01-31": ["first", [9, 10], "YQ==", "1.50", ID],
        "2": {"first": "2030-01-30", "last": "2030-01-31", "nights": 1},
    }
    with pytest.raises(ValueError, match=r"a\[1\] must be a value that JSON can carry, not a value of type object"):
        as_json({"a": [1, object()]})


def test_a_circle_or_too_deep_a_value_is_refused():
    circle = Tree("a")
    circle.sub_trees.append(circle)
    deep = Tree("a")
    for _ in range(51):
        deep = Tree("a", [deep])
    for convert in (as_json, plan_for(Tree).to_json):
        with pytest.raises(ValueError, match="contains itself"):
            convert(circle)
        with pytest.raises(ValueError, match="deeper than 100 levels"):
            convert(deep)


def test_the_schemas_of_a_dataclass():
    day = {"type": "string", "format": "date"}
    first = {**day, "description": "The day of arrival."}
    common = {"type": "object", "title": "Stay", "description": "Some nights.", "additionalProperties": False}
    assert plan_for(Stay).document(for_output=False) == {
        **common,
        "properties": {"first": first, "last": {**day, "default": "2030-01-31"}},
        "required": ["first"],
    }
    assert plan_for(Stay).document(for_output=True) == {
        **common,
        "properties": {"first": first, "last": day, "nights": {"type": "integer"}},
        "required": ["first", "last", "nights"],
    }


def test_names_that_the_json_lacks_are_titles():
    places = plan_for(Point).document(for_output=False)["prefixItems"]
    assert places == [{"type": "integer", "title": "x"}, {"type": "number", "title": "y"}]
    titled = [{"const": 1, "title": "LOW"}, {"const": 2, "title": "HIGH"}]
    schema = plan_for(enum.Enum("Urgency", "LOW HIGH")).document(for_output=False)
    assert schema == {"type": "integer", "enum": [1, 2], "anyOf": titled}
    assert "anyOf" not in plan_for(Cabin).document(for_output=False)


def test_two_recursive_classes_of_one_name_keep_their_own_schemas():
    @dataclass
    class Tree:
        up: "Tree | None"

    schema = plan_for(tuple[Tree, globals()["Tree"]]).document(for_output=False)
    assert schema["prefixItems"] == [{"$ref": "#/$defs/Tree"}, {"$ref": "#/$defs/Tree_"}]
    assert [list(part["properties"]) for part in schema["$defs"].values()] == [["up"], ["label", "sub_trees"]]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the type statement")
def test_type_aliases():
    names = {"__name__": __name__}
    exec("type Nested[T] = T | list[Nested[T]]", names)
    assert read(names["Nested"][int], [1, ["2", [3.0]]]) == [1, [2, [3]]]


@dataclass
class Secretive:
    password: InitVar[str]


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (complex, "complex is not a supported type"),
        (Page[abc.Callable[[], int]], "Page.items: Callable is not"),
        (dict[tuple[int, int], int], "a dict's key cannot be"),
        (set[list[int]], "a set cannot hold list"),
        (set[abc.Sequence[int]], "a set cannot hold Sequence"),
        (tuple[int, *tuple[str, ...]], "is not a supported type"),
        (enum.Flag("Many", list("abcdefghi")), "Many has over 8 flags"),
        (make_dataclass("Bare", [("it", InitVar)]), "Bare.it is an InitVar"),
        (Literal[b"a"], "b'a' is not a string"),
        (Secretive, "Secretive.password is an InitVar"),
        (Annotated[str, Bounds(ge=1)], "ge=1 cannot bound a string"),
        (Annotated[int, Bounds(max_length=1)], "max_length=1 cannot bound an integer"),
        (Annotated[int, Bounds(multiple_of=0)], "multiple_of=0 cannot"),
        (Annotated[str, Bounds(pattern="(")], "pattern='\\(' cannot"),
    ],
)
def test_an_unsupported_type_is_named(annotation, cause):
    with pytest.raises(TypeError, match=cause):
        plan_for(annotation)


@dataclass
class Left:
    inner: "Left | Right | None"
    others: list["Left"]
    left: int


@dataclass
class Right:
    inner: "Left | Right | None"
    others: list["Left"]
    right: int


def calls_made(function):
    count = 0

    def profile(frame, event, argument):
        nonlocal count
        count += event == "call"
        assert count < 100_000

    sys.setprofile(profile)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("innermost", [None, "wrong"])
def test_recursive_unions_take_linear_work(innermost):
    plan = plan_for(Left | Right)

    def work(depth):
        value = innermost
        for _ in range(depth):
            value = {"inner": value, "others": [], "right": "1"}
        return calls_made(lambda: faults(Left | Right, value) if innermost else plan.from_json(value))

    assert work(80) < 2.2 * work(40)


def test_the_search_for_faults_ends_at_the_limit():
    error = faults(list[int], ["x"] * 200_000)
    assert len(error.faults) == 51
    assert str(error).endswith('the value[49] must be an integer, not "x"; and there is more')


def test_numbers_that_share_a_hash_are_refused():
    numbers = [number * sys.hash_info.modulus for number in range(1000)]
    assert "same hash" in str(faults(set[int], numbers))
    assert "same hash" in str(faults(dict[int, int], dict.fromkeys(map(str, numbers), 1)))
    assert read(set[int], [7] * 1000) == {7}


GOOGLE = """Book
    seats.

    More for maintainers: not this.

    Args:
        flight (str): The flight
            number: IATA's.
        day: When.

    Returns:
        The
        ticket.

    Raises:
        flight: Not this.
    """
NUMPY = """Book seats.

    Parameters
    ----------
    flight : str
        The flight number:
        IATA's.
    day : date, optional
        When.

    Returns
    -------
    Ticket
        The ticket.
    """
SPHINX = """Book seats.
    :param str flight: The flight
        number: IATA's.
    :type flight: str
    :param day: When.
    :returns: The ticket.
    :rtype: Ticket
    """


@pytest.mark.parametrize(
    "text", [GOOGLE, NUMPY, SPHINX, GOOGLE.replace("\n\n", "\n").replace("More for maintainers: not this.", "")]
)
def test_each_style_of_docstring(text):
    parameters = {"flight": "The flight number: IATA's.", "day": "When."}
    assert docstrings.parse(text) == ("Book seats.", parameters, "The ticket.")


def test_parameters_may_be_a_bulleted_list():
    doc = docstrings.parse("Add.\n\nParameters:\n- x: First.\n- y (int): Second.")
    assert doc.parameters == {"x": "First.", "y": "Second."}


def test_prose_is_not_taken_for_base64():
    assert plan_for(bytes).from_json("aGVs\r\nbG8=\n") == b"hello"
    with pytest.raises(Mismatch, match="must be a base64 string"):
        plan_for(bytes).from_json("hello world")


@pytest.mark.parametrize("value", [datetime(2030, 1, 31, 12), time(12), time(12, tzinfo=timezone(timedelta(0, 1, 1)))])
def test_a_time_is_written_as_it_is_and_claims_no_format(value):
    plan = plan_for(dict[type(value), type(value)])
    assert plan.to_json({value: value}) == {value.isoformat(): value.isoformat()}
    assert "format" not in json.dumps(plan.document(for_output=True))
    assert "format" in plan.document(for_output=False)["additionalProperties"]


def test_a_time_that_must_be_naive_claims_no_format():
    assert "format" not in plan_for(Annotated[time, Bounds(ge=time(9))]).document(for_output=False)


def test_a_flag_has_all_its_combinations():
    assert [plan_for(Access).to_json(value) for value in (Access(0), Access.READ | Access.WRITE)] == [0, 3]
    assert "must be one of 0, 1, 2, 3" in str(faults(Access, 4))


def test_a_named_tuples_defaults_apply():
    class Spot(NamedTuple):
        x: int
        y: int = 7

    assert read(Spot, [1]) == Spot(1, 7)
    assert "must have 1 to 2 items, not 0" in str(faults(Spot, []))
    assert [plan_for(Spot).document(for_output)["minItems"] for for_output in (False, True)] == [1, 2]


def test_a_set_is_written_without_duplicates():
    assert plan_for(set[date | str]).to_json({date(2030, 1, 31), "2030-01-31"}) == ["2030-01-31"]


def test_a_bound_that_is_given_twice_holds_twice():
    code = Annotated[str, Bounds(pattern="^a"), Bounds(pattern="b$")]
    assert [str(faults(code, text)) for text in "ab"] == ["the value must match b$", "the value must match ^a"]
    assert plan_for(code).document(False) == {"type": "string", "pattern": "b$", "allOf": [{"pattern": "^a"}]}
