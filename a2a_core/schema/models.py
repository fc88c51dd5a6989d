"""The plan for a pydantic model, which is known by its methods and judged by its own rules."""

from __future__ import annotations

from typing import Any

from ..errors import brief
from ..support import jsontext
from .faults import MAX_FAULTS, Fault, Mismatch, WrongType, mismatch
from .plans import Definitions, Plan, Schema, Walk


class Model(Plan):
    """A pydantic model."""

    def __init__(self, kind: Any) -> None:
        self.expected = f"a {kind.__name__}"
        self._kind = kind
        fields = getattr(kind, "model_fields", {})
        self.field_names = {*fields, *(field.alias for field in fields.values() if field.alias)}

    def read(self, value: Any, walk: Walk) -> Any:
        try:
            # From JSON text, a strict model too takes a string for a date.
            return self._kind.model_validate_json(jsontext.dumps(value))
        except ValueError as error:
            if not hasattr(error, "errors"):
                raise mismatch(f"is not valid: {brief(error)}") from None
            details = error.errors()[: MAX_FAULTS + 1]
            raise Mismatch([_fault(detail, value) for detail in details]) from None

    def write(self, value: Any, walk: Walk) -> Any:
        """Of a subclass, only the fields of this class are written: the others may be private."""
        if not isinstance(value, self._kind):
            raise WrongType(self.expected, value)
        added = None
        if type(value) is not self._kind:
            walk.coercions += 1
            added = _written_fields(type(value)) - _written_fields(self._kind)
        try:
            dumped = value.model_dump(mode="json", by_alias=True, exclude=added, warnings="error")
            return jsontext.copy(dumped)
        except ValueError as error:
            raise mismatch(f"is not valid: {error}") from None

    def schema(self, definitions: Definitions) -> Schema:
        prefix = definitions.name(self, self._kind.__name__)  # two models' `$defs` may share names
        schema: Schema = self._kind.model_json_schema(
            mode="serialization" if definitions.for_output else "validation",
            ref_template=f"#/$defs/{prefix}.{{model}}",
        )
        for name, inner in schema.pop("$defs", {}).items():
            definitions.schemas[f"{prefix}.{name}"] = inner
        return schema


def _written_fields(kind: type) -> set[str]:
    return {*getattr(kind, "model_fields", ()), *getattr(kind, "model_computed_fields", ())}


def _fault(detail: dict[str, Any], value: Any) -> Fault:
    """Pydantic's path also names the members of unions, which are no places in the value."""
    path = []
    for step in detail["loc"]:
        is_key = type(value) is dict and step in value
        is_index = type(value) is list and type(step) is int and step < len(value)
        if is_key or is_index:
            path.append(step)
            value = value[step]
    if detail["type"] == "missing":
        return Fault((*path, *detail["loc"][-1:]), "is required")
    return Fault(tuple(path), f"is not valid: {brief(detail['msg'])}")
