"""The skills that report on providers: quota-management, provider-discovery and health-report."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import Context, Metadata
from ..dialects.fields import write_time
from ..support.markdown import plain, table
from .config import CAPABILITIES, NO_PROVIDERS, Provider
from .formats import dollars, milliseconds
from .ledger import Standing, Window
from .monitor import CLOSED, DEGRADED, HALF_OPEN, OPEN, p95
from .request import read_options
from .routing import Router

Report = Iterator[str | Metadata]
LOW_QUOTA = 0.1
_QUOTA_INTENTS = {
    "ranking": ("ranking", "most quota", "best"),
    "free_suggestion": ("free", "suggest"),
}
_CAPABILITY_INTENTS = {
    "images": ("image", "vision"),
    "video": ("video",),
    "audio": ("audio", "transcription", "speech"),
    "embeddings": ("embed",),
    "rerank": ("rerank",),
    "search": ("search", "web"),
    "local": ("local", "self-hosted"),
}
_HEALTH = {CLOSED: "healthy", HALF_OPEN: "recovering", DEGRADED: "down", OPEN: "down"}
_HEALTH_POINTS = {"healthy": 20, "recovering": 5, "unknown": 0, "down": -100}


def intent(ctx: Context, intents: Mapping[str, Sequence[str]], default: str) -> str:
    """The first intent that has one of its words in the message."""
    text = ctx.text.lower()
    return next(
        (name for name, words in intents.items() if any(word in text for word in words)), default
    )


def document(router: Router, title: str, *blocks: str) -> str:
    """A Markdown report. Without providers, it begins with how to add one."""
    advice = (
        "" if router.config.providers else NO_PROVIDERS.replace("\n\n", "\n\n```toml\n") + "\n```"
    )
    return "\n\n".join(filter(None, (f"## {title}", advice, *blocks)))


def quota_management(router: Router, ctx: Context) -> Report:
    """Report each provider's quota, rank the providers by what is left, or suggest free combos."""
    query = intent(ctx, _QUOTA_INTENTS, "summary")
    if query == "free_suggestion":
        yield from _free_combos(router)
        return
    standings = router.ledger.standings(router.config.providers)
    if query == "ranking":
        standings = _most_left_first(standings)
    quotas = [
        _quota(provider, window, standing.paused_for)
        for provider, standing in standings.items()
        for window in standing.windows or (None,)
    ]
    columns = ("provider", "unit", "per", "quotaUsed", "quotaTotal", "percentRemaining", "resetAt")
    rows = [
        [{**row, "unit": row["unit"] or "unlimited"}[column] for column in columns]
        for row in quotas
    ]
    listing = table(("Provider", "Quota", "Per", "Used", "Limit", "% left", "Resets"), rows)
    warnings = [
        _quota_warning(p, standing)
        for p, standing in standings.items()
        if standing.share_left <= LOW_QUOTA
    ]
    if query == "ranking":
        yield document(router, "Providers by quota left", listing, *warnings)
        yield Metadata(
            queryType=query, providers=[provider.id for provider in standings], quotas=quotas
        )
    else:
        totals = (
            f"Providers: {len(standings)}. With a quota: {sum(bool(p.quotas) for p in standings)}."
        )
        yield document(router, "Quota summary", totals, listing, *warnings)
        yield Metadata(
            queryType=query, providerCount=len(standings), warnings=len(warnings), quotas=quotas
        )


def _most_left_first(standings: dict[Provider, Standing]) -> dict[Provider, Standing]:
    comparable = (
        len({standing.tightest.quota.unit for standing in standings.values() if standing.tightest})
        == 1
    )

    def left(provider: Provider) -> float:
        window = standings[provider].tightest
        if provider.problem or standings[provider].paused_for:
            return -1
        return math.inf if window is None else window.left if comparable else window.share_left

    return {provider: standings[provider] for provider in sorted(standings, key=left, reverse=True)}


def _quota(provider: Provider, window: Window | None, paused_for: float) -> dict[str, Any]:
    return {
        "provider": provider.id,
        "unit": window and window.quota.unit,
        "per": window and window.quota.per,
        "quotaUsed": window and window.used,
        "quotaTotal": window and window.quota.limit,
        "percentRemaining": window and round(100 * window.share_left, 1),
        "resetAt": window and write_time(window.resets),
        "retryAfterMs": milliseconds(paused_for),
    }


def _quota_warning(provider: Provider, standing: Standing) -> str:
    if standing.paused_for:
        seconds = math.ceil(standing.paused_for)
        return f"Warning: {plain(provider.id)} is rate-limited for {seconds} s more."
    return f"Warning: {plain(provider.id)} has {standing.share_left:.0%} of its quota left."


def _free_combos(router: Router) -> Report:
    free = [model for model in router.config.chat_models if not model.cost(1, 1)]
    combos = {
        n: models
        for n, models in router.config.combos.items()
        if "free" in n.lower() or "gratis" in n.lower()
    }
    rows = [
        (n, m.id, dollars(m.input_price), dollars(m.output_price))
        for n, models in combos.items()
        for m in models
    ]
    header = ("Combo", "Model", "Per million tokens in", "Per million tokens out")
    listing = table(header, rows) if rows else 'No combo has "free" or "gratis" in its name.'
    models = f"Models that cost nothing: {', '.join(plain(model.id) for model in free) or 'none'}."
    yield document(router, "Free combos", listing, models)
    yield Metadata(
        queryType="free_suggestion", freeCombos=len(combos), freeModels=[model.id for model in free]
    )


