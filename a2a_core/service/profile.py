"""What an agent says of itself, whichever dialect's card shows it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypedDict

from ..model import JSONObject
from ..model.identity import Requirements, check_requirements


class SchemeType(NamedTuple):
    """One type of security scheme."""

    wrapper: str  # the key that wraps it in 1.0
    required: set[str]
    optional: set[str]


# By OpenAPI's names, which 0.3 uses.
SCHEME_TYPES = {
    "apiKey": SchemeType("apiKeySecurityScheme", {"in", "name"}, set()),
    "http": SchemeType("httpAuthSecurityScheme", {"scheme"}, {"bearerFormat"}),
    "oauth2": SchemeType("oauth2SecurityScheme", {"flows"}, {"oauth2MetadataUrl"}),
    "openIdConnect": SchemeType("openIdConnectSecurityScheme", {"openIdConnectUrl"}, set()),
    "mutualTLS": SchemeType("mtlsSecurityScheme", set(), set()),
}
_EXTENSION_URI = re.compile(r"[!-+\--~]+")  # printable ASCII without the space and the comma
_HTTP_URL = r"https?://[^\s/?#@]+([/?]\S*)?"
_HOST_AND_PORT = r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}"
# For each official binding, the pattern of its addresses and that in words.
_ADDRESSES = {
    "JSONRPC": (_HTTP_URL, "an http(s) URL"),
    "HTTP+JSON": (_HTTP_URL, "an http(s) URL"),
    "GRPC": (f"{_HOST_AND_PORT}|{_HTTP_URL}", "host:port or an http(s) URL"),
}
_MISSPELLED_BINDINGS = {"JSON-RPC": "JSONRPC", "REST": "HTTP+JSON"}


@dataclass(frozen=True)
class Extension:
    """A protocol extension that the card declares.

    Args:
        uri: Its name, which a caller lists in the header `A2A-Extensions` to activate it.
        description: For the card.
        required: Whether to refuse the calls that do not activate it.
        params: For the card.
    """

    uri: str
    description: str = ""
    required: bool = False
    params: JSONObject | None = None


@dataclass(frozen=True)
class Interface:
    """A further way to call the agent, which the card lists and something else serves.

    The card lists these after the agent's own addresses in `supportedInterfaces`, which its
    signature covers. Those for 1.0 carry the agent's `tenant`. Only those for 0.3 are also in
    `additionalInterfaces`, because clients assume that every entry there speaks 0.3. `version` must
    be one of the agent's `dialects`.

    Args:
        url: Its public address. For gRPC that is usually `host:port`.
        binding: "GRPC", "JSONRPC", "HTTP+JSON", or the URI of a custom binding.
        version: The version of A2A that is spoken there, "1.0" or "0.3".

    Raises:
        ValueError: A value is not valid.
    """

    url: str
    binding: str
    version: str = "1.0"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str) or not re.fullmatch(r"\S+", value):
                raise ValueError(
                    f"An interface's {name} must be text without spaces, not {value!r}"
                )
        if self.version not in ("1.0", "0.3"):
            raise ValueError(
                f'An interface\'s version must be "1.0" or "0.3", not {self.version!r}'
            )
        # Callers compare bindings exactly, and would pass over a misspelled one in silence.
        meant = _MISSPELLED_BINDINGS.get(self.binding.upper(), self.binding.upper())
        if meant in _ADDRESSES and meant != self.binding:
            raise ValueError(f"The binding {self.binding!r} is spelled {meant!r}")
        pattern, form = _ADDRESSES.get(self.binding, (r".+:.+", "a URL"))
        if not re.fullmatch(pattern, self.url):
            raise ValueError(f"The url for {self.binding} must be {form}, not {self.url!r}")


class CardOptions(TypedDict, total=False):
    """The options of `Agent` that go on its card as they are."""

    provider: Mapping[str, str]
    documentation_url: str
    icon_url: str
    input_modes: Sequence[str]
    output_modes: Sequence[str]
    extensions: Sequence[Extension]
    interfaces: Sequence[Interface]
    security: Requirements
    tenant: str
    streaming: bool


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What the card says of an agent, beside its skills."""

    name: str
    description: str
    version: str
    schemes: Mapping[str, JSONObject] = field(default_factory=dict)
    push: bool = False
    extended: bool = False
    base_url: str | None = None  # what comes before each route's path, if the agent has `url`
    options: CardOptions

    def __post_init__(self) -> None:
        for name in ("name", "description", "version"):
            value = getattr(self, name)
            if not isinstance(value, str) or not value:
                raise ValueError(f"The agent's {name} must be a non-empty string, not {value!r}")
        _check_options(self.options)
        for name, scheme in self.schemes.items():
            _check_scheme(name, scheme)
        security = self.options.get("security", ())
        check_requirements(security, "the agent")
        named = {name for requirement in security for name in requirement}
        if unknown := named - self.schemes.keys():
            raise ValueError(
                f"security names {unknown.pop()!r}, "
                f"which is not one of the schemes {list(self.schemes)}"
            )

    @property
    def streams(self) -> bool:
        """Whether the agent serves streams."""
        return self.options.get("streaming", True)

    def changed(self, changes: Mapping[str, Any]) -> Profile:
        """A copy with other values for some of its fields or options."""
        options: Any = dict(self.options)
        own = {}
        for name, value in changes.items():
            if name in vars(self):
                own[name] = value
            else:
                options[name] = value
        return replace(self, options=options, **own)


def _check_options(options: CardOptions) -> None:
    if unknown := options.keys() - CardOptions.__annotations__:
        raise TypeError(f"Agent has no option {unknown.pop()!r}")
    if isinstance(options.get("input_modes"), str) or isinstance(options.get("output_modes"), str):
        raise ValueError("input_modes and output_modes must be lists of media types")
    tenant = options.get("tenant")
    if tenant is not None and not re.fullmatch(r"[\w.~-]+", tenant, re.ASCII):
        raise ValueError(
            f"tenant goes into paths, so it takes letters, digits and ._~- only, not {tenant!r}"
        )
    provider = options.get("provider")
    if provider is not None and set(provider) != {"organization", "url"}:
        raise ValueError('provider must be a dict with "organization" and "url"')
    for extension in options.get("extensions", ()):
        if not isinstance(extension, Extension) or not _EXTENSION_URI.fullmatch(extension.uri):
            raise ValueError(
                "extensions must be a list of Extension(uri), each URI without spaces or commas"
            )
    interfaces = options.get("interfaces", ())
    is_list = isinstance(interfaces, Sequence)
    if not is_list or not all(isinstance(entry, Interface) for entry in interfaces):
        raise ValueError("interfaces must be a list of Interface(url, binding)")


def _check_scheme(name: str, scheme: JSONObject) -> None:
    if scheme.get("type") not in SCHEME_TYPES:
        types = ", ".join(SCHEME_TYPES)
        raise ValueError(f"The type of security scheme {name!r} must be one of {types}")
    _, required, optional = SCHEME_TYPES[scheme["type"]]
    if scheme.keys() - optional - {"type", "description"} != required:
        raise ValueError(
            f"Security scheme {name!r} needs {sorted(required)}, and may have {sorted(optional)}"
        )
