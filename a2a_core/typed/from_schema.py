"""A plan from a schema that a plan has written, for a process that does not have the type itself.

It passes over what it does not know, so that it refuses only what the type would.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from .anything import ANYTHING
from .bounds import Refined, bounds_in_schema
from .compiling import plan_for
from .containers import DictOf, ListOf, OneOf, TupleOf
from .plans import Plan, Recursive, Schema, Walk
from .publishing import INTEGER_KEY
from .records import Field, RecordPlan
from .scalars import Choice, formatted

_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": None}
_FORMATS = {
    "date": date,
    "time": time,
    "date-time": datetime,
    "duration": timedelta,
    "uuid": UUID,
    "decimal": Decimal,
}


def plan_from(root: Schema) -> Plan:
    """The plan for a whole schema."""
    named = {f"#/$defs/{name}": Recursive(name) for name in root.get("$defs", {})}
    for plan, schema in zip(named.values(), root.get("$defs", {}).values(), strict=True):
        plan.target = _bounded(schema, named)
    return _bounded(root, named)


class _OpenRecord(RecordPlan):
    def read(self, value: Any, walk: Walk) -> Any:
        if type(value) is dict:
            value = {key: item for key, item in value.items() if key in self.field_names}
        return super().read(value, walk)


def _bounded(schema: Any, named: dict[str, Recursive]) -> Plan:
    if not isinstance(schema, dict):
        return ANYTHING
    plan = _bare(schema, named)
    if bounds := bounds_in_schema(schema, plan):
        with suppress(TypeError):  # such as a pattern in pydantic's own dialect
            return Refined(plan, "", bounds)
    return plan


def _bare(schema: Schema, named: dict[str, Recursive]) -> Plan:
    inner = partial(_bounded, named=named)
    kind = str(schema.get("type"))
    if "$ref" in schema:
        return named[schema["$ref"]]
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return OneOf(list(map(inner, members)))
    if "enum" in schema or "const" in schema:
        return Choice(schema.get("enum") or [schema["const"]])
    if places := schema.get("prefixItems"):
        return TupleOf(list(map(inner, places)), optional=len(places) - schema.get("minItems", 0))
    if kind == "array":
        return ListOf(inner(schema.get("items")))
    if "properties" in schema:
        required = schema.get("required", ())
        properties = schema["properties"].items()
        fields = [Field(name, inner(one), name in required) for name, one in properties]
        is_closed = schema.get("additionalProperties") is False
        return RecordPlan(fields) if is_closed else _OpenRecord(fields)
    if kind == "object":
        names = schema.get("propertyNames")
        key = plan_for(int) if names == INTEGER_KEY else inner(names)
        item = inner(schema.get("additionalProperties"))
        return DictOf(ANYTHING if key.key_schema() is None else key, item)
    if schema.get("contentEncoding") == "base64":
        return plan_for(bytes)
    if "format" in schema:
        return formatted(_FORMATS.get(schema["format"], object)) or ANYTHING
    return plan_for(_SCALARS.get(kind, Any))
