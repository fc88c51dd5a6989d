"""Plans for JSON's own scalars. They coerce only where nothing is lost."""

from __future__ import annotations

import base64
import math
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from enum import Enum
from functools import cache
from typing import Any
from uuid import UUID

from ..errors import brief
from ..support.jsontext import dumps_exact, from_base64
from .plans import Definitions, Plan, Schema, Walk, WrongType, mismatch, show
from .publishing import INTEGER_KEY, member_titles

_EXACT_FLOATS = 2**53  # from here on, one float stands for several integers
_DIGITS = "[0-9]{1,100}"
_INTEGER = rf"\s*([+-]?{_DIGITS})(\.0+)?\s*"
_NUMBER = rf"\s*[+-]?{_DIGITS}(\.{_DIGITS})?([eE][+-]?[0-9]{{1,2}})?\s*"
_BOOLEANS = {"true": True, "false": False}
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
# Python's parsers take more than these, and read some of it as nobody means it.
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+-]\d\d(:?\d\d(:\d\d(\.\d+)?)?)?)?"
# The other spellings of ISO 8601: without separators, by the week, and with a decimal comma.
_ANY_DATE = r"\d{4}(?:-\d\d-\d\d|\d{4}|-W\d\d-\d|W\d{3}|-?\d{3})"
_ANY_TIME = r"\d\d(:\d\d(:\d\d([.,]\d+)?)?|\d\d(\d\d([.,]\d+)?)?)?(Z|[+-]\d\d(:?\d\d)?)?"
# A year or a month has no one length.
_AMOUNT = r"(\d{1,15}(?:[.,]\d{1,20})?)"
_DURATION = (
    rf"([+-])?P(?=T?\d)(?:0+Y)?(?:0+M)?(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?"
    rf"(?:T(?=\d)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?"
)
_UUID = r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}"
_DECIMAL = r"^[+-]?[0-9]{1,200}(\.[0-9]{1,200})?([eE][+-]?[0-9]{1,3})?$"
_BASE64 = "[^ ]*"  # it may come in lines, but with spaces it is prose
_FLOAT_DIGITS = 15  # so many survive the way through a float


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
        return schema | member_titles(self._members.values())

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


class Formatted(Plan):
    """A type with a form as text. `keywords` describe that form, and `pattern` guards `parse`."""

    def __init__(
        self,
        kind: type,
        expected: str,
        keywords: Schema,
        pattern: str,
        parse: Callable[[str], Any],
        format: Callable[[Any], str],
    ) -> None:
        self.kind = kind
        self.expected = expected
        self._keywords = keywords
        self._matches = re.compile(pattern, re.ASCII | re.DOTALL).fullmatch
        self._parse = parse
        self._format = format

    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) is str and self._matches(value):
            try:
                return self._parse(value)
            except ValueError:
                pass  # such as the 30th of February
        raise WrongType(self.expected, value)

    def write(self, value: Any, walk: Walk) -> str:
        would_lose_time = self.kind is date and isinstance(value, datetime)
        if isinstance(value, self.kind) and not would_lose_time:
            text = self._format(value)
            if self._matches(text):
                return text
        raise WrongType(f"a valid {self.kind.__name__}", value)

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "string", **self._keywords}

    def key_schema(self) -> Schema:
        return dict(self._keywords)


class _Moment(Formatted):
    """A date, a time or both. It takes any spelling of ISO 8601 that has one meaning."""

    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) is str and not self._matches(value):
            walk.coercions += 1
            with suppress(ValueError):
                return self._read_other(value.upper())
        return super().read(value, walk)

    def _read_other(self, text: str) -> date | time:
        if self.kind is time:
            if not re.fullmatch(f"T{_ANY_TIME}|(?=.{{4}}){_ANY_TIME}", text, re.ASCII):
                raise ValueError
            return time.fromisoformat(text)
        match = re.fullmatch(f"({_ANY_DATE})(?:[T ]({_ANY_TIME}))?", text, re.ASCII)
        if not match:
            raise ValueError
        day = _read_day(match[1])
        clock = time.fromisoformat(match[2]) if match[2] else None
        if self.kind is datetime and clock:  # a day alone could mean its start or its end
            return datetime.combine(day, clock)
        if self.kind is date and (clock is None or clock.replace(tzinfo=None) == time.min):
            return day
        raise ValueError


