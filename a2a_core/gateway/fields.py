"""Checked reading of a table of values: the configuration, or a request's options."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
LARGEST = 10**12


class Fields:
    """Errors name the key and never quote the value, which may be a secret. Null means absent."""

    def __init__(
        self, values: Mapping[str, Any], complain: Callable[[str, str], Exception], where: str = ""
    ) -> None:
        self._values = values
        self._complain = complain
        self._where = where

    def error(self, key: str, problem: str) -> Exception:
        """The error for one key."""
        return self._complain(self._path(key), problem)

    def __iter__(self) -> Iterator[str]:
        for key in self._values:
            if not _is_name(key):
                raise self.error(key, "must be a name of 1 to 200 printable characters")
        return iter(self._values)

    def only(self, *known: str, hint: str = "") -> None:
        """Refuse any other key."""
        for key in self._values:
            if key not in known:
                raise self.error(key, f"is not a known key; there are {', '.join(known)}{hint}")

    def get(self, key: str, default: T, valid: Callable[[Any], object], expected: str) -> Any | T:
        """A value that is `valid`, or `default` if there is none. `expected` is for the error."""
        value = self._values.get(key)
        if value is not None and not valid(value):
            raise self.error(key, f"must be {expected}")
        return default if value is None else value

    def number(self, key: str, default: T, low: float = 0, high: float = LARGEST) -> float | T:
        """A number from `low` to `high`."""
        expected = f"a number {_range(low, high)}"
        return self.get(
            key,
            default,
            lambda value: type(value) in (int, float) and low <= value <= high,
            expected,
        )

    def count(self, key: str, default: T, low: int = 1) -> int | T:
        """A whole number of `low` or more."""

        def whole(value: Any) -> bool:  # clients that speak protobuf send 5 as 5.0
            return type(value) in (int, float) and low <= value <= LARGEST and value == int(value)

        value = self.get(key, None, whole, f"a whole number {_range(low, LARGEST)}")
        return default if value is None else int(value)

    def flag(self, key: str, default: bool) -> bool:
        """True or false."""
        return self.get(key, default, lambda value: type(value) is bool, "true or false")

    def name(self, key: str, default: T) -> str | T:
        """A short, printable string."""
        return self.get(key, default, _is_name, "a string of 1 to 200 printable characters")

    def names(self, key: str, default: T) -> list[str] | T:
        """A list of one or more names."""

        def listed(value: Any) -> bool:
            return isinstance(value, list | tuple) and bool(value) and all(map(_is_name, value))

        return self.get(key, default, listed, "a list of one or more names")

    def choice(self, key: str, default: T, choices: Collection[str]) -> str | T:
        """One of `choices`."""
        return self.get(
            key,
            default,
            lambda v: isinstance(v, str) and v in choices,
            f"one of {', '.join(choices)}",
        )

    def table(self, key: str) -> Fields:
        """A nested table, which is empty if it is absent."""
        return Fields(
            self.get(key, {}, lambda v: isinstance(v, Mapping), "a table"),
            self._complain,
            self._path(key),
        )

    def tables(self, key: str) -> list[Fields]:
        """A list of nested tables."""

        def listed(value: Any) -> bool:
            return isinstance(value, list | tuple) and all(
                isinstance(item, Mapping) for item in value
            )

        items: Any = self.get(key, [], listed, "a list of tables")
        return [
            Fields(item, self._complain, f"{self._path(key)}[{index}]")
            for index, item in enumerate(items)
        ]

    def _path(self, key: object) -> str:
        written = str(key) if re.fullmatch(r"[\w-]+", str(key)) else json.dumps(str(key))
        return f"{self._where}.{written}" if self._where else written


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable()


def _range(low: float, high: float) -> str:
    return f"from {low:g} to {high:g}" if high < LARGEST else f"of {low:g} or more"
