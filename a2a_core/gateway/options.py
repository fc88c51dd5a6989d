"""Checked reading of a table of values: the configuration, or a request's options."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from .. import Context
from ..errors import invalid

T = TypeVar("T")
LARGEST = 10**12
_OPTIONS = (
    *("model", "combo", "budget", "role", "max_tokens", "temperature", "stop"),
    *("capability", "range", "skill"),
    *("targets", "judge", "judgeModel", "minPanel", "stragglerGraceMs", "panelHardTimeoutMs"),
)
# The keys of these tables are spelled as `_letters` gives them.
_SPELLINGS = {name.replace("_", "").lower(): name for name in _OPTIONS} | {
    "maxcompletiontokens": "max_tokens",
    "maxoutputtokens": "max_tokens",
    "maxnewtokens": "max_tokens",
    "stopsequences": "stop",
}
# A slip in a shorter name often gives a word that callers use for their own ends, such as "mode".
_LONG_NAMES = ("budget", "maxtokens", "maxcompletiontokens", "maxoutputtokens", "temperature")
_SPENDING_LIMIT = re.compile(
    "budget|max(imum)?(cost|spend|price|usd)|(cost|spend|spending|price)(limit|cap)"
)
_CONTAINERS = ("metadata", "meta", "options", "params", "config")
_SIMILAR = 0.82  # one wrong letter in six
_LONGEST_KEY = 40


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


def read_options(ctx: Context) -> Fields:
    """The options in a request's data, params and metadata. The later ones win.

    Case, spaces and punctuation in a name do not matter.

    Raises:
        InvalidParams: A key seems to be a misspelled option, or two spellings of one disagree.
    """
    sources = [ctx.params, ctx.metadata]
    if holds_only_options(ctx.data):
        sources.insert(0, ctx.data)
    options: dict[str, Any] = {}
    for part in ctx.message.parts:  # its other keys are the caller's own
        if (budget := _options_in(part.metadata or {}).get("budget")) is not None:
            options["budget"] = budget
    for source in sources:
        for table in _with_nested(source):
            options |= _options_in(table)
    return Fields(options, invalid)


def holds_only_options(data: Any) -> bool:
    """Whether a data part is meant for the gateway, and not for the model."""
    return isinstance(data, dict) and all(_is_for_gateway(*item) for item in data.items())


def _is_for_gateway(key: str, value: Any) -> bool:
    if _is_container(key, value):
        return bool(value) and holds_only_options(value)
    return _letters(key) in _SPELLINGS or _name_meant(key, value) is not None


def _with_nested(table: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield table
    for key, value in table.items():
        if _is_container(key, value):
            yield from _with_nested(value)


def _options_in(table: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in table.items():
        if value is None:
            continue
        name = _SPELLINGS.get(_letters(key))
        if name and options.setdefault(name, value) != value:
            raise invalid(name, "is given twice, with different values")
        if not name and (meant := _name_meant(key, value)):
            raise invalid(ascii(key), f"is not an option; did you mean {meant}?")
    return options


def _name_meant(key: str, value: Any) -> str | None:
    """The option for which an unknown key is most likely a mistake."""
    letters = _letters(key)
    if _SPENDING_LIMIT.search(letters) and _is_amount(value):
        return "budget"
    for name in ("model", "combo"):
        if sorted(letters) == sorted(name):
            return name
    similar = get_close_matches(letters, _LONG_NAMES, 1, _SIMILAR)
    if similar and _is_amount(value):
        return _SPELLINGS[similar[0]]
    return None


def _is_container(key: str, value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return bool(get_close_matches(_letters(key), _CONTAINERS, 1, _SIMILAR))


def _is_amount(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[$ ]*[\d.,]+[ USDusd$]*", value))
    return type(value) in (int, float)


def _letters(key: str) -> str:
    """A key without its case, spaces and punctuation. A long one is no option, and gives none."""
    if len(key) > _LONGEST_KEY:
        return ""
    return re.sub(r"[\W_]", "", key.lower())
