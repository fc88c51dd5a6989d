"""Plans for JSON's own scalars. They coerce only where nothing is lost."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from enum import Enum
from typing import Any

from ..errors import brief
from ..support.jsontext import dumps_exact
from .faults import WrongType, mismatch, show
from .plans import Definitions, Plan, Schema, Walk
from .publishing import INTEGER_KEY

_EXACT_FLOATS = 2**53  # from here on, one float stands for several integers
_DIGITS = "[0-9]{1,100}"
_INTEGER = rf"\s*([+-]?{_DIGITS})(\.0+)?\s*"
_NUMBER = rf"\s*[+-]?{_DIGITS}(\.{_DIGITS})?([eE][+-]?[0-9]{{1,2}})?\s*"
_BOOLEANS = {"true": True, "false": False}
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class String(Plan):
    """`str`. A number is none: its spelling, such as a leading zero, is already lost."""

    expected = "a string"

    def read(self, value: Any, walk: Walk) -> str:
        if type(value) is not str:
            raise WrongType(self.expected, value)
        return value

    def write(self, value: Any, walk: Walk) -> str:
        if not isinstance(value, str):
            raise WrongType(self.expected, value)
        return str.__str__(value)  # plain, also for a subclass

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "string"}

    def key_schema(self) -> Schema:
        return {}


class Integer(Plan):
    """`int`. It takes 2.0, which is how protobuf sends 2, and "2"."""

    expected = "an integer"

    def read(self, value: Any, walk: Walk) -> int:
        if type(value) is int:
            return value
        walk.coercions += 1
        if type(value) is float and value.is_integer():
            if abs(value) >= _EXACT_FLOATS:
                raise mismatch("may have been rounded on its way: send it as a string of digits")
            return int(value)
        if type(value) is str and (match := re.fullmatch(_INTEGER, value)):
            return int(match[1])
        raise WrongType(self.expected, value)

    def write(self, value: Any, walk: Walk) -> int:
        if not isinstance(value, int) or type(value) is bool:
            raise WrongType(self.expected, value)
        return int(value)

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "integer"}

    def key_schema(self) -> Schema:
        return dict(INTEGER_KEY)


class Number(Plan):
    """`float`. An integer that no float equals stays an `int`."""

    expected = "a number"

    def read(self, value: Any, walk: Walk) -> float:
        if type(value) is float:
            return value
        walk.coercions += 1
        if type(value) is int:
            return float(value) if abs(value) <= _EXACT_FLOATS else value
        if type(value) is str and re.fullmatch(_NUMBER, value):
            return float(value)
        raise WrongType(self.expected, value)

    def write(self, value: Any, walk: Walk) -> float:
        if isinstance(value, float) and math.isfinite(value):
            return float(value)
        if not isinstance(value, int) or type(value) is bool:
            raise WrongType("a finite number", value)
        return int(value)

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "number"}


class Boolean(Plan):
    """`bool`. It takes "true" and "false", but no number."""

    expected = "true or false"

    def read(self, value: Any, walk: Walk) -> bool:
        if type(value) is str and value.lower() in _BOOLEANS:
            walk.coercions += 1
            return _BOOLEANS[value.lower()]
        return self.write(value, walk)

    def write(self, value: Any, walk: Walk) -> bool:
        if type(value) is not bool:
            raise WrongType(self.expected, value)
        return value

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "boolean"}


class Null(Plan):
    """`None`."""

    expected = "null"

    def read(self, value: Any, walk: Walk) -> None:
        if value is not None:
            raise WrongType(self.expected, value)

    write = read

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "null"}


class Choice(Plan):
    """A `Literal` or an enum. An enum's member travels as its value."""

    def __init__(self, members: Iterable[Any]) -> None:
        self._members: dict[tuple[bool, Any], Any] = {}
        for member in members:
            value = _value_of(member)
            if type(value) not in _JSON_TYPES:
                raise TypeError(f"{member!r} is not a string, a number, a bool or None")
            self._members[_key(value)] = member
        self.values = [value for _, value in self._members]
        if not self.values:
            raise TypeError("an enum needs members")
        self._by_text = {as_key(_value_of(member)): member for member in self._members.values()}
        self.expected = brief(", ".join(map(show, self.values)))
        if len(self.values) > 1:
            self.expected = f"one of {self.expected}"

    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) in _JSON_TYPES and _key(value) in self._members:
            return self._members[_key(value)]
        if type(value) is str and value in self._by_text:
            walk.coercions += 1
            return self._by_text[value]
        raise WrongType(self.expected, value)

    def write(self, value: Any, walk: Walk) -> Any:
        plain = _value_of(value)
        if type(plain) in _JSON_TYPES and _key(plain) in self._members:
            member = self._members[_key(plain)]
            if member == value:  # and not another enum's member with the same value
                return _value_of(member)
        raise WrongType(self.expected, value)

    def schema(self, definitions: Definitions) -> Schema:
        schema: Schema = {"enum": list(self.values)}
        types = {_JSON_TYPES[type(value)] for value in self.values}
        if len(types) == 1:
            schema["type"] = types.pop()
        return schema

    def key_schema(self) -> Schema:
        return {"enum": list(self._by_text)}


def as_key(value: Any) -> str:
    """A JSON scalar as the key of an object."""
    return value if type(value) is str else dumps_exact(value)


def _value_of(member: Any) -> Any:
    return member.value if isinstance(member, Enum) else member


def _key(value: Any) -> tuple[bool, Any]:
    """Python takes True for 1, and JSON does not."""
    return type(value) is bool, value
