"""The agent card. One document serves every dialect, since each ignores the others' keys."""

from __future__ import annotations

from collections.abc import Sequence, Set
from urllib.parse import urlsplit

from ..model import JSONObject, structured_input
from ..model.identity import Requirements
from ..service.profile import SCHEME_TYPES, Extension, Profile
from ..skills.registry import Skill
from ..support import jsontext
from ..support.lazy import has_part
from . import card_schemas
from .dialects import Dialects
from .fields import present

CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
EXTENSION_HEADERS = ("a2a-extensions", "x-a2a-extensions")


def write_card(
    profile: Profile, skills: Sequence[Skill], dialects: Dialects, url: str, only: str = ""
) -> JSONObject:
    """The card, without signatures. `only` keeps the keys of one dialect, with the same values."""
    shown = dialects.names & {only} if only else dialects.names
    card = _common_keys(profile, skills, shown)
    if "1.0" in shown:
        card["capabilities"] |= present(extendedAgentCard=profile.extended)
        card["supportedInterfaces"] = _interfaces(profile, dialects, url)
    if shown & {"0.3", "omniroute"}:
        card["url"] = url
        card["protocolVersion"] = "0.3.0"
    if "0.3" in shown:
        card["preferredTransport"] = "JSONRPC"
        card |= present(supportsAuthenticatedExtendedCard=profile.extended)
        card |= present(additionalInterfaces=_interfaces_of_03(profile, url))
    if "omniroute" in shown and dialects.private:
        card |= dialects.private.card_keys(profile, skills)
    copied: JSONObject = jsontext.copy(card)
    return copied


def extensions_of(profile: Profile, skills: Sequence[Skill]) -> list[Extension]:
    """The program's own, and those for schemas. Any skill may turn out to ask a typed question."""
    declared = [*profile.options.get("extensions", ()), *card_schemas.extensions(skills)]
    if has_part("checkpoints") and all(one.uri != structured_input.URI for one in declared):
        declared.append(Extension(structured_input.URI, params=structured_input.PARAMS))
    return declared


def check_interfaces(profile: Profile, dialects: Dialects, url: str | None) -> None:
    """Raise ValueError for a further interface that does not fit the agent's other options."""
    for interface in profile.options.get("interfaces", ()):
        if interface.version not in dialects.names:
            raise ValueError(
                f"The interface at {interface.url} speaks {interface.version}, "
                "which is not among the agent's dialects"
            )
        if interface.binding == "GRPC" and profile.extended and not url:
            raise ValueError(
                "An extended card over gRPC needs url=...: "
                "such a call does not show the agent's HTTP address"
            )


def _common_keys(profile: Profile, skills: Sequence[Skill], shown: Set[str]) -> JSONObject:
    options = profile.options
    declared = extensions_of(profile, skills)
    extensions = [present(**vars(extension)) for extension in declared]
    card: JSONObject = {
        "name": profile.name,
        "description": profile.description,
        "version": profile.version,
        "capabilities": {
            "streaming": profile.streams,
            "pushNotifications": profile.push,
            **present(extensions=extensions),
        },
        "defaultInputModes": options.get("input_modes") or ["text/plain"],
        "defaultOutputModes": options.get("output_modes") or ["text/plain"],
        "skills": [_skill(skill, profile, shown) for skill in skills],
    }
    card |= present(
        provider=dict(options.get("provider") or {}),
        documentationUrl=options.get("documentation_url"),
        iconUrl=options.get("icon_url"),
    )
    any_scheme: Requirements = [{name: []} for name in profile.schemes]
    card |= _security(options.get("security") or any_scheme, shown)
    if profile.schemes and shown & {"1.0", "0.3"}:
        schemes = profile.schemes.items()
        card["securitySchemes"] = {name: _scheme(scheme, shown) for name, scheme in schemes}
    return card


def _skill(skill: Skill, profile: Profile, shown: Set[str]) -> JSONObject:
    return {
        "id": skill.id,
        "name": skill.name,
        "description": _description(skill, profile),
        "tags": skill.tags,
        **present(examples=skill.examples),
        **present(inputModes=skill.input_modes, outputModes=skill.output_modes),
        **_typed_modes(skill, profile),
        **_security(_needed(skill, profile), shown),
    }