def provider_discovery(router: Router, ctx: Context) -> Report:
    """Find the providers that have a capability, and recommend one."""
    capability = read_options(ctx).choice(
        "capability", intent(ctx, _CAPABILITY_INTENTS, "chat"), CAPABILITIES
    )
    described = [_candidate(router, provider) for provider in router.config.providers]
    candidates = sorted(
        (c for c in described if capability in c["capabilities"]), key=_points, reverse=True
    )
    best = next((c["id"] for c in candidates if c["active"] and c["health"] != "down"), None)
    rows = [
        (
            c["id"],
            c["health"],
            "yes" if c["active"] else "no",
            c["modelCount"],
            ", ".join(c["capabilities"]),
        )
        for c in candidates[:10]
    ]
    yield document(
        router,
        f"Providers for {capability}",
        f"Recommended: {plain(best)}" if best else "No provider with this capability is available.",
        table(("Provider", "Health", "Active", "Models", "Capabilities"), rows),
    )
    yield Metadata(
        capability=capability,
        totalCandidates=len(candidates),
        configuredCandidates=sum(candidate["configured"] for candidate in candidates),
        recommendedProvider=best,
        candidates=candidates[:10],
    )


def _candidate(router: Router, provider: Provider) -> dict[str, Any]:
    models = [model for model in router.config.models if model.provider is provider]
    breaker = router.monitor.breakers[provider]
    return {
        "id": provider.id,
        "name": provider.id,
        "capabilities": [
            name for name in CAPABILITIES if any(name in model.capabilities for model in models)
        ],
        "configured": provider.configured,
        "active": not provider.problem,
        "health": _HEALTH[breaker.state] if breaker.has_worked or breaker.failures else "unknown",
        "modelCount": len(models),
    }


def _points(candidate: Mapping[str, Any]) -> int:
    setup = 30 * candidate["active"] + 20 * candidate["configured"]
    return int(setup + _HEALTH_POINTS[candidate["health"]] + min(25, candidate["modelCount"]))


def health_report(router: Router, ctx: Context) -> Report:
    """Report circuit breakers, rate limits, failures and latency."""
    breakers = {
        provider: breaker
        for provider, breaker in router.monitor.breakers.items()
        if provider.enabled
    }
    degraded = [
        {
            "provider": provider.id,
            "state": state,
            "failures": breaker.failures,
            "retryAfterMs": milliseconds(breaker.retry_after),
            "lastFailure": write_time(breaker.last_failure) if breaker.last_failure else None,
        }
        for provider, breaker in breakers.items()
        if (state := breaker.state if provider.configured else "NO_KEY") != CLOSED
    ]
    lockouts = sum(
        not standing.share_left for standing in router.ledger.standings(breakers).values()
    )
    busy = sorted((p for p in breakers if breakers[p].running), key=lambda p: -breakers[p].running)
    limits = [
        {
            "key": p.id,
            "queued": 0,
            "running": breakers[p].running,
            "maxConcurrent": p.max_concurrent,
        }
        for p in busy
    ]
    status = "unconfigured" if not breakers else "degraded" if degraded or lockouts else "healthy"
    healthy, telemetry = len(breakers) - len(degraded), _telemetry(router)
    latency = "not measured yet" if telemetry["p95"] is None else f"{telemetry['p95']} ms"
    facts = (
        f"- Status: {status}",
        f"- Healthy providers: {healthy}/{len(breakers)}",
        f"- Running calls: {sum(breakers[provider].running for provider in busy)}",
        f"- Providers that are rate-limited or out of quota: {lockouts}",
        f"- Requests in the routing log: {telemetry['count']}, "
        f"of which {telemetry['failures']} failed",
        f"- p95 latency: {latency}",
    )
    troubles = [list(row.values()) for row in degraded[:8]]
    calls = [list(row.values()) for row in telemetry["models"]]
    yield document(
        router,
        "Health report",
        "\n".join(facts),
        table(("Provider", "State", "Failures", "Retry in ms", "Last failure"), troubles)
        if troubles
        else "",
        table(("Model", "Recent calls", "Failures", "p95 to first token, ms"), calls)
        if calls
        else "",
    )
    yield Metadata(
        status=status,
        providerSummary={
            "total": len(breakers),
            "healthy": healthy,
            "degradedCount": len(degraded),
        },
        degradedProviders=degraded,
        activeRateLimits=limits[:10],
        lockoutCount=lockouts,
        telemetry=telemetry,
    )


def _telemetry(router: Router) -> dict[str, Any]:
    decisions = router.log.copy()
    latencies = [decision["latencyMs"] for decision in decisions if decision["success"]]
    models = [
        {
            "id": model.id,
            "calls": record.calls,
            "failures": record.failures,
            "firstTokenP95": milliseconds(record.p95),
        }
        for model in router.config.chat_models
        if (record := router.monitor.record(model)).calls
    ]
    return {
        "count": len(decisions),
        "failures": len(decisions) - len(latencies),
        "p95": p95(latencies),
        "models": models,
    }
