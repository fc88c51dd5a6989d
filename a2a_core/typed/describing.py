"""All that a skill's signature and docstring promise, compiled when it is registered."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container
from typing import Any

from ..support.functions import blaming, written_doc
from . import docstrings
from .arguments import Arguments
from .results import Results
from .signature import Signature


def describe_typed(
    skill_id: str, function: Callable[..., Any], outer_doc: str, given: Container[str]
) -> dict[str, Any]:
    """Fields for its `Skill`, but no `input` or `output` that is `given`. Raises TypeError."""
    signature = Signature(function)
    fields: dict[str, Any] = {"invoke": signature.call, "context_names": signature.context_names}
    if signature.dependencies:
        from .dependencies import Dependencies

        fields["dependencies"] = Dependencies(signature)
    if "input" in given and signature.arguments:
        name = signature.arguments[0].name
        raise TypeError(f"parameter {name!r}: with input_schema, the arguments are in ctx.data")
    if "input" in given or not signature.is_typed:
        return fields

    doc = docstrings.parse(written_doc(signature.source) or outer_doc)
    fields["description"] = doc.summary
    fields["input"] = Arguments(skill_id, signature.arguments, doc.parameters)
    if "output" not in given:
        is_generator = inspect.isgeneratorfunction(signature.source)
        with blaming("return annotation"):
            results = fields["output"] = Results(skill_id, signature.returns(), is_generator)
        if results.schema and doc.result:
            results.schema["description"] = doc.result
    return fields
