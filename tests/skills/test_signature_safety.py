"""A signature publishes only what its author meant. Stand-ins play other libraries: tests/interop has the real ones."""

import functools
import json
import operator
import sys
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NewType, Protocol, TypedDict, TypeVar
from uuid import UUID

import pytest

from a2a_core import Agent, Bounds, Client, Context, InvalidParams

from ..typed_values import Cabin

SECRET = "s3cret"


def theirs(full_name, **members):
    module, _, name = full_name.rpartition(".")
    return type(name, (), {"__module__": module, **members})


Depends = theirs("fast_depends.dependencies.model.Depends")
Header = theirs("fastapi.params.Header")
InjectedState = type("State", (theirs("langchain_core.tools.base.InjectedToolArg"),), {})
RunContext = dataclass(theirs("pydantic_ai._run_context.RunContext"))
Request = theirs("starlette.requests.Request")
Meta = theirs("msgspec.Meta", ge=None, tz=False)
User = Annotated[str, Depends()]
UserId = NewType("UserId", User)
AnyUser = TypeVar("AnyUser", bound=User)


@dataclass
class Claim:
    approver: User


@dataclass
class Filter:
    team: str = Header()


class Row(NamedTuple):
    team: str = Header()


class Claims(TypedDict):
    all: "list[Claim]"


@dataclass
class TripContext:
    city: str


class Readable(Protocol):
    text: str


def agent_with(function, **options):
    agent = Agent("Typed", **options)
    agent.skill(function, id="it")
    return agent


def defined(signature, body="..."):
    names = {**globals(), "Context": Context}
    exec(f"def skill{signature}: {body}", names)
    return names["skill"]


@pytest.mark.parametrize(
    "signature",
    [
        *(f"(n: int, it: {kind})" for kind in ("User", "'User'", "User | None", "list[UserId]", "AnyUser")),
        *(f"(n: int, it: {kind})" for kind in ("Claims", "Filter", "Row", "Annotated[dict, InjectedState]")),
        *("(it: str = Depends())", "(it=Depends())", "(n: int, it=Header())", "(it: Annotated[Context, Depends()])"),
        *("(it: RunContext)", "(ctx: RunContext)", "(ctx: 'RunContext | None')"),
        *("(ctx: 'ToolContext[Missing]')", "(n: int, it: 'fastmcp.Context')"),
    ],
)
def test_what_another_library_injects_is_refused(signature):
    with pytest.raises(TypeError, match=r"parameter '(it|ctx)': another library injects"):
        agent_with(defined(signature))


def test_the_context_is_not_given_in_the_place_of_another_packages_class():
    with pytest.raises(TypeError, match=r"Context, not a starlette\.requests\.Request"):
        agent_with(defined("(context: Request)"))


@pytest.mark.parametrize("kind", ["Readable", "object", "'Missing'", "Context | Request", "TripContext"])
def test_a_first_ctx_may_have_other_annotations(kind):
    assert agent_with(defined(f"(ctx: {kind})", "return ctx.text")).send("hi").text == "hi"


def test_other_classes_and_marks_are_the_callers():
    def plan(trip: TripContext, notes: Annotated[list[str], operator.add, functools.partial(max), object()]):
        return [trip.city, notes]

    assert agent_with(plan).send(data={"trip": {"city": "Rome"}, "notes": ["a"]}).data == ["Rome", ["a"]]


def test_what_a_partial_binds_needs_no_injection():
    assert agent_with(functools.partial(defined("(it: User)", "return it"), it="ada")).send().text == "ada"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the type statement")
def test_a_marker_is_found_in_an_alias_that_holds_itself():
    names = dict(globals())
    exec("type Nested[T] = T | list[Nested[T]]\ndef good(it: Nested[int]): return it", names)
    exec("type Users = Nested[User]\ndef bad(it: Users): ...", names)
    assert agent_with(names["good"]).send(data={"it": [1]}).data == [1]
    with pytest.raises(TypeError, match="another library injects"):
        agent_with(names["bad"])


@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        ("(**more)", "arguments need names"),
        ("(ctx, **more: Any)", "arguments need names"),
        ("(n: int, *others, **more)", "arguments need names"),
        ("(more: Annotated[date, Meta()])", "Meta's tz would not be enforced"),
        ("(more: int = Bounds(ge=1))", "Bounds belongs in Annotated"),
    ],
)
def test_what_would_be_ignored_is_refused(signature, cause):
    with pytest.raises(TypeError, match=f"parameter 'more': {cause}"):
        agent_with(defined(signature))


