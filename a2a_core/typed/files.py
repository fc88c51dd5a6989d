"""Parameters that take the message's files: `Part`, `Part | None` and `list[Part]`."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import Parameter
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin

from ..model import Part
from ..model.values import copied
from . import hints
from .anything import ANYTHING
from .bounds import Refined, refine
from .compiling import LISTS
from .containers import ListOf
from .plans import Fault, Mismatch, Plan, mismatch

# For where only JSON can be sent.
FILE_SCHEMA = {"type": "string", "format": "uri", "contentMediaType": "*/*"}


class FileParameter(NamedTuple):
    """A parameter for one file, or for a list of all that remain."""

    name: str
    is_list: bool
    has_default: bool
    takes_none: bool
    description: str
    marks: Plan  # what `Annotated` says of it
    field: Any  # pydantic's `Field`, if that is its default

    @property
    def required(self) -> bool:
        """Whether a message without its file is refused."""
        return not (self.is_list or self.has_default or self.takes_none)


def is_list_of_parts(annotation: Any) -> bool:
    """Whether it is `list[Part]`, or another sequence of them."""
    return get_origin(annotation) in LISTS and get_args(annotation) == (Part,)


def file_parameter(parameter: Parameter, description: str) -> FileParameter | None:
    """The parameter as one for files, or None if it is for data."""
    annotation = parameter.annotation
    members = hints.members(annotation)
    kind, *others = [member for member in members if member is not NoneType] or members
    is_list = is_list_of_parts(kind)
    if others or not (is_list or kind is Part):
        return None
    marks = hints.marks(annotation)
    has_default = parameter.default is not Parameter.empty
    field = parameter.default if hints.is_pydantic_field(parameter.default) else None
    if field:
        marks.append(field)
        has_default = not field.is_required()
    plan = refine(ListOf(ANYTHING) if is_list else ANYTHING, marks)
    description = plan.description or description
    takes_none = NoneType in members
    return FileParameter(parameter.name, is_list, has_default, takes_none, description, plan, field)


def file_at(uri: str) -> Part:
    """The file for an http(s) URL, which is not fetched, or for a `data:` URL with its bytes."""
    try:
        return Part.at(uri)
    except ValueError:
        raise mismatch("must be a file, its http(s) URL, or a data: URL") from None


def take_files(
    parameters: Sequence[FileParameter], files: list[Part], faults: list[Fault]
) -> dict[str, Any]:
    """Hand out copies of the files in order, and add to `faults` what is missing or left over."""
    left = copied(files)
    values: dict[str, Any] = {}
    for parameter in sorted(parameters, key=lambda parameter: parameter.is_list):
        name = parameter.name
        if not left and parameter.has_default:
            if parameter.field:
                values[name] = parameter.field.get_default(call_default_factory=True)
            continue
        if parameter.is_list:
            values[name] = left
            faults += _length_faults(parameter, left)
            left = []
        elif left:
            values[name] = left.pop(0)
        elif parameter.takes_none:
            values[name] = None
        else:
            faults.append(Fault((name,), "is required, as a file part of the message"))
    if left:
        problem = f"takes one file, and the message has {len(left)} too many"
        faults.append(Fault((parameters[-1].name,), problem))
    return values


def _length_faults(parameter: FileParameter, files: list[Part]) -> list[Fault]:
    try:
        if isinstance(parameter.marks, Refined):
            parameter.marks.check(files)
    except Mismatch as error:
        return [Fault((parameter.name,), fault.problem) for fault in error.faults]
    return []
