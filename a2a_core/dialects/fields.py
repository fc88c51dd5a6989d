"""Reading and writing single fields, for every dialect."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from typing import Any, NoReturn

from ..errors import invalid

Reader = Callable[[Any, str], Any]

_KINDS = {str: "a string", dict: "an object", list: "an array", bool: "true or false"}
_MAX_ID = 512
_FRACTIONS = [f".{milliseconds:03}Z" for milliseconds in range(1000)]
MAX_ITEMS = 10_000  # parts or messages in a request; reading many more would hold up everyone else


class Shape:
    """The known fields of a JSON object, named in snake_case. Each has a type, or a reader of its own.

    The object may use camelCase or snake_case, null for an absent field, and fields that are unknown.
    """

    def __init__(self, *required: str, **fields: type | Reader) -> None:
        self._required = required
        self._fields = {
            spelling: (name, kind, _refusal(_KINDS[kind]) if kind in _KINDS else kind)
            for name, kind in fields.items()
            for spelling in (name, camel(name))
        }

    def read(self, value: Any, where: str) -> dict[str, Any]:
        if type(value) is not dict:
            raise invalid(where or "params", "is required" if value is None else "must be an object")
        found: dict[str, Any] = {}
        fields = self._fields
        for key, item in value.items():
            if item is None or key not in fields:
                continue
            name, kind, read = fields[key]
            if type(item) is not kind and (item := read(item, f"{where}.{key}" if where else key)) is None:
                continue
            if name not in found:
                found[name] = item
            elif found[name] != item:
                raise invalid(f"{where}.{camel(name)}".lstrip("."), f"and {name} disagree")
        for name in self._required:
            if name not in found:
                raise invalid(f"{where}.{camel(name)}".lstrip("."), "is required")
        return found


def _refusal(expected: str) -> Reader:
    def refuse(value: Any, where: str) -> NoReturn:
        raise invalid(where, f"must be {expected}")

    return refuse


def camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def anything(value: Any, where: str) -> Any:
    return value


def identifier(value: Any, where: str) -> str | None:
    """An id. In protobuf's JSON an empty one is an absent one."""
    if type(value) is not str or len(value) > _MAX_ID:
        raise invalid(where, f"must be a string of at most {_MAX_ID} characters")
    return value or None


def strings(value: Any, where: str) -> tuple[str, ...]:
    if type(value) is not list or any(type(item) is not str for item in value):
        raise invalid(where, "must be an array of strings")
    return tuple(value)


def count(value: Any, where: str) -> int:
    """A whole number. Protobuf's JSON also writes one as 5.0 or "5"."""
    if (type(value) is float and value.is_integer()) or (type(value) is str and re.fullmatch("[0-9]{1,18}", value)):
        value = int(value)
    if type(value) is not int or value < 0:
        raise invalid(where, "must be a whole number, 0 or more")
    return value


def each(read: Reader, at_least_one: bool = False, most: float = inf) -> Reader:
    def read_all(value: Any, where: str) -> list[Any]:
        if type(value) is not list or (at_least_one and not value):
            raise invalid(where, "must be an array with at least one item" if at_least_one else "must be an array")
        if len(value) > most:
            raise invalid(where, f"must have at most {most} items")
        items: list[Any] = []
        for item in value:
            items.append(read(item, f"{where}[{len(items)}]"))
        return items

    return read_all


def one_of(choices: dict[Any, Any], expected: str) -> Reader:
    def read(value: Any, where: str) -> Any:
        if type(value) not in (str, int, float) or value not in choices:
            raise invalid(where, f"must be {expected}")
        return choices[value]

    return read


def read_bytes(value: Any, where: str) -> bytes:
    """Base64 as protobuf's JSON allows it: either alphabet, padded or not. Line breaks are ignored."""
    try:
        text = "".join(str.split(value)).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except (TypeError, ValueError):
        raise invalid(where, "must be a base64 string") from None


def write_bytes(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def read_time(value: Any, where: str) -> float:
    try:
        moment = datetime.fromisoformat(value)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (TypeError, ValueError):
        raise invalid(where, "must be an ISO 8601 time, such as 2030-01-31T12:00:00Z") from None


def write_time(seconds: float) -> str:
    milliseconds = round(seconds * 1e6) // 1000
    return _write_second(milliseconds // 1000) + _FRACTIONS[milliseconds % 1000]


@lru_cache(2)  # more would be left all over the heap, and keep the allocator from returning it
def _write_second(whole: int) -> str:
    return datetime.fromtimestamp(whole, UTC).isoformat()[:-6]


def present(**fields: Any) -> dict[str, Any]:
    """Those of `fields` that are not empty."""
    return {name: value for name, value in fields.items() if value}


def header_text(value: Any, where: str) -> str | None:
    """Text that will go into a header or a request line, and so must not be able to end one."""
    if type(value) is not str or not re.fullmatch("[ -~]{0,4096}", value):
        raise invalid(where, "must be at most 4096 printable ASCII characters")
    return value or None
