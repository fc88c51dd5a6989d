"""Taking annotations apart, and evaluating postponed ones, also those with local names."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

_PACKAGE = __name__.rsplit(".", 2)[0]
_MODEL_METHODS = ("model_validate_json", "model_dump", "model_json_schema")


def evaluate(annotation: Any, owner: Any) -> Any:
    """An annotation of the function `owner`, without strings. Raises TypeError."""
    if isinstance(annotation, type):
        return annotation
    module = sys.modules.get(getattr(owner, "__module__", ""))
    names = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    return _hints(SimpleNamespace(__annotations__={"it": annotation}), names, owner)["it"]


def field_types(kind: type) -> dict[str, Any]:
    """The annotations of a class and its bases, without strings. Raises TypeError."""
    return _hints(kind, None, kind)


def substitute(annotation: Any, values: dict[Any, Any]) -> Any:
    """`annotation` with `values` in place of its type variables."""
    if isinstance(annotation, TypeVar):
        return values.get(annotation, annotation)
    variables = getattr(annotation, "__parameters__", ())
    if not (values and variables and get_origin(annotation)):
        return annotation
    return annotation[tuple(values.get(variable, variable) for variable in variables)]


def is_union(annotation: Any) -> bool:
    """Whether it is `A | B`, in either spelling."""
    return get_origin(annotation) in (Union, UnionType)


def is_alias(annotation: Any) -> bool:
    """Whether a `type` statement made it. Python 3.11 has no class to test for."""
    return type(annotation).__name__ == "TypeAliasType"


def is_model(kind: type) -> bool:
    """Whether a class has the methods of a model of pydantic 2."""
    return all(hasattr(kind, name) for name in _MODEL_METHODS)


def is_pydantic_field(default: Any) -> bool:
    """Whether a default is what pydantic's `Field(...)` gives."""
    return hasattr(type(default), "is_required") and hasattr(type(default), "get_default")


def is_protocol_class(kind: type) -> bool:
    """Whether it is one of this package's own, such as `Part` or `Task`. Those are never data."""
    return kind.__module__.startswith((f"{_PACKAGE}.model.", f"{_PACKAGE}.skills."))


def is_record(kind: type) -> bool:
    """Whether it is a program's dataclass or model."""
    return is_model(kind) or (dataclasses.is_dataclass(kind) and not is_protocol_class(kind))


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
def blaming(place: str) -> Iterator[None]:
    """Put `place` before the text of a TypeError."""
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{place}: {error}") from None


def _hints(holder: Any, module_names: dict[str, Any] | None, owner: Any) -> dict[str, Any]:
    try:
        return get_type_hints(holder, module_names, _local_names(owner), include_extras=True)
    except (NameError, AttributeError, SyntaxError) as error:
        raise TypeError(f"its annotation cannot be evaluated at run time ({error})") from None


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
