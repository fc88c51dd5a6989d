"""What every plan does, and the plan by which a type refers to itself."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from copy import copy
from typing import Any, NamedTuple

from ..errors import brief
from ..support import jsontext
from ..support.jsontext import readable
from .publishing import Schema as Schema
from .publishing import withhold

MAX_FAULTS = 50
_MAX_PATH = 300  # characters


class Walk:
    """The state of one pass over a value."""

    __slots__ = ("coercions", "is_result", "seen")

    def __init__(self, is_result: bool = False) -> None:
        self.is_result = is_result  # an agent's answer, which may have gained fields
        self.coercions = 0  # a union takes the member that needs the fewest
        self.seen: dict[tuple[int, int], tuple[Any, Any, int]] = {}


class Definitions:
    """The `$defs` of a schema that is being written."""

    def __init__(self, for_output: bool, is_private: bool = False) -> None:
        self.for_output = for_output
        self.is_private = is_private  # only `plan_from` will read it, so it may have our keywords
        self.schemas: dict[str, Schema] = {}
        self._names: dict[Plan, str] = {}

    def name(self, plan: Plan, wanted: str) -> str:
        """A name that no other plan has, and that needs no escaping in a `$ref`."""
        if plan not in self._names:
            name = re.sub(r"\W", "_", wanted, flags=re.ASCII)
            while name in self._names.values():
                name += "_"
            self._names[plan] = name
        return self._names[plan]


class Plan(ABC):
    """How one type is read from JSON, written as JSON, and described in JSON Schema 2020-12."""

    expected: str  # for messages, such as "an integer"
    description = ""  # from `Annotated`
    field_names: Collection[str] = ()  # of a record, in every spelling

    @abstractmethod
    def read(self, value: Any, walk: Walk) -> Any:
        """The Python value for a JSON value, with which it shares nothing. Raises `Mismatch`."""

    @abstractmethod
    def write(self, value: Any, walk: Walk) -> Any:
        """The JSON value for a Python value, with which it shares nothing. Raises `Mismatch`."""

    @abstractmethod
    def schema(self, definitions: Definitions) -> Schema:
        """The type's schema, as a new dict."""

    def key_schema(self) -> Schema | None:
        """The schema of the type as an object's key, or None if it cannot be one."""
        return None

    @property
    def bare(self) -> Plan:
        """The plan without its description and bounds."""
        return self

    def from_json(self, value: Any, is_result: bool = False) -> Any:
        """Read a whole value."""
        try:
            return self.read(value, Walk(is_result))
        except RecursionError:
            raise mismatch("is nested too deep") from None

    def to_json(self, value: Any) -> Any:
        """Write a whole value."""
        try:
            written = self.write(value, Walk())
        except RecursionError:
            raise mismatch("contains itself, or is nested far too deep") from None
        jsontext.check_depth(written)
        return written

    def document(self, for_output: bool, is_private: bool = False) -> Schema:
        """The whole schema of what `from_json` takes, or of what `to_json` gives."""
        definitions = Definitions(for_output, is_private)
        schema = self.schema(definitions)
        if definitions.schemas:
            schema["$defs"] = definitions.schemas
        withhold(schema, for_output)
        return schema


class Recursive(Plan):
    """A type that contains itself.

    It remembers its outcome for each value. Otherwise unions, which try one member after another,
    would take a time that is exponential in the depth.
    """

    target: Plan  # set when the type is compiled

    def __init__(self, name: str) -> None:
        self.expected = f"a {name}"
        self.is_used = False
        self._name = name

    def read(self, value: Any, walk: Walk) -> Any:
        return self._once(self.target.read, value, walk)

    def write(self, value: Any, walk: Walk) -> Any:
        return self._once(self.target.write, value, walk)

    def schema(self, definitions: Definitions) -> Schema:
        name = definitions.name(self, self._name)
        if name not in definitions.schemas:
            definitions.schemas[name] = {}  # this ends the recursion
            definitions.schemas[name] = self.target.schema(definitions)
        return {"$ref": f"#/$defs/{name}"}

    def _once(self, convert: Callable[[Any, Walk], Any], value: Any, walk: Walk) -> Any:
        key = (id(self), id(value))
        if key in walk.seen:
            _, outcome, coercions = walk.seen[key]
            walk.coercions += coercions
        else:
            before = walk.coercions
            try:
                outcome = convert(value, walk)
            except Mismatch as error:
                outcome = copy(error)  # without the frames that its traceback holds
            # To hold the value keeps its id from being used again.
            walk.seen[key] = (value, outcome, walk.coercions - before)
        if isinstance(outcome, Mismatch):
            raise copy(outcome)
        return outcome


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
