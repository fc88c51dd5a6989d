"""Type variables: through bases, used twice, and with bounds, constraints and defaults."""

import sys
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypedDict, TypeVar

import pytest

from a2a_core.typed.compiling import plan_for

T = TypeVar("T")
U = TypeVar("U")
Count = TypeVar("Count", bound="int")
Key = TypeVar("Key", int, str)


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Cursored(Page[U]):
    pass


@dataclass
class Numbers(Cursored[int]):
    pass


class MoreNumbers(Numbers):
    pass


@dataclass
class Tagged(Page[int], Generic[T]):
    tag: T


@dataclass
class Untold(Page, Generic[T]):
    tag: T


@dataclass
class Narrowed(Page[T]):
    items: list[list[T]]


@dataclass
class Diamond(Cursored[int], Narrowed[int]):
    pass


class Keyed(TypedDict, Generic[T]):
    items: list[T]


class TaggedKeyed(Keyed[int], Generic[T]):
    tag: T


class Named(TaggedKeyed[str]):
    pass


class Renamed(Named):
    pass


class Pair(NamedTuple, Generic[T]):
    first: T


class Flags(Pair[bool]):
    pass


def kinds(annotation):
    """The JSON types of a record's fields, or of their items."""
    properties = plan_for(annotation).document(for_output=False)["properties"]
    return [schema.get("items", schema).get("type") for schema in properties.values()]


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (Numbers, ["integer"]),
        (MoreNumbers, ["integer"]),
        (Tagged[str], ["integer", "string"]),
        (Untold[str], [None, "string"]),
        (Diamond, ["array"]),
        (Named, ["integer", "string"]),
        (Page[Count], ["integer"]),
    ],
)
def test_each_field_has_the_type_arguments_of_its_own_class(annotation, expected):
    assert kinds(annotation) == expected


def test_a_named_tuples_subclass_has_them_too():
    assert plan_for(Flags).from_json(["true"]) == Flags(True)


def test_a_typed_dict_whose_bases_python_forgets_is_refused():
    if sys.version_info >= (3, 12):
        assert kinds(Renamed) == ["integer", "string"]
    else:
        with pytest.raises(TypeError, match="forgets the type arguments that Renamed inherits"):
            plan_for(Renamed)


def test_a_variable_with_constraints_is_any_of_them():
    assert plan_for(Key).document(for_output=False) == {"anyOf": [{"type": "integer"}, {"type": "string"}]}


@pytest.mark.skipif(sys.version_info < (3, 13), reason="defaults of type parameters")
def test_type_parameters_in_postponed_annotations_and_their_defaults():
    names = {"__name__": __name__, "dataclass": dataclass}
    source = """
@dataclass
class Base[T]:
    items: "list[T]"
@dataclass
class Child[T = str](Base[int]):
    tag: "T"
"""
    exec(source, names)
    assert (kinds(names["Child"]), kinds(names["Child"][bool])) == (["integer", "string"], ["integer", "boolean"])
