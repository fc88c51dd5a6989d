"""Plans for the types that travel as strings: dates, times, UUIDs, decimals and bytes."""

from __future__ import annotations

import base64
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from functools import cache
from typing import Any
from uuid import UUID

from ..support.jsontext import from_base64
from .faults import WrongType, mismatch
from .plans import Definitions, Plan, Schema, Walk

# Python's parsers take more than these, and read some of it as nobody means it.
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+-]\d\d(:?\d\d(:\d\d(\.\d+)?)?)?)?"
_UUID = r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}"
_DECIMAL = r"^[+-]?[0-9]{1,200}(\.[0-9]{1,200})?([eE][+-]?[0-9]{1,3})?$"
_BASE64 = "[^ ]*"  # it may come in lines, but with spaces it is prose
_FLOAT_DIGITS = 15  # so many survive the way through a float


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
        return Formatted(
            date, expected, {"format": "date"}, _DATE, date.fromisoformat, date.isoformat
        )
    if kind is time:
        expected = "a time such as 12:30:00"
        return Formatted(time, expected, {"format": "time"}, _TIME, _read_time, time.isoformat)
    if kind is datetime:
        expected = "a date and time such as 2030-01-31T12:30:00Z"
        keywords = {"format": "date-time"}
        pattern = f"{_DATE}[Tt ]{_TIME}"
        return Formatted(datetime, expected, keywords, pattern, _read_datetime, datetime.isoformat)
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


def _write_bytes(raw: bytes) -> str:
    return base64.b64encode(raw).decode()
