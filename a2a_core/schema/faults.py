"""The ways in which a value differs from its type, each with its place in the value."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..errors import brief
from ..support.jsontext import readable

MAX_FAULTS = 50
_MAX_PATH = 300  # characters


class Fault(NamedTuple):
    """One thing that is wrong. `problem` goes on from the place's name, as in: is required."""

    path: tuple[str | int, ...]
    problem: str
    known: Collection[str] = ()  # for an unknown name, those that may have been meant

    @property
    def pointer(self) -> str:
        """The place as a JSON Pointer (RFC 6901)."""
        steps = (brief(step).replace("~", "~0").replace("/", "~1") for step in self.path)
        return "".join(f"/{step}" for step in steps)[:_MAX_PATH]

    def describe(self, whole: str) -> str:
        """The fault in words. `whole` is what to call the value itself."""
        place = "".join(map(_step, self.path)).removeprefix(".")
        if len(place) > _MAX_PATH:
            place = "..." + place[-_MAX_PATH:]
        if not place or place.startswith("["):
            place = whole + place
        return f"{place} {self.problem}{self._suggestion()}"

    def _suggestion(self) -> str:
        if not self.known:
            return ""
        from difflib import get_close_matches  # slow to load, and only an error needs it

        nearest = get_close_matches(brief(self.path[-1]).lower(), self.known, 1)
        if nearest:
            return f" (did you mean {nearest[0]}?)"
        return f" (there are: {brief(', '.join(self.known))})"


class Mismatch(ValueError):
    """A value does not fit its type. It holds one fault more than `MAX_FAULTS` at most."""

    # If a record's `Literal` field differs: that field, and what it must be.
    tag: tuple[str, str] | None = None

    def __init__(self, faults: list[Fault]) -> None:
        self._faults = faults

    @property
    def faults(self) -> list[Fault]:
        """What is wrong, in the order of the value."""
        return self._faults

    def describe(self, whole: str) -> str:
        """All the faults in words. `whole` is what to call the value itself."""
        sentences = [fault.describe(whole) for fault in self.faults[:MAX_FAULTS]]
        if len(self.faults) > MAX_FAULTS:
            sentences.append("and there is more")
        return "; ".join(sentences)

    def __str__(self) -> str:
        return self.describe("the value")


class WrongType(Mismatch):
    """The value is of another kind altogether, so a union does not quote this member's faults."""

    def __init__(self, expected: str, value: object) -> None:
        self._expected = expected
        self._value = value

    @property
    def faults(self) -> list[Fault]:
        """Worded only when asked for, as a union drops most of these."""
        return [Fault((), f"must be {self._expected}, not {show(self._value)}")]


def mismatch(problem: str) -> Mismatch:
    """A mismatch of the value as a whole."""
    return Mismatch([Fault((), problem)])


def add(faults: list[Fault], fault: Fault) -> None:
    """Note a fault. Once there are more than an error lists, stop the search."""
    faults.append(fault)
    if len(faults) > MAX_FAULTS:
        raise Mismatch(faults) from None


def add_inner(faults: list[Fault], key: str | int, inner: Mismatch) -> None:
    """Note the faults of the value at `key`."""
    for path, problem, known in inner.faults:
        add(faults, Fault((key, *path), problem, known))


def show(value: object) -> str:
    """A value for a message: short, and on one line."""
    if type(value) is str:
        return readable(brief(value))
    if type(value) is int and value.bit_length() > 300:
        return "a huge integer"
    if value is None or type(value) in (bool, int, float):
        return readable(value)
    if type(value) is dict:
        return "an object"
    if type(value) is list:
        return "a list"
    return f"a value of type {type(value).__name__}"


def _step(step: str | int) -> str:
    if isinstance(step, str) and step.isidentifier():
        return f".{brief(step)}"
    return f"[{show(step)}]"
