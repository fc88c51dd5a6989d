"""Providers, models, combos and quotas, and the reading of a configuration into them."""

from __future__ import annotations

import ipaddress
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

from ..support.outbound import origin_of
from .options import Fields

AUTO = "auto"
ANY_PRINCIPAL = "*"
CAPABILITIES = ("chat", "images", "video", "audio", "embeddings", "rerank", "search", "local")
PERIODS = ("minute", "hour", "day", "month")
UNITS = ("requests", "tokens", "cost")
FACTORS = ("quota", "health", "costInv", "latencyInv", "taskFit", "stability")
PROFILES = {
    "balanced": (0.20, 0.25, 0.20, 0.15, 0.10, 0.10),
    "ship-fast": (0.15, 0.30, 0.05, 0.35, 0.10, 0.05),
    "cost-saver": (0.15, 0.20, 0.40, 0.05, 0.10, 0.10),
    "quality-first": (0.10, 0.20, 0.05, 0.10, 0.40, 0.15),
    "offline-friendly": (0.40, 0.30, 0.10, 0.05, 0.05, 0.10),
}
NO_PROVIDERS = (
    "No provider is configured. Add one to a TOML file, and run "
    "`a2a-core gateway FILE`:\n\n"
    '[providers.local]\nbase_url = "http://127.0.0.1:11434/v1"\n'
    '[providers.local.models."llama3.2"]\ninput_price = 0\noutput_price = 0'
)
NO_VERSION = "its base_url may lack /v1 at the end"
_MISPLACED_PROFILE = "is misplaced: move it above the file's first table"
_VISIBLE_ASCII = re.compile("[!-~]+")
# As shells, Windows, LiteLLM and templates refer to a variable.
_REFERENCE = re.compile(
    r"\$\{(?:env:)?(\w+)[^}]*\}"
    r"|(?:\$(?:env:)?|%|os\.environ/|\{*env[:.]|\{\{ ?)([A-Z_][A-Z0-9_]*)[ }%]*"
)
_PROVIDER_KEYS = (
    *("base_url", "api_key_env", "api_key", "allow_http", "enabled"),
    *("models", "capabilities", "quotas"),
    *("timeout", "connect_timeout", "max_concurrent", "breaker_failures", "breaker_wait"),
    *("max_tokens_field", "stream_usage", "stops_on_close"),
)
_MODEL_KEYS = ("input_price", "output_price", "max_output_tokens", "capabilities", "fit")
# By https://openrouter.ai/docs/api/reference/streaming. Google, Groq and Mistral go on.
_DOMAINS_THAT_STOP = (
    *("openai.com", "azure.com", "anthropic.com", "x.ai", "deepseek.com", "cohere.ai"),
    *("together.xyz", "together.ai", "fireworks.ai", "deepinfra.com"),
)
Owner = Literal["provider", "principal"]
_MODEL_HEADER = re.compile(r"""\s*\[\s*(providers\.[\w-]+\.models)\.([^\s"'\]]+)\s*\]""")


class ConfigError(ValueError):
    """A mistake in the configuration. The message names the key."""


@dataclass(frozen=True)
class Quota:
    """A limit on requests, tokens or cost in each calendar period."""

    unit: str
    limit: float
    per: str
    of: Owner

    def __str__(self) -> str:
        whose = "its" if self.of == "provider" else "your"
        return f"{whose} quota of {self.unit} per {self.per}"

    @property
    def is_estimated(self) -> bool:
        """Whether calls count at their likely size: tokens in a minute are a pace, not money."""
        return self.unit == "tokens" and self.per == "minute"


@dataclass(frozen=True, kw_only=True, eq=False)
class Provider:
    """One OpenAI-compatible endpoint, as configured."""

    id: str
    url: SplitResult = field(repr=False)
    api_key: str | None = field(repr=False)
    api_key_env: str | None = field(repr=False)  # people paste the key itself here
    enabled: bool
    quotas: Sequence[Quota]
    timeout: float
    connect_timeout: float
    max_concurrent: int | None
    breaker_failures: int
    breaker_wait: float
    max_tokens_field: str
    stream_usage: bool
    stops_on_close: bool  # or else it finishes an answer that nobody reads, and bills it

    def key(self) -> str:
        """Read at each call. Empty if there is none, or none that a header can carry."""
        key = self.api_key or ""
        if self.api_key_env:
            key = os.environ.get(self.api_key_env, "").strip()
        return key if _VISIBLE_ASCII.fullmatch(key) else ""

    @property
    def target(self) -> str:
        """The path and query of its chat-completions endpoint."""
        path = f"{self.url.path.rstrip('/')}/chat/completions"
        return f"{path}?{self.url.query}" if self.url.query else path

    @property
    def lacks_version(self) -> bool:
        """Whether its URL has nothing like /v1. Most servers need that, but not all."""
        return not re.search(r"/v\d", self.url.path) and "version" not in self.url.query

    @property
    def configured(self) -> bool:
        """Whether it has its key, or needs none."""
        return not self.api_key_env or bool(self.key())

    @property
    def problem(self) -> str | None:
        """Why no call can go to it, whatever its health."""
        if not self.enabled:
            return "it is disabled"
        return None if self.configured else "the variable that its api_key_env names holds no key"


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """One model of a provider. Prices are in USD per million tokens."""

    provider: Provider
    name: str
    input_price: float
    output_price: float
    max_output_tokens: int | None
    capabilities: Sequence[str]
    fit: Mapping[str, float]

    @property
    def id(self) -> str:
        """`provider/model`."""
        return f"{self.provider.id}/{self.name}"

    def cost(self, input_tokens: float, output_tokens: float) -> float:
        """The price of a call, in USD."""
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6


