"""A result as JSON text and back, and the digest of the arguments that gave it."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import json
from collections import abc
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_origin

from ..errors import brief
from ..model import Artifact, Message, Part, Task
from ..model.content import as_json, as_part, checked_artifact, checked_message
from ..model.events import Step, Turn
from ..stores import codec
from ..support import jsontext
from ..support.functions import is_record, read_signature
from ..typed import hints
from ..typed.anything import ANYTHING
from ..typed.compiling import plan_for
from ..typed.plans import Plan
from ..typed.signature import unwrap
from .saved_unions import SavingCompiler

_DEPTH = 100
_OURS = (Task, Message, Artifact, Part)


def result_plan(name: str, function: Callable[..., Any]) -> Plan:
    """That of the type which a function is annotated to return. Raises TypeError."""
    source = unwrap(function)[0]
    if isinstance(source, type):
        return _plan(source) if is_record(source) else ANYTHING
    try:
        annotation = read_signature(source).return_annotation
    except ValueError:  # it is written in C
        return ANYTHING
    try:
        if annotation is inspect.Signature.empty:
            return ANYTHING
        return _plan(hints.evaluate(annotation, source))
    except TypeError as error:
        raise TypeError(
            f"The result of step {brief(name)} cannot be saved: {error}. "
            "Call the function in one that returns data"
        ) from None


def _plan(annotation: Any) -> Plan:
    """Of a union, only the members that can be saved count: the others may never be returned."""
    if get_origin(annotation) in (abc.Awaitable, abc.Coroutine):
        return _plan(get_args(annotation)[-1])
    if not hints.is_union(annotation):
        return ANYTHING if annotation in _OURS else plan_for(annotation, SavingCompiler)
    members = []
    for member in get_args(annotation):
        try:
            members += [] if member in _OURS else [(member, _plan(member))]
        except TypeError:
            continue
    return SavingCompiler().union(members) if members else ANYTHING


def as_step(name: str, arguments: str, result: object, plan: Plan = ANYTHING) -> Step:
    """The event that saves a result. Raises ValueError if it does not fit."""
    if isinstance(result, _OURS):
        kind = next(kind.__name__ for kind in _OURS if isinstance(result, kind))
        return Step(name, arguments, _write_ours(result), kind)
    try:
        written = as_json(result) if plan is ANYTHING else plan.to_json(result)
    except ValueError as error:
        problem = "is not JSON" if plan is ANYTHING else "does not fit its annotation"
        raise ValueError(f"The result of step {brief(name)} {problem}: {error}") from None
    return Step(name, arguments, jsontext.dumps_exact(written))


def result_of(step: Step, plan: Plan = ANYTHING) -> Any:
    """A new copy of a saved result. Raises ValueError if its type has changed since."""
    saved = json.loads(step.result)
    if step.kind:
        return _read_ours(step.kind, saved)
    try:
        return saved if plan is ANYTHING else plan.from_json(saved, is_result=True)
    except ValueError as error:
        problem = f"The saved result of step {brief(step.name)} does not fit its annotation"
        raise ValueError(f"{problem}: {error}") from None


def _write_ours(value: Task | Message | Artifact | Part) -> str:
    """Each has a stored form as events."""
    if isinstance(value, Task):
        facts = {"id": value.id, "context_id": value.context_id, "metadata": value.metadata}
        return codec.write_events([Turn(value.history, facts), value.status, *value.artifacts])
    if isinstance(value, Artifact):
        return codec.write_events([checked_artifact(value)])
    message = checked_message(value) if isinstance(value, Message) else Message([as_part(value)])
    return codec.write_events([Turn([message])])


def _read_ours(kind: str, saved: Any) -> Any:
    events: list[Any] = codec.from_entries(saved)
    first = events[0]
    if kind == "Task":
        return Task(status=events[1], artifacts=events[2:], history=first.messages, **first.params)
    if kind == "Artifact":
        return first
    return first.messages[0] if kind == "Message" else first.messages[0].parts[0]


def digest(*values: object) -> str:
    """Only a digest is saved of arguments: they may be large, or secret."""
    text = json.dumps(_comparable(values, _DEPTH), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _comparable(value: Any, depth: int) -> Any:
    """`value` as JSON, with null in the place of what has none, such as a client or a file."""
    if depth == 0:
        raise ValueError(f"A step's arguments are nested deeper than {_DEPTH} levels")
    if isinstance(value, float):  # also one that is not finite
        return value
    if isinstance(value, Mapping):
        return {str(key): _comparable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item, depth - 1) for item in value]
    if isinstance(value, set | frozenset):  # its order differs between processes
        return sorted(json.dumps(_comparable(item, depth - 1), sort_keys=True) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _comparable(fields, depth)
    if hasattr(type(value), "model_dump"):  # pydantic's
        return _comparable(value.model_dump(), depth)
    try:
        return as_json(value)
    except ValueError:
        return None