class _Decimal(Formatted):
    """It also takes a number, unless that is too long to have come through a float unchanged."""

    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) is float and float(f"{value:.{_FLOAT_DIGITS}g}") != value:
            raise mismatch("may have been rounded on its way: send it as a string")
        if type(value) in (int, float):
            walk.coercions += 1
            with suppress(ValueError):
                return super().read(repr(value), walk)
        return super().read(value, walk)


@cache
def formatted(kind: type) -> Formatted | None:
    """The plan for exactly this class, if it is one of these."""
    if kind is date:
        expected = "a date such as 2030-01-31"
        return _Moment(
            date, expected, {"format": "date"}, _DATE, date.fromisoformat, date.isoformat
        )
    if kind is time:
        expected = "a time such as 12:30:00"
        return _Moment(time, expected, {"format": "time"}, _TIME, _read_time, time.isoformat)
    if kind is datetime:
        expected = "a date and time such as 2030-01-31T12:30:00Z"
        keywords = {"format": "date-time"}
        pattern = f"{_DATE}[Tt ]{_TIME}"
        return _Moment(datetime, expected, keywords, pattern, _read_datetime, datetime.isoformat)
    if kind is timedelta:
        expected = "a duration in weeks or less, such as P2DT1H30M"
        keywords = {"format": "duration"}
        return Formatted(timedelta, expected, keywords, _DURATION, _read_duration, _write_duration)
    if kind is UUID:
        return Formatted(UUID, "a UUID", {"format": "uuid"}, _UUID, UUID, str)
    if kind is bytes:
        keywords = {"contentEncoding": "base64"}
        return Formatted(bytes, "a base64 string", keywords, _BASE64, from_base64, _write_bytes)
    # A program that has a Decimal has loaded the module, and no other should pay for that.
    if kind is getattr(sys.modules.get("decimal"), "Decimal", None):
        keywords = {"format": "decimal", "pattern": _DECIMAL}
        return _Decimal(kind, 'a decimal number such as "12.50"', keywords, _DECIMAL, kind, str)
    return None


def _read_time(text: str) -> time:
    return time.fromisoformat(text.upper())


def _read_datetime(text: str) -> datetime:
    return datetime.fromisoformat(text.upper())


def _read_day(text: str) -> date:
    ordinal = re.fullmatch(r"(\d{4})-?(\d{3})", text)
    if not ordinal:
        return date.fromisoformat(text)
    year, number = map(int, ordinal.groups())
    if not 1 <= number <= date(year, 12, 31).timetuple().tm_yday:
        raise ValueError
    return date(year, 1, 1) + timedelta(number - 1)


def _read_duration(text: str) -> timedelta:
    match = re.fullmatch(_DURATION, text)
    assert match
    sign, *amounts = match.groups()
    units = ("weeks", "days", "hours", "minutes", "seconds")
    numbers = (float(amount.replace(",", ".")) if amount else 0 for amount in amounts)
    try:
        duration = timedelta(**dict(zip(units, numbers, strict=True)))
        return -duration if sign == "-" else duration
    except OverflowError:
        raise ValueError from None


def _write_duration(duration: timedelta) -> str:
    length = abs(duration)
    minutes, seconds = divmod(length.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    fraction = f".{length.microseconds:06}".rstrip("0.")
    clock = [f"{hours}H", f"{minutes}M", f"{seconds}{fraction}S"]
    used = [place for place, text in enumerate(clock) if text[:-1] != "0"]
    text = f"P{length.days}D" if length.days else "P"
    if used:  # RFC 3339 lets no unit between two others be left out
        text += "T" + "".join(clock[used[0] : used[-1] + 1])
    elif not length:
        text += "T0S"
    return f"-{text}" if duration.days < 0 else text


def _write_bytes(raw: bytes) -> str:
    return base64.b64encode(raw).decode()
