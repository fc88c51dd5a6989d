"""Typed skills on the card, by two draft extensions: Media Type Schemas and Skill Invocation Hints.

Both are in github.com/a2aproject/experimental-ext-media-type-schemas. Only this file knows their
form, since it may still change.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..model import JSONObject
from ..model.values import essence
from ..service.profile import Extension
from ..skills.registry import Skill
from .fields import present

SCHEMAS = "https://a2a-protocol.org/extensions/media-type-schemas/v1"
HINTS = "https://a2a-protocol.org/extensions/skill-invocation-hints/v1"


class SkillSchema(NamedTuple):
    """The JSON Schemas of a skill's `input` and of its `output` data. Either may be None."""

    input: JSONObject | None
    output: JSONObject | None


def extensions(skills: Iterable[Skill]) -> list[Extension]:
    """The two extensions, or none if no skill is typed."""
    schemas: list[JSONObject] = []
    hints = []
    for skill in skills:
        taken = skill.input and skill.input.media_type
        given = skill.output and skill.output.media_type
        if taken:
            schemas.append({"mediaType": taken, "schema": skill.input_schema})
        if given:
            schemas.append({"mediaType": given, "schema": skill.output_schema})
        if taken or given:
            hint = {"skillId": skill.id, "canonicalInputMode": taken or "text/plain"}
            hints.append(hint | present(canonicalOutputMode=given))
    if not hints:
        return []
    return [
        Extension(SCHEMAS, params={"schemas": schemas}),
        Extension(HINTS, params={"skills": hints}),
    ]


def read_schema(card: JSONObject, skill_id: str) -> SkillSchema:
    """What any agent's card publishes for a skill. A schema at a URL is given as a `$ref`."""
    schemas = {
        essence(entry["mediaType"]): entry.get("schema", {"$ref": entry.get("url")})
        for entry in _entries(card, SCHEMAS, "schemas")
    }
    for hint in _entries(card, HINTS, "skills"):
        if hint["skillId"] == skill_id:
            taken = essence(hint["canonicalInputMode"])
            given = essence(hint.get("canonicalOutputMode", ""))
            return SkillSchema(schemas.get(taken), schemas.get(given))
    return SkillSchema(None, None)


def _entries(card: JSONObject, uri: str, key: str) -> list[JSONObject]:
    declared = card.get("capabilities", {}).get("extensions") or ()
    return [entry for item in declared if item.get("uri") == uri for entry in item["params"][key]]
