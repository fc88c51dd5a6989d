"""What defaults have filled in, so that every later read of the same JSON gives the same values.

A default of literal text or bytes is left out: it may be a secret, and should follow the code.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..model import JSONObject
from ..model.content import as_json
from ..support.functions import is_record
from ..support.jsontext import clone, dumps_exact
from . import hints
from .records import spellings

Path = tuple[str | int, ...]
Filled = Iterator[tuple[Path, Any]]  # each default as JSON, with its place


class _Slot(NamedTuple):
    keys: list[str]  # those that may hold it in JSON, the usual one first
    value: Any
    default: Any
    is_computed: bool = False


def read_with_defaults(
    read: Callable[[Any, bool], Any],
    given: Any,
    stored: JSONObject | None,
    find: Callable[[Any, Any], Filled] | None = None,
) -> tuple[Any, JSONObject]:
    """The value for `given`, and its defaults by place. `stored` has those of the first read."""
    value = read(given, False)
    found = {dumps_exact(path): item for path, item in (find or filled_in)(given, value)}
    if not stored or all(stored.get(place, item) == item for place, item in found.items()):
        return value, found
    whole = clone(given)
    for place, item in found.items():
        path = json.loads(place)
        parent = whole
        for step in path[:-1]:
            parent = parent[step]
        first = stored.get(place, item)
        if type(parent) is list:
            parent.append(first)
        elif first != item or path[-1] in parent:  # today's own default need not be valid as JSON
            parent[path[-1]] = first
    return read(whole, True), stored


def filled_in(given: Any, value: Any, path: Path = ()) -> Filled:
    """The parts of `value` that the JSON it was read from does not have."""
    if type(given) is dict and is_record(type(value)):
        for slot in _slots(value):
            key = next((key for key in slot.keys if key in given), None)
            if key is not None and not slot.is_computed:
                yield from filled_in(given[key], slot.value, (*path, key))
            elif slot.is_computed or not is_literal(slot.value, slot.default):
                yield from as_default(slot.value, (*path, key or slot.keys[0]))
    elif type(given) is dict and isinstance(value, dict):
        for (key, item), inner in zip(given.items(), value.values(), strict=False):
            yield from filled_in(item, inner, (*path, key))
    elif type(given) is list and isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            if index < len(given):
                yield from filled_in(given[index], inner, (*path, index))
            elif hasattr(value, "_fields") and not is_literal(inner, inner):
                yield from as_default(inner, (*path, index))
            else:
                return


def as_default(value: Any, path: Path) -> Filled:
    """A default at its place, unless it is one that JSON cannot carry, such as a sentinel."""
    with suppress(ValueError):
        if is_record(type(value)):
            yield path, {inner[0]: item for inner, item in filled_in({}, value)}
        else:
            yield path, as_json(value)


def is_literal(value: Any, default: Any) -> bool:
    """Whether it is text or bytes that stand in the code."""
    return type(default) in (str, bytes) and value == default


def _slots(record: Any) -> Iterator[_Slot]:
    if models := hints.pydantic_fields(type(record)):
        for name, model in models.items():
            aliases = getattr(model.validation_alias, "choices", [model.validation_alias])
            keys = [alias for alias in aliases if type(alias) is str]
            yield _Slot([*keys, name], getattr(record, name, None), model.default)
    elif dataclasses.is_dataclass(record):
        for field in dataclasses.fields(record):
            value = getattr(record, field.name, None)
            default: Any = field.default
            if hints.is_pydantic_field(default):
                default = default.default
            yield _Slot([field.name, *spellings(field.name)], value, default, not field.init)
