"""From an annotation to its plan."""

from __future__ import annotations

import dataclasses
from collections import abc
from collections.abc import Callable
from enum import Enum, Flag
from functools import lru_cache
from types import NoneType
from typing import Annotated, Any, Literal, NewType, TypeVar, get_args, get_origin

from ..support.functions import blaming, is_protocol_class, written_doc
from . import docstrings, hints
from .anything import ANYTHING
from .bounds import is_constraint, refine
from .containers import DictOf, ListOf, OneOf, SetOf, TupleOf
from .models import PydanticPlan
from .plans import Plan, Recursive
from .records import NO_DEFAULT, Dataclass, Field, RecordPlan
from .scalars import Boolean, Choice, Integer, Null, Number, String, formatted

_SIMPLE: dict[Any, Plan] = {
    str: String(),
    int: Integer(),
    float: Number(),
    bool: Boolean(),
    None: Null(),
    NoneType: Null(),
    Any: ANYTHING,
    object: ANYTHING,
}
LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_SETS = {set: set, abc.MutableSet: set, frozenset: frozenset, abc.Set: frozenset}
_DICTS = (dict, abc.Mapping, abc.MutableMapping)
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")  # by name, for typing_extensions
_MAX_FLAGS = 8  # the schema lists their combinations


class Compiler:
    """Compiles the types of one schema, each class once. It raises TypeError for what it cannot."""

    def __init__(self) -> None:
        self.has_defaults = False  # a value may have more than its JSON
        self._named: dict[Any, Plan] = {}

    def plan(self, annotation: Any) -> Plan:
        """The plan for an annotation that holds no strings."""
        kind = get_origin(annotation) or annotation
        arguments = get_args(annotation)
        if kind is Annotated:
            return refine(self.plan(arguments[0]), arguments[1:])
        if kind is Literal:
            return Choice(arguments)
        if hints.is_union(annotation):
            return self.union([(member, self.plan(member)) for member in arguments])
        if _qualifier(annotation):
            return self.plan(arguments[0])
        if isinstance(kind, NewType | TypeVar):
            return self.plan(hints.stands_for(kind))
        if not isinstance(kind, abc.Hashable):
            raise TypeError(f"{annotation!r} is not a type")
        return _SIMPLE.get(kind) or self._container(annotation) or self._named_plan(annotation)

    def union(self, members: list[tuple[Any, Plan]]) -> Plan:
        """The plan for a union, from the annotation and the plan of each member."""
        return OneOf([plan for _, plan in members])

    def field(self, name: str, annotation: Any, default: Any, description: str) -> Field:
        """A parameter or a dataclass's field. `default` may be `NO_DEFAULT` or pydantic's."""
        required = default is NO_DEFAULT
        if hints.is_pydantic_field(default):
            annotation = Annotated[annotation, default]
            required = default.is_required()
        elif is_constraint(default):
            raise TypeError(f"{type(default).__name__} belongs in Annotated, and is no default")
        return Field(name, self.plan(annotation), required, default, description)

    def _container(self, annotation: Any) -> Plan | None:
        kind = get_origin(annotation) or annotation
        arguments = get_args(annotation)
        padded: list[Any] = [*arguments, Any, Any]
        first, second = padded[:2]
        if kind in (abc.Collection, abc.Iterable):
            return ListOf(self.plan(first), writes=abc.Collection)
        if kind in LISTS:
            return ListOf(self.plan(first))
        if kind in _DICTS:
            return DictOf(self.plan(first), self.plan(second))
        if kind in _SETS:
            for member in hints.members(first):
                held = get_origin(member) or member
                if held.__hash__ is None or held in LISTS:
                    raise TypeError(f"a set cannot hold {_name(member)}, which has no hash")
            return SetOf(self.plan(first), _SETS[kind])
        if kind is tuple:
            if getattr(annotation, "__unpacked__", False):
                raise TypeError(f"{annotation!r} is not a supported type")
            is_bare = not hasattr(annotation, "__args__")
            if is_bare or second is ...:
                return ListOf(self.plan(first), tuple)
            return TupleOf([self.plan(item) for item in arguments])
        return None

    def _named_plan(self, annotation: Any) -> Plan:
        """A class or an alias. Only these can contain themselves."""
        if plan := self._named.get(annotation):
            if isinstance(plan, Recursive):
                plan.is_used = True
            return plan
        itself = self._named[annotation] = Recursive(_name(annotation))
        plan = itself.target = self._compile_named(annotation)
        if itself.is_used:
            itself.field_names = plan.field_names
            return itself
        self._named[annotation] = plan
        return plan

    def _compile_named(self, annotation: Any) -> Plan:
        kind = get_origin(annotation) or annotation
        if hints.is_alias(kind):
            return self.plan(hints.stands_for(annotation))
        if plan := formatted(kind):
            return plan
        if not isinstance(kind, type):
            raise TypeError(f"{annotation!r} is not a supported type")
        if is_protocol_class(kind):
            raise TypeError(f"{kind.__name__} is no data, and cannot be here")
        if issubclass(kind, Enum):
            return Choice(_combinations(kind) if issubclass(kind, Flag) else kind)
        if hints.is_pydantic(kind):
            self.has_defaults = True
            return PydanticPlan(annotation)
        if dataclasses.is_dataclass(kind):
            return self._dataclass(kind, _field_types(annotation))
        if hints.is_typed_dict(kind):
            return self._typed_dict(kind, _field_types(annotation))
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return self._named_tuple(kind, _field_types(annotation))
        raise TypeError(f"{kind.__name__} is not a supported type")

    def _dataclass(self, kind: type, types: dict[str, Any]) -> Plan:
        for name, annotation in types.items():
            if annotation is dataclasses.InitVar or isinstance(annotation, dataclasses.InitVar):
                raise TypeError(f"{kind.__name__}.{name} is an InitVar, which is not supported")
        doc = docstrings.parse(written_doc(kind))
        fields = []
        for own in dataclasses.fields(kind):
            default = NO_DEFAULT if own.default is dataclasses.MISSING else own.default
            description = doc.parameters.get(own.name, "")
            with blaming(f"{kind.__name__}.{own.name}"):
                field = self.field(own.name, types[own.name], default, description)
            required = field.required and own.init and not callable(own.default_factory)
            self.has_defaults |= not required
            fields.append(field._replace(required=required, computed=not own.init))
        return Dataclass(kind, fields, doc.summary)

    def _typed_dict(self, kind: Any, types: dict[str, Any]) -> Plan:
        doc = docstrings.parse(kind.__doc__)
        fields = []
        for name, annotation in types.items():
            # Where annotations are postponed, the class itself has not seen these marks.
            marks = _qualifiers(annotation)
            required = name in kind.__required_keys__ and "NotRequired" not in marks
            required = required or "Required" in marks
            plan = self._field_plan(kind, name, types)
            fields.append(Field(name, plan, required, description=doc.parameters.get(name, "")))
        return RecordPlan(fields, kind.__name__, doc.summary)

    def _named_tuple(self, kind: Any, types: dict[str, Any]) -> Plan:
        items = [self._field_plan(kind, name, types) for name in kind._fields]
        self.has_defaults |= bool(kind._field_defaults)
        return TupleOf(items, lambda values: kind(*values), len(kind._field_defaults), kind._fields)

    def _field_plan(self, kind: type, name: str, types: dict[str, Any]) -> Plan:
        with blaming(f"{kind.__name__}.{name}"):
            return self.plan(types.get(name, Any))


