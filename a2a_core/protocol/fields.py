"""Reading and writing single fields, for every dialect."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from datetime import UTC, datetime
from math import inf
from typing import Any

from ..errors import invalid
from ..model.limits import MAX_ID
from ..support.jsontext import from_base64

# It takes a value and its path in the request. It returns None for a value that counts as absent.
Reader = Callable[[Any, str], Any]

_KINDS = {str: "a string", dict: "an object", list: "an array", bool: "true or false"}
MAX_ITEMS = 10_000  # parts or messages in a request; many more would hold up other callers


class Shape:
    """The known fields of a JSON object, named in snake_case, each with a type or a `Reader`.

    The object may use camelCase or snake_case, null for an absent field, and unknown fields.
    """

    def __init__(self, *required: str, **fields: type | Reader) -> None:
        self._required = required
        self._fields: dict[str, tuple[str, Any]] = {}
        for name, kind in fields.items():
            self._fields[name] = (name, kind)
            self._fields[camel(name)] = (name, kind)
        if "metadata" in fields:  # it can hold a limit, which must not get lost over a capital
            self._fields["Metadata"] = self._fields["metadata"]

    def read(self, value: Any, where: str) -> dict[str, Any]:
        """The fields that `value` has. `where` is its path in the request, empty for the params."""
        if type(value) is not dict:
            problem = "is required" if value is None else "must be an object"
            raise invalid(where or "params", problem)
        found: dict[str, Any] = {}
        for key, item in value.items():
            if item is None or key not in self._fields:
                continue
            name, kind = self._fields[key]
            if type(item) is not kind:
                path = f"{where}.{key}" if where else key
                if type(kind) is type:
                    raise invalid(path, f"must be {_KINDS[kind]}")
                item = kind(item, path)
                if item is None:
                    continue
            if name not in found:
                found[name] = item
            elif found[name] != item:
                raise invalid(field_path(where, name), f"and {name} disagree")
        for name in self._required:
            if name not in found:
                raise invalid(field_path(where, name), "is required")
        return found


def field_path(where: str, name: str) -> str:
    """The path of an object's field, as an error shows it."""
    return f"{where}.{camel(name)}".lstrip(".")


def camel(name: str) -> str:
    """A snake_case name in camelCase."""
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def anything(value: Any, where: str) -> Any:
    """Any JSON value, as it is."""
    return value


def identifier(value: Any, where: str) -> str | None:
    """An id. In protobuf's JSON an empty one is an absent one."""
    if type(value) is not str or len(value) > MAX_ID:
        raise invalid(where, f"must be a string of at most {MAX_ID} characters")
    return value or None


def strings(value: Any, where: str) -> tuple[str, ...]:
    """An array of strings."""
    if type(value) is not list or any(type(item) is not str for item in value):
        raise invalid(where, "must be an array of strings")
    return tuple(value)


def count(value: Any, where: str) -> int:
    """A whole number. Protobuf's JSON also writes one as 5.0 or "5"."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is str and re.fullmatch("[0-9]{1,18}", value):
        value = int(value)
    if type(value) is not int or value < 0:
        raise invalid(where, "must be a whole number, 0 or more")
    return value


def each(read: Reader, at_least_one: bool = False, most: float = inf) -> Reader:
    """A reader for an array, whose items `read` reads."""
    expected = "an array with at least one item" if at_least_one else "an array"

    def read_all(value: Any, where: str) -> list[Any]:
        if type(value) is not list or (at_least_one and not value):
            raise invalid(where, f"must be {expected}")
        if len(value) > most:
            raise invalid(where, f"must have at most {most} items")
        return [read(item, f"{where}[{index}]") for index, item in enumerate(value)]

    return read_all


def one_of(choices: dict[Any, Any], expected: str) -> Reader:
    """A reader that takes a key of `choices` and gives its value. `expected` is for the error."""

    def read(value: Any, where: str) -> Any:
        if type(value) not in (str, int, float) or value not in choices:
            raise invalid(where, f"must be {expected}")
        return choices[value]

    return read


def read_bytes(value: Any, where: str) -> bytes:
    """A file's content."""
    try:
        return from_base64(value)
    except (TypeError, ValueError):
        raise invalid(where, "must be a base64 string") from None


def write_bytes(raw: bytes) -> str:
    """Standard base64."""
    return base64.b64encode(raw).decode()


def read_time(value: Any, where: str) -> float:
    """An ISO 8601 time as seconds since the epoch. One without a zone is in UTC."""
    try:
        moment = datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (TypeError, ValueError):
        raise invalid(where, "must be an ISO 8601 time, such as 2030-01-31T12:00:00Z") from None


def present(**fields: Any) -> dict[str, Any]:
    """Those of `fields` that are not empty."""
    return {name: value for name, value in fields.items() if value}


def header_text(value: Any, where: str) -> str | None:
    """Text that will go into a header or a request line, and so must not be able to end one."""
    if type(value) is not str or not re.fullmatch("[ -~]{0,4096}", value):
        raise invalid(where, "must be at most 4096 printable ASCII characters")
    return value or None
