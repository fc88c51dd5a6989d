"""An exception as JSON text, and back. No module is imported for that, and nothing is unpickled."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from functools import reduce
from types import MemberDescriptorType
from typing import Any

from ..support import jsontext


def write(error: BaseException) -> str:
    """Its class, its `args` and those of its attributes that are JSON."""
    return jsontext.dumps_exact(_as_json(error))


def read(text: str) -> BaseException:
    """The same error again. Raises LookupError if this process cannot make one of its class."""
    return _from_json(json.loads(text))


def _as_json(error: BaseException) -> dict[str, Any]:
    kind = type(error)
    saved = {
        "module": kind.__module__,
        "class": kind.__qualname__,
        "attributes": _attributes(error),
    }
    if isinstance(error, BaseExceptionGroup):
        return saved | {"args": [error.message], "group": list(map(_as_json, error.exceptions))}
    return saved | {"args": list(map(_argument, error.args))}


def _argument(value: object) -> Any:
    try:
        return jsontext.copy(value)
    except (TypeError, ValueError):
        return str(value)


def _attributes(error: BaseException) -> dict[str, Any]:
    found = dict(vars(error))
    for base in type(error).__mro__:  # such as an OSError's `errno`, which is in no `__dict__`
        for name, member in vars(base).items():
            is_slot = type(member) is MemberDescriptorType and not name.startswith("_")
            if is_slot and getattr(error, name, None) is not None:
                found[name] = getattr(error, name)
    saved = {}
    for name, value in found.items():
        with suppress(TypeError, ValueError):
            saved[name] = jsontext.copy(value)
    return saved


def _from_json(saved: dict[str, Any]) -> BaseException:
    args = saved["args"]
    if "group" in saved:
        args = [*args, list(map(_from_json, saved["group"]))]
    try:
        kind: Any = reduce(getattr, saved["class"].split("."), sys.modules[saved["module"]])
        if not issubclass(kind, BaseException):
            raise TypeError
        error: BaseException = kind.__new__(kind, *args)  # its `__init__` may take other arguments
    except (KeyError, AttributeError, TypeError):
        raise LookupError(
            f"this worker cannot make a {saved['class']}. Raise a class that is at the top level "
            "of a module, and import that module before the skill runs"
        ) from None
    error.args = tuple(args)
    for name, value in saved["attributes"].items():
        with suppress(AttributeError):  # it cannot be set, so `__new__` has done that
            setattr(error, name, value)
    return error