def plan_for(annotation: Any, compiler: Callable[[], Compiler] = Compiler) -> Plan:
    """The plan for a type on its own."""
    return _cached_plan(annotation, repr(annotation), compiler)


@lru_cache(256)
def _cached_plan(annotation: Any, spelling: str, compiler: Callable[[], Compiler]) -> Plan:
    """Unions are equal in any order, but the order decides which member is taken."""
    return compiler().plan(annotation)


def _field_types(annotation: Any) -> dict[str, Any]:
    with blaming(_name(annotation)):
        return hints.field_types(annotation)


def _combinations(kind: type[Flag]) -> list[Flag]:
    """Every value of a `Flag`, the empty one included."""
    values = {0}
    for member in kind.__members__.values():
        values |= {value | member.value for value in values}
        if len(values) > 2**_MAX_FLAGS:
            raise TypeError(f"{kind.__name__} has over {_MAX_FLAGS} flags: use a set of an Enum")
    return [kind(value) for value in sorted(values)]


def _qualifier(annotation: Any) -> str | None:
    name = getattr(get_origin(annotation), "_name", None)
    return name if name in _QUALIFIERS else None


def _qualifiers(annotation: Any) -> list[str | None]:
    if _qualifier(annotation) or get_origin(annotation) is Annotated:
        return [_qualifier(annotation), *_qualifiers(get_args(annotation)[0])]
    return []


def _name(annotation: Any) -> str:
    return getattr(annotation, "__name__", repr(annotation))
