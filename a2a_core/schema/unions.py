"""The plan for a union."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .containers import Convert
from .faults import Fault, Mismatch, WrongType
from .plans import Definitions, Plan, Schema, Walk
from .scalars import Null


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
