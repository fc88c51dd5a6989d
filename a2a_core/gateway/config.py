"""Providers, their models and combos, and the reading of a configuration into them."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, urlsplit

from ..support.outbound import origin_of
from .fields import Fields

AUTO = "auto"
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
    "No provider is configured. Add one to a TOML file and start the gateway with "
    "--config FILE:\n\n"
    '[providers.local]\nbase_url = "http://127.0.0.1:11434/v1"\n'
    '[providers.local.models."llama3.2"]\ninput_price = 0\noutput_price = 0'
)
_VISIBLE_ASCII = re.compile("[!-~]+")


class ConfigError(ValueError):
    """A mistake in the configuration. The message names the key."""


@dataclass(frozen=True)
class Quota:
    """A limit on requests, tokens or cost in each calendar period."""

    unit: str
    limit: float
    per: str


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

    def key(self) -> str:
        """Read at each call. Empty if there is none, or none that a header can carry."""
        key = (
            os.environ.get(self.api_key_env, "") if self.api_key_env else self.api_key or ""
        ).strip()
        return key if _VISIBLE_ASCII.fullmatch(key) else ""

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
        top.only("providers", "combos", "profile")
        self.weights = dict(
            zip(FACTORS, PROFILES[top.choice("profile", "balanced", PROFILES)], strict=True)
        )
        self.providers: list[Provider] = []
        self.models: list[Model] = []
        providers, combos = top.table("providers"), top.table("combos")
        for name in providers:
            if "/" in name:
                raise providers.error(name, "must have a name without a slash")
            self.providers.append(_provider(name, providers.table(name)))
            self.models += _models(self.providers[-1], providers.table(name))
        self.chat_models = [model for model in self.models if "chat" in model.capabilities]
        self.combos = {
            name: list(
                dict.fromkeys(
                    m for entry in combos.names(name, ()) for m in self.find(entry, combos, name)
                )
            )
            for name in combos
        }

    def find(self, name: str, source: Fields, key: str) -> list[Model]:
        """The chat model `provider/model`, or else all called `name`, which may hold a slash."""
        models = self.chat_models
        if found := [m for m in models if m.id == name] or [m for m in models if m.name == name]:
            return found
        known = ", ".join(model.id for model in models) or "none"
        raise source.error(
            key, f"names {name!r}, which is not a chat model here; there are {known}"
        )


def _provider(name: str, table: Fields) -> Provider:
    table.only(
        *("base_url", "api_key_env", "api_key", "allow_http", "enabled"),
        *("models", "capabilities", "quotas"),
        *("timeout", "connect_timeout", "max_concurrent", "breaker_failures", "breaker_wait"),
        *("max_tokens_field", "stream_usage"),
    )
    address = (
        'a URL such as "http://127.0.0.1:11434/v1", '
        "with no user name, password or /chat/completions"
    )
    base_url = table.get("base_url", None, _is_base_url, address)
    if base_url is None:
        raise table.error("base_url", f"is required: {address}")
    provider = Provider(
        id=name,
        url=urlsplit(base_url),
        api_key=table.get(
            "api_key", None, _matches(_VISIBLE_ASCII), "printable ASCII without spaces"
        ),
        api_key_env=table.get(
            "api_key_env", None, _matches(r"[A-Za-z_]\w*"), "the name of an environment variable"
        ),
        enabled=table.flag("enabled", True),
        quotas=[quota for entry in table.tables("quotas") for quota in _quotas(entry)],
        timeout=table.number("timeout", 60, 0.01, 3600),
        connect_timeout=table.number("connect_timeout", 5, 0.01, 3600),
        max_concurrent=table.count("max_concurrent", None),
        breaker_failures=table.count("breaker_failures", 5),
        breaker_wait=table.number("breaker_wait", 30, 0, 86400),
        max_tokens_field=table.choice(
            "max_tokens_field", "max_tokens", ("max_tokens", "max_completion_tokens")
        ),
        stream_usage=table.flag("stream_usage", True),
    )
    if provider.api_key and provider.api_key_env:
        raise table.error("api_key", "cannot stand beside api_key_env: keep one")
    protected = (
        table.flag("allow_http", False) or provider.url.scheme == "https" or _is_local(provider.url)
    )
    if (provider.api_key or provider.api_key_env) and not protected:
        raise table.error(
            "base_url", "would carry the key unencrypted: use https, or set allow_http = true"
        )
    return provider


def _quotas(table: Fields) -> list[Quota]:
    table.only(*UNITS, "per")
    per = table.choice("per", None, PERIODS)
    if per is None:
        raise table.error("per", f"is required: one of {', '.join(PERIODS)}")
    limits = (
        table.count("requests", None, 0),
        table.count("tokens", None, 0),
        table.number("cost", None),
    )
    if quotas := [
        Quota(unit, limit, per)
        for unit, limit in zip(UNITS, limits, strict=True)
        if limit is not None
    ]:
        return quotas
    raise table.error("requests", "or tokens or cost is required")


def _models(provider: Provider, parent: Fields) -> list[Model]:
    tables, local = parent.table("models"), _is_local(provider.url)
    inherited = _capabilities(parent, ["chat"])
    models = []
    for name in tables:
        table = tables.table(name)
        hint = '. A model name with a dot needs quotes: models."llama3.2"'
        table.only(
            "input_price", "output_price", "max_output_tokens", "capabilities", "fit", hint=hint
        )
        fit = table.table("fit")
        model = Model(
            provider=provider,
            name=name,
            input_price=_price(table, "input_price", local),
            output_price=_price(table, "output_price", local),
            max_output_tokens=table.count("max_output_tokens", None),
            capabilities=[*_capabilities(table, inherited), *(["local"] if local else [])],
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
