"""Plans for lists, tuples, sets and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import repeat
from typing import Any

from .plans import (
    Definitions,
    Fault,
    Mismatch,
    Plan,
    Schema,
    Walk,
    WrongType,
    add,
    add_inner,
    mismatch,
)
from .scalars import Null, as_key

Convert = Callable[[Any, Walk], Any]
_MAX_SAME_HASH = 16
_NO_LISTS = (str, bytes, bytearray, Mapping)


class ListOf(Plan):
    """A list, or with `make` a tuple of any length. It writes any instance of `writes`."""

    expected = "a list"

    def __init__(
        self,
        item: Plan,
        make: Callable[[list[Any]], Any] = list,
        writes: Any = Sequence,
    ) -> None:
        self._item = item
        self._make = make
        self._writes = writes

    def read(self, value: Any, walk: Walk) -> Any:
        return self._make(self._read_items(value, walk))

    def write(self, value: Any, walk: Walk) -> list[Any]:
        if not isinstance(value, self._writes) or isinstance(value, _NO_LISTS):
            raise WrongType(self.expected, value)
        return _each(repeat(self._item.write), value, walk)

    def schema(self, definitions: Definitions) -> Schema:
        return {"type": "array", "items": self._item.schema(definitions)}

    def _read_items(self, value: Any, walk: Walk) -> list[Any]:
        if type(value) is not list:
            raise WrongType(self.expected, value)
        return _each(repeat(self._item.read), value, walk)


class SetOf(ListOf):
    """A set. It is written in a fixed order, so that equal sets give equal JSON."""

    def read(self, value: Any, walk: Walk) -> Any:
        items = self._read_items(value, walk)
        _check_hashes(items)
        return self._make(items)

    def write(self, value: Any, walk: Walk) -> list[Any]:
        if not isinstance(value, Set):
            raise WrongType("a set", value)
        # Two members may be written alike, as a date and its text are.
        distinct = {repr(item): item for item in super().write(list(value), walk)}
        return sorted(distinct.values(), key=_order)

    def schema(self, definitions: Definitions) -> Schema:
        return super().schema(definitions) | {"uniqueItems": True}


class TupleOf(Plan):
    """A tuple with a type for each place. A caller may leave out the last `optional` places."""

    def __init__(
        self,
        items: Sequence[Plan],
        make: Callable[[list[Any]], Any] = tuple,
        optional: int = 0,
        names: Sequence[str] = (),
    ) -> None:
        self.expected = f"a list of {len(items)} items"
        self._items = items
        self._make = make
        self._required = len(items) - optional
        self._names = names

    def read(self, value: Any, walk: Walk) -> Any:
        self._check_length(value, self._required)
        walk.coercions += len(value) < len(self._items)
        return self._make(_each([item.read for item in self._items], value, walk))

    def write(self, value: Any, walk: Walk) -> list[Any]:
        self._check_length(value, len(self._items))
        return _each([item.write for item in self._items], value, walk)

    def schema(self, definitions: Definitions) -> Schema:
        length = len(self._items)
        least = length if definitions.for_output else self._required
        schema = {"type": "array", "minItems": least, "maxItems": length}
        places = [item.schema(definitions) for item in self._items]
        for place, name in zip(places, self._names, strict=False):
            place["title"] = name
        if places:
            schema["prefixItems"] = places
        return schema

    def _check_length(self, value: Any, least: int) -> None:
        if not isinstance(value, list | tuple):
            raise WrongType(self.expected, value)
        most = len(self._items)
        if not least <= len(value) <= most:
            count = most if least == most else f"{least} to {most}"
            raise mismatch(f"must have {count} items, not {len(value)}")


class DictOf(Plan):
    """A dict. Its keys travel as strings."""

    expected = "an object"

    def __init__(self, key: Plan, item: Plan) -> None:
        if key.key_schema() is None:
            raise TypeError(f"a dict's key cannot be {key.expected}")
        self._key = key
        self._item = item

    def read(self, value: Any, walk: Walk) -> dict[Any, Any]:
        if type(value) is not dict:
            raise WrongType(self.expected, value)
        return _each_entry(self._key.read, self._item.read, value, walk)

    def write(self, value: Any, walk: Walk) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise WrongType("a dict", value)
        return _each_entry(self._write_key, self._item.write, value, walk)

    def schema(self, definitions: Definitions) -> Schema:
        schema = {"type": "object", "additionalProperties": self._item.schema(definitions) or True}
        if keys := self._key.key_schema():
            schema["propertyNames"] = keys
        return schema

    def _write_key(self, key: Any, walk: Walk) -> str:
        written = self._key.write(key, walk)
        if isinstance(written, list | dict):
            raise WrongType("a scalar", key)
        return as_key(written)


def _each(converters: Iterable[Convert], values: Iterable[Any], walk: Walk) -> list[Any]:
    converted = []
    faults: list[Fault] = []
    for index, (convert, value) in enumerate(zip(converters, values, strict=False)):
        try:
            converted.append(convert(value, walk))
        except Mismatch as inner:
            add_inner(faults, index, inner)
    if faults:
        raise Mismatch(faults)
    return converted


def _each_entry(
    convert_key: Convert, convert: Convert, entries: Mapping[Any, Any], walk: Walk
) -> dict[Any, Any]:
    keys = []
    values = []
    faults: list[Fault] = []
    for key, value in entries.items():
        try:
            keys.append(convert_key(key, walk))
        except Mismatch as inner:
            add(faults, Fault((str(key),), f"is a key, and {inner.faults[0].problem}"))
        try:
            values.append(convert(value, walk))
        except Mismatch as inner:
            add_inner(faults, str(key), inner)
    if faults:
        raise Mismatch(faults)
    _check_hashes(keys)
    converted = dict(zip(keys, values, strict=True))
    if len(converted) < len(keys):
        raise mismatch("has one key in two spellings")
    return converted


def _check_hashes(items: list[Any]) -> None:
    """Numbers can be picked to share a hash, and to put those in a set takes quadratic time."""
    by_hash: dict[int, list[Any]] = {}
    for item in items:
        if type(item) is str:  # its hash is salted
            continue
        try:
            alike = by_hash.setdefault(hash(item), [])
        except TypeError:
            raise mismatch("is a set, and cannot hold a list or an object") from None
        if item not in alike:
            alike.append(item)
        if len(alike) > _MAX_SAME_HASH and len(items) > _MAX_SAME_HASH**2:
            raise mismatch("has too many values with the same hash")


def _order(value: Any) -> tuple[float, str]:
    return value if isinstance(value, int | float) else 0, as_key(value)


class OneOf(Plan):
    """It takes the member that needs the fewest coercions, and of those the first."""

    def __init__(self, members: Sequence[Plan]) -> None:
        self.members = members
        self.expected = " or ".join(dict.fromkeys(member.expected for member in members))
        self.field_names = {name for member in members for name in member.field_names}
        others = [member for member in members if not isinstance(member, Null)]
        self._takes_null = len(others) < len(members)
        if len(others) == 1:
            self.description = others[0].description
        self._readers = [member.read for member in members]
        self._writers = [member.write for member in members]

    def read(self, value: Any, walk: Walk) -> Any:
        return self._best(self._readers, value, walk)

    def write(self, value: Any, walk: Walk) -> Any:
        return self._best(self._writers, value, walk)

    def schema(self, definitions: Definitions) -> Schema:
        return {"anyOf": [member.schema(definitions) for member in self.members]}

    def _best(self, converters: Sequence[Convert], value: Any, walk: Walk) -> Any:
        if value is None and self._takes_null:
            return None
        before = walk.coercions
        fits: list[tuple[int, Any]] = []
        near_misses: list[Mismatch] = []
        for convert in converters:
            walk.coercions = before
            try:
                converted = convert(value, walk)
            except WrongType:
                continue
            except Mismatch as error:
                near_misses.append(error.with_traceback(None))  # or it would be in a cycle
                continue
            if walk.coercions == before:
                return converted
            fits.append((walk.coercions, converted))
        if fits:
            walk.coercions, converted = min(fits, key=lambda fit: fit[0])
            return converted
        if near_misses:
            raise _nearest(near_misses)
        raise WrongType(self.expected, value)


def _nearest(misses: list[Mismatch]) -> Mismatch:
    """The faults of the member that the caller most likely meant."""
    meant = [miss for miss in misses if miss.tag is None]
    tags = [miss.tag for miss in misses if miss.tag]
    if meant or len(misses) == 1:
        return min(meant or misses, key=lambda miss: len(miss.faults))
    name, _ = tags[0]
    allowed = " or ".join(expected for other, expected in tags if other == name)
    return Mismatch([Fault((name,), f"must be {allowed}")])
