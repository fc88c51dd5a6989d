"""Looking at a program's functions and classes."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .lazy import PACKAGE

_FORWARDREF = 3  # of `annotationlib.Format`, which came with Python 3.14
_MODEL_METHODS = ("model_validate_json", "model_dump", "model_json_schema")


def read_signature(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    """`inspect.signature`, also where annotations name what only a type checker imports."""
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        options["annotation_format"] = _FORWARDREF
    return inspect.signature(function, follow_wrapped=follow_wrapped, **options)


def taking_one(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """A hook may take its argument or, like Flask's `app.app_context`, nothing."""
    try:
        read_signature(function).bind()
    except TypeError:
        return function
    return lambda argument: function()


def is_generator(function: object) -> bool:
    """Whether it is a generator function, sync or async."""
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def written_doc(item: Any) -> str:
    """Its docstring, unless `dataclass` made that up: such a one shows the fields' defaults."""
    kind = item if isinstance(item, type) else type(item)
    text = item.__doc__ or ""
    return "" if text.startswith(f"{kind.__name__}(") else text


def is_model(kind: type) -> bool:
    """Whether a class has the methods of a model of pydantic 2."""
    return all(hasattr(kind, name) for name in _MODEL_METHODS)


def is_protocol_class(kind: type) -> bool:
    """Whether it is one of this package's own, such as `Part` or `Task`. Those are never data."""
    return kind.__module__.startswith((f"{PACKAGE}.model.", f"{PACKAGE}.skills."))


def is_record(kind: type) -> bool:
    """Whether it is a program's dataclass or model."""
    return is_model(kind) or (dataclasses.is_dataclass(kind) and not is_protocol_class(kind))


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Put `place` before the text of a TypeError."""
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{place}: {error}") from None