class Config:
    """A checked configuration. Raises `ConfigError` for a mistake."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        top = Fields(values, lambda key, problem: ConfigError(f"{key} {problem}"))
        _check_profiles_place(values, top)
        top.only("providers", "combos", "principals", "profile")
        profile = top.choice("profile", "balanced", PROFILES)
        self.weights = dict(zip(FACTORS, PROFILES[profile], strict=True))

        self.providers: list[Provider] = []
        self.models: list[Model] = []
        providers = top.table("providers")
        for name in providers:
            if "/" in name:
                raise providers.error(name, "must have a name without a slash")
            provider = _provider(name, providers.table(name))
            self.providers.append(provider)
            self.models += _models(provider, providers.table(name))
        self.chat_models = [model for model in self.models if "chat" in model.capabilities]

        combos = top.table("combos")
        self.combos = {name: self._combo(name, combos) for name in combos}
        principals = top.table("principals")
        self.principals = {name: _principal(principals.table(name)) for name in principals}

    def chat_models_of(self, provider: Provider) -> list[Model]:
        """Those of a provider's models that get prompts."""
        return [model for model in self.chat_models if model.provider is provider]

    def find(self, name: str, source: Fields, key: str) -> list[Model]:
        """The chat model `provider/model`, or else all called `name`, which may hold a slash."""
        models = self.chat_models
        found = [model for model in models if model.id == name]
        found = found or [model for model in models if model.name == name]
        if found:
            return found
        known = ", ".join(model.id for model in models) or "none"
        problem = f"names {name!r}, which is not a chat model here; there are {known}"
        raise source.error(key, problem)

    def _combo(self, name: str, combos: Fields) -> list[Model]:
        models = []
        for entry in combos.names(name, ()):
            models += self.find(entry, combos, name)
        return list(dict.fromkeys(models))


