"""What every plan does, and the plan by which a type refers to itself."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from copy import copy
from typing import Any

from ..support import jsontext
from .faults import Mismatch, mismatch
from .publishing import Schema as Schema
from .publishing import withhold


class Walk:
    """The state of one pass over a value."""

    __slots__ = ("coercions", "is_result", "seen")

    def __init__(self, is_result: bool = False) -> None:
        self.is_result = is_result  # an agent's answer, which may have gained fields
        self.coercions = 0  # a union takes the member that needs the fewest
        self.seen: dict[tuple[int, int], tuple[Any, Any, int]] = {}


class Definitions:
    """The `$defs` of a schema that is being written."""

    def __init__(self, for_output: bool) -> None:
        self.for_output = for_output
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

    def document(self, for_output: bool) -> Schema:
        """The whole schema of what `from_json` takes, or of what `to_json` gives."""
        definitions = Definitions(for_output)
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
