"""An exception as JSON text, and back. No module is imported for that, and nothing is unpickled."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from types import MemberDescriptorType
from typing import Any

from ..support import jsontext

_DEPTH = 20
Holders = tuple[int, ...]  # the ids of the values that one is inside


def write(error: BaseException) -> str:
    """Its class, its text, its `args` and those of its attributes that are data or errors."""
    return jsontext.dumps_exact(_write_error(error, (id(error),)))


def read(text: str) -> BaseException:
    """The same error again. Raises LookupError if this process cannot make one of its class."""
    return _read_error(json.loads(text))


def _write_error(error: Any, holders: Holders) -> dict[str, Any]:
    kind = type(error)
    saved: dict[str, Any] = {
        "module": kind.__module__,
        "class": kind.__qualname__,
        "text": _text(error),
        "attributes": {},
    }
    for name, value in _attributes(error).items():
        with suppress(TypeError, ValueError):
            saved["attributes"][name] = _write_value(value, holders)
    if isinstance(error, BaseExceptionGroup):
        group = [_write_error(inner, (*holders, id(inner))) for inner in error.exceptions]
        return saved | {"args": [error.message], "group": group}
    args = (error.title, error.errors()) if _is_pydantic(kind) else error.args
    return saved | {"args": [_write_or_describe(value, holders) for value in args]}


def _attributes(error: BaseException) -> dict[str, Any]:
    found = dict(vars(error))
    for base in type(error).__mro__:  # such as an OSError's `errno`, which is in no `__dict__`
        for name, member in vars(base).items():
            is_slot = type(member) is MemberDescriptorType and not name.startswith("_")
            if is_slot and getattr(error, name, None) is not None:
                found[name] = getattr(error, name)
    return found


def _write_value(value: Any, holders: Holders) -> Any:
    """What JSON lacks is tagged, as in `{"$tuple": [1]}`. Raises TypeError or ValueError."""
    if id(value) in holders or len(holders) > _DEPTH:
        raise ValueError
    holders = (*holders, id(value))
    if isinstance(value, BaseException):
        return {"$error": _write_error(value, holders)}
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    if isinstance(value, dict):
        pairs = value.items()
        return {"$dict": [[_write_or_describe(one, holders) for one in pair] for pair in pairs]}
    if isinstance(value, list | tuple):
        items = [_write_or_describe(item, holders) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    return jsontext.copy(value)


def _write_or_describe(value: Any, holders: Holders) -> Any:
    try:
        return _write_value(value, holders)
    except (TypeError, ValueError):
        return _text(value)


def _read_error(saved: dict[str, Any]) -> BaseException:
    try:
        kind: Any = reduce(getattr, saved["class"].split("."), sys.modules[saved["module"]])
        if not issubclass(kind, BaseException):
            raise TypeError
    except (KeyError, AttributeError, TypeError):
        raise LookupError(
            f"this worker cannot make a {saved['class']}. Raise a class that is at the top level "
            "of a module, and import that module before the skill runs"
        ) from None
    try:
        error = _make(kind, saved)
    except TypeError:
        raise LookupError(f"a {saved['class']} cannot be made from its args") from None
    text = saved.get("text")
    if text in (None, _text(error)):
        return error
    # Its `__str__` needs something that could not be saved.
    members = {"__str__": lambda _: text, "__module__": kind.__module__}
    with suppress(TypeError):  # the class allows no subclass
        error = _make(type(kind.__name__, (kind,), members), saved)
    return error


def _make(kind: Any, saved: dict[str, Any]) -> BaseException:
    args = _read_value(saved["args"])
    if "group" in saved:
        args.append(list(map(_read_error, saved["group"])))
    if _is_pydantic(kind):
        return _validation_error(kind, *args)
    try:
        error: BaseException = kind.__new__(kind, *args)  # its `__init__` may take other arguments
    except TypeError:  # and so may its `__new__`
        error = BaseException.__new__(kind)
    error.args = tuple(args)
    for name, value in saved["attributes"].items():
        with suppress(AttributeError):  # it cannot be set, so `__new__` has done that
            setattr(error, name, _read_value(value))
    return error


def _read_value(saved: Any) -> Any:
    if type(saved) is list:
        return list(map(_read_value, saved))
    if type(saved) is dict and len(saved) == 1:
        ((tag, inner),) = saved.items()
        if tag in _TAGS:
            return _TAGS[tag](inner)
    return saved


def _read_inner_error(saved: dict[str, Any]) -> object:
    try:
        return _read_error(saved)
    except LookupError:  # no `except` depends on its class
        return saved["text"]


_TAGS: dict[str, Callable[[Any], Any]] = {
    "$error": _read_inner_error,
    "$bytes": bytes.fromhex,
    "$dict": lambda pairs: dict(_read_value(pairs)),
    "$tuple": lambda items: tuple(_read_value(items)),
}


def _text(value: object) -> str | None:
    with suppress(Exception):  # a program's own `__str__` may raise
        return str(value)
    return None


def _is_pydantic(kind: type) -> bool:
    """Its `ValidationError` has no `args`, and keeps its faults out of Python's reach."""
    return issubclass(kind, getattr(sys.modules.get("pydantic_core"), "ValidationError", ()))


def _validation_error(kind: Any, title: str, faults: list[Any]) -> BaseException:
    for fault in faults:
        try:
            kind.from_exception_data(title, [fault])
        except (KeyError, TypeError):  # a validator's own type, or its context could not be saved
            custom = sys.modules["pydantic_core"].PydanticCustomError
            fault["type"] = custom(fault["type"], fault["msg"], fault.get("ctx"))
    error: BaseException = kind.from_exception_data(title, faults)
    return error