def test_a_wrapper_may_pass_the_context_on():
    assert agent_with(lambda ctx, *args, **kwargs: ctx.text).send("hi").text == "hi"


@dataclass(frozen=True)
class Login:
    default: str = SECRET
    tries: int = 3


@dataclass(frozen=True)
class Seat:
    cabin: Cabin = Cabin.FIRST
    rows: list[int] = field(default_factory=list)


def with_default(annotation, default):
    def skill(n: int, it=default):
        return it == default

    skill.__annotations__["it"] = annotation
    return agent_with(skill)


@pytest.mark.parametrize(
    ("annotation", "default"),
    [
        *((kind, SECRET) for kind in (str, Any, str | None, Literal["a"] | str, date | str)),
        (bytes, SECRET.encode()),
        (UUID, UUID(int=1)),
        (int | str, "1234"),
        (list[str], [SECRET]),
        (tuple[int, str], (1, SECRET)),
        (dict[str, int], {SECRET: 1}),
        (dict[Cabin, Any], {Cabin.FIRST: [SECRET]}),
        (Login, Login()),
    ],
)
def test_a_default_with_free_text_is_published_nowhere(annotation, default):
    agent = with_default(annotation, default)
    schema = Client(card=agent.card()).schema("it").input
    assert ("default" in schema["properties"]["it"], schema["required"]) == (False, ["n"])
    assert agent.card()["skills"][0]["description"].endswith(", optional)")
    with pytest.raises(InvalidParams) as caught:
        agent.send("no arguments")
    assert SECRET not in f"{agent.card()}{agent.send(skill='list-capabilities')}{caught.value}"
    assert agent.send(data={"n": 1}).data is True


@pytest.mark.parametrize(
    ("annotation", "default", "published"),
    [
        (float, 1.5, 1.5),
        (bool, False, False),
        (str | None, None, None),
        (list[str], [], []),
        (Decimal, Decimal("1.50"), "1.50"),
        (Literal["auto"] | int, "auto", "auto"),
        (dict[int, list[Cabin]], {1: [Cabin.FIRST]}, {"1": ["first"]}),
        (Seat | None, Seat(), {"cabin": "first", "rows": []}),
    ],
)
def test_other_defaults_are_published(annotation, default, published):
    schema = Client(card=with_default(annotation, default).card()).schema("it").input
    assert schema["properties"]["it"]["default"] == published


@pytest.mark.parametrize("call", [lambda self, ctx: "", defined("(self, n: int)")])
def test_a_dataclass_that_is_a_skill_does_not_describe_itself_by_its_defaults(call):
    @dataclass
    class Search:
        key: str = SECRET
        __call__ = call

    assert SECRET not in json.dumps(agent_with(Search()).card())


def test_a_result_may_be_any_of_several_kinds_of_text():
    def say(text: str) -> Annotated[str, Bounds(pattern="^a")] | Annotated[str, Bounds(pattern="^b")] | Literal["c"]:
        return text

    assert [agent_with(say).send(text).state for text in "abcd"] == ["completed"] * 3 + ["failed"]


deferred = pytest.mark.skipif(sys.version_info < (3, 14), reason="deferred annotations")


@deferred
@pytest.mark.parametrize(
    "signature",
    [
        *("(c: Context)", "(c: Context) -> Missing", "(n: int = 0, c: a2a_core.Context = None)"),
        *("(n: int = 0, c: Context | None = None)", "(c: Optional[Context])", "(c: Context, *more: Missing)"),
    ],
)
def test_a_deferred_annotation_may_name_what_only_a_type_checker_imports(signature):
    names = {}
    exec(f"from typing import Optional\ndef skill{signature}: return c.text", names)
    exec("import contextlib\ndef around(ctx: Context): return contextlib.nullcontext()", names)
    wrapped = functools.wraps(names["skill"])(lambda *args, **kwargs: names["skill"](*args, **kwargs))
    for skill in (names["skill"], wrapped):
        assert agent_with(skill, around=names["around"]).send("hi").text == "hi"


@deferred
@pytest.mark.parametrize("signature", ["(it: Missing)", "(it: list[Missing])", "(it: Box)", "(ctx: ToolContext[int])"])
def test_a_deferred_annotation_that_is_needed_must_exist(signature):
    names = {"dataclass": dataclass, "__name__": __name__}
    exec(f"@dataclass\nclass Box:\n    item: Missing\ndef skill{signature}: ...", names)
    with pytest.raises(TypeError, match=r"'Missing' is not defined|injects ToolContext"):
        agent_with(names["skill"])