def _description(skill: Skill, profile: Profile) -> str:
    if skill.scopes and not _needed(skill, profile):  # the card has no scheme to list them under
        return f"{skill.full_description}\n\nIt needs the scopes {', '.join(skill.scopes)}."
    return skill.full_description


def _typed_modes(skill: Skill, profile: Profile) -> JSONObject:
    """The modes that are declared or else implied, and beside them those with a schema."""
    modes: JSONObject = {}
    if skill.input:
        taken = skill.input_modes or profile.options.get("input_modes")
        taken = taken or _implied(bool(skill.input.files))
        modes["inputModes"] = [*taken, "application/json", skill.input.media_type]
    if skill.output:
        given = skill.output_modes or profile.options.get("output_modes")
        given = given or _implied(skill.output.gives_files)
        modes["outputModes"] = [*given, skill.output.media_type]
    return {key: list(dict.fromkeys(filter(None, types))) for key, types in modes.items()}


def _implied(has_files: bool) -> list[str]:
    return ["text/plain", "*/*"] if has_files else ["text/plain"]


def _needed(skill: Skill, profile: Profile) -> Requirements:
    """A skill's `security`, with its `scopes` in every entry."""
    if not skill.scopes:
        return skill.security
    security = skill.security or profile.options.get("security", ())
    entries = [entry for entry in security if entry]
    return [
        {name: list(dict.fromkeys([*scopes, *skill.scopes])) for name, scopes in entry.items()}
        for entry in entries or [{name: []} for name in profile.schemes]
    ]


def _security(requirements: Requirements, shown: Set[str]) -> JSONObject:
    keys: JSONObject = {}
    if requirements and "1.0" in shown:
        keys["securityRequirements"] = [
            {"schemes": {name: {"list": scopes} for name, scopes in entry.items()}}
            for entry in requirements
        ]
    if requirements and "0.3" in shown:
        keys["security"] = [dict(entry) for entry in requirements]
    return keys


def _scheme(scheme: JSONObject, shown: Set[str]) -> JSONObject:
    keys: JSONObject = {}
    if "0.3" in shown:
        keys |= scheme
    if "1.0" in shown:
        renamed = {"in": "location"}
        fields = {renamed.get(key, key): value for key, value in scheme.items() if key != "type"}
        if "flows" in fields:  # 1.0 has room for one
            fields["flows"] = dict(list(fields["flows"].items())[:1])
        keys[SCHEME_TYPES[scheme["type"]].wrapper] = fields
    return keys


def _interfaces(profile: Profile, dialects: Dialects, url: str) -> list[JSONObject]:
    parts = urlsplit(url)
    rest_url = parts._replace(path=parts.path.rstrip("/") + "/rest").geturl()
    listed = [(url, "JSONRPC", "1.0"), (rest_url, "HTTP+JSON", "1.0")]
    if "0.3" in dialects.names:
        listed.append((url, "JSONRPC", "0.3"))
    further = profile.options.get("interfaces", ())
    listed += [(entry.url, entry.binding, entry.version) for entry in further]
    tenant = profile.options.get("tenant")
    interfaces = []
    for address, binding, version in dict.fromkeys(listed):
        interface = {"url": address, "protocolBinding": binding, "protocolVersion": version}
        if tenant and version == "1.0":  # 0.3 has no tenants
            interface["tenant"] = tenant
        interfaces.append(interface)
    return interfaces


def _interfaces_of_03(profile: Profile, url: str) -> list[JSONObject]:
    """Its entries name no version, so a caller would speak 0.3 to any that is listed."""
    declared = profile.options.get("interfaces", ())
    further = [(entry.url, entry.binding) for entry in declared if entry.version == "0.3"]
    if not further:
        return []
    listed = dict.fromkeys([(url, "JSONRPC"), *further])  # 0.3 asks for the main one here too
    return [{"url": address, "transport": binding} for address, binding in listed]
