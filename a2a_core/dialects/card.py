"""The agent card. One document serves every dialect, since each ignores the keys of the others."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..model import JSONObject
from ..skills.registry import CATALOGUE, Requirements, Skill
from ..support import jsontext
from . import Dialects
from .fields import present

CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
EXTENSION_HEADERS = ("a2a-extensions", "x-a2a-extensions")
# OpenAPI's name for each type of security scheme, which 0.3 uses: the key that wraps it in 1.0, and its fields.
_SCHEMES = {
    "apiKey": ("apiKeySecurityScheme", {"in", "name"}, set[str]()),
    "http": ("httpAuthSecurityScheme", {"scheme"}, {"bearerFormat"}),
    "oauth2": ("oauth2SecurityScheme", {"flows"}, {"oauth2MetadataUrl"}),
    "openIdConnect": ("openIdConnectSecurityScheme", {"openIdConnectUrl"}, set[str]()),
    "mutualTLS": ("mtlsSecurityScheme", set[str](), set[str]()),
}


@dataclass(frozen=True)
class Extension:
    uri: str
    description: str = ""
    required: bool = False
    params: JSONObject | None = None


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What the card says of an agent, beside its skills."""

    name: str
    description: str
    version: str
    provider: Mapping[str, str] | None = None
    documentation_url: str | None = None
    icon_url: str | None = None
    input_modes: Sequence[str] = ()
    output_modes: Sequence[str] = ()
    extensions: Sequence[Extension] = ()
    schemes: Mapping[str, JSONObject] = field(default_factory=dict)
    security: Requirements = ()
    tenant: str | None = None
    streaming: bool = True
    push: bool = False
    extended: bool = False

    def __post_init__(self) -> None:
        for name in ("name", "description", "version"):
            if not isinstance(getattr(self, name), str) or not getattr(self, name):
                raise ValueError(f"The agent's {name} must be a non-empty string, not {getattr(self, name)!r}")
        if isinstance(self.input_modes, str) or isinstance(self.output_modes, str):
            raise ValueError("input_modes and output_modes must be lists of media types")
        if self.tenant is not None and not re.fullmatch(r"[\w.~-]+", self.tenant, re.ASCII):
            raise ValueError(f"tenant goes into paths, so it takes letters, digits and ._~- only, not {self.tenant!r}")
        if self.provider is not None and set(self.provider) != {"organization", "url"}:
            raise ValueError('provider must be a dict with "organization" and "url"')
        for extension in self.extensions:
            if not isinstance(extension, Extension) or not re.fullmatch(r"[!-+\--~]+", extension.uri):
                raise ValueError("extensions must be a list of Extension(uri), each URI without spaces or commas")
        for name, scheme in self.schemes.items():
            if scheme.get("type") not in _SCHEMES:
                raise ValueError(f"The type of security scheme {name!r} must be one of {', '.join(_SCHEMES)}")
            _, required, optional = _SCHEMES[scheme["type"]]
            if scheme.keys() - optional - {"type", "description"} != required:
                raise ValueError(f"Security scheme {name!r} needs {sorted(required)}, and may have {sorted(optional)}")
        if unknown := {name for requirement in self.security for name in requirement} - self.schemes.keys():
            raise ValueError(f"security names {unknown.pop()!r}, which is not one of the schemes {list(self.schemes)}")


def write_card(profile: Profile, skills: Sequence[Skill], dialects: Dialects, url: str, only: str = "") -> JSONObject:
    """`only` keeps the keys of one dialect, with the same values."""
    new, old, private = (name in dialects.names and only in ("", name) for name in ("1.0", "0.3", "omniroute"))
    extensions = [present(**vars(extension)) for extension in profile.extensions]
    capabilities = {"streaming": profile.streaming, "pushNotifications": profile.push, **present(extensions=extensions)}
    card: JSONObject = {
        "name": profile.name,
        "description": profile.description,
        "version": profile.version,
        "capabilities": capabilities,
        "defaultInputModes": profile.input_modes or ["text/plain"],
        "defaultOutputModes": profile.output_modes or ["text/plain"],
        "skills": [_skill(skill) | _security(skill.security, new, old) for skill in skills],
        **present(provider=dict(profile.provider or {}), documentationUrl=profile.documentation_url),
        **present(iconUrl=profile.icon_url),
        **_security(profile.security or [{name: []} for name in profile.schemes], new, old),
    }
    if profile.schemes and (new or old):
        card["securitySchemes"] = {
            name: (scheme if old else {}) | (_wrapped(scheme) if new else {})
            for name, scheme in profile.schemes.items()
        }
    if new:
        capabilities |= present(extendedAgentCard=profile.extended)
        bindings = [(url, "JSONRPC"), (_rest_url(url), "HTTP+JSON")]
        tenant = present(tenant=profile.tenant)
        interfaces = [{"url": at, "protocolBinding": name, "protocolVersion": "1.0", **tenant} for at, name in bindings]
        if "0.3" in dialects.names:
            interfaces.append({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"})
        card["supportedInterfaces"] = interfaces
    if old or private:
        card |= {"url": url, "protocolVersion": "0.3.0"}
    if old:
        card |= {"preferredTransport": "JSONRPC", **present(supportsAuthenticatedExtendedCard=profile.extended)}
    if private:
        card["methods"] = _methods(dialects, [*(skill.id for skill in skills), CATALOGUE])
        if profile.schemes:
            headers = [scheme["name"] for scheme in profile.schemes.values() if scheme.get("in") == "header"]
            card["authentication"] = {"schemes": ["api-key"], "apiKeyHeader": [*headers, "Authorization"][0]}
    copied: JSONObject = jsontext.copy(card)
    return copied


def _rest_url(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/") + "/rest").geturl()


def _skill(skill: Skill) -> JSONObject:
    entry = {"id": skill.id, "name": skill.name, "description": skill.description, "tags": skill.tags}
    return entry | present(examples=skill.examples, inputModes=skill.input_modes, outputModes=skill.output_modes)


def _security(requirements: Requirements, new: bool, old: bool) -> JSONObject:
    wrapped = [{"schemes": {name: {"list": scopes} for name, scopes in entry.items()}} for entry in requirements]
    return present(securityRequirements=new and wrapped, security=old and list(map(dict, requirements)))


def _wrapped(scheme: JSONObject) -> JSONObject:
    fields = {"location" if key == "in" else key: value for key, value in scheme.items() if key != "type"}
    if "flows" in fields:  # 1.0 has room for one
        fields["flows"] = dict(list(fields["flows"].items())[:1])
    return {_SCHEMES[scheme["type"]][0]: fields}


def _methods(dialects: Dialects, skill_ids: Iterable[str]) -> list[str]:
    served = [dialect for dialect in (dialects.v1, dialects.v03, dialects.omniroute) if dialect.name in dialects.names]
    return list(dict.fromkeys([*(method for dialect in served for method in dialect.methods), *skill_ids]))
