"""Plans that save which member of a union a value is, since two may have the same JSON."""

from __future__ import annotations

from typing import Any

from ..typed.compiling import Compiler
from ..typed.containers import OneOf
from ..typed.plans import Definitions, Plan, Schema, Walk, WrongType
from ..typed.scalars import Null

_NAME = "$member"


class SavingCompiler(Compiler):
    """Compiles the type of a step's result."""

    def union(self, members: list[tuple[Any, Plan]]) -> Plan:
        if sum(not isinstance(plan, Null) for _, plan in members) < 2:
            return super().union(members)
        # By name and not by place, so that a deploy may add members or reorder them.
        named: dict[str, Plan] = {}
        for annotation, plan in members:
            name = getattr(annotation, "__name__", "")
            while name in named:  # as for two kinds of list
                name += "_"
            named[name] = plan if isinstance(plan, Null) else _Member(name, plan)
        return OneOf(list(named.values()))


class _Member(Plan):
    """It writes its name beside a value, and reads no value that has another's."""

    def __init__(self, name: str, plan: Plan) -> None:
        self.expected = plan.expected
        self._name = name
        self._plan = plan

    @property
    def bare(self) -> Plan:
        return self._plan.bare

    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) is not dict or _NAME not in value:  # it was saved with no such union
            return self._plan.read(value, walk)
        if value[_NAME] != self._name:
            raise WrongType(self.expected, value)
        return self._plan.read(value["value"], walk)

    def write(self, value: Any, walk: Walk) -> Any:
        written = self._plan.write(value, walk)
        # `float` can write an `int` too. Unlike `==`, `repr` shows which member gives it back.
        walk.coercions += repr(self._plan.from_json(written, is_result=True)) != repr(value)
        return {_NAME: self._name, "value": written}

    def schema(self, definitions: Definitions) -> Schema:
        return self._plan.schema(definitions)