def _check_profiles_place(values: Mapping[str, Any], table: Fields) -> None:
    """In TOML, a key at the end of the file belongs to the last table."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            inner = table.table(key)
            if isinstance(value.get("profile"), str):
                raise inner.error("profile", _MISPLACED_PROFILE)
            _check_profiles_place(value, inner)


def _provider(name: str, table: Fields) -> Provider:
    table.only(*_PROVIDER_KEYS)
    for key in ("api_key", "api_key_env"):
        if reference := _REFERENCE.fullmatch(table.get(key, "", _is_text, "a string")):
            advice = f'write api_key_env = "{reference[1] or reference[2]}"'
            raise table.error(key, f"refers to a variable, which is not expanded: {advice}")
    address = (
        'a URL such as "http://127.0.0.1:11434/v1", '
        "with no user name, password or /chat/completions"
    )
    base_url = table.get("base_url", None, _is_base_url, address)
    if base_url is None:
        raise table.error("base_url", f"is required: {address}")
    url = urlsplit(base_url)
    domain = ".".join((url.hostname or "").split(".")[-2:])
    # OpenAI's reasoning models refuse `max_tokens`, which a budget or quota would send.
    usual_field = "max_completion_tokens" if domain == "openai.com" else "max_tokens"
    provider = Provider(
        id=name,
        url=url,
        api_key=table.get(
            "api_key", None, _matches(_VISIBLE_ASCII), "printable ASCII without spaces"
        ),
        api_key_env=table.get(
            "api_key_env", None, _matches(r"[A-Za-z_]\w*"), "the name of an environment variable"
        ),
        enabled=table.flag("enabled", True),
        quotas=_quotas(table, "provider"),
        timeout=table.number("timeout", 60, 0.01, 3600),
        connect_timeout=table.number("connect_timeout", 5, 0.01, 3600),
        max_concurrent=table.count("max_concurrent", None),
        breaker_failures=table.count("breaker_failures", 5),
        breaker_wait=table.number("breaker_wait", 30, 0, 86400),
        max_tokens_field=table.choice(
            "max_tokens_field", usual_field, ("max_tokens", "max_completion_tokens")
        ),
        stream_usage=table.flag("stream_usage", True),
        stops_on_close=table.flag("stops_on_close", _is_local(url) or domain in _DOMAINS_THAT_STOP),
    )
    if provider.api_key and provider.api_key_env:
        raise table.error("api_key", "cannot stand beside api_key_env: keep one")
    is_safe = url.scheme == "https" or _is_local(url)
    has_key = provider.api_key or provider.api_key_env
    if not table.flag("allow_http", False) and has_key and not is_safe:
        problem = "would carry the key unencrypted: use https, or set allow_http = true"
        raise table.error("base_url", problem)
    return provider


def _principal(table: Fields) -> list[Quota]:
    table.only("quotas", hint='. A name with a dot needs quotes: principals."ann.lee"')
    return _quotas(table, "principal")


def _quotas(parent: Fields, owner: Owner) -> list[Quota]:
    quotas = []
    for table in parent.tables("quotas"):
        if "profile" in table:
            raise table.error("profile", _MISPLACED_PROFILE)
        table.only(*UNITS, "per")
        per = table.choice("per", None, PERIODS)
        if per is None:
            raise table.error("per", f"is required: one of {', '.join(PERIODS)}")
        limits = {
            "requests": table.count("requests", None, 0),
            "tokens": table.count("tokens", None, 0),
            "cost": table.number("cost", None),
        }
        if all(limit is None for limit in limits.values()):
            raise table.error("requests", "or tokens or cost is required")
        for unit, limit in limits.items():
            if limit is not None:
                quotas.append(Quota(unit, limit, per, owner))
    return quotas


def _models(provider: Provider, parent: Fields) -> list[Model]:
    tables = parent.table("models")
    local = _is_local(provider.url)
    inherited = _capabilities(parent, ["chat"])
    models = []
    for name in tables:
        table = tables.table(name)
        for key in table:
            if key in _PROVIDER_KEYS and key not in _MODEL_KEYS:
                raise table.error(key, "is misplaced: move it up, into the provider's own table")
        table.only(*_MODEL_KEYS, hint='. A model name with a dot needs quotes: models."llama3.2"')
        capabilities = list(_capabilities(table, inherited))
        if local:
            capabilities.append("local")
        fit = table.table("fit")
        model = Model(
            provider=provider,
            name=name,
            input_price=_price(table, "input_price", local),
            output_price=_price(table, "output_price", local),
            max_output_tokens=table.count("max_output_tokens", None),
            capabilities=capabilities,
            fit={role: fit.number(role, 0, 0, 1) for role in fit},
        )
        models.append(model)
    if not models:
        raise parent.error("models", "needs at least one model")
    return models


def _price(table: Fields, key: str, local: bool) -> float:
    price = table.number(key, 0 if local else None)
    if price is None:  # taken as free, it would slip past every budget
        raise table.error(key, "is required: USD per million tokens, or 0")
    return price


def _capabilities(table: Fields, default: list[str]) -> list[str]:
    names = table.names("capabilities", default)
    if set(names) - set(CAPABILITIES):
        raise table.error("capabilities", f"can hold only {', '.join(CAPABILITIES)}")
    return names


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _matches(pattern: str | re.Pattern[str]) -> Any:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value)


def _is_base_url(value: Any) -> bool:
    if not _matches(_VISIBLE_ASCII)(value):
        return False
    try:
        url = urlsplit(value)
        origin_of(value).host.encode("idna")
    except ValueError:
        return False
    return url.port != 0 and not url.path.rstrip("/").endswith("/chat/completions")


def _is_local(url: SplitResult) -> bool:
    try:
        return url.hostname == "localhost" or ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        return False


def read_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A TOML file's values. Raises `ConfigError`."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(error.strerror) from None
    except UnicodeDecodeError:
        raise ConfigError("a TOML file must be saved as UTF-8") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{error}{_advice(text, str(error))}") from None


def _advice(text: str, error: str) -> str:
    """Only a table's header is quoted, since any other line may hold a key."""
    place = re.search(r"\(at line (\d+), column (\d+)\)", error)
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    rest = line[int(place[2]) - 1 :]
    header = _MODEL_HEADER.match(line)
    if header and header[2].isprintable() and not re.fullmatch(r"[\w-]+", header[2], re.ASCII):
        return f'. This model name needs quotes: [{header[1]}."{header[2]}"]'
    if rest.startswith((":", "/", "@", "*")):
        return f'. A name with "{rest[0]}" needs quotes, as in "llama3:8b"'
    if rest.startswith("\xa0"):
        return ". A no-break space stands there: type a plain one"
    if rest.startswith("$"):
        return '. TOML has no variables; for a key, write api_key_env = "NAME"'
    if error.startswith("Invalid value") and rest[:1].isalpha():
        return '. Text needs quotes, as in "local/llama3:8b"'
    return ""
