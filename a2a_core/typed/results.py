"""What a typed skill returns or yields, held to its return annotation."""

from __future__ import annotations

from collections import abc
from collections.abc import Iterator
from types import NoneType
from typing import Annotated, Any, Never, NoReturn, get_args, get_origin

from ..model import Artifact, Part
from ..model.content import are_parts
from ..skills.outputs import Data
from ..skills.schemas import CONTROLS, OutputSchema
from . import hints
from .compiling import Compiler
from .containers import OneOf
from .files import is_list_of_parts
from .plans import Mismatch, Plan, WrongType
from .scalars import String

# For each wrapper, which of its type arguments reach the caller.
_WRAPPERS = {
    abc.Awaitable: [0],
    abc.Coroutine: [2],
    abc.Iterator: [0],
    abc.Iterable: [0],
    abc.Generator: [0, 2],
    abc.AsyncIterator: [0],
    abc.AsyncIterable: [0],
    abc.AsyncGenerator: [0],
}


class Results(OutputSchema):
    """Checks a skill's values, and converts them. It has no `schema` if it may give any data."""

    def __init__(self, skill_id: str, annotation: Any, is_generator: bool) -> None:
        compiler = Compiler()
        self._is_unchecked = False
        self._allows_none = False
        texts: list[Plan] = []
        data: list[Plan] = []
        for kind, marks in _alternatives(annotation, (), is_generator):
            if kind in (Any, object):
                self._is_unchecked = True
            elif kind in (None, NoneType):
                self._allows_none = True
            elif kind is Part or is_list_of_parts(kind):
                self.gives_files = True
            elif not _is_control(kind):
                plan = compiler.plan(Annotated[kind, *marks] if marks else kind)
                if isinstance(plan.bare, String):
                    texts.append(plan)
                else:
                    data.append(plan)
        self._text = _any_of(texts)
        self._data = _any_of(data)
        schema = None
        if self._data and not self._is_unchecked:
            schema = self._data.document(for_output=True)
        count = None
        if is_generator or _is_iterator(annotation):
            count = "many"
        elif self._text or self._allows_none or self.gives_files or _may_be_artifact(annotation):
            count = "optional"
        super().__init__(skill_id, schema, count)

    def check(self, value: object) -> object:
        """The value for the task's output. Raises TypeError, which says where it does not fit."""
        if self._is_unchecked or isinstance(value, CONTROLS):
            return super().check(value)
        is_files = isinstance(value, Part) or are_parts(value)
        if (value is None and self._allows_none) or (is_files and self.gives_files):
            return value
        try:
            return self._convert(value)
        except Mismatch as error:
            problem = error.describe("the result")
            raise TypeError(f"The result does not fit the return annotation: {problem}") from None

    def _convert(self, value: object) -> object:
        if self.gives_files and type(value) is list and not value:
            return None
        if self._text and (isinstance(value, str) or not self._data):
            try:
                return self._text.to_json(value)
            except Mismatch:
                if not self._data:  # else it may be a `Literal`
                    raise
        if self._data:
            return Data(self._data.to_json(value), self.media_type)
        raise WrongType("a Part" if self.gives_files else "None", value)


def _any_of(plans: list[Plan]) -> Plan | None:
    return OneOf(plans) if len(plans) > 1 else next(iter(plans), None)


def _alternatives(
    annotation: Any, marks: tuple[Any, ...], is_generator: bool
) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each type that one value may have, with the marks that `Annotated` gives it."""
    origin = get_origin(annotation) or annotation
    inner = list(get_args(annotation))
    if origin is Annotated:
        marks = (*inner[1:], *marks)
        inner = inner[:1]
    elif hints.is_alias(origin):
        inner = [hints.stands_for(annotation)]
    elif isinstance(origin, type) and origin in _WRAPPERS:
        if origin is abc.Iterable and not is_generator and _may_be_list(inner):
            yield annotation, marks
        inner = [inner[index] for index in _WRAPPERS[origin] if index < len(inner)] or [Any]
    elif not hints.is_union(annotation):
        yield annotation, marks
        return
    for member in inner:
        yield from _alternatives(member, marks, is_generator)


def _is_iterator(annotation: Any) -> bool:
    origins = {get_origin(member) for member in hints.members(annotation)}
    return bool(origins & _WRAPPERS.keys() - {abc.Awaitable, abc.Coroutine})


def _may_be_artifact(annotation: Any) -> bool:
    return Artifact in hints.members(annotation)


def _may_be_list(item_types: list[Any]) -> bool:
    return not any(_is_control(member) for item in item_types for member in hints.members(item))


def _is_control(kind: Any) -> bool:
    return kind in (NoReturn, Never) or (isinstance(kind, type) and issubclass(kind, CONTROLS))
