"""Taking annotations apart, and evaluating postponed ones, also those with local names."""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Generic,
    NewType,
    Protocol,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from ..support.functions import is_model


def evaluate(annotation: Any, owner: Any) -> Any:
    """An annotation of the function `owner`, without strings. Raises TypeError."""
    if isinstance(annotation, type):
        return annotation
    module = sys.modules.get(getattr(owner, "__module__", ""))
    names = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    return _hints(SimpleNamespace(__annotations__={"it": annotation}), names, owner)["it"]


def field_types(annotation: Any) -> dict[str, Any]:
    """The annotations of a class and its bases, with their type arguments. Raises TypeError."""
    kind = get_origin(annotation) or annotation
    lineage = _lineage(annotation)
    with _evaluating():
        declared = {base: inspect.get_annotations(base) for base in [*kind.__mro__, *lineage]}
    types = {}
    for base in reversed(kind.__mro__):
        for name, raw in declared[base].items():
            if is_model(kind) and name not in pydantic_fields(kind):
                continue  # pydantic's own annotations cannot be evaluated
            owner = base
            if is_typed_dict(base):  # it has its bases' annotations as its own
                owner = [other for other in lineage if declared[other].get(name) == raw][-1]
            generic = _evaluate_field(raw, owner)
            if _has_lost_its_bases(owner) and list[generic].__parameters__:  # type: ignore
                raise TypeError(
                    f"Python 3.11 forgets the type arguments that {owner.__name__} inherits: "
                    "use the TypedDict of typing_extensions"
                )
            types[name] = substitute(generic, lineage.get(owner, {}))
    return types


def stands_for(annotation: Any) -> Any:
    """The type behind an alias, a `NewType` or a type variable. For others, the same again."""
    kind = get_origin(annotation) or annotation
    if is_alias(kind):
        return substitute(evaluate(kind.__value__, kind), _type_arguments(annotation))
    if isinstance(kind, NewType):
        return kind.__supertype__
    if isinstance(kind, TypeVar):
        allowed = kind.__constraints__ or (kind.__bound__ or Any,)
        return evaluate(Union[allowed], kind)  # noqa: UP007
    return annotation


def substitute(annotation: Any, values: dict[Any, Any]) -> Any:
    """`annotation` with `values` in place of its type variables."""
    if isinstance(annotation, TypeVar):
        return values.get(annotation, annotation)
    origin: Any = Union if is_union(annotation) else get_origin(annotation)
    old = get_args(annotation)
    if origin is None:  # a generic model of pydantic is a class, and no alias of one
        origin = annotation
        old = getattr(annotation, "__pydantic_generic_metadata__", {}).get("parameters", ())
    new = tuple(substitute(argument, values) for argument in old)
    if all(map(operator.is_, old, new)):
        return annotation
    return origin[new if len(new) > 1 else new[0]]


def class_names(item: Any) -> list[str]:
    """The full names of a class and its bases, or of those of a value's class."""
    kind = item if isinstance(item, type) else type(item)
    return [f"{base.__module__}.{base.__name__}" for base in kind.__mro__]


def is_union(annotation: Any) -> bool:
    """Whether it is `A | B`, in either spelling."""
    return get_origin(annotation) in (Union, UnionType)


def is_alias(annotation: Any) -> bool:
    """Whether a `type` statement made it. Python 3.11 has no class to test for."""
    return type(annotation).__name__ == "TypeAliasType"


def is_typed_dict(kind: type) -> bool:
    """Whether a class is a `TypedDict`, of typing or of typing_extensions."""
    return hasattr(kind, "__required_keys__")


def is_pydantic(kind: type) -> bool:
    """Whether a class is a model or a dataclass of pydantic 2."""
    return is_model(kind) or hasattr(kind, "__pydantic_validator__")


def pydantic_fields(kind: type) -> dict[str, Any]:
    """The `Field`s of a model or pydantic dataclass by name. Other classes have none."""
    return getattr(kind, "model_fields" if is_model(kind) else "__pydantic_fields__", {})


def is_pydantic_field(default: Any) -> bool:
    """Whether a default is what pydantic's `Field(...)` gives."""
    return hasattr(type(default), "is_required") and hasattr(type(default), "get_default")


def members(annotation: Any) -> list[Any]:
    """The members of a union, or else the type itself, without `Annotated`."""
    if get_origin(annotation) is Annotated:
        return members(get_args(annotation)[0])
    if is_union(annotation):
        return [member for inner in get_args(annotation) for member in members(inner)]
    return [annotation]


def marks(annotation: Any) -> list[Any]:
    """All that `Annotated` says of a type, or of the members of a union."""
    if get_origin(annotation) is Annotated:
        inner, *own = get_args(annotation)
        return [*marks(inner), *own]
    if is_union(annotation):
        return [mark for member in get_args(annotation) for mark in marks(member)]
    return []


@contextmanager
def _evaluating() -> Iterator[None]:
    try:
        yield
    except (NameError, AttributeError, SyntaxError) as error:
        raise TypeError(f"its annotation cannot be evaluated at run time ({error})") from None


def _hints(holder: Any, module_names: dict[str, Any] | None, owner: Any) -> dict[str, Any]:
    with _evaluating():
        return get_type_hints(holder, module_names, _local_names(owner), include_extras=True)


def _evaluate_field(annotation: Any, owner: type) -> Any:
    """Only in a class may an annotation be `ClassVar` or `Final`."""
    holder = type("It", (), {"__annotations__": {"it": annotation}, "__module__": owner.__module__})
    return _hints(holder, None, owner)["it"]


def _has_lost_its_bases(kind: type) -> bool:
    return is_typed_dict(kind) and "__orig_bases__" not in vars(kind)


def _type_arguments(annotation: Any) -> dict[Any, Any]:
    """What a generic class or alias is given for its type variables, or else their defaults."""
    variables = getattr(get_origin(annotation) or annotation, "__parameters__", ())
    values = dict(zip(variables, get_args(annotation), strict=False))
    for variable in variables:
        if variable not in values and getattr(variable, "has_default", bool)():
            values[variable] = substitute(evaluate(variable.__default__, variable), values)
    return values


def _lineage(annotation: Any) -> dict[type, dict[Any, Any]]:
    """A class and its bases, each with its own type arguments: two may use one variable."""
    kind = get_origin(annotation) or annotation
    if not isinstance(kind, type):  # `NamedTuple` and `TypedDict` are functions
        return {}
    values = _type_arguments(annotation)
    lineage = {kind: values}
    for base in vars(kind).get("__orig_bases__", kind.__bases__):
        if get_origin(base) not in (Generic, Protocol):
            for ancestor, given in _lineage(substitute(base, values)).items():
                lineage[ancestor] = lineage.get(ancestor) or given
    return lineage


def _local_names(owner: Any) -> dict[str, Any]:
    """The names around `owner`'s definition, from those enclosing functions that still run."""
    names: dict[str, Any] = {}
    place = getattr(owner, "__qualname__", "")
    frame = inspect.currentframe() if "<locals>" in place else None
    while frame:
        is_in_module = frame.f_globals.get("__name__") == owner.__module__
        if is_in_module and place.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    if isinstance(owner, type):
        inner = {name: value for name, value in vars(owner).items() if isinstance(value, type)}
        names |= {owner.__name__: owner, **inner}
    return names | {item.__name__: item for item in getattr(owner, "__type_params__", ())}
